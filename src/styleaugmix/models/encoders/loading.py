"""From a model's files to its network, and to how its makers prepare images for it."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ...core.errors import Error, InputError
from ...core.files import damaged
from ...core.settings import make_settings
from ...core.tensors import digest
from ...data.seen import Seen
from . import dinov2
from .description import DESCRIPTION_FILE, ENCODER_FORMAT, EncoderDescription
from .files import ModelFiles
from .names import CONFIG_FILE, IMAGENET
from .network import PIL_BICUBIC, PREPROCESSOR_FILE, Network
from .transformers_network import TransformersNetwork

_USUAL_SIZE_PX = 224


def read_model(files: ModelFiles) -> tuple[Network, EncoderDescription, Seen | None]:
    """The network with every one of its weights, its description, and what it was tuned on."""
    config = files.json(CONFIG_FILE)
    is_makers_own = files.recipe and isinstance(files.place, str)
    saved = None if is_makers_own else files.find(DESCRIPTION_FILE)
    recipe = None if saved else files.recipe
    is_timm = "architecture" in config or bool(recipe and recipe.architecture)
    if not is_timm and "model_type" not in config:
        raise InputError(
            f"{files.place} is not an encoder: it has no {CONFIG_FILE} in the format of timm or transformers. "
            "Check the path. If `tune-encoder` stopped there, run it again."
        )
    if "auto_map" in config and not recipe:
        raise InputError(
            f"{files.place} needs code from its own repository, which is never run here. If you trust it, load it "
            "with transformers, and use `StyleAugMix` in a loop of your own."
        )
    weights = files.weights()
    checksum = digest(weights)
    described: dict[str, Any] = (
        asdict(ENCODER_FORMAT.read(saved)) if saved else {"name": files.name, "checksum": checksum}
    )
    if saved and described["checksum"] != checksum:
        raise damaged(saved.parent, "the checksum of its weights differs from the one in its description")

    network: Network
    try:
        if not saved:
            described = _preparation(files, config, is_timm) | described
        with torch.random.fork_rng([]):
            if is_timm:
                from .timm_network import TimmNetwork

                network = TimmNetwork(config, weights, files.name, recipe)
            elif config["model_type"] in dinov2.MODEL_TYPES:
                network = dinov2.Dinov2(config, weights, files.name)
            else:
                network = TransformersNetwork(config, files.weight_files()[0].parent, files.name, described["size"])
    except Error:
        raise
    except Exception as error:  # the libraries have no single type for a config that they cannot build or run
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        raise InputError(f"Cannot build an image encoder from {files.place} ({cause}). Check its files.") from error
    usual_pooling = "cls" if network.prefix_tokens else "pooled"
    seen = Seen.load(files.place) if saved and isinstance(files.place, Path) else None
    return network, make_settings(EncoderDescription, {"pooling": usual_pooling} | described), seen


def _preparation(files: ModelFiles, config: dict[str, Any], is_timm: bool) -> dict[str, Any]:
    """The fields of a description that a recipe, or else the model's own files, state.

    The margin that ImageNet's evaluation cuts off is kept, since all of a tile is tissue.
    """
    if recipe := files.recipe:
        statistics = dict(zip(("mean", "std"), recipe.statistics, strict=True))
        return statistics | {name: getattr(recipe, name) for name in ("size", "pooling", "interpolation", "crop")}
    if is_timm:
        stated = config.get("pretrained_cfg", config)
        size = config.get("model_args", {}).get("img_size") or stated.get("input_size", _USUAL_SIZE_PX)
        mean, std, is_bicubic = stated.get("mean"), stated.get("std"), stated.get("interpolation") != "bilinear"
    else:
        stated = files.json(PREPROCESSOR_FILE)
        cropped = stated.get("crop_size") if stated.get("do_center_crop", True) else None
        size = cropped or stated.get("size") or config.get("image_size", _USUAL_SIZE_PX)
        mean, std, is_bicubic = stated.get("image_mean"), stated.get("image_std"), stated.get("resample") == PIL_BICUBIC
        if not stated.get("do_normalize", True):
            mean, std = (0, 0, 0), (1, 1, 1)
    if not (mean and std):
        warnings.warn(f"{files.place} does not say how to normalise images, so ImageNet's way is used.", stacklevel=4)
        mean, std = IMAGENET
    return {"size": _side(size), "mean": mean, "std": std, "interpolation": "bicubic" if is_bicubic else "bilinear"}


def _side(size: Any) -> int:
    """A size is written as a number, as a list that ends with the width, or as a dictionary of sides."""
    if isinstance(size, dict):
        return min(side for side in size.values() if side)
    return size if isinstance(size, int) else size[-1]
