"""The types and attributes of gpu, and a view of a launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, MemRefType, NoneAttr
from xdsl.ir import Attribute, Block, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder, Operands, Property
from gemmc.dialects.core.classes import KINDS
from gemmc.dialects.core.syntax import BareKeyword, Keyword

AXES = ("x", "y", "z")


IDS = (
    *("thread_id", "block_id", "block_dim", "grid_dim", "global_id"),
    *("cluster_id", "cluster_dim", "cluster_block_id", "cluster_dim_blocks"),
)


LAUNCH_ARGUMENTS = ("block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim_blocks")
"""What each three arguments of a launch's body hold. The last two threes are there only with clusters."""


NO_CLUSTER: Sequence[Operands] = ((), (), ())


ATTRIBUTIONS = "workgroup_attributions"


@irdl_attr_definition
class AsyncToken(ParametrizedAttribute, TypeAttribute):
    name = "gpu.async.token"


AddressSpace = Keyword.define("gpu.address_space", ("global", "workgroup", "private"))


dimension = BareKeyword.define("gpu.dim", AXES)


ShuffleMode = BareKeyword.define("gpu.shuffle_mode", ("xor", "up", "down", "idx"))


_MAPPED = (*AXES, *(f"linear_dim_{number}" for number in range(10)))


MAPPINGS = [Keyword.define(f"gpu.{unit}", _MAPPED) for unit in ("block", "warpgroup", "warp", "thread", "lane")]


TOKEN = AsyncToken()


WORKGROUP, PRIVATE = AddressSpace("workgroup"), AddressSpace("private")


SHARED_BYTES = MemRefType(KINDS["i8"], [ir.DYNAMIC], memory_space=WORKGROUP)
"""The type of gpu.dynamic_shared_memory."""


def is_shared_space(space: Attribute) -> bool:
    return space == WORKGROUP or (isinstance(space, IntegerAttr) and space.value.data == 3)


def is_shared(typed: ir.Typed) -> bool:
    """Whether it is a memref in a block's shared memory."""
    return ir.is_memref(typed) and is_shared_space(getattr(ir.type_of(typed), "memory_space", NoneAttr()))


def is_private(typed: ir.Typed) -> bool:
    """Whether it is a memref of which each thread has its own."""
    return getattr(ir.type_of(typed), "memory_space", None) == PRIVATE


def linear_mapping(unit: str, count: int) -> Attribute:
    """For a scf.forall of so many variables, whose last goes to neighbouring units."""
    kind = next(kind for kind in MAPPINGS if kind.name == f"gpu.{unit}")
    return ArrayAttr([kind(f"linear_dim_{number}") for number in reversed(range(count))])


def mapped_unit(op: Operation) -> str | None:
    """What runs an iteration of a scf.forall: a block, a warpgroup, a warp, a thread or a lane."""
    mapping = ir.array(op, "mapping") if op.name == "scf.forall" else ()
    return mapping[0].name.removeprefix("gpu.") if mapping and type(mapping[0]) in MAPPINGS else None


def mapped_axes(op: Operation) -> list[str]:
    """For each variable of a mapped scf.forall: x, y, z or a linear_dim."""
    mapping = ir.array(op, "mapping")
    axes = [each.data for each in mapping if isinstance(each, Keyword) and each.name == mapping[0].name]
    if len(set(axes)) < len(mapping) or len({axis in AXES for axis in axes}) > 1:
        raise ir.error(op, "a mapping must name one unit, each axis once, and either x, y and z or linear_dims")
    return axes


def launch_around(op: Operation) -> Operation | None:
    return next((outer for outer in ir.ancestors(op) if outer.name == "gpu.launch"), None)


@dataclass(frozen=True)
class Launch:
    """A gpu.launch. `grid` counts blocks, and `cluster` is empty if there are no clusters."""

    op: Operation
    grid: Sequence[SSAValue]
    block: Sequence[SSAValue]
    cluster: Sequence[SSAValue]
    shared_bytes: SSAValue | None

    @staticmethod
    def of(op: Operation) -> Launch:
        _, *groups, shared = ir.segments(op)
        sizes = [value for values in groups for value in values]
        return Launch(op, sizes[:3], sizes[3:6], sizes[6:], shared[0] if shared else None)

    @property
    def ids(self) -> Sequence[SSAValue]:
        """The body's arguments that LAUNCH_ARGUMENTS describes."""
        return ir.body(self.op).args[: 18 if self.cluster else 12]

    @property
    def workgroup(self) -> Sequence[SSAValue]:
        return ir.body(self.op).args[len(self.ids) :][: ir.integer(self.op, ATTRIBUTIONS, 0)]

    @property
    def private(self) -> Sequence[SSAValue]:
        return ir.body(self.op).args[len(self.ids) + len(self.workgroup) :]


def launch(
    b: Builder,
    grid: Sequence[SSAValue],
    block: Sequence[SSAValue],
    cluster: Sequence[SSAValue] = (),
    shared_bytes: SSAValue | None = None,
    **attributes: Property,
) -> Operation:
    """A synchronous launch whose body holds only its terminator. Sizes come in threes."""
    body = Block(arg_types=[ir.INDEX] * (18 if cluster else 12))
    b.inside(body).op("gpu.terminator")
    operands: list[Operands] = [[], *grid, *block, *(cluster or NO_CLUSTER), [shared_bytes] if shared_bytes else []]
    return b.op("gpu.launch", *operands, results=(), blocks=[body], **attributes)
