"""Turning arithmetic that was written for tensors into a processor's vector instructions.

`Lanes` has the few methods of a tensor that the compact generator uses. Where a tensor would compute, it writes the
instruction. Running a function on `Lanes`, inside a Numba intrinsic, therefore compiles that very function.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partialmethod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Several registers' worth, so that the processor has other work while one waits for a result.
WIDTH = 64
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FRACTIONS = np.linspace(0, 1, 64)
_LOG_TERMS = np.polyfit(_FRACTIONS, np.log1p(_FRACTIONS), 6).tolist()
_EXP_TERMS = np.polyfit(-3 * _FRACTIONS, np.exp(-3 * _FRACTIONS / 4), 5).tolist()


class Lanes:
    """One float32, or `WIDTH` of them, in the code that is being written."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def _with(self, other: "Lanes | float") -> list[ir.Value]:
        """Both operands, at one width."""
        values = [self.value, other.value if isinstance(other, Lanes) else _FLOAT(float(np.float32(other)))]
        return values if values[0].type == values[1].type else [self._widened(value) for value in values]

    def _widened(self, value: ir.Value) -> ir.Value:
        if isinstance(value.type, ir.VectorType):
            return value
        first = self.builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))

    def _calculate(self, name: str, other: "Lanes | float", swapped: bool = False) -> "Lanes":
        operands = self._with(other)[:: -1 if swapped else 1]
        return Lanes(self.builder, getattr(self.builder, name)(*operands, flags=("fast",)))

    def _compare(self, sign: str, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered(sign, *self._with(other), flags=("fast",)))

    __add__ = __radd__ = partialmethod(_calculate, "fadd")
    __mul__ = __rmul__ = partialmethod(_calculate, "fmul")
    __sub__, __rsub__ = partialmethod(_calculate, "fsub"), partialmethod(_calculate, "fsub", swapped=True)
    __truediv__ = partialmethod(_calculate, "fdiv")
    __lt__, __gt__ = partialmethod(_compare, "<"), partialmethod(_compare, ">")

    def __neg__(self) -> "Lanes":
        return self * -1

    def __and__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.and_(self.value, other.value))

    def __or__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.or_(self.value, other.value))

    def where(self, condition: "Lanes", other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.select(condition.value, *self._with(other), flags=("fast",)))

    def clamp(self, min: "Lanes | float | None" = None, max: "Lanes | float | None" = None) -> "Lanes":
        raised = self if min is None else self.where(self > min, min)
        return raised if max is None else raised.where(raised < max, max)

    def log(self) -> "Lanes":
        """Within 1e-5 for positive values: the exponent's bits, plus a polynomial in the fraction's."""
        builder, value = self.builder, self._widened(self.value)
        bits = builder.bitcast(value, ir.VectorType(_INT, WIDTH))
        parts = builder.lshr(bits, self._widened(_INT(23))), builder.and_(bits, self._widened(_INT(2**23 - 1)))
        exponent, fraction = (Lanes(builder, builder.sitofp(part, value.type)) for part in parts)
        return (exponent - 127) * math.log(2) + _polynomial(_LOG_TERMS, fraction * 2.0**-23)

    def exp(self) -> "Lanes":
        """Within 1e-5 for values from -3 to 0, which is the range of light."""
        root = _polynomial(_EXP_TERMS, self)
        square = root * root
        return square * square


def _polynomial(terms: Sequence[float], x: Lanes) -> Lanes:
    total = x * terms[0] + terms[1]
    for term in terms[2:]:
        total = total * x + term
    return total


class Block:
    """The next `WIDTH` places of some planes, which lie one after another in a float32 array."""

    def __init__(self, builder: ir.IRBuilder, start: ir.Value, plane: ir.Value, row: ir.Value) -> None:
        self._builder, self._start, self._steps = builder, start, (plane, row, plane.type(1))

    def read(self, plane: int, down: int = 0, right: int = 0) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._address(plane, down, right), align=4))

    def write(self, values: Sequence[Lanes], first_plane: int = 0) -> None:
        for plane, lanes in enumerate(values, first_plane):
            self._builder.store(lanes.value, self._address(plane, 0, 0), align=4)

    def _address(self, *place: int) -> ir.Value:
        builder, address = self._builder, self._start
        for count, step in zip(place, self._steps, strict=True):
            address = builder.gep(address, [builder.mul(step, step.type(count))])
        return builder.bitcast(address, ir.VectorType(_FLOAT, WIDTH).as_pointer())


def over_blocks(prepare: Callable[[list[Lanes]], Callable[[Block], None]], settings: int = 0) -> Any:
    """A function `(planes, start, end, row, numbers)` for Numba to call, which changes a 2-D float32 array in place.

    `prepare` gets the first `settings` of the float32 array `numbers`, and gives what to do to each `Block` from
    `start` to `end`. The last block may pass `end`, so the planes need room for that. `row` is the step of `down`.
    """

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _, start, end, row, _ = arguments
        planes, numbers = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 4))
        change = prepare([Lanes(builder, builder.load(builder.gep(numbers.data, [_INT(n)]))) for n in range(settings)])
        plane = builder.extract_value(planes.shape, 1)
        with _steps(builder, start, end) as place:
            change(Block(builder, builder.gep(planes.data, [place]), plane, row))

    index = types.uint64
    return intrinsic(
        lambda _, planes, start, end, row, numbers: (types.void(planes, index, index, index, numbers), write)
    )


@contextmanager
def _steps(builder: ir.IRBuilder, first: ir.Value, end: ir.Value) -> Iterator[ir.Value]:
    """Writes a loop from `first` to `end` in steps of `WIDTH`, which runs at least once."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    start = builder.phi(end.type)
    yield start
    following = builder.add(start, end.type(WIDTH))
    start.add_incoming(first, before)
    start.add_incoming(following, body)
    builder.cbranch(builder.icmp_unsigned("<", following, end), body, after)
    builder.position_at_end(after)
