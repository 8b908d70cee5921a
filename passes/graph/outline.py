"""Moves each group of ops into a function of its own, a kernel. Equal groups share one, and so are compiled once.

Y = relu(matmul(X, V))            kernel(A, B): return relu(matmul(A, B))
Z = relu(matmul(Y, W))     =>     Y = kernel(X, V); Z = kernel(Y, W)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of, to_attribute
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.printer import to_text
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.passes.analysis.factors import is_product
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.bind import BOUND, KERNEL, fixed_values, unused_name, update_type
from gemmc.passes.graph.generics import graphs, has_free_output, is_uniform, nodes, supersede, window_loops
from gemmc.passes.graph.groups import groups_among, runs_once
from gemmc.passes.graph.reshapes import RESHAPES, can_merge, merge
from gemmc.passes.graph.rows import row_groups
from gemmc.passes.graph.simplify import clean
from gemmc.passes.rewriting import Mapping, erase, free_values, replace


def outline_kernels(function: Operation, kernels: dict[str, Operation]) -> None:
    """`kernels` holds those made so far, by their text. Elementwise ops on fixed values stay, as they run only once."""
    fixed, order = fixed_values(function), {op: at for at, op in enumerate(ir.body(function).ops)}
    units = [list(members) for members in row_groups(function)]
    taken = {op for ops in units for op in ops}
    groups = groups_among(view.op for view in nodes(function) if view.op not in taken)
    groups = [group for group in groups if not runs_once(group, fixed)]
    units += ([view.op for view in group.members] for group in groups)
    for ops in sorted(units, key=lambda ops: order[ops[-1]]):
        _outline(function, [_with_long_loops(ops[0])] if len(ops) == 1 else ops, fixed, kernels)
    clean(function)


def _with_long_loops(op: Operation) -> Operation:
    """An op that works alone gets one loop for each run of loops that walk all of its operands in order."""
    view = Structured.of(op)
    runs: list[list[int]] = []
    for loop in max(map(plain_dims, view.maps), key=len) if not (is_product(view) or _pad_of(op)) else ():
        if loop is not None and runs and loop not in runs[-1] and can_merge(view, [*runs[-1], loop]):
            runs[-1].append(loop)
        elif loop is not None:
            runs.append([loop])
    return merge(view, [run for run in runs if len(run) > 1]) or op


class _Kernel:
    """Copies ops into a new block. What costs nothing comes along, and all else becomes an argument."""

    def __init__(self, b: Build) -> None:
        self.b = b.inside(Block())
        self.mapping: Mapping = {}
        self.operands: list[SSAValue] = []

    def value(self, value: SSAValue) -> SSAValue:
        if value not in self.mapping:
            op = ir.definer(value)
            is_sliced = ir.definer(ir.through(value, *RESHAPES, "tensor.cast"), "tensor.extract_slice")
            if op and (
                is_sliced
                or is_uniform(value)
                or (op.name == "arith.constant" and not ir.rank(value) and not ir.is_tensor(value))
            ):
                self.copy(op)
            else:
                self.operands.append(value)
                self.mapping[value] = self.b.block.insert_arg(value.type, len(self.b.block.args))
        return self.mapping[value]

    def copy(self, op: Operation) -> Operation:
        for value in free_values(op):
            self.value(value)
        return self.b.insert(op.clone(self.mapping))

    def member(self, view: Structured) -> Operation:
        """Each gets a start of its own, in the sizes of its inputs, so that the scheduler can tell that they agree."""
        inputs = [self.value(value) for value in view.inputs]
        outputs = [self._start(view, inputs, number) for number in range(len(view.outputs))]
        for value in free_values(view.op)[len(view.operands) :]:
            self.value(value)
        copy = self.b.insert(view.op.clone(self.mapping | dict(zip(view.outputs, outputs, strict=True))))
        copy.set_operands([*inputs, *outputs])
        self.mapping |= zip(view.op.results, copy.results, strict=True)
        return copy

    def _start(self, view: Structured, inputs: Sequence[SSAValue], number: int) -> SSAValue:
        output, sizes = view.outputs[number], list[Mixed]()
        fill = ir.definer(output, "linalg.fill")
        empty = ir.definer(fill.operands[1] if fill else output, "tensor.empty")
        if empty is None:
            return self.value(output)
        for size, loop in zip(
            ir.merge(ir.shape(output), empty.operands), plain_dims(view.output_maps[number]), strict=True
        ):
            sources = [(at, dim) for at, dim in view.sources(loop) if at < len(inputs)] if loop is not None else []
            if isinstance(size, int):
                sizes.append(size)
            else:
                sizes.append(
                    self.b.ssa(Index.size(inputs[sources[0][0]], sources[0][1])) if sources else self.value(size)
                )
        start = self.b.value("tensor.empty", output.type, ir.dynamic_part(sizes))
        return self.b.linalg("linalg.fill", [self.value(fill.operands[0])], [start]).results[0] if fill else start


def _outline(
    function: Operation, ops: Sequence[Operation], fixed: set[SSAValue], kernels: dict[str, Operation]
) -> None:
    last, b, kernel = ops[-1], Build.before(ops[-1]), _Kernel(Build.before(ops[-1]))
    copies = [kernel.member(Structured.of(op)) for op in ops]
    results: Sequence[SSAValue] = copies[-1].results
    pad = _pad_of(last) if len(groups_among(ops)) == 1 else None
    if pad:
        results = [_compute_within(copies[-1], pad, kernel.value(ir.terminator(pad).operands[0]))]
    kernel.b.op("func.return", results)
    marks = [
        builtin.DictionaryAttr({BOUND: builtin.UnitAttr()} if ir.through(value, *RESHAPES) in fixed else {})
        for value in kernel.operands
    ]
    callee = _define(function, kernel.b.block, marks, _name(ops), kernels)
    name = builtin.SymbolRefAttr(ir.word(callee, "sym_name"))
    made: Sequence[SSAValue] = b.op("func.call", kernel.operands, results=ir.signature(callee)[1], callee=name).results
    if pad:
        inside = b.slice(made[0], views.padding_widths(pad)[0], ir.shape(last.results[0]))
        replace(pad, made)
        made = [inside]
    if fixed.issuperset(last.results):
        fixed.update(made)
    supersede(last, made)


def _define(
    beside: Operation, block: Block, marks: Sequence[Attribute], stem: str, kernels: dict[str, Operation]
) -> Operation:
    kernel = Build.before(beside).op("func.func", blocks=[block], sym_name=stem, sym_visibility="private")
    kernel.attributes[KERNEL] = builtin.UnitAttr()
    if marks:
        kernel.properties["arg_attrs"] = array_of(marks)
    update_type(kernel)
    for op in ir.walk(kernel):
        for value in (*op.results, *(argument for region in op.regions for argument in region.block.args)):
            value.name_hint = ""
    if (first := kernels.setdefault(to_text(kernel), kernel)) is not kernel:
        erase(kernel)
    else:
        kernel.properties["sym_name"] = to_attribute("")
        kernel.properties["sym_name"] = to_attribute(unused_name(beside, stem))
    return first


def _name(ops: Sequence[Operation]) -> str:
    """What kind of work it is, and the sizes of its largest op."""
    members = [Structured.of(op) for op in ops]
    main = max(members, key=lambda view: (is_product(view), bool(view.reductions)))
    if len(groups_among(ops)) > 1:
        kind = "attention" if is_product(main) else "rows"
    elif window_loops(main):
        kind = "convolution" if is_product(main) else "window"
    else:
        kind = "product" if is_product(main) else "reduction" if main.reductions else "elementwise"
    return f"{kind}_{'x'.join(str(extent(main, loop).static or 'n') for loop in main.loops)}"


def _pad_of(op: Operation) -> Operation | None:
    """A static pad of the op's result, by a constant."""
    if len(op.results) != 1 or not has_free_output(Structured.of(op)) or ir.DYNAMIC in ir.shape(op.results[0]):
        return None
    for pad in (user for user in ir.users(op.results[0]) if user.name == "tensor.pad"):
        value = ir.terminator(pad).operands[0]
        is_static = len(pad.operands) == 1 and ir.DYNAMIC not in ir.shape(pad.results[0])
        if (
            is_static
            and ir.constant(value) is not None
            and min(chain(*map(ir.static_part, views.padding_widths(pad)))) >= 0
        ):
            return pad
    return None


