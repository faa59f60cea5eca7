"""Low-rank adapters (Hu et al. 2022), through peft."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.errors import import_extra

LORA_RANK = 16


def add_lora(network: nn.Module, rank: int = LORA_RANK) -> None:
    """Freeze a network, and give each linear layer an adapter that trains. Run it under autocast or in float32.

    A network with no linear layer, such as a ResNet, gets them on its convolutions. Adapters start as no change,
    and are drawn from PyTorch's global generator.
    """
    peft = import_extra("peft", "encoders")
    layers = dict(network.named_modules())
    linear = [name for name, layer in layers.items() if isinstance(layer, nn.Linear)]
    convolutions = [name for name, layer in layers.items() if type(layer) is nn.Conv2d and layer.groups == 1]
    peft.inject_adapter_in_model(
        peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=linear or convolutions), network
    )
    for layer in network.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.cast_input_dtype_enabled = False  # or each input goes to float32, for autocast to take it back
        if isinstance(layer, peft.tuners.lora.Linear):
            layer.forward = partial(_forward, layer)


def _forward(layer: Any, inputs: Tensor) -> Tensor:
    if not inputs.is_cpu:
        return type(layer).forward(layer, inputs)
    base, down, up = layer.get_base_layer(), layer.lora_A["default"].weight, layer.lora_B["default"].weight
    return _MergedLinear.apply(inputs, base.weight, base.bias, down, up)


class _MergedLinear(torch.autograd.Function):
    """A frozen linear layer and its adapter as one product, which spares a CPU several passes over the outputs."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else inputs.dtype
        with torch.autocast("cpu", enabled=False):  # in half precision, a small change would be rounded away
            merged = torch.addmm(weight, up, down).to(dtype)
        context.save_for_backward(inputs := inputs.to(dtype), merged, down.to(dtype), up.to(dtype))
        return F.linear(inputs, merged, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, merged, down, up = context.saved_tensors
        rows, row_gradients = inputs.flatten(0, -2), gradient.flatten(0, -2)
        of_inputs = (row_gradients @ merged).view(inputs.shape) if context.needs_input_grad[0] else None
        return of_inputs, None, None, (row_gradients @ up).T @ rows, ((rows @ down.T).T @ row_gradients).T


def merge_lora(network: nn.Module) -> None:
    """Add the adapters into the weights and remove them, which leaves a frozen network of the original layout."""
    peft = import_extra("peft", "encoders")
    for name, layer in list(network.named_modules()):
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.merge()
            network.set_submodule(name, layer.get_base_layer())
    del network.peft_config
