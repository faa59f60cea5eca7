"""Random draws that follow PyTorch's generator, and differ between the ranks of a job."""

import os

import torch
from torch import Generator, Tensor


def rank_generator(generator: Generator | None) -> Generator | None:
    """The caller's generator or, where all ranks may share one seed, a generator that mixes the rank in."""
    if generator is not None or torch.compiler.is_compiling():
        return generator
    # Launchers set RANK, which also reaches spawned loader workers.
    joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    rank = torch.distributed.get_rank() if joined else os.environ.get("RANK")
    if rank is None:
        return None
    return Generator().manual_seed(int(torch.randint(1 << 62, (), device="cpu")) + int(rank))


def uniform(shape: tuple[int, ...], generator: Generator | None, device: torch.device) -> Tensor:
    source = device if generator is None else generator.device
    return torch.rand(shape, generator=generator, device=source, dtype=torch.float32).to(device)
