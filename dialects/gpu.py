"""The gpu dialect: launches, ids, barriers, printing and device memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects.builtin import IntegerAttr, MemRefType, NoneAttr, StringAttr, UnitAttr, i32
from xdsl.ir import Attribute, Block, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Builder, Operands, Property, create
from gemmc.dialects.core.syntax import PAREN, SQUARE, BareKeyword, Keyword, write
from gemmc.dialects.core.tabled import FLAG, INDEX, KINDS, Optional, define, group

AXES = ("x", "y", "z")
IDS = (
    *("thread_id", "block_id", "block_dim", "grid_dim", "global_id"),
    *("cluster_id", "cluster_dim", "cluster_block_id", "cluster_dim_blocks"),
)
LAUNCH_ARGUMENTS = ("block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim_blocks")
"""What each three arguments of a launch's body hold. The last two threes are there only with clusters."""
_NO_CLUSTER: Sequence[Operands] = ((), (), ())
_ATTRIBUTIONS = "workgroup_attributions"


@irdl_attr_definition
class AsyncToken(ParametrizedAttribute, TypeAttribute):
    name = "gpu.async.token"


AddressSpace = Keyword.define("gpu.address_space", ("global", "workgroup", "private"))
dimension = BareKeyword.define("gpu.dim", AXES)
ShuffleMode = BareKeyword.define("gpu.shuffle_mode", ("xor", "up", "down", "idx"))
_MAPPED = (*AXES, *(f"linear_dim_{number}" for number in range(10)))
_MAPPINGS = [Keyword.define(f"gpu.{unit}", _MAPPED) for unit in ("block", "warpgroup", "warp", "thread", "lane")]
TOKEN = AsyncToken()
WORKGROUP = AddressSpace("workgroup")
_KINDS = KINDS | {"token": TOKEN}


def is_shared_space(space: Attribute) -> bool:
    return space == WORKGROUP or (isinstance(space, IntegerAttr) and space.value.data == 3)


def is_shared(typed: ir.Typed) -> bool:
    """Whether it is a memref in a block's shared memory."""
    return ir.is_memref(typed) and is_shared_space(getattr(ir.type_of(typed), "memory_space", NoneAttr()))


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
        return ir.body(self.op).args[len(self.ids) :][: ir.integer(self.op, _ATTRIBUTIONS, 0)]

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
    operands: list[Operands] = [[], *grid, *block, *(cluster or _NO_CLUSTER), [shared_bytes] if shared_bytes else []]
    return b.op("gpu.launch", *operands, results=(), blocks=[body], **attributes)


def _parse_tokens(parser: Parser) -> tuple[list[SSAValue], list[Attribute]]:
    """`async [%tokens]`, as the operands and the result types."""
    results: list[Attribute] = [TOKEN] if parser.parse_optional_keyword("async") else []
    return parser.parse_optional_comma_separated_list(SQUARE, lambda: parser.parse_operand(TOKEN)) or [], results


def _write_tokens(printer: Printer, op: Operation) -> None:
    write(printer, " async" * len(group(op, "done")))
    if after := group(op, "after"):
        write(printer, " [", after, "]")