def _compute_within(op: Operation, pad: Operation, value: SSAValue) -> SSAValue:
    """Have the op write to the inside of a padded tensor, whose borders are then filled."""
    fill = ir.definer(op.operands[-1], "linalg.fill")
    empty = ir.definer((fill or op).operands[-1])
    assert empty is not None
    low, high = map(ir.static_part, views.padding_widths(pad))
    shape, inner = ir.shape(pad.results[0]), ir.shape(op.results[0])
    b = Build.before(empty)
    padded = b.empty(shape, value)
    replace(empty, [b.slice(padded, low, inner)])
    b = Build(op.parent or b.block)
    padded = b.insert_slice(op.results[0], padded, low, inner)
    for dim in range(len(shape)):
        for start, width in ((0, low[dim]), (shape[dim] - high[dim], high[dim])):
            if width:
                offsets, sizes = (
                    [*low[:dim], start, *[0] * len(shape[dim + 1 :])],
                    [*inner[:dim], width, *shape[dim + 1 :]],
                )
                border = b.linalg("linalg.fill", [value], [b.slice(padded, offsets, sizes)]).results[0]
                padded = b.insert_slice(border, padded, offsets, sizes)
    return padded


@dataclass(frozen=True)
class OutlineKernelsPass(Pass):
    """Move each group of generics on tensors to a function of its own. Equal groups share one."""

    name = "gemmc-outline-kernels"

    def run(self, root: Operation) -> None:
        if root.name != "builtin.module":
            raise ir.error(root, f"kernels are added to a module, so this step cannot apply to {root.name}")
        kernels: dict[Operation | None, dict[str, Operation]] = {}
        for function in graphs(root):
            outline_kernels(function, kernels.setdefault(function.parent_op(), {}))
