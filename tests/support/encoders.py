"""Miniature encoders with random weights, in folders as their libraries save them."""

import json

import safetensors.torch
import timm
import torch

TINY_VIT = {"embed_dim": 48, "depth": 2, "num_heads": 2}


def scrambled(model):
    """New layer scales, norms and tokens are ones or near zero, which would hide a weight that went unused."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    return model.eval().requires_grad_(False)


def write_model(folder, weights, config):
    folder.mkdir(parents=True)
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_timm(folder, architecture="vit_tiny_patch16_224", unstated=None, **stated):
    """A timm model whose config.json holds the `stated` arguments. Returns the model."""
    model = scrambled(timm.create_model(architecture, **(unstated or {}) | stated))
    about = {"mean": [0.6, 0.5, 0.4], "std": [0.2, 0.3, 0.4], "interpolation": "bilinear", "input_size": [3, 224, 224]}
    write_model(
        folder, model.state_dict(), {"architecture": architecture, "model_args": stated, "pretrained_cfg": about}
    )
    return model


def write_tiny_vit(folder):
    """An encoder that takes 32 px."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        write_timm(folder, img_size=32, patch_size=8, **TINY_VIT)
    return folder
