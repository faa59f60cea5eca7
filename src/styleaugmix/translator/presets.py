"""All that tells one kind of translator from another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Preset:
    module: str
    """The module of this package that builds its four networks. Settings must not import PyTorch, so it is named."""
    style_size: int
    per_pixel: bool
    """Whether it is a small colour map, which needs float32, suits a CPU and looks at most one pixel around."""
    heads: tuple[str, ...]
    training: Mapping[str, Any]
    """The defaults of `TranslatorSettings`."""


PRESETS = {
    "compact": Preset("compact", style_size=27, per_pixel=True, heads=("embedding",), training={
        "size": 64, "width": 1.0, "heads": "embedding",
        "steps": 300, "batch_size": 16, "learning_rate": 2e-3, "mapping_rate_share": 1.0, "weight_decay": 0.0,
        "r1_weight": 0.3, "r1_every": 4, "style_weight": 0.3, "cycle_weight": 3.0, "diversity_weight": 1.0,
        "structure_weight": 1.0, "perceptual_weight": 0.0, "source_jitter": 0.0, "zoom": False, "site_balance": 0.5,
    }),
    "paper": Preset("paper", style_size=64, per_pixel=False, heads=("per-domain", "embedding"), training={
        "size": 128, "width": 1.0, "heads": "per-domain",
        "steps": 150_000, "batch_size": 16, "learning_rate": 1e-4, "mapping_rate_share": 0.01, "weight_decay": 1e-4,
        "r1_weight": 1.0, "r1_every": 1, "style_weight": 1.0, "cycle_weight": 1.0, "diversity_weight": 1.0,
        "structure_weight": 0.0, "perceptual_weight": 1.0, "source_jitter": 0.0, "zoom": True, "site_balance": 0.0,
    }),
}  # fmt: skip

# The presets as format version 1 had them. Their translators still open, and can be fine-tuned.
FIRST_PRESETS = PRESETS | {
    "compact": replace(PRESETS["compact"], module="version_1", style_size=16, training={
        **PRESETS["compact"].training,
        "steps": 4000, "batch_size": 32, "learning_rate": 1e-3,
        "style_weight": 1.0, "source_jitter": 1.0,
    })
}  # fmt: skip
