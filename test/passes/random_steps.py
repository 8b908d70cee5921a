"""Random schedule steps, legal or not, for the ops that a module holds. `H` stands for !transform.any_op."""

from __future__ import annotations

from random import Random

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, structured_ops

_S = "transform.structured"
_ON_FUNCTION = [
    "transform.apply_patterns to %op { transform.apply_patterns.canonicalization } : H",
    "transform.apply_patterns to %op { transform.apply_patterns.canonicalization } {apply_cse} : H",
    "transform.apply_cse to %op : H",
    f"%f = {_S}.hoist_redundant_vector_transfers %op : (H) -> H",
    f"%f = {_S}.vectorize_children_and_apply_patterns %op : (H) -> H",
    "%f = transform.bufferization.one_shot_bufferize %op {bufferize_function_boundaries = true} : (H) -> H",
    '%f = transform.apply_registered_pass "linalg-specialize-generic-ops" to %op : (H) -> H',
]


def random_step(rng: Random, module: Operation) -> str:
    """The body of a sequence. It finds its ops by marks, which this puts on them."""
    for op in ir.walk(module):
        op.attributes.pop("op", None)
        op.attributes.pop("loop", None)
    ops, loops = structured_ops(module), ir.walk(module, Trait.COUNTED_LOOP)
    kind = rng.choice(["op"] * 6 * bool(ops) + ["loop"] * 2 * bool(loops) + ["function"])
    if kind == "function":
        return _mark(ir.functions(module)[0], "op") + rng.choice(_ON_FUNCTION)
    if kind == "loop":
        return _on_loop(rng, rng.choice(loops))
    op = rng.choice(ops + [op for op in ops if Structured.of(op).reductions] * 2)
    return _mark(op, "op") + _on_structured(rng, Structured.of(op))


def _mark(op: Operation, name: str) -> str:
    op.attributes[name] = UnitAttr()
    return f"%{name} = {_S}.match attributes {{{name}}} in %root : (H) -> H\n"


def _on_loop(rng: Random, loop: Operation) -> str:
    steps = [
        f"%a, %b = transform.loop.peel %loop {{peel_front = {rng.choice(['false', 'true'])}}} : (H) -> (H, H)",
        f"transform.loop.unroll %loop {{factor = {rng.choice([2, 3, 4])}}} : H",
        "transform.apply_licm to %loop : H",
        "transform.loop.hoist_loop_invariant_subsets %loop : H",
    ]
    made = (ir.definer(value) for op in ir.walk(loop) for value in op.operands if ir.is_array(value))
    if producers := [op for op in made if op and not loop.is_ancestor(op)]:
        fuse = f"%a, %b = {_S}.fuse_into_containing_op %op into %loop : (H, H) -> (H, H)"
        steps += [_mark(rng.choice(producers), "op") + fuse] * 3
    return _mark(loop, "loop") + rng.choice(steps)


def _options(rng: Random, *options: str) -> str:
    return "".join(f", {option}" for option in options if rng.randrange(3) == 2)


