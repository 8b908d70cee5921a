"""The verifier rules of linalg."""

from __future__ import annotations

from itertools import product

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.named_ops import NAMED_OPS, named_maps
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.rules import ends_with, is_permutation, require, same_types
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.dialects.core.views import Layout


def verify_structured(op: Operation) -> None:
    if op.name == "linalg.transpose":
        order = ir.ints(op, "permutation")
        require(op, is_permutation(order, ir.rank(op.operands[0])), f"needs a permutation, not {list(order)}")
    elif op.name in ("linalg.reduce", "linalg.broadcast"):
        dims, rank = ir.ints(op, "dimensions"), max(map(ir.rank, op.operands))
        require(op, len({*dims} & {*range(rank)}) == len(dims), f"needs distinct dimensions below {rank}")
    elif op.name in ("linalg.contract", "linalg.generic"):
        require(op, ir.affine_maps(op), "needs indexing_maps")
    elif op.name in NAMED_OPS:
        _windows(op)
    view = Structured.of(op)
    _operands(view)
    _maps(view)
    _sizes(view)
    if ir.is_a(op, Trait.EQUALLY_STATIC):
        for loop in view.loops:
            sizes = {ir.shape(view.operands[number])[dim] for number, dim in view.sources(loop)}
            require(op, len(sizes) == 1, f"needs d{loop} static in all operands or in none; cast one")
    elif op.name == "linalg.fill":
        same_types(op, "the value", op.operand_types[:1], [ir.element(view.outputs[0])])
    same_types(op, "body arguments", view.body.arg_types, [ir.element(value) for value in view.operands])
    ends_with(op, "linalg.yield", [ir.element(output) for output in view.outputs])


def _windows(op: Operation) -> None:
    count = len(NAMED_OPS[op.name].windows)
    for name in (name for name in ("strides", "dilations") if ir.has(op, name)):
        numbers = ir.ints(op, name)
        fits = len(numbers) == count and all(0 < number < 1 << 31 for number in numbers)
        require(op, fits, f"needs {count} positive {name}, not {list(numbers)}")


def _operands(view: Structured) -> None:
    op = view.op
    require(op, view.outputs and all(map(ir.is_array, view.outputs)), "needs ranked tensors or memrefs as outputs")
    require(op, not any(map(ir.is_unranked, view.inputs)), "needs ranked inputs")
    require(op, not any(map(ir.is_vector, view.inputs)), "cannot take vectors; pass tensors, memrefs or scalars")
    mixed = any(map(ir.is_tensor, view.operands)) and any(map(ir.is_memref, view.operands))
    require(op, not mixed, "mixes tensors and memrefs; use one kind")
    same_types(op, "results", op.result_types, [output.type for output in view.outputs if ir.is_tensor(output)])


def _maps(view: Structured) -> None:
    op = view.op
    count = len(view.operands)
    require(op, len(view.maps) == count, f"has {len(view.maps)} indexing maps for {count} operands")
    for number, (map, operand) in enumerate(zip(view.maps, view.operands, strict=True)):
        fits = map.num_dims == len(view.loops) and not map.num_symbols
        require(op, fits, f"has {len(view.loops)} loops, so indexing map {number} needs as many dimensions, no symbol")
        rank = len(map.results)
        require(op, rank == ir.rank(operand), f"needs rank {rank} for operand {number}, which is {operand.type}")
        if op.name != "linalg.generic" and (op.name not in NAMED_OPS or ir.has(op, "indexing_maps")):
            require(op, projected_dims(map) is not None, f"needs distinct plain loops in indexing map {number}")
    if op.name in NAMED_OPS:
        defaults = named_maps(op.name)
        require(op, len(view.loops) == defaults[0].num_dims, f"has {defaults[0].num_dims} loops")
        within = all(map.used_dims() <= usual.used_dims() for map, usual in zip(view.maps, defaults, strict=True))
        require(op, within, "may only transpose or broadcast its operands; use linalg.contract for other maps")
        require(op, view.maps[-1].used_dims() == defaults[-1].used_dims(), "cannot broadcast its output")


