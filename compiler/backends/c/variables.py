"""Values that control flow assigns to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from gemmc.compiler.backends.c.dots import matrix_registers
from gemmc.compiler.backends.c.emitter import Emitter, Value
from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Integer, filled
from gemmc.dialects.core import ir, views
from gemmc.errors import Error


class Variables:
    """Mutable C variables that hold values of these types, such as what a loop carries."""

    def __init__(
        self, e: Emitter, like: Sequence[SSAValue], start: Sequence[Value] = (), given: Sequence[SSAValue] = ()
    ) -> None:
        """They are laid out to suit what they will be `given`."""
        self.e, self.like = e, like
        self._matrices = {value: matrix_registers(e, new) for value, new in zip(like, given, strict=False)}
        self.names: list[str] = []
        initial = iter(self._parts(start))
        self.values = [self._declare(value, initial) for value in like]

    def assign(self, values: Sequence[Value]) -> None:
        parts = self._parts(values)
        # A variable that another is about to receive must be read before it is overwritten.
        for at, part in enumerate(parts):
            if part != self.names[at] and part in self.names:
                parts[at] = self.e.variable("__auto_type", part)
        for name, part in zip(self.names, parts, strict=True):
            self.e.assign(name, part)

    def _declare(self, value: SSAValue, initial: Iterator[str]) -> Value:
        e, element, shape = self.e, element_name(held := self.e.held(value)), ir.shape(held)
        hint = value.name_hint or ("acc" if ir.is_vector(value) else "v")

        def variable(type: object) -> str:
            self.names.append(e.variable(type, next(initial, "{0}"), hint))
            return self.names[-1]

        if ir.is_memref(value):
            base, pointer = (variable(f"{storage(element)} *") for _ in range(2))
            numbers: list[Integer] = [variable("int64_t") if n == ir.DYNAMIC else n for n in _static(value)]
            serial = variable("int64_t") if e.shared.has_serials else "0"
            return Buffer(element, base, pointer, numbers[: ir.rank(value)], numbers[ir.rank(value) :], serial)
        return filled(
            shape,
            self._matrices.get(value) or e.registers(shape, element),
            lambda held: variable(e.type(element, held.width)),
        )

    def _parts(self, values: Sequence[Value]) -> list[str]:
        e, parts = self.e, []
        for like, value in zip(self.like, values, strict=False):
            if isinstance(value, Buffer):
                numbers = zip((*value.sizes, *value.strides), _static(like), strict=True)
                parts += [value.base, value.pointer]
                parts += (str(number) for number, static in numbers if static == ir.DYNAMIC)
                if e.shared.has_serials:
                    parts.append(value.serial)
            else:
                element, flat = element_name(e.held(like)), value.ravel()
                for places, width in self._matrices.get(like) or e.registers(value.shape, element):
                    parts.append(e.pack(flat[places], e.type(element, width)))
        return parts


def _static(memref: SSAValue) -> list[int]:
    if ir.is_unranked(memref):
        raise Error(f"the C back end cannot pass on {memref.type}; cast it to a ranked memref")
    return [*ir.shape(memref), *views.layout(memref)[0]]
