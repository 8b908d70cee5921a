"""Padding: a ragged tile becomes a whole one of static size.

matmul(A[0:r], B, C[0:r])    =>    T = matmul(pad(A[0:r], 4 - r), B, pad(C[0:r], 4 - r))
                                   C[0:r] = T[0:r]
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.errors import Error
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.flow import MATERIALIZE
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.arguments import marked, static_sizes
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.cut import require_loop, require_positive, require_tensors, with_operands
from gemmc.passes.transforms.widen import require_widen, widen

_COPIES = (MATERIALIZE, "linalg.copy", "none")


@dataclass(frozen=True)
class Padded:
    op: Operation
    pads: list[Operation]
    copies: list[Operation]


def pad(
    op: Operation,
    dims: Sequence[int],
    multiples: Sequence[int] = (),
    values: Sequence[int | float] = (),
    nofold: Collection[int] = (),
    copy_back: str = MATERIALIZE,
    dynamic: bool = False,
) -> Padded:
    """Grow each of the loops `dims` to its static bound, or its `dynamic` size, rounded up to its multiple.

    `values` pad the operands, by default with 0. The operands in `nofold` get a tensor.pad even if it adds nothing.
    """
    view = Structured.of(op)
    require_tensors(view, "pad")
    if copy_back not in _COPIES:
        raise ir.error(op, f"cannot copy back with '{copy_back}'; choose {', '.join(_COPIES)}")
    sizes = _padded_sizes(view, dims, multiples or [1] * len(dims), dynamic)
    grown = [loop for loop, size in sizes.items() if not at_most(size, extent(view, loop))]
    require_widen(view, grown)
    values = [*values, *[0] * len(view.operands)]
    view = widen(view, grown, values)

    b, operands = Build.before(view.op), []
    for number, (operand, map) in enumerate(zip(view.operands, view.maps, strict=True)):
        wanted = {dim: sizes[loop] for dim, loop in enumerate(plain_dims(map)) if loop in sizes}
        operands.append(pad_to(b, operand, wanted, values[number], number in nofold) if ir.rank(operand) else operand)
    padded = with_operands(b, view, operands)
    results, copies = [], []
    for result, output in zip(padded.results, view.outputs, strict=True):
        results.append(b.cast(b.slice(result, [0] * ir.rank(output), b.sizes(output)), output.type))
        if copy_back == "linalg.copy":
            copies.append(b.linalg(copy_back, results[-1:], [output]))
        elif copy_back == MATERIALIZE:
            copies.append(b.op(copy_back, results[-1], output, results=[output.type]))
    pads = [new for new, old in zip(operands, view.operands, strict=True) if new is not old]
    replace(view.op, [copy.results[0] for copy in copies] or results)
    return Padded(padded, [made for value in pads if (made := ir.definer(value, "tensor.pad"))], copies)


def _padded_sizes(view: Structured, dims: Sequence[int], multiples: Sequence[int], dynamic: bool) -> dict[int, Index]:
    if len(multiples) != len(dims):
        raise ir.error(view.op, f"{len(multiples)} multiples given for {len(dims)} dimension(s); give one for each")
    sizes = {}
    for loop, multiple in zip(dims, multiples, strict=True):
        require_loop(view, loop)
        require_positive(view.op, "multiple", multiple)
        size = extent(view, loop)
        if not dynamic:
            if (most := highest(size)) is None:
                problem = f"cannot pad {view.loop_names[loop]}, which has no static bound"
                raise ir.error(view.op, f"{problem}; tile it first, or add use_prescribed_tensor_shapes")
            size = Index(max(0, most))
        sizes[loop] = size.ceildiv(multiple) * multiple
    return sizes


def pad_to(b: Build, tensor: SSAValue, wanted: dict[int, Index], value: SSAValue | float, always: bool) -> SSAValue:
    shape, high = list(ir.shape(tensor)), list[ir.Mixed]([0] * ir.rank(tensor))
    for dim, size in wanted.items():
        shape[dim] = ir.DYNAMIC if size.static is None else size.static
        high[dim] = b.index(size - Index.size(tensor, dim))
    type = ir.tensor_type(shape, tensor)
    if not always and all(width == 0 for width in high):
        return b.cast(tensor, type)
    block = Block(arg_types=[ir.INDEX] * len(shape))
    b.inside(block).op("tensor.yield", value if isinstance(value, SSAValue) else b.constant(value, ir.element(tensor)))
    return b.op(
        "tensor.pad",
        *(tensor, (), ir.dynamic_part(high)),
        results=[type],
        blocks=[block],
        static_low=[0] * len(shape),
        static_high=ir.static_part(high),
        nofold=UnitAttr() if always else None,
    ).results[0]


@STEPS.on("structured.pad", consumes=True)
def _pad_step(state: State, step: Operation) -> Results:
    rows = []
    for op, (multiples,) in state.sized_targets(step, ("multiples", "static_pad_to_multiple_of")):
        given = zip(ir.array(step, "padding_values"), op.operands, strict=False)
        padded = pad(
            op,
            ir.ints(step, "padding_dimensions"),
            static_sizes(multiples, "the multiples"),
            [_padding_value(value, ir.element(operand)) for value, operand in given],
            marked(step, "nofold_flags"),
            ir.word(step, "copy_back_op", MATERIALIZE),
            ir.flag(step, "use_prescribed_tensor_shapes"),
        )
        rows.append((padded.op, padded.pads, padded.copies))
    return columns(rows, 3)


def _padding_value(given: Attribute, type: Attribute) -> int | float:
    """A typed number, a number in a string, or poison, for which any number will do."""
    value = given
    if isinstance(given, StringAttr):
        with suppress(ParseError, VerifyException):
            value = Parser(Context(), given.data if ":" in given.data else f"{given.data} : {type}").parse_attribute()
    if isinstance(value, IntegerAttr | FloatAttr) and value.type == type:
        return value.value.data
    if given.name != "ub.poison":
        raise Error(f"the padding value {given} does not fit an operand of {type}; give a number of that type")
    return 0
