"""Functions that Numba compiles once, and that later processes, such as loader workers, load in milliseconds.

Numba's own disk cache is made of pickles. This one holds plain object files, each of which is a C function.
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
import xxhash

from ..core.cache import cache_file
from ..core.files import write_bytes

_ENTRY, _CHECKSUM_BYTES = "styleaugmix_kernel", 8
_SCALARS: dict[Any, Any] = {int: (numba.int64, ctypes.c_int64), float: (numba.float64, ctypes.c_double)}


def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """`function` as machine code. It takes ints, floats and writable C-contiguous arrays, which it gets as pointers."""
    variant = [cell.cell_contents for cell in function.__closure__ or ()]

    @cache
    def entry_for(*kinds: Any) -> Any:
        subject = repr((function.__qualname__, variant, kinds, _all_that_shapes_the_code()))
        path = cache_file("kernels", subject)
        if not (code := _stored(path)):
            types = [
                numba.types.CPointer(numba.from_dtype(kind)) if isinstance(kind, np.dtype) else _SCALARS[kind][0]
                for kind in kinds
            ]
            fresh: Any = numba.cfunc(numba.void(*types), fastmath=True, error_model="numpy")(function)
            if not (code := _object_code(fresh)):
                return _callable(fresh.address, kinds, fresh)
            with suppress(OSError):  # where the cache is read-only, each process compiles
                write_bytes(path, xxhash.xxh3_64_digest(code) + code)
        return _loaded(code, kinds)

    def call(*arguments: Any) -> None:
        kinds: list[Any] = [each.dtype if type(each) is np.ndarray else type(each) for each in arguments]
        entry_for(*kinds)(*[_pointer_to(each) if type(each) is np.ndarray else each for each in arguments])

    return call


def _pointer_to(array: Any) -> Any:
    return ctypes.byref(ctypes.c_char.from_buffer(array))  # which refuses an array that is not contiguous


@cache
def _all_that_shapes_the_code() -> tuple[str, ...]:
    package = Path(__file__).parents[1]
    sources = sorted(path for stage in ("core", "translator", "augment") for path in (package / stage).glob("*.py"))
    digest = xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in sources))
    return digest, numba.__version__, llvm.get_process_triple(), *_processor()


def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


def _stored(path: Path) -> bytes | None:
    """Code is run only if it is whole, and if no other user of a shared cache wrote it."""
    with suppress(OSError), path.open("rb") as file:
        checksum, code = file.read(_CHECKSUM_BYTES), file.read()
        is_own = os.name == "nt" or os.fstat(file.fileno()).st_uid == os.geteuid()
        return code if is_own and checksum == xxhash.xxh3_64_digest(code) else None
    return None


def _object_code(function: Any) -> bytes | None:
    """The code of a `numba.cfunc`, or None if it would need Numba's runtime, as code that can raise does."""
    module = llvm.parse_assembly(function.inspect_llvm())
    for each in (each for each in module.functions if not each.is_declaration):
        if each.name == function.native_name:
            each.name = _ENTRY
        else:
            each.linkage = "internal"
    # Once nothing else can call the inner functions, the paths that report their errors fall away.
    passes = llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    needed = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    return _machine().emit_object(module) if all(name.startswith("llvm.") for name in needed) else None


def _loaded(code: bytes, kinds: tuple[Any, ...]) -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return _callable(engine.get_function_address(_ENTRY), kinds, engine)


def _callable(address: int, kinds: tuple[Any, ...], owner: object) -> Any:
    types = [ctypes.c_void_p if isinstance(kind, np.dtype) else _SCALARS[kind][1] for kind in kinds]
    entry: Any = ctypes.CFUNCTYPE(None, *types)(address)
    entry.owner = owner  # of the code's memory
    return entry
