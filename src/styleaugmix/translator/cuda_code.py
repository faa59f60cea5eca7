"""Turning arithmetic that was written for tensors into one CUDA kernel.

`Code` has the few methods of a tensor that the compact generator uses. Where a tensor would compute, it writes a line
of C. NVRTC, which comes with PyTorch, compiles those lines at first use.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partialmethod
from typing import Any

import torch
from cuda.bindings import driver, nvrtc
from torch import Tensor

from ..core.errors import JobError
from ..core.images import WHITE
from .density import Pixel

PixelAt = Callable[[int, int], Pixel]
"""The pixel so many places down and to the right of a thread's own. The edge repeats."""
PerPixel = Callable[[PixelAt, list["Code"]], Sequence["Code"]]

_THREADS = 256
_C_TYPES = {torch.uint8: "unsigned char", torch.uint16: "unsigned short", torch.float32: "float"}
_SOURCE = """
extern "C" __global__ void per_pixel(
    const {source}* images, {result}* results, const float* numbers, long long total, long long height, long long width,
    long long in_n, long long in_c, long long in_y, long long in_x,
    long long out_n, long long out_c, long long out_y, long long out_x
) {{
    const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= total) return;
    const long long n = at / (height * width);
    const int place = at - n * height * width, y = place / (int)width, x = place % (int)width;
    auto read = [&](int channel, int down, int right) {{
        const int row = min(max(y + down, 0), (int)height - 1), column = min(max(x + right, 0), (int)width - 1);
        return images[n * in_n + channel * in_c + row * in_y + column * in_x] * {scale}f;
    }};
    {body}
}}
"""


class Code:
    """One float or truth value in the kernel that is being written."""

    def __init__(self, lines: list[str], expression: str) -> None:
        self._lines, self._name = lines, f"v{len(lines)}"
        lines.append(f"const auto {self._name} = {expression};")

    def __str__(self) -> str:
        return self._name

    def _new(self, form: str, *others: "Code | float") -> "Code":
        operands = (each if isinstance(each, Code) else f"({float(each)!r}f)" for each in (self, *others))
        return Code(self._lines, form.format(*operands))

    __add__ = __radd__ = partialmethod(_new, "{} + {}")
    __mul__ = __rmul__ = partialmethod(_new, "{} * {}")
    __sub__, __rsub__ = partialmethod(_new, "{} - {}"), partialmethod(_new, "{1} - {0}")
    __truediv__, __neg__ = partialmethod(_new, "{} / {}"), partialmethod(_new, "-{}")
    __lt__, __gt__ = partialmethod(_new, "{} < {}"), partialmethod(_new, "{} > {}")
    __and__, __or__ = partialmethod(_new, "{} && {}"), partialmethod(_new, "{} || {}")
    log, exp = partialmethod(_new, "logf({})"), partialmethod(_new, "expf({})")
    where = partialmethod(_new, "{1} ? {0} : {2}")

    def clamp(self, min: "Code | float | None" = None, max: "Code | float | None" = None) -> "Code":
        """It keeps NaN, as a tensor's does."""
        raised = self if min is None else self._new("{0} < {1} ? {1} : {0}", min)
        return raised if max is None else raised._new("{0} > {1} ? {1} : {0}", max)


def fill(results: Tensor, function: PerPixel, images: Tensor, numbers: Tensor | None = None) -> Tensor:
    """Give each pixel of `results` what `function` makes of that place in `images`, and of that image's `numbers`.

    Both are NCHW with any strides, as uint8, uint16 or float32. `function` sees whole numbers as shares of white.
    """
    count, _, height, width = images.shape
    numbers = images.new_empty(count, 0, dtype=torch.float32) if numbers is None else numbers.float().contiguous()
    total, device = count * height * width, images.device.index
    pointers = (each.data_ptr() for each in (images, results, numbers))
    arguments = (*pointers, total, height, width, *images.stride(), *results.stride())
    _checked(driver.cuCtxPushCurrent(_context(device)))  # this thread may have none yet, or another GPU's
    try:
        kernel = _kernel(device, function, images.dtype, results.dtype, numbers.shape[1])
        grid, stream = (-(-total // _THREADS), 1, 1), torch.cuda.current_stream(device).cuda_stream
        typed = arguments, (ctypes.c_longlong,) * len(arguments)
        _checked(driver.cuLaunchKernel(kernel, *grid, _THREADS, 1, 1, 0, stream, typed, 0))
    finally:
        _checked(driver.cuCtxPopCurrent())
    return results


def source_of(function: PerPixel, source: torch.dtype, result: torch.dtype, settings: int) -> str:
    lines: list[str] = []

    def pixel_at(down: int, right: int) -> Pixel:
        red, green, blue = (Code(lines, f"read({channel}, {down}, {right})") for channel in range(3))
        return red, green, blue

    values = function(pixel_at, [Code(lines, f"numbers[n * {settings} + {k}]") for k in range(settings)])
    for channel, value in enumerate(values):
        scaled = f"{value} * {WHITE[result]}f + 0.5f" if result in WHITE else value
        lines.append(f"results[n * out_n + {channel} * out_c + y * out_y + x * out_x] = {scaled};")
    scale = 1 / WHITE.get(source, 1.0)
    return _SOURCE.format(source=_C_TYPES[source], result=_C_TYPES[result], scale=scale, body="\n    ".join(lines))


def binary_of(source: str, capability: tuple[int, int]) -> bytes:
    """Code for exactly one kind of GPU, which unlike PTX also loads under a driver that is older than NVRTC."""
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"per_pixel.cu", 0, [], []))
    try:
        _checked(nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_%d%d" % capability]))
        binary = b" " * _checked(nvrtc.nvrtcGetCUBINSize(program))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return binary


@cache
def _context(device: int) -> Any:
    """The one that PyTorch uses."""
    return _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(device))))


@cache
def _kernel(device: int, function: PerPixel, source: torch.dtype, result: torch.dtype, settings: int) -> Any:
    binary = binary_of(source_of(function, source, result, settings), torch.cuda.get_device_capability(device))
    return _checked(driver.cuModuleGetFunction(_checked(driver.cuModuleLoadData(binary)), b"per_pixel"))


def _checked(reply: tuple[Any, ...]) -> Any:
    status, *values = reply
    if status.value:
        raise JobError(f"CUDA could not run the restaining kernel ({status.name}). Restain on the CPU instead.")
    return values[0] if values else None
