"""The steps on structured ops. Each reads its arguments and calls the transform of the same name."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException

from gemmc.dialects import ir
from gemmc.dialects.transform import WHOLE_LIST, operand_groups
from gemmc.errors import Error
from gemmc.passes.analysis.flow import MATERIALIZE
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.continuous import continuous_tile_sizes
from gemmc.passes.fuse import fuse_into, tile_and_fuse
from gemmc.passes.generalize import generalize
from gemmc.passes.interchange import interchange
from gemmc.passes.multitile import multitile_sizes
from gemmc.passes.pack import pack
from gemmc.passes.pad import pad
from gemmc.passes.promote import promote
from gemmc.passes.rewriting import replace
from gemmc.passes.specialize import specialize
from gemmc.passes.split import split
from gemmc.passes.split_reduction import split_reduction
from gemmc.passes.tile import tile_using_for, tile_using_forall
from gemmc.passes.tile_reduction import tile_reduction_using_for
from gemmc.passes.transform.state import Item, Misuse, Results, State, Steps, columns, parameter, require_visible
from gemmc.passes.vectorize import vectorize, vectorize_all

STEPS = Steps()


def _static(sizes: Sequence[ir.Mixed], what: str) -> list[int]:
    if ir.dynamic_part(sizes):
        raise Error(f"{what} must be known at compile time; give numbers or parameters")
    return ir.static_part(sizes)


def _marked(step: Operation, name: str) -> list[int]:
    """The positions at which a list of flags is set."""
    return [at for at, flag in enumerate(ir.ints(step, name)) if flag]


def _require_fixed(step: Operation) -> None:
    if _marked(step, "scalable_sizes"):
        raise Misuse("scalable sizes are not supported; give plain numbers")


def _require_loops(step: Operation, static: str) -> None:
    if (count := sum(map(bool, ir.ints(step, static)))) != len(step.results) - 1:
        raise Misuse(f"this step makes {count} loop(s), so it needs {count + 1} results, not {len(step.results)}")


@STEPS.on("structured.tile_using_for", consumes=True)
def _tile_using_for(state: State, step: Operation) -> Results:
    _require_loops(step, "static_sizes")
    _require_fixed(step)
    targets = state.sized_targets(step, ("sizes", "static_sizes"))
    order, given, rows = ir.ints(step, "interchange"), _marked(step, "static_sizes"), []
    for op, (sizes,) in targets:
        tiled = tile_using_for(op, sizes, order)
        loops = iter(tiled.loops)  # A parameter that holds 0 makes no loop, and its result stays empty.
        nest = (loop for loop in (*order, *range(len(order), len(sizes))) if loop in given)
        rows.append([tiled.op, *(next(loops) if sizes[loop] != 0 else None for loop in nest)])
    return columns(rows, len(step.results))


@STEPS.on("structured.tile_using_forall", consumes=True)
def _tile_using_forall(state: State, step: Operation) -> Results:
    if any(operand_groups(step)[group] for group in ("packed_threads", "packed_sizes")):
        raise Misuse(WHOLE_LIST)
    targets = state.sized_targets(step, ("sizes", "static_tile_sizes"), ("threads", "static_num_threads"))
    tiled = (tile_using_forall(op, sizes, threads, step.properties.get("mapping")) for op, (sizes, threads) in targets)
    return columns(((each.op, each.loops) for each in tiled), 2)


@STEPS.on("structured.tile_reduction_using_for", consumes=True)
def _tile_reduction(state: State, step: Operation) -> Results:
    rows = []
    for op in state.targets(step):
        if len(step.results) != (count := max(1, len(op.results)) + 3):
            raise Misuse(f"this step gives a fill for each output, the tile, the merge and the loop: {count} results")
        tiled = tile_reduction_using_for(op, ir.ints(step, "tile_sizes"), ir.ints(step, "reduction_dims"))
        rows.append([*([fill] for fill in tiled.fills), [tiled.op], tiled.merges, tiled.loops[:1]])
    return columns(rows, len(step.results))


@STEPS.on("structured.fuse", consumes=True)
def _fuse(state: State, step: Operation) -> Results:
    parallel, rows = ir.flag(step, "use_forall"), []
    if not parallel:
        _require_loops(step, "static_tile_sizes")
    lists = ("sizes", "static_tile_sizes"), ("order", "static_tile_interchange")
    for op, (sizes, order) in state.sized_targets(step, *lists):
        tiled = tile_and_fuse(op, sizes, _static(order, "an interchange"), parallel)
        rows.append([tiled.op, *tiled.loops])
    return columns(rows, len(step.results))


@STEPS.on("structured.fuse_into_containing_op", consumes=True)
def _fuse_into(state: State, step: Operation) -> Results:
    container, fused = state.one(step.operands[1], "the container"), []
    producers = state.targets(step)
    while producers:  # A producer becomes fusable once its consumers are in the container.
        ready = (op for op in producers if any(container.is_ancestor(u) for r in op.results for u in ir.users(r)))
        producers.remove(producer := next(ready, producers[0]))
        fused += fuse_into(producer, container)
    return [fused, [container]]


@STEPS.on("structured.vectorize", consumes=True)
def _vectorize(state: State, step: Operation) -> None:
    _require_fixed(step)
    for op, (sizes,) in state.sized_targets(step, ("sizes", "static_vector_sizes")):
        vectorize(op, _static(sizes, "vector sizes"))


@STEPS.on("structured.vectorize_children_and_apply_patterns", consumes=True)
def _vectorize_children(state: State, step: Operation) -> Results:
    for op in state.targets(step):
        if op.name not in ("builtin.module", "func.func"):
            raise ir.error(op, f"this step applies to a function or a module, not to {op.name}; use get_parent_op")
        vectorize_all(op)
        canonicalize(op)
    return [state.targets(step)]


def _size_items(step: Operation, op: Operation, sizes: Sequence[ir.Mixed]) -> list[Item]:
    """Sizes as the step's result type wants them: parameters, or ops in front of `op` that compute them."""
    if "param" in step.results[0].type.name:
        if ir.dynamic_part(sizes):
            raise ir.error(op, "a parameter cannot hold a size that is dynamic; give the results !transform.any_op")
        return [parameter(size) for size in ir.static_part(sizes)]
    b, items = Build.before(op), list[Item]()
    for size in sizes:
        if (source := ir.definer(value := b.ssa(size))) is None or len(source.results) > 1:
            map, operands = b.affine_map([Index.leaf(value)])
            source = b.op("affine.apply", operands, results=[ir.INDEX], map=map)
        items.append(source)
    return items


