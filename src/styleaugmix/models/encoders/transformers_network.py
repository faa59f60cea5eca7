"""Networks in the format of transformers, other than DINOv2."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...core.errors import import_extra
from .description import EncoderDescription
from .network import Network, check_fit, write_preprocessor


class TransformersNetwork(Network):
    def __init__(self, config: dict[str, Any], folder: Path, name: str, size: int) -> None:
        super().__init__()
        transformers = import_extra("transformers", "encoders")
        self.model, report = transformers.AutoModel.from_pretrained(
            folder,
            config=transformers.AutoConfig.for_model(**config),
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        has_class_token = hasattr(getattr(self.model, "embeddings", None), "cls_token")
        self.prefix_tokens = 1 + config.get("num_register_tokens", 0) if has_class_token else 0
        # A ViT that was saved with a classifier has no pooler, which its class token does not pass through.
        no_pooler = {key for key in report["missing_keys"] if has_class_token and key.startswith("pooler.")}
        if no_pooler:
            self.model.pooler = None
        unused = [key for key in report["unexpected_keys"] if not key.startswith("classifier.")]
        check_fit(name, set(report["missing_keys"]) - no_pooler, unused, report["mismatched_keys"])

        told_to_scale = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.keywords = {"interpolate_pos_encoding": True} if told_to_scale else {}
        self.size_step = config.get("patch_size", 1)
        with torch.no_grad():
            self.width = self(torch.zeros(1, 3, size, size)).shape[-1]

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self.keywords)
        return output.last_hidden_state if self.prefix_tokens else output.pooler_output.flatten(1)

    def save(self, folder: Path, description: EncoderDescription) -> None:
        self.model.save_pretrained(folder)
        write_preprocessor(folder, description)
