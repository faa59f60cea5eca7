"""DINOv2 (Oquab et al. 2024), with the weights' names of transformers.

Several pathology encoders are published in this format. Running them here spares the slow import of transformers,
and the remote code that Hibou would need for its register tokens. The tests hold it equal to transformers' own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.tensors import save_tensors
from .description import EncoderDescription
from .files import WEIGHTS_FILE
from .names import CONFIG_FILE
from .network import Network, assign_weights, write_json, write_preprocessor

MODEL_TYPES = ("dinov2", "dinov2_with_registers")


@dataclass(frozen=True)
class _Shape:
    """The fields of config.json that matter, with the defaults of transformers."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4
    image_size: int = 224
    patch_size: int = 14
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu"] = "gelu"
    qkv_bias: bool = True
    use_swiglu_ffn: bool = False
    use_mask_token: bool = True
    num_register_tokens: int = 0


class Dinov2(Network):
    def __init__(self, config: dict[str, Any], weights: Mapping[str, Tensor], name: str) -> None:
        super().__init__()
        shape = msgspec.convert(config, _Shape)
        self.width, self.size_step = shape.hidden_size, shape.patch_size
        self.prefix_tokens = 1 + shape.num_register_tokens
        self.config = {key: value for key, value in config.items() if key not in ("auto_map", "dtype", "torch_dtype")}
        if shape.num_register_tokens:
            self.config |= {"model_type": "dinov2_with_registers", "architectures": ["Dinov2WithRegistersModel"]}
        with torch.device("meta"):
            self.embeddings = _Embeddings(shape)
            self.encoder = nn.ModuleDict({"layer": nn.Sequential(*map(_Layer, [shape] * shape.num_hidden_layers))})
            self.layernorm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        # A model saved with a classifier on top has its own weights under the name of its type.
        own = {
            k.removeprefix(f"{config['model_type']}."): t for k, t in weights.items() if not k.startswith("classifier.")
        }
        assign_weights(self, own, name)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layernorm(self.encoder["layer"](self.embeddings(pixels)))

    def save(self, folder: Path, description: EncoderDescription) -> None:
        save_tensors(folder / WEIGHTS_FILE, self.state_dict())
        write_json(folder / CONFIG_FILE, self.config)
        write_preprocessor(folder, description)


class _Embeddings(nn.Module):
    def __init__(self, shape: _Shape) -> None:
        super().__init__()
        width, patch, registers = shape.hidden_size, shape.patch_size, shape.num_register_tokens
        self.side = shape.image_size // patch
        self.patch_embeddings = nn.ModuleDict({"projection": nn.Conv2d(3, width, patch, patch)})
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.position_embeddings = nn.Parameter(torch.empty(1, 1 + self.side**2, width))
        self.register_tokens = nn.Parameter(torch.empty(1, registers, width)) if registers else None
        if shape.use_mask_token:  # only pretraining used it, but transformers expects it back
            self.register_buffer("mask_token", torch.empty(1, width))

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patch_embeddings["projection"](pixels)
        positions = self.position_embeddings[:, 1:].unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        if positions.shape[2:] != patches.shape[2:]:
            smooth = self.register_tokens is not None  # as each of the two kinds was trained
            positions = F.interpolate(positions.float(), patches.shape[2:], mode="bicubic", antialias=smooth).to(
                positions
            )
        prefix = self.cls_token + self.position_embeddings[:, :1]
        if self.register_tokens is not None:
            prefix = torch.cat([prefix, self.register_tokens], 1)
        return torch.cat([prefix.expand(pixels.shape[0], -1, -1), (patches + positions).flatten(2).mT], 1)


class _Layer(nn.Module):
    def __init__(self, shape: _Shape) -> None:
        super().__init__()
        width, hidden = shape.hidden_size, int(shape.hidden_size * shape.mlp_ratio)
        self.heads = shape.num_attention_heads
        self.norm1, self.norm2 = (nn.LayerNorm(width, shape.layer_norm_eps) for _ in range(2))
        self.layer_scale1, self.layer_scale2 = (nn.ParameterDict({"lambda1": torch.empty(width)}) for _ in range(2))
        projections = {name: nn.Linear(width, width, shape.qkv_bias) for name in ("query", "key", "value")}
        output = {"dense": nn.Linear(width, width)}
        self.attention: Any = nn.ModuleDict({"attention": nn.ModuleDict(projections), "output": nn.ModuleDict(output)})
        if shape.use_swiglu_ffn:
            hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
            layers = {"weights_in": nn.Linear(width, 2 * hidden), "weights_out": nn.Linear(hidden, width)}
        else:
            layers = {"fc1": nn.Linear(width, hidden), "fc2": nn.Linear(hidden, width)}
        self.mlp = nn.ModuleDict(layers)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.addcmul(self._attend(self.norm1(tokens)), self.layer_scale1["lambda1"])
        return tokens.addcmul(self._feed_forward(self.norm2(tokens)), self.layer_scale2["lambda1"])

    def _attend(self, tokens: Tensor) -> Tensor:
        if tokens.is_cpu and torch.is_autocast_enabled("cpu"):  # once, and not by each projection
            tokens = tokens.to(torch.get_autocast_dtype("cpu"))
        query, key, value = (
            project(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in self.attention.attention.values()
        )
        if tokens.device.type == "cpu":  # where the fused kernel's backward pass is several times slower
            mixed = ((query * query.shape[3] ** -0.5) @ key.mT).softmax(3) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value)
        return self.attention.output.dense(mixed.transpose(1, 2).flatten(2))

    def _feed_forward(self, tokens: Tensor) -> Tensor:
        if "fc1" in self.mlp:
            return self.mlp["fc2"](F.gelu(self.mlp["fc1"](tokens)))
        gate, value = self.mlp["weights_in"](tokens).chunk(2, -1)
        return self.mlp["weights_out"](F.silu(gate) * value)
