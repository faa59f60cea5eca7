"""Tensors on disk, always as safetensors: nothing here can run code when it is loaded."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from .files import damaged, write_bytes


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(packed))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        # Copies, since Windows cannot replace a file that is still mapped.
        return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise damaged(path, error) from error


def digest(tensors: Mapping[str, Tensor]) -> str:
    """A checksum of names and values, which identifies weights wherever they are stored."""
    checksum = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        checksum.update(name.encode())
        checksum.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def load_weights(module: nn.Module, path: Path, checksum: str) -> None:
    """Give `module`, which may be on the meta device, the weights that its description names."""
    tensors = load_tensors(path)
    if digest(tensors) != checksum:
        raise damaged(path, "its checksum differs from the one in its description")
    try:
        module.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        raise damaged(path, "its weights do not fit the network in its description") from error