class _AsyncOp(IRDLOperation):
    """`async [%tokens] %operands : types`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        (tokens, results), start = _parse_tokens(parser), parser.pos
        operands = [] if cls.name == "gpu.wait" else syntax.parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        types = syntax.parse_types(parser) if operands and parser.parse_punctuation(":") else []
        return create(cls, [tokens, *parser.resolve_operands(operands, types, start)], results, attributes)

    def print(self, printer: Printer) -> None:
        _write_tokens(printer, self)
        operands = self.operands[len(group(self, "after")) :]
        write(printer, " " * bool(operands), operands)
        syntax.write_attributes(printer, self)
        write(printer, " : " * bool(operands), [operand.type for operand in operands])


class _AllocOp(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        tokens, results = _parse_tokens(parser)
        shared: dict[str, Property] = {"hostShared": UnitAttr()} if parser.parse_optional_keyword("host_shared") else {}
        sizes, attributes = syntax.parse_indices(parser, PAREN), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return create(cls, [tokens, sizes, []], [parser.parse_type(), *results], shared | attributes)

    def print(self, printer: Printer) -> None:
        _write_tokens(printer, self)
        write(printer, " host_shared" * ir.has(self, "hostShared"), " (", group(self, "sizes"), ")")
        syntax.write_attributes(printer, self, ("hostShared",))
        write(printer, " : ", self.results[0].type)


class _LaunchOp(IRDLOperation):
    body = region_def()
    _CLAUSES: ClassVar = {"clusters": (4, 5), "blocks": (0, 2), "threads": (1, 3)}
    """Which threes of the body's arguments each one names."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        tokens, results = _parse_tokens(parser)
        threes: dict[int, list[Parser.Argument]] = {}
        sizes: dict[str, list[SSAValue]] = {clause: [] for clause in cls._CLAUSES}

        def argument() -> Parser.Argument:
            return parser.parse_argument(expect_type=False).resolve(ir.INDEX)

        def size(clause: str) -> Parser.Argument:
            named = argument()
            parser.parse_punctuation("=")
            sizes[clause].append(parser.parse_operand(ir.INDEX))
            return named

        for clause, (ids, counts) in cls._CLAUSES.items():
            if (parser.parse_optional_keyword if clause == "clusters" else parser.parse_keyword)(clause):
                threes[ids] = parser.parse_comma_separated_list(PAREN, argument)
                parser.parse_keyword("in")
                threes[counts] = parser.parse_comma_separated_list(PAREN, lambda clause=clause: size(clause))  # type: ignore[misc]
                if (len(threes[ids]), len(threes[counts])) != (3, 3):
                    parser.raise_error(f"'{clause}' needs three ids and three sizes, for x, y and z")
        shared = [parser.parse_operand(i32)] if parser.parse_optional_keyword("dynamic_shared_memory_size") else []
        workgroup, private = (
            parser.parse_comma_separated_list(PAREN, parser.parse_argument)
            if parser.parse_optional_keyword(key)
            else []
            for key in ("workgroup", "private")
        )
        body = parser.parse_region([*(named for at in sorted(threes) for named in threes[at]), *workgroup, *private])
        attributes: dict[str, Property] = {_ATTRIBUTIONS: len(workgroup) or None, **parser.parse_optional_attr_dict()}
        operands: list[Operands] = [tokens, *sizes["blocks"], *sizes["threads"], *(sizes["clusters"] or _NO_CLUSTER)]
        return create(cls, [*operands, shared], results, attributes, [body])

    def print(self, printer: Printer) -> None:
        view = Launch.of(self)
        _write_tokens(printer, self)
        for (clause, (ids, counts)), sizes in zip(
            self._CLAUSES.items(), (view.cluster, view.grid, view.block), strict=True
        ):
            if sizes:
                write(printer, f" {clause}(", view.ids[3 * ids :][:3], ") in ")
                syntax.write_bindings(printer, view.ids[3 * counts :][:3], sizes)
        if view.shared_bytes:
            write(printer, " dynamic_shared_memory_size ", view.shared_bytes)
        for key, buffers in (("workgroup", view.workgroup), ("private", view.private)):
            if buffers:
                write(printer, f" {key}")
                with printer.in_parens():
                    printer.print_list(buffers, lambda buffer: write(printer, buffer, " : ", buffer.type))
        write(printer, " ")
        printer.print_region(self.body, print_entry_block_args=False)
        syntax.write_attributes(printer, self, (_ATTRIBUTIONS,))


class _PrintfOp(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"format": parser.parse_str_literal(), **parser.parse_optional_attr_dict()}
        values = syntax.parse_typed_operands(parser) if parser.parse_optional_punctuation(",") else []
        return create(cls, [values], [], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.properties["format"])
        syntax.write_attributes(printer, self, ("format",))
        if self.operands:
            write(printer, ", ", self.operands, " : ", self.operand_types)


@irdl_op_definition
class TerminatorOp(IRDLOperation):
    name = "gpu.terminator"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


class _ShuffleOp(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        mode, start = ShuffleMode(ShuffleMode.parse_parameter(parser)), parser.pos
        operands, attributes = syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        values = parser.resolve_operands(operands, [type := parser.parse_type(), i32, i32], start)
        return create(cls, values, [type, KINDS["i1"]], {"mode": mode, **attributes})

    def print(self, printer: Printer) -> None:
        write(printer, f" {ir.word(self, 'mode')} ", self.operands)
        syntax.write_attributes(printer, self, ("mode",))
        write(printer, " : ", self.results[0].type)


def _async(name: str, operands: str = "") -> type[Operation]:
    return define(f"gpu.{name}", f"after:token* {operands} -> done:token?", None, _KINDS, _AsyncOp)


_BOUND, _BOUNDED = Optional(INDEX), "(`upper_bound` $upper_bound^)? attr-dict"
_SIZES = " ".join(
    f"{unit}_{axis}:index{'?' * (unit == 'cluster')}" for unit in ("grid", "block", "cluster") for axis in AXES
)
OPS = [
    TerminatorOp,
    define("gpu.launch", f"after:token* {_SIZES} shared:i32? -> done:token?", None, _KINDS, _LaunchOp),
    *(
        define(f"gpu.{name}", "-> id:index", f"$dimension {_BOUNDED}", dimension=dimension, upper_bound=_BOUND)
        for name in IDS
    ),
    define("gpu.lane_id", "-> id:index", _BOUNDED, upper_bound=_BOUND),
    define("gpu.barrier"),
    define("gpu.printf", "values:any*", None, KINDS, _PrintfOp, format=StringAttr),
    define(
        "gpu.shuffle", "value:any offset:i32 width:i32 -> got:any valid:i1", None, KINDS, _ShuffleOp, mode=ShuffleMode
    ),
    define("gpu.dynamic_shared_memory", "-> bytes:memref", "attr-dict `:` type($bytes)"),
    define(
        "gpu.alloc",
        "after:token* sizes:index* symbols:index* -> buffer:memref done:token?",
        None,
        _KINDS,
        _AllocOp,
        hostShared=FLAG,
    ),
    _async("wait"),
    _async("dealloc", "buffer:memref"),
    _async("memcpy", "dst:memref src:memref"),
]
ATTRIBUTES = [AsyncToken, AddressSpace, dimension, ShuffleMode, *_MAPPINGS]
SHARED_BYTES = MemRefType(KINDS["i8"], [ir.DYNAMIC], memory_space=WORKGROUP)
"""The type of gpu.dynamic_shared_memory."""
