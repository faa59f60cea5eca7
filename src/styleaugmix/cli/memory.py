"""The allocator's settings. They last for the whole process, so only the command line changes them."""

import os
import platform

_KEPT_BYTES = 1 << 30
_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}  # with their numbers in malloc.h


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back, since faulting them in again slows a CPU step."""
    if platform.libc_ver()[0] != "glibc":
        return
    import ctypes

    for variable, number in _SETTINGS.items():
        if variable not in os.environ:
            os.environ[variable] = str(_KEPT_BYTES)  # for workers
            ctypes.CDLL(None).mallopt(number, _KEPT_BYTES)