@STEPS.on("structured.continuous_tile_sizes")
def _continuous_tile_sizes(state: State, step: Operation) -> Results:
    op = state.one(step.operands[0], "the target")
    lists = continuous_tile_sizes(op, ir.integer(step, "dimension"), ir.integer(step, "target_size"))
    return [_size_items(step, op, sizes) for sizes in lists]


@STEPS.on("structured.multitile_sizes")
def _multitile_sizes(state: State, step: Operation) -> Results:
    options = ir.integer(step, "dimension"), ir.integer(step, "target_size"), ir.integer(step, "divisor", 1)
    return columns((_size_items(step, op, multitile_sizes(op, *options)) for op in state.targets(step)), 3)


@STEPS.on("structured.split", consumes=True)
def _split(state: State, step: Operation) -> Results:
    dimension, handles = ir.integer(step, "dimension"), step.operands[1:]
    if ir.flag(step, "multiway"):
        op = state.one(step.operands[0], "the target of a multiway split")
        chunks = state.numbers(handles[0]) if handles else [ir.integer(step, "static_chunk_sizes")]
        for chunk in chunks:
            require_visible(chunk, op)
        return [split(op, dimension, *chunks)]
    targets = state.targets(step)
    points = (
        state.sizes_for(targets, handles[0]) if handles else [ir.integer(step, "static_chunk_sizes")] * len(targets)
    )
    lower, upper = columns((split(op, dimension, point) for op, point in zip(targets, points, strict=True)), 2)
    return [[*lower, *upper]]


@STEPS.on("structured.split_reduction", consumes=True)
def _split_reduction(state: State, step: Operation) -> Results:
    numbers = ir.integer(step, "split_factor", 0), ir.integer(step, "insert_split_dimension", 0)
    rows = []
    for op in state.targets(step):
        parts = split_reduction(op, *numbers, ir.flag(step, "inner_parallel"), ir.flag(step, "use_scaling_algorithm"))
        init = ir.definer(parts.fills[0].operands[1])
        if init and ir.flag(step, "use_alloc"):
            empty = init
            init = Build.before(empty).op(
                "bufferization.alloc_tensor", empty.operands, (), (), results=empty.result_types
            )
            replace(empty, init.results)
        rows.append((init, parts.fills, parts.op, parts.merges))
    return columns(rows, 4)


@STEPS.on("structured.generalize", consumes=True)
def _generalize(state: State, step: Operation) -> Results:
    return [[generalize(op) for op in state.targets(step)]]


@STEPS.on("structured.specialize", consumes=True)
def _specialize(state: State, step: Operation) -> Results:
    return [[specialize(op) for op in state.targets(step)]]


@STEPS.on("structured.interchange", consumes=True)
def _interchange(state: State, step: Operation) -> Results:
    order = ir.ints(step, "iterator_interchange")
    return [[interchange(op, order) if order else op for op in state.targets(step)]]


@STEPS.on("structured.pad", consumes=True)
def _pad(state: State, step: Operation) -> Results:
    rows = []
    for op, (multiples,) in state.sized_targets(step, ("multiples", "static_pad_to_multiple_of")):
        given = zip(ir.array(step, "padding_values"), op.operands, strict=False)
        padded = pad(
            op,
            ir.ints(step, "padding_dimensions"),
            _static(multiples, "the multiples"),
            [_padding_value(value, ir.element(operand)) for value, operand in given],
            _marked(step, "nofold_flags"),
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


@STEPS.on("structured.pack", consumes=True)
def _pack(state: State, step: Operation) -> Results:
    return [[pack(op, sizes).op for op, (sizes,) in state.sized_targets(step, ("sizes", "static_packed_sizes"))]]


@STEPS.on("structured.promote", consumes=True)
def _promote(state: State, step: Operation) -> Results:
    if ir.has(step, "mapping"):
        raise Misuse("promotion cannot map its copies to threads; drop the mapping")
    flags, default = ir.ints(step, "use_full_tile_buffers"), ir.flag(step, "use_full_tiles_by_default")
    return [
        [
            promote(
                op,
                ir.ints(step, "operands_to_promote"),
                [at for at in range(len(op.operands)) if (flags[at] if at < len(flags) else default)],
                ir.flag(step, "use_original_subview_size"),
                ir.flag(step, "use_alloca"),
                step.properties.get("memory_space"),
                ir.integer(step, "alignment") if ir.has(step, "alignment") else None,
            )
            for op in state.targets(step)
        ]
    ]
