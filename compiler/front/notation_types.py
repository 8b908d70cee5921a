"""The type of each expression in index notation."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from gemmc.compiler.front.notation import CASTS, Access, Apply, Expression, Number, Position, Program, Reduce
from gemmc.compiler.front.scalars import bits
from gemmc.errors import Error, Place
from gemmc.runtime.dtypes import dtype, element_of

_CLOSED = ("+", "-", "*", "negate", "abs", "relu", "sum", "min", "max", "where", "&", "|", "^", "~", "<<", ">>")
"""What gives integers for integers."""
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_LOGICAL = ("&", "|", "^", "~", "where", *COMPARISONS)
"""What takes bools as they are."""
_BITWISE = ("&", "|", "^", "~", "<<", ">>")


class Type(NamedTuple):
    element: str
    weak: bool = False
    """A literal or a Python number, held as i64 or f64, which takes the type of the array that it meets."""

    @property
    def is_float(self) -> bool:
        return "f" in self.element

    @property
    def dtype(self) -> np.dtype[Any]:
        return array_dtype(self.element)

    @property
    def working(self) -> str:
        """What it is computed in."""
        return "f32" if self.element in ("f16", "bf16") else self.element


def number_type(number: float) -> Type:
    return Type("f64" if isinstance(number, float) else "i64", weak=True)


class Types:
    """The types in a program, given those of its inputs."""

    def __init__(self, program: Program, inputs: Mapping[str, Type]) -> None:
        self.arrays = dict(inputs)
        self.narrowed: list[tuple[Access, str]] = []
        """Where a Python int meets an integer element that may be too narrow for it."""
        self._known: dict[Place, Type] = {}
        for name, (_, value) in program.statements.items():
            self._check(value, self.of(value).working)
            self.arrays[name] = Type(self.of(value).element)

    def operand_element(self, node: Apply | Reduce) -> str:
        """What the node's operands are converted to."""
        if node.function in COMPARISONS:
            return self._common(node).working
        return self.of(_operands(node)[0] if node.function in CASTS else node).working

    def _check(self, node: Expression, element: str) -> None:
        """The numbers in the node, whose value is wanted as this element, must fit."""
        if isinstance(node, Number):
            check_range(node.value, element, None, node.place)
        elif isinstance(node, Apply | Reduce):
            for operand in _operands(node):
                self._check(operand, self.operand_element(node))
            if isinstance(node, Apply) and node.function == "where":
                self._check(node.operands[0], self.of(node.operands[0]).working)
        elif (
            isinstance(node, Access) and self.of(node).weak and "f" not in element and element != self.of(node).element
        ):
            self.narrowed.append((node, element))

    def of(self, node: Expression) -> Type:
        if node.place not in self._known:
            self._known[node.place] = self._infer(node)
        return self._known[node.place]

    def _infer(self, node: Expression) -> Type:
        if isinstance(node, Number):
            return number_type(node.value)
        if isinstance(node, Access):
            return self.arrays[node.array]
        if isinstance(node, Position):
            return Type("i64", weak=True)
        if node.function in CASTS or node.function in COMPARISONS:
            return Type(node.function if node.function in CASTS else "i1")
        common = self._common(node)
        if common.is_float and node.function in _BITWISE:
            raise Error(
                f"{node.function} takes integers and bools, not {common.element}; cast its operands", node.place
            )
        common = Type(common.element) if isinstance(node, Reduce) else common
        return common if common.is_float or node.function in _CLOSED else common._replace(element="f64")

    def _common(self, parent: Apply | Reduce) -> Type:
        operands = _operands(parent)
        types = [self.of(operand) for operand in operands]
        strong = [type.element for type in types if not type.weak]
        common = Type(_promote(strong[0], strong[-1])) if strong else Type("i64", weak=True)
        if common.is_float:
            return common
        if any(type.is_float for type in types):
            return common._replace(element="f64")
        # Nothing checks that a computed number fits a narrower integer.
        computed = any(
            type.weak and isinstance(node, Apply | Position) for type, node in zip(types, operands, strict=True)
        )
        are_bools = parent.function in _LOGICAL and all(type.element == "i1" for type in types)
        return common._replace(element="i64") if computed or (common.element == "i1" and not are_bools) else common


def _operands(node: Apply | Reduce) -> Sequence[Expression]:
    """Less the condition of a `where`, which keeps its own type."""
    return node.operands[node.function == "where" :] if isinstance(node, Apply) else [node.operand]


def _promote(one: str, other: str) -> str:
    """NumPy's rule, extended to bf16. A float holds the integers of half its width."""
    if "f" not in one + other:
        return element_of_array(np.promote_types(array_dtype(one), array_dtype(other)))
    if ("f" in one) == ("f" in other):
        return "f32" if {one, other} == {"f16", "bf16"} else max(one, other, key=bits)
    real, whole = (one, other) if "f" in one else (other, one)
    return max(real, f"f{min(64, 2 * bits(whole))}", key=bits)


def array_dtype(element: str) -> np.dtype[Any]:
    """The notation has unsigned types too, which are signless in the IR."""
    return np.dtype(f"uint{element[1:]}") if element[0] == "u" else dtype(element)


def element_of_array(type: np.dtype[Any]) -> str:
    return f"u{8 * type.itemsize}" if type.kind == "u" else element_of(type)


def check_range(number: float, element: str, name: str | None, place: Place) -> None:
    limits: Any = np.finfo(dtype(element)) if "f" in element else np.iinfo(array_dtype(element))
    if (
        not ("f" in element and abs(number) == inf)
        and not np.asarray(limits.min).item() <= number <= np.asarray(limits.max).item()
    ):
        what = f"{name}={reprlib.repr(number)}" if name else "this number"
        raise Error(f"{what} is out of range for {element}; cast the other operand to a wider type", place)
