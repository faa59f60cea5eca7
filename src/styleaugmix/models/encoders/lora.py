"""Low-rank adapters (Hu et al. 2022), through peft."""

from torch import nn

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


def merge_lora(network: nn.Module) -> None:
    """Add the adapters into the weights and remove them, which leaves a frozen network of the original layout."""
    peft = import_extra("peft", "encoders")
    for name, layer in list(network.named_modules()):
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.merge()
            network.set_submodule(name, layer.get_base_layer())
    del network.peft_config
