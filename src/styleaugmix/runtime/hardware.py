"""The device, precision and fellow processes of a training job, through accelerate."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.seeds import derive_seed
from .folder import claim

_LAUNCHER_SIZES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")  # as accelerate reads them


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext()


def best_device(name: str | torch.device | None = None) -> torch.device:
    """The device that the user named, or else a CUDA GPU, or else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on the backend
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"The device {str(name)!r} cannot be used ({cause}). Try --device cpu.") from error


def place[Network: nn.Module](network: Network, device: torch.device) -> Network:
    """Move a network to a device, in the memory layout that convolutions are fastest in."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def is_launched() -> bool:
    """Whether this is one of several processes that a launcher started."""
    return any(int(os.environ.get(name) or 1) > 1 for name in _LAUNCHER_SIZES)


class Hardware:
    """One process of a job, whether alone or under `accelerate launch`, which gives each process its own GPU."""

    def __init__(self, device: str | torch.device | None = None) -> None:
        self.device, self.rank, self.processes = best_device(device), 0, 1
        if is_launched():  # accelerate's state lasts for the whole process, so a lone job leaves it alone
            from accelerate import PartialState

            state = PartialState(cpu=self.device.type == "cpu")
            self.device, self.rank, self.processes = state.device, state.process_index, state.num_processes
        self.is_main = self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        return autocast(self.device)

    def seed(self, *parts: object) -> None:
        seed = derive_seed(*parts)
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # a hundredth of the cost of seeding every backend
        else:
            torch.manual_seed(seed)

    @contextmanager
    def job(self, folder: Path, command: str, settings: dict[str, Any], **options: Any) -> Iterator[None]:
        """Hold the folder on behalf of all processes, and leave the caller's random state as it was.

        `options` go to `claim`.
        """
        held = claim(folder, command, {**settings, "processes": self.processes}, **options)
        devices = [self.device] if self.device.type == "cuda" else []
        with held if self.is_main else nullcontext(), torch.random.fork_rng(devices):
            self.wait()
            yield
            self.wait()

    def own_rows(self, count: int) -> np.ndarray:
        """This process's share of that many rows."""
        return np.arange(self.rank, count, self.processes)

    def wait(self) -> None:
        if self.processes > 1:
            torch.distributed.barrier()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of a tensor over all processes."""
        if self.processes > 1:
            torch.distributed.all_reduce(tensor := tensor.clone())
        return tensor

    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its mean over all processes."""
        if self.processes > 1 and (tensors := list(tensors)):
            mean = self.total(torch.cat([tensor.flatten() for tensor in tensors])) / self.processes
            for tensor, part in zip(tensors, mean.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """Average gradients. Unlike DDP, this lets each process use other domain heads in one update."""
        if self.processes > 1:
            parameters = list(parameters)
            used = self.total(torch.tensor([float(p.grad is not None) for p in parameters], device=self.device))
            gradients = []
            for parameter, users in zip(parameters, used.tolist(), strict=True):
                if users:
                    parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                    gradients.append(parameter.grad)
            self.average(gradients)
