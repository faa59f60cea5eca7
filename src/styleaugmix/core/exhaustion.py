"""Telling a lack of memory from other failures."""

import re


def is_out_of_memory(error: BaseException) -> bool:
    """On the CPU, PyTorch reports a failed allocation as a plain RuntimeError."""
    said = re.search("allocate memory|not enough memory|out of memory", str(error))
    return isinstance(error, MemoryError) or bool(said)
