"""Sixteen numbers at a time, as LLVM's own vectors, so that no loop has to be vectorised by guesswork.

Arithmetic on `Vector` computes nothing: it writes the instructions, while a kernel is being compiled. LLVM maps
them to whatever the processor has.
"""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

LANES = 16
WHOLE, REAL = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.FloatType(), LANES)


@dataclass(frozen=True)
class Vector:
    """Of 32 bits each, whole or real."""

    builder: Any
    value: Any

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._with("add", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._with("sub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._with("mul", other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._with("div", other)

    def __and__(self, other: "Vector") -> "Vector":
        return self._with("and_", other)

    def __rsub__(self, other: float) -> "Vector":
        return self._like(other) - self

    def __rtruediv__(self, other: float) -> "Vector":
        return self._like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __abs__(self) -> "Vector":
        return self._call("fabs")

    def sqrt(self) -> "Vector":
        return self._call("sqrt")

    def popcount(self) -> "Vector":
        return self._call("ctpop")

    def at_least(self, other: float) -> "Vector":
        return self._chosen(">", other)

    def at_most(self, other: float) -> "Vector":
        return self._chosen("<", other)

    def real(self) -> "Vector":
        return Vector(self.builder, self.builder.sitofp(self.value, REAL))

    def nonzero(self) -> "Vector":
        """1 or 0, of whole numbers."""
        return Vector(
            self.builder, self.builder.zext(self.builder.icmp_signed("!=", self.value, WHOLE(0)), WHOLE)
        )

    def _like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else Vector(self.builder, self.value.type(other))

    def _with(self, operation: str, other: "Vector | float") -> "Vector":
        name = "f" + operation if self.value.type == REAL else operation
        flags = {"flags": ("contract",)} if self.value.type == REAL else {}
        return Vector(self.builder, getattr(self.builder, name)(self.value, self._like(other).value, **flags))

    def _chosen(self, relation: str, other: float) -> "Vector":
        limit = self._like(other).value
        return Vector(
            self.builder,
            self.builder.select(self.builder.fcmp_ordered(relation, self.value, limit), self.value, limit),
        )

    def _call(self, name: str) -> "Vector":
        kind = self.value.type
        name = f"llvm.{name}.v{LANES}{'f' if kind == REAL else 'i'}32"
        function = cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind]), name)
        return Vector(self.builder, self.builder.call(function, [self.value]))


class Total:
    """Whole lanes that a loop adds to."""

    def __init__(self, builder: Any) -> None:
        self._builder, self._slot = builder, cgutils.alloca_once_value(builder, WHOLE(0))

    def add(self, lanes: Vector) -> None:
        self._builder.store((self.lanes + lanes).value, self._slot)

    @property
    def lanes(self) -> Vector:
        return Vector(self._builder, self._builder.load(self._slot))


@dataclass(frozen=True)
class Memory:
    """A place in a C-ordered array of 32-bit numbers. Offsets count numbers, whatever the array's shape."""

    builder: Any
    pointer: Any

    def __add__(self, offset: Any) -> "Memory":
        offset = ir.IntType(64)(offset) if isinstance(offset, int) else offset
        return Memory(self.builder, self.builder.gep(self.pointer, [offset]))

    def row(self, index: Any, length: int) -> "Memory":
        return self.__add__(self.builder.mul(index, index.type(length)))

    def number(self) -> Any:
        return self.builder.load(self.pointer)

    def repeated(self, offset: int) -> Vector:
        """One number in every lane."""
        number = (self + offset).number()
        first = self.builder.insert_element(
            ir.VectorType(number.type, LANES)(ir.Undefined), number, ir.IntType(32)(0)
        )
        return Vector(self.builder, self.builder.shuffle_vector(first, first, WHOLE(0)))

    def lanes(self, row: int) -> Vector:
        return Vector(self.builder, self.builder.load((self + row * LANES)._of_lanes(), align=4))

    def store(self, lanes: Vector) -> None:
        self.builder.store(lanes.value, self._of_lanes(), align=4)

    def _of_lanes(self) -> Any:
        return self.builder.bitcast(
            self.pointer, ir.VectorType(self.pointer.type.pointee, LANES).as_pointer()
        )
