"""The device, precision and fellow processes of a training job, through accelerate."""

import ctypes
import platform
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.seeds import derive_seed
from .folder import claim

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
Network = TypeVar("Network", bound=nn.Module)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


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


def place(network: Network, device: torch.device) -> Network:
    """Move a network to a device, in the memory layout that convolutions are fastest in."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back. Faulting them in again costs a third of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 1 << 30)


class Hardware:
    """One process of a job, whether alone or under `accelerate launch`."""

    def __init__(self) -> None:
        from accelerate import Accelerator

        keep_freed_memory()
        self._accelerator = Accelerator(cpu=best_device().type == "cpu")  # or CPU processes would not join up
        self.device: torch.device = self._accelerator.device
        self.rank: int = self._accelerator.process_index
        self.processes: int = self._accelerator.num_processes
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
    def job(self, folder: Path, command: str, settings: dict[str, Any]) -> Iterator[None]:
        """Hold the folder on behalf of all processes, and leave the caller's random state as it was."""
        held = claim(folder, command, {**settings, "processes": self.processes})
        devices = [self.device] if self.device.type == "cuda" else []
        with held if self.is_main else nullcontext(), torch.random.fork_rng(devices):
            self.wait()
            yield
            self.wait()

    def wait(self) -> None:
        self._accelerator.wait_for_everyone()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of a tensor over all processes."""
        return self._accelerator.reduce(tensor, "sum") if self.processes > 1 else tensor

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
