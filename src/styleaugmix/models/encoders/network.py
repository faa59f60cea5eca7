"""The one face of the networks inside encoders, whichever library's format they come in."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ...core.errors import InputError, listing
from ...core.files import write_bytes
from .description import EncoderDescription

PREPROCESSOR_FILE = "preprocessor_config.json"
PIL_BILINEAR, PIL_BICUBIC = 2, 3


class Network(nn.Module):
    """From normalised NCHW images to N x T x D tokens if it has a class token, and else to N x D features."""

    width: int
    prefix_tokens: int
    """How many tokens come before those of the patches. The class token is the first."""
    size_step: int | None
    """What the side of an input must be a multiple of, or None if the network takes one size only."""

    def save(self, folder: Path, description: EncoderDescription) -> None:
        """Write the files that the network's own library loads."""
        raise NotImplementedError


def assign_weights(module: nn.Module, weights: Mapping[str, Tensor], name: str) -> None:
    """Give every weight to a module that may be on the meta device, in float32."""
    shapes = {key: tensor.shape for key, tensor in module.state_dict().items()}
    misshapen = [key for key in shapes.keys() & weights.keys() if shapes[key] != weights[key].shape]
    check_fit(name, shapes.keys() - weights.keys(), weights.keys() - shapes.keys(), misshapen)
    module.load_state_dict({k: t.float() if t.is_floating_point() else t for k, t in weights.items()}, assign=True)


def check_fit(name: str, missing: Collection[str], unused: Collection[str], misshapen: Collection[str]) -> None:
    """A network that ran without some of its weights would give features that only look right."""
    kinds = {"missing": missing, "unused": unused, "of another shape": misshapen}
    if faults := [f"{len(keys)} {kind} ({listing(sorted(keys), 2)})" for kind, keys in kinds.items() if keys]:
        raise InputError(
            f"The weights of {name} do not fit the network in its config.json: {'; '.join(faults)}. If it is a copy "
            "of a model with a short name, give its folder that name. Otherwise correct config.json, where timm's "
            'arguments go under "model_args".'
        )


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(content, indent=1) + "\n").encode())


def write_preprocessor(folder: Path, description: EncoderDescription) -> None:
    """Tell transformers' `AutoImageProcessor` to prepare images as the encoder does."""
    side = round(description.size / description.crop)
    content = {
        "image_processor_type": "BitImageProcessor",
        "size": {"height": side, "width": side},
        "crop_size": {"height": description.size, "width": description.size},
        "resample": PIL_BICUBIC if description.interpolation == "bicubic" else PIL_BILINEAR,
        "image_mean": description.mean,
        "image_std": description.std,
    }
    write_json(folder / PREPROCESSOR_FILE, content)