def _on_structured(rng: Random, view: Structured) -> str:
    count, operands = len(view.loops), range(len(view.operands))
    sizes = [rng.choice([2, 0, 0, 1, 3, 4, 7, 20]) for _ in view.loops]
    parallel = [size * (loop in view.parallels) for loop, size in enumerate(sizes)]
    reduction = [(size or 4) * (loop in view.reductions) for loop, size in enumerate(sizes)]
    order, dim, size = rng.sample(view.loops, count), rng.randrange(max(1, count)), rng.choice([2, 1, 3, 4, 6, 9])
    nest = f"%r:{1 + sum(map(bool, sizes))} = {_S}.{{}} : (H) -> ({', '.join('H' * (1 + sum(map(bool, sizes))))})"
    size_type, dims = rng.choice(["H", "H", "!transform.param<i64>"]), order[: rng.randint(0, count)]
    fill = rng.choice([0, 0, 1])
    values = ", ".join(f"{float(fill) if ir.is_float(v) else fill} : {ir.element(v)}" for v in view.operands)

    def tile_each(sizes: str) -> str:
        return (
            f"transform.foreach %parts, {sizes} with_zip_shortest : H, {size_type} {{\n"
            f"^bb0(%part: H, %size: {size_type}):\n"
            f"%t:2 = {_S}.tile_using_for %part tile_sizes [{'0, ' * dim}%size] : (H, {size_type}) -> (H, H)\n}}"
        )

    def sized(step: str, results: str) -> str:
        return f"{results} = {_S}.{step} %op {{dimension = {dim}, target_size = {size}}} : (H) -> {size_type}\n"

    steps = [
        *[nest.format(f"tile_using_for %op tile_sizes {sizes} interchange = {order}")] * 2,
        *[nest.format(f"fuse %op tile_sizes {sizes} interchange {order}")] * 2,
        f"%r:2 = {_S}.fuse %op tile_sizes {parallel} {{use_forall}} : (H) -> (H, H)",
        f"%r:2 = {_S}.tile_using_forall %op {rng.choice(['tile_sizes', 'num_threads'])} {parallel} : (H) -> (H, H)",
        f"%r:2 = {_S}.tile_using_forall %op tile_sizes {sizes} : (H) -> (H, H)",
        f"%r:4 = {_S}.tile_reduction_using_for %op by tile_sizes = {reduction} : (H) -> (H, H, H, H)",
        f"%r = {_S}.split %op after {rng.randrange(7)} {{dimension = {dim}}} : H",
        sized("continuous_tile_sizes", "%sizes, %chunks")
        + f"%parts = {_S}.split %op after %chunks {{dimension = {dim}, multiway}} : H, {size_type}\n"
        + tile_each("%sizes"),
        sized("multitile_sizes", "%low, %high, %point")
        + f"%parts = {_S}.split %op after %point {{dimension = {dim}}} : H, {size_type}\n"
        + f"%sizes = transform.merge_handles %low, %high : {size_type}\n"
        + tile_each("%sizes"),
        f"%r:4 = {_S}.split_reduction %op {{split_factor = {rng.choice([2, 3])}"
        f", insert_split_dimension = {rng.randint(0, len(view.parallels))}"
        f"{_options(rng, 'inner_parallel', 'use_scaling_algorithm', 'use_alloc')}}} : (H) -> (H, H, H, H)",
        f"%r = {_S}.interchange %op iterator_interchange = {order} : (H) -> H",
        f"%r = {_S}.generalize %op : (H) -> H",
        f"%g = {_S}.generalize %op : (H) -> H\n%r = {_S}.specialize %g : (H) -> H",
        f"%r:3 = {_S}.pad %op pad_to_multiple_of {[sizes[loop] or 1 for loop in dims]}"
        f" {rng.choice(['', 'use_prescribed_tensor_shapes'])} {{padding_dimensions = {dims}"
        f", padding_values = [{values}], nofold_flags = {[rng.randrange(2) for _ in operands]}"
        + _options(rng, f'copy_back_op = "{rng.choice(["none", "linalg.copy"])}"')
        + "} : (H) -> (H, H, H)",
        f"%r = {_S}.pack %op packed_sizes = {[min(size, 4) for size in sizes]} : (H) -> H",
        f"%r = {_S}.promote %op {{operands_to_promote = {[number for number in operands if rng.randrange(4)]}"
        f"{_options(rng, 'use_full_tiles_by_default', 'use_original_subview_size', 'use_alloca', 'alignment = 32')}}}"
        " : (H) -> H",
        f"{_S}.vectorize %op : H",
        f"%t:2 = {_S}.tile_using_for %op tile_sizes [{size}] : (H) -> (H, H)\n"
        f"{_S}.vectorize %t#0 vector_sizes {[size, *[rng.choice([4, 9, 17])] * (count - 1)]} : H",
    ]
    other = ("promote",) if view.on_tensors else (".pad", ".pack", "_reduction")
    return rng.choice([step for step in steps if not any(name in step for name in other)])
