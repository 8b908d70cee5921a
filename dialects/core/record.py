"""The record of an op: all that the passes may assume of it. A fact that is left out is the safe one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType
from xdsl.ir import Operation, SSAValue


class Trait(StrEnum):
    """What several ops have in common."""

    CONSTANT = "gives the same value wherever it stands"
    ELEMENTWISE = "applies one scalar function to scalars, or to each element of vectors or tensors"
    CONVERSION = "converts numbers to another type"
    DIVISION = "divides integers, and so fails on zero"
    SIZE = "gives a size of an array"
    COUNT = "gives the number or the count of things that really run, such as threads"
    AFFINE_EXPRESSION = "applies an affine map to indices"
    AFFINE_STATEMENT = "is a loop or an access whose indices are affine maps"

    STRUCTURED = "is a nest of loops over indexing maps, which `Structured` describes"
    EQUALLY_STATIC = "needs each loop to be static in all operands or in none"
    TILEABLE = "has upstream's TilingInterface"
    UNWRITTEN = "gives an array that holds nothing yet"
    ARRAY_CAST = "changes only what the type of an array states"
    EXTRACTS_SLICE = "gives a box of an array, which `Slice` describes"
    INSERTS_SLICE = "replaces a box of a tensor, which `Slice` describes"
    TRANSFER = "moves a vector to or from an array, which `Transfer` describes"
    VECTOR_ACCESS = "loads or stores adjacent elements as a vector"
    VECTOR_PRODUCT = "multiplies vectors and adds the products"
    MASKABLE = "may stand in a vector.mask"
    ONLY_DESCRIBES = "looks at the layout of a memref, and at none of its elements"

    COUNTED_LOOP = "has induction variables and carried values, which `Loop` describes"
    LOOP_LIKE = "has upstream's LoopLikeOpInterface"
    HAS_STEPS = "takes its steps as operands, which must be positive"
    REPEATS = "may run its regions many times"
    CONCURRENT = "may run its iterations at the same time"
    BRANCH = "runs at most one of its regions, once"
    OPEN = "lets ops move between its regions and the block around it"
    ISOLATED = "has regions that use no value from outside"
    HOLDS_NO_CODE = "has a region that admits only certain ops"
    TERMINATOR = "ends a block, and the op around it takes its operands"
    TOP_LEVEL = "is a module, or declares a symbol in one"

    EXPANDED = "is rewritten into other ops before anything runs it"
    EXPANDED_LATE = "is rewritten too, but only after the user's schedule, which may name it"
    NEEDS_HOPPER = "runs on sm_90a alone"


class Aliasing(StrEnum):
    """Which memory the results share."""

    UNKNOWN = "any"
    NONE = "none that an operand has"
    VIEW = "the result is a view of the first operand"
    UPDATE = "each result is a new version of a destination: the second operand, or a structured op's output"
    CHOICE = "the result is the second operand or the third"
    ALLOCATION = "the result is a new buffer, which the function owns"
    GLOBAL = "the result is the global that it names"
    CALL = "the callee decides, and keeps no operand"
    FORWARDS = "it passes its operands on to another block, or to the results of its parent"


class Bounds(StrEnum):
    """What must hold for the op to stay within its arrays. `guard` proves or checks each."""

    NONE = "nothing"
    WHEN_RUN = "what the back ends check as they run it, or for an asynchronous GPU op the simulator"
    WHEN_LOWERED = "what holds for the ops that it is lowered to"
    SIZES = "no size is negative"
    STEPS = "each step is positive"
    ELEMENT = "each index lies in its dimension"
    SLICE = "the box lies in the array"
    TRANSFER = "each lane that is neither masked nor padded lies in the array"
    ITERATION_SPACE = "the operands agree on the length of each loop, and each index lies in its dimension"
    SAME_SHAPES = "its tensors have one shape"
    COPY = "the source and the target have one shape"
    STATED_SHAPE = "the array has the sizes that the result's type states"
    EXPANSION = "the new sizes multiply to the old ones"
    RESHAPE = "the new sizes multiply to the number of elements"
    REINTERPRETATION = "the new view lies in the memory of the old"
    PADDING = "no width is negative, and the sums are the stated sizes"
    CONCATENATION = "the parts differ in the joined dimension alone"
    PACKING = "the tiles are positive, and cover the plain tensor"


class Algebra(NamedTuple):
    """Of a binary op that is associative and commutative, or on floats is taken to be, so that it may be reordered."""

    kind: str
    """Its name as a reduction of the vector dialect."""
    on_floats: bool
    identity: Callable[[int], int | float]
    """For elements of so many bits, the operand that changes nothing."""


class Access(NamedTuple):
    memref: SSAValue | None
    """None stands for anything: memory that is no operand, output, an allocation or a failure."""
    writes: bool


def _memrefs(op: Operation) -> list[SSAValue]:
    return [value for value in op.operands if isinstance(value.type, MemRefType | UnrankedMemRefType)]


def any_effects(op: Operation) -> Iterable[Access]:
    return (Access(None, writes=True),)


def acts_on(*written: int) -> Callable[[Operation], Iterable[Access]]:
    """Any effects. Of its memref operands, though, it writes only those at these positions, and reads the others."""
    return lambda op: [*any_effects(op), *(Access(memref, at in written) for at, memref in enumerate(_memrefs(op)))]


def no_effects(op: Operation) -> Iterable[Access]:
    return ()


def reads_operands(op: Operation) -> Iterable[Access]:
    return [Access(memref, writes=False) for memref in _memrefs(op)]


def writes_operands(op: Operation) -> Iterable[Access]:
    return [Access(memref, writes=True) for memref in _memrefs(op)]


def copies(op: Operation) -> Iterable[Access]:
    """It reads its first operand and writes its second, if those are memrefs."""
    return [Access(memref, writes=at == 1) for at, memref in enumerate(_memrefs(op))]


Rule = Callable[[Operation], None]
"""Raises an Error if the op is invalid."""


@dataclass(frozen=True)
class Record:
    name: str = ""
    effects: Callable[[Operation], Iterable[Access]] = any_effects
    """Those of the op itself, without those of the ops in its regions."""
    speculatable: bool = False
    """Whether it may run where the program would not have run it."""
    aliasing: Aliasing = Aliasing.UNKNOWN
    bounds: Bounds | None = None
    """Without them, an op on arrays is refused."""
    algebra: Algebra | None = None
    traits: tuple[Trait, ...] = ()
    rules: Sequence[Rule] = ()
    """The verifier's."""
    symbol: tuple[str, str] | None = None
    """The attribute by which it names a function or a global, and the op that this must be."""

    def but(self, *traits: Trait, **facts: Any) -> Record:
        """This record with more traits, which are narrower, and with these facts in place of its own."""
        return replace(self, traits=(*traits, *self.traits), **facts)

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """All that `ir.is_a` knows the op as, the narrowest first."""
        facts = (self.name, *self.traits, self.bounds, self.aliasing, self.name.partition(".")[0])
        return tuple(fact for fact in facts if fact)

    @cached_property
    def kind_set(self) -> frozenset[str]:
        return frozenset(self.kinds)


UNKNOWN = Record()
PURE = Record(effects=no_effects, speculatable=True, aliasing=Aliasing.NONE, bounds=Bounds.NONE)
"""Its results depend on its operands alone."""
READS = Record(effects=reads_operands, aliasing=Aliasing.NONE)
WRITES = Record(effects=writes_operands, aliasing=Aliasing.NONE)
ACTS = Record(aliasing=Aliasing.NONE, bounds=Bounds.WHEN_RUN)
"""It does something that the passes do not follow, so they neither move nor erase it."""
YIELDS = PURE.but(Trait.TERMINATOR, aliasing=Aliasing.FORWARDS)
ELEMENTWISE = PURE.but(Trait.ELEMENTWISE, bounds=Bounds.SAME_SHAPES)
