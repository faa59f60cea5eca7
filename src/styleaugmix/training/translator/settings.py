"""The two presets, and the settings of a translator's training."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from msgspec import Meta

from ...core.errors import InputError, listing
from ...core.settings import Holdout, Seed, about, make_settings, stated
from ...translator.architecture import Architecture

Weight = Annotated[float, Meta(ge=0, le=1e6)]
Spacing = Annotated[float, Meta(ge=0.05, le=50)]


@dataclass(frozen=True)
class TranslatorSettings(Architecture):
    steps: Annotated[int, about("Training steps.", default="the preset's", ge=1)]
    batch_size: Annotated[int, about("Crops in a step, over all processes.", default="the preset's", ge=1, le=4096)]
    learning_rate: Annotated[float, about("The learning rate.", default="the preset's", gt=0)]
    mapping_rate_share: Weight
    """The mapping network's learning rate, as a share of the others'."""
    r1_weight: Weight
    r1_every: Annotated[int, Meta(ge=1)]
    style_weight: Weight
    cycle_weight: Weight
    diversity_weight: Weight
    """Falls linearly to 0 over the first two thirds of the steps."""
    structure_weight: Weight
    perceptual_weight: Annotated[Weight, about("The weight of the VGG16 loss.", default="the preset's")]
    source_jitter: Annotated[float, Meta(ge=0, le=2)]
    """How far source crops are recoloured, so that the generator learns to read stains that it never saw."""
    zoom: bool
    """Whether half the crops are slightly enlarged."""
    site_balance: Annotated[float, Meta(ge=0, le=1)]
    """0 weights every domain alike, and 1 every site."""
    perceptual_layer: Annotated[str, about("The layer of the VGG16 loss.", pattern="^relu([12]_[12]|[345]_[123])$")] = (
        "relu5_3"
    )
    mpp: Annotated[Spacing, about("The spacing to learn at, in microns per pixel.")] = 1.0
    source_mpp: Annotated[Spacing | None, about("The spacing of images whose row states none.")] = None
    holdout: Holdout = None
    licence: Annotated[str, about("The licence to record in the description.")] = "unspecified"
    seed: Seed = 0

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{field.name: getattr(self, field.name) for field in fields(Architecture)})


PRESETS: dict[str, dict[str, Any]] = {
    "compact": {
        "size": 32, "width": 1.0, "heads": "embedding",
        "steps": 4000, "batch_size": 32, "learning_rate": 1e-3, "mapping_rate_share": 1.0,
        "r1_weight": 0.3, "r1_every": 4, "style_weight": 1.0, "cycle_weight": 3.0, "diversity_weight": 1.0,
        "structure_weight": 1.0, "perceptual_weight": 0.0, "source_jitter": 1.0, "zoom": False, "site_balance": 0.5,
    },
    "paper": {
        "size": 128, "width": 1.0, "heads": "per-domain",
        "steps": 150_000, "batch_size": 16, "learning_rate": 1e-4, "mapping_rate_share": 0.01,
        "r1_weight": 1.0, "r1_every": 1, "style_weight": 1.0, "cycle_weight": 1.0, "diversity_weight": 1.0,
        "structure_weight": 0.0, "perceptual_weight": 1.0, "source_jitter": 0.0, "zoom": True, "site_balance": 0.0,
    },
}  # fmt: skip


def resolve_settings(options: dict[str, Any], inherited: Architecture | None = None) -> TranslatorSettings:
    """The preset's values, overridden by `options`. A fine-tuned translator keeps its architecture."""
    given = stated(options)
    for name, value in vars(inherited).items() if inherited else ():
        if given.setdefault(name, value) != value:
            raise InputError(f"--init has {name} {value}, which fine-tuning cannot change. Leave out --{name}.")
    preset = given.setdefault("preset", "compact")
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose one of {listing(PRESETS)}.")
    settings = make_settings(TranslatorSettings, PRESETS[preset] | given)
    if preset == "compact" and settings.heads != "embedding":
        raise InputError("Only the paper preset has per-domain heads. Leave out --heads.")
    return settings