def _sizes(view: Structured) -> None:
    op, shapes = view.op, [ir.shape(operand) for operand in view.operands]
    counts = []
    for loop in view.loops:
        name = view.loop_names[loop]
        require(op, view.sources(loop), f"has no operand that gives the size of loop {name}")
        known = [(shapes[number][dim], number, dim) for number, dim in view.sources(loop)]
        known = [entry for entry in known if entry[0] != DYNAMIC]
        for size, number, dim in known[1:]:
            if size != known[0][0]:
                first = "{} in operand {} (dimension {})".format(*known[0])
                second = f"{size} in operand {number} (dimension {dim})"
                raise ir.error(op, f"{op.name} has mismatched shapes: {name} is {first} but {second}; make them equal")
        counts.append(known[0][0] if known else DYNAMIC)
    if 0 in counts:
        return
    for number, map in enumerate(view.maps):
        for dim, (expr, plain) in enumerate(zip(map.results, plain_dims(map), strict=True)):
            used = expr.used_dims()
            if plain is None and shapes[number][dim] > 0 and all(counts[loop] != DYNAMIC for loop in used):
                corners = product(*((0, count - 1) if loop in used else (0,) for loop, count in enumerate(counts)))
                for index in (expr.eval(corner, ()) for corner in corners):
                    problem = f"reaches index {index} of operand {number} (dimension {dim})"
                    require(op, 0 <= index < shapes[number][dim], f"{problem}, whose size is {shapes[number][dim]}")


def verify_index(op: Operation) -> None:
    parent = next((parent for parent in ir.ancestors(op) if ir.is_a(parent, Trait.STRUCTURED)), None)
    if parent is None:
        raise ir.error(op, "linalg.index must be in the body of a structured op")
    dim = ir.integer(op, "dim")
    require(op, dim in Structured.of(parent).loops, f"names loop {dim}, which {parent.name} does not have")


def verify_relayout(op: Operation) -> None:
    view = Layout.of(op)
    sizes, tiles = list(ir.shape(view.plain)), ir.static_part(view.tiles)
    require(op, is_permutation(view.order, len(sizes)), "needs a permutation as outer_dims_perm")
    distinct = len({*view.dims} & {*range(len(sizes))}) == len(view.dims) == len(tiles)
    require(op, distinct, "needs one tile size for each of its distinct inner_dims_pos")
    for dim, tile in zip(view.dims, tiles, strict=True):
        require(op, tile > 0 or tile == DYNAMIC, f"needs positive tile sizes, not {tile}")
        if DYNAMIC in (tile, sizes[dim]):
            sizes[dim] = DYNAMIC
            continue
        ragged = sizes[dim] % tile and op.name == "linalg.pack" and view.padding is None
        require(op, not ragged, f"needs a padding_value, as {tile} does not divide {sizes[dim]}")
        sizes[dim] = -(-sizes[dim] // tile)
    wanted = [*(sizes[dim] for dim in view.order), *tiles]
    fits = ir.compatible(wanted, ir.shape(view.packed)) and ir.element(view.packed) == ir.element(view.plain)
    require(op, fits, f"has the packed type {view.packed.type}, but needs {ir.tensor_type(wanted, view.plain)}")
    same_types(op, "result", op.result_types, op.operand_types[1:2])
    if view.padding:
        same_types(op, "padding", [view.padding.type], [ir.element(view.plain)])


def verify_softmax(op: Operation) -> None:
    source, output = op.operands
    alike = ir.is_tensor(source) == ir.is_tensor(output) and ir.element(source) == ir.element(output)
    fits = ir.is_array(source) and ir.is_array(output) and ir.compatible(ir.shape(source), ir.shape(output))
    require(op, alike and fits and ir.is_float(source), f"cannot turn {source.type} into {output.type}")
    require(op, ir.integer(op, "dimension") in range(ir.rank(source)), f"needs a dimension below {ir.rank(source)}")
    same_types(op, "results", op.result_types, [output.type] if ir.is_tensor(output) else [])
