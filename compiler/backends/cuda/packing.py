"""Narrow elements side by side in 32-bit registers, as wide accesses and the tensor cores take them.

A lane remembers the bits that it was made from, so that a value which is only moved is never converted.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation

from gemmc.compiler.backends.c import emitter as c
from gemmc.compiler.backends.c.arithmetic import Arithmetic
from gemmc.compiler.backends.c.types import HALVES, element_name, storage
from gemmc.compiler.backends.c.values import Lane, Lanes, lanes_of
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.dialects.core import ir


@dataclass(frozen=True, slots=True)
class _Narrow(Lane):
    element: str = ""
    bits: str = ""
    """The value as memory holds it."""
    word: tuple[str, int] | None = None
    """The register that it was cut from, and its position there."""
    unrounded: str | None = None


def _narrow(lane: Lane, element: str) -> _Narrow | None:
    return lane if isinstance(lane, _Narrow) and lane.element == element else None


def loaded(e: Emitter, bits: str, element: str, word: tuple[str, int] | None = None) -> Lane:
    """The lane for a stored value, given as an expression that reads no memory."""
    math = Arithmetic(e, element, 1)
    value = math.load(bits)
    return _Narrow(value if value.isidentifier() else e.let(math.type, value), 0, 1, element, bits, word)


def stored(e: Emitter, lane: Lane, element: str) -> str:
    narrow = _narrow(lane, element)
    return narrow.bits if narrow else Arithmetic(e, element, 1).store(str(lane))


def unpack(e: Emitter, words: Iterable[str], element: str) -> list[Lane]:
    type = storage(element)
    if type.bits == 32:
        return [Lane(_reinterpret(e, word, "uint32_t", str(type))) for word in words]
    shifts = list(enumerate(range(0, 32, type.bits)))
    return [loaded(e, f"({type})({word} >> {shift})", element, (word, at)) for word in words for at, shift in shifts]


def pack(e: Emitter, lanes: Iterable[Lane], element: str) -> list[str]:
    flat, count = list(lanes), 32 // storage(element).bits
    return [_word(e, flat[at : at + count], element) for at in range(0, len(flat), count)]


def _word(e: Emitter, lanes: Sequence[Lane], element: str) -> str:
    type, known = storage(element), [narrow for lane in lanes if (narrow := _narrow(lane, element))]
    if type.bits == 32:
        return _reinterpret(e, str(lanes[0]), str(type), "uint32_t")
    if known and (first := known[0].word) and [n.word for n in known] == [(first[0], at) for at in range(len(lanes))]:
        return first[0]
    if element in HALVES and (len(known) < 2 or known[0].unrounded or known[1].unrounded):
        low, high = (getattr(_narrow(lane, element), "unrounded", None) or lane for lane in lanes)
        return e.let("uint32_t", f"gpu::pack_{element}({low}, {high})", "pair")
    parts = (
        f"(uint32_t)({type.unsigned}){stored(e, lane, element)} << {at * type.bits}" for at, lane in enumerate(lanes)
    )
    return e.let("uint32_t", " | ".join(parts), "word")


def _reinterpret(e: Emitter, value: str, source: str, to: str) -> str:
    body = f"{to} y;\nmemcpy(&y, &x, sizeof y);\nreturn y;"
    return e.let(to, f"{e.shared.helper(f'{to}_of_{source}', to, f'{source} x', body)}({value})")


@renders("arith.truncf")
def _truncate(e: Emitter, op: Operation) -> Lanes:
    lanes, source = e.typed(op.operands[0])
    element, rounded = element_name(op.results[0]), c.RULES.require(op)(e, op)
    assert isinstance(rounded, type(lanes))
    if source != "f32":
        return rounded
    math, pairs = Arithmetic(e, element, 1), zip(rounded.flat, map(str, lanes.flat), strict=True)
    return lanes_of((_Narrow(str(lane), 0, 1, element, math.store(x), None, x) for lane, x in pairs), lanes.shape)


@renders("arith.bitcast", "vector.bitcast")
def _bitcast(e: Emitter, op: Operation) -> c.Value | Sequence[c.Value] | None:
    """A half goes by its bits, since the GPU's conversions turn every NaN into one."""
    (lanes, source), result = e.typed(op.operands[0]), element_name(op.results[0])
    if "i1" in (source, result) or not {source, result} & {*HALVES}:
        return c.RULES.require(op)(e, op)
    count = prod(shape := ir.shape(op.results[0]))
    union = f"union {{ {storage(source)} from[{lanes.size}]; {storage(result)} to[{count}]; }}"
    name = e.variable(union, f"{{{{{', '.join(stored(e, lane, source) for lane in lanes.flat)}}}}}")
    return lanes_of((loaded(e, f"{name}.to[{at}]", result) for at in range(count)), shape)
