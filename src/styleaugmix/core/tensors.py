"""Tensors on disk, always as safetensors: nothing here can run code when it is loaded."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn

from .files import atomic, damaged

_TYPE_NAMES = {
    torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16", torch.bool: "BOOL",
    torch.int64: "I64", torch.int32: "I32", torch.int16: "I16", torch.int8: "I8", torch.uint8: "U8",
}  # fmt: skip


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write one tensor at a time, where the library's writers would first copy them all to the host."""
    names = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name))  # so that each starts aligned
    entries, end = {}, 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.nbytes
        entries[name] = {"dtype": _TYPE_NAMES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    header = msgspec.json.encode(entries)
    header += b" " * (-len(header) % 8)
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for name in names:
            file.write(_bytes_of(tensors[name]))


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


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
        checksum.update(_bytes_of(tensor))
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
