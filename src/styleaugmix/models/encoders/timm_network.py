"""Networks in timm's format."""

import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ...core.tensors import save_tensors
from .description import EncoderDescription
from .files import WEIGHTS_FILE
from .names import CONFIG_FILE, CONVOLUTIONAL_STEM, Recipe
from .network import Network, assign_weights, write_json

_SAVED_FIELDS = {field.name for field in fields(timm.models.PretrainedCfg)} - {"url", "file", "state_dict", "hf_hub_id"}


class TimmNetwork(Network):
    model: Any

    def __init__(self, config: dict[str, Any], weights: Mapping[str, Tensor], name: str, recipe: Recipe | None) -> None:
        super().__init__()
        self.architecture = (recipe and recipe.architecture) or config["architecture"]
        self.arguments = {**(recipe.arguments if recipe else {}), **config.get("model_args", {}), "num_classes": 0}
        if not timm.is_model(self.architecture):
            raise InputError(f"timm has no architecture {self.architecture!r}, which {name} needs. Upgrade timm.")
        stated = {key: value for key, value in config.get("pretrained_cfg", config).items() if key in _SAVED_FIELDS}
        self.model = self._build(stated)
        if self._has_stem and "layers.0.downsample.norm.weight" in weights:
            weights = _from_early_swin(weights)
        heads = self.model.pretrained_cfg.get("classifier") or ()
        heads = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
        assign_weights(self.model, {key: t for key, t in weights.items() if not key.startswith(heads)}, name)

        self._fused = [module for module in self.model.modules() if getattr(module, "fused_attn", False)]
        has_class_token = getattr(self.model, "cls_token", None) is not None
        by_class_token = has_class_token and getattr(self.model, "global_pool", None) in ("token", "")
        self.prefix_tokens = getattr(self.model, "num_prefix_tokens", 1) if by_class_token else 0
        self.width = self.model.num_features if by_class_token else self.model.head_hidden_size
        if getattr(self.model, "dynamic_img_size", False):
            self.size_step = self.model.patch_embed.patch_size[0]
        else:
            self.size_step = None if self.model.pretrained_cfg.get("fixed_input_size") else 1

    def forward(self, pixels: Tensor) -> Tensor:
        for attention in self._fused:  # on a CPU, the fused kernel's backward pass is several times slower
            attention.fused_attn = pixels.device.type != "cpu"
        return self.model.forward_features(pixels) if self.prefix_tokens else self.model(pixels)

    def save(self, folder: Path, description: EncoderDescription) -> None:
        stated = {
            "input_size": (3, description.size, description.size),
            "fixed_input_size": self.size_step is None,
            "interpolation": description.interpolation,
            "crop_pct": description.crop,
            "mean": description.mean,
            "std": description.std,
            "num_classes": 0,
            **{key: self.model.pretrained_cfg.get(key) for key in ("first_conv", "classifier")},
        }
        save_tensors(folder / WEIGHTS_FILE, self.model.state_dict())
        config = {"architecture": self.architecture, "num_classes": 0, "model_args": self.arguments}
        write_json(folder / CONFIG_FILE, config | {"pretrained_cfg": stated})

    @property
    def _has_stem(self) -> bool:
        return self.arguments.get("embed_layer") == CONVOLUTIONAL_STEM

    def _build(self, stated: dict[str, Any]) -> Any:
        """The network without its weights, made to take any size if it can. `arguments` then rebuild it."""

        # Drawing weights only to replace them takes a giant ViT a minute. Not every other network builds without them.
        is_vit = self.architecture.startswith("vit_")

        def build(arguments: dict[str, Any], empty: bool = is_vit) -> Any:
            layers = {"embed_layer": _ConvolutionalStem} if self._has_stem else {}
            # Not `create_model`, which would open any checkpoint that the arguments name.
            with torch.device("meta") if empty else nullcontext():
                entry = timm.models.model_entrypoint(self.architecture)
                return entry(pretrained=False, pretrained_cfg_overlay=stated, **arguments | layers)

        model = build(self.arguments)
        if hasattr(model, "dynamic_img_size") and not self._has_stem:
            with suppress(TypeError):  # a few subclasses have the attribute and not the argument
                any_size = self.arguments | {"img_size": list(model.patch_embed.img_size), "dynamic_img_size": True}
                model, self.arguments = build(any_size), any_size
        # Tables that are computed, and not saved, need a real device.
        return build(self.arguments, empty=False) if any(table.is_meta for table in model.buffers()) else model


class _ConvolutionalStem(nn.Module):
    """What CTransPath (Wang et al. 2022) has in place of Swin's patch embedding."""

    def __init__(self, img_size: Any, embed_dim: int, **unused: Any) -> None:
        super().__init__()
        self.grid_size = tuple(side // 4 for side in timm.layers.to_2tuple(img_size))
        layers: list[nn.Module] = []
        for before, after in [(3, embed_dim // 8), (embed_dim // 8, embed_dim // 4)]:
            layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        self.proj = nn.Sequential(*layers, nn.Conv2d(embed_dim // 4, embed_dim, 1))
        self.norm = nn.LayerNorm(embed_dim)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.norm(self.proj(pixels).permute(0, 2, 3, 1))


def _from_early_swin(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Before 0.9, timm merged patches at the end of a stage, not the start of the next, and saved its index tables."""
    return {
        re.sub(r"^layers\.(\d)\.downsample", lambda match: f"layers.{int(match[1]) + 1}.downsample", key): tensor
        for key, tensor in weights.items()
        if not key.endswith(("attn_mask", "relative_position_index"))
    }
