"""Random schedule steps, legal or not, for the ops that a module holds. `H` stands for !transform.any_op."""

from __future__ import annotations

from random import Random

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.dialects.core.views import Layout, Loop
from gemmc.passes.patterns import PATTERNS
from gemmc.passes.transforms.domain import domain_of

_S = "transform.structured"
_ON_FUNCTION = [
    "transform.apply_patterns to %op { transform.apply_patterns.canonicalization } : H",
    "transform.apply_patterns to %op { transform.apply_patterns.canonicalization } {apply_cse} : H",
    "transform.apply_cse to %op : H",
    f"%f = {_S}.hoist_redundant_vector_transfers %op : (H) -> H",
    f"%f = {_S}.vectorize_children_and_apply_patterns %op : (H) -> H",
    "%f = transform.bufferization.one_shot_bufferize %op {bufferize_function_boundaries = true} : (H) -> H",
    '%f = transform.apply_registered_pass "linalg-specialize-generic-ops" to %op : (H) -> H',
    "transform.bufferization.eliminate_empty_tensors %op : H",
    f"{_S}.eliminate_empty_tensors %op : H",
]
_PASSES = [
    *(
        f'{name}"'
        for name in ("linalg-generalize-named-ops", "linalg-fuse-elementwise-ops", "linalg-fold-unit-extent-dims")
    ),
    *(f'{name}"' for name in ("convert-linalg-to-affine-loops", "convert-linalg-to-parallel-loops", "lower-affine")),
    *(f'{name}"' for name in ("fold-memref-alias-ops", "inline", "affine-loop-unroll")),
    'affine-loop-tile" with options = {"tile-size" = 2}',
    'linalg-block-pack-matmul" with options = {"block-factors" = [2, 3, 2]}',
]
_PATTERN_SETS = [
    *PATTERNS,
    *(f"vector.lower_contraction lowering_strategy = {name}" for name in ("dot", "parallelarith", "outerproduct")),
    "vector.lower_multi_reduction lowering_strategy = innerreduction",
    "vector.lower_transpose lowering_strategy = shuffle_1d",
]


def random_step(rng: Random, module: Operation) -> str:
    """The body of a sequence. It finds its ops by marks, which this puts on them."""
    for op in ir.walk(module):
        for name in ("op", "loop"):
            op.attributes.pop(name, None)
    ops, loops = structured_ops(module), ir.walk(module, Trait.COUNTED_LOOP, "affine.for")
    others = ir.walk(module, "linalg.pack", "linalg.unpack", "tensor.pad", "memref.alloc")
    kind = rng.choice(
        ["op"] * 6 * bool(ops) + ["loop"] * 3 * bool(loops) + ["other"] * 3 * bool(others) + ["function"] * 3
    )
    if kind == "function":
        return _mark(rng.choice(ir.functions(module)), "op") + _on_function(rng)
    if kind == "op" and rng.randrange(5) == 4:
        return _recipe(rng, module, Structured.of(rng.choice(ops)))
    if kind == "other":
        return _on_other(rng, rng.choice(others))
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
        f"transform.loop.unroll_and_jam %loop {{factor = {rng.choice([2, 3])}}} : H",
        f"%r = transform.loop.pipeline %loop {{read_latency = {rng.choice([1, 2])}}} : (H) -> H",
        "%r = transform.loop.coalesce %loop : (H) -> H",
        '%r:2 = transform.loop.outline %loop {func_name = "g"} : (H) -> (H, H)',
        "transform.apply_licm to %loop : H",
        "transform.loop.hoist_loop_invariant_subsets %loop : H",
    ]
    if loop.name == "scf.forall":
        steps += [_step("transform.loop.forall_to_for %loop", len(Loop.of(loop).steps))] * 2
        steps += [_step("transform.loop.forall_to_parallel %loop")]
    if siblings := [op for op in loop.parent.ops if op.name == loop.name and op is not loop]:
        steps += [
            lambda: _mark(rng.choice(siblings), "op") + "%r = transform.loop.fuse_sibling %op into %loop : (H, H) -> H"
        ] * 4
    made = (ir.definer(value) for op in ir.walk(loop) for value in op.operands if ir.is_array(value))
    if producers := [op for op in made if op and not loop.is_ancestor(op)]:
        fuse = f"%a, %b = {_S}.fuse_into_containing_op %op into %loop : (H, H) -> (H, H)"
        steps += [lambda: _mark(rng.choice(producers), "op") + fuse] * 4
    step = rng.choice(steps)
    return _mark(loop, "loop") + (step if isinstance(step, str) else step())


def _step(text: str, results: int = 1) -> str:
    return f"%r:{results} = {text} : (H) -> ({', '.join('H' * results)})"


def _on_function(rng: Random) -> str:
    sets = [rng.choice(_PATTERN_SETS) for _ in range(rng.randint(1, 5))]
    patterns = "".join(f"transform.apply_patterns.{name}\n" for name in sets)
    passes = _step(f'transform.apply_registered_pass "{rng.choice(_PASSES)} to %op')
    return rng.choice(
        [
            rng.choice(_ON_FUNCTION),
            rng.choice(_ON_FUNCTION),
            passes,
            f"transform.apply_patterns to %op {{\n{patterns}}} : H",
        ]
    )


def _recipe(rng: Random, module: Operation, view: Structured) -> str:
    """Steps that seldom apply by chance, after those that prepare for them."""
    count, size = len(view.loops), rng.randint(2, 3)

    def tiled(sizes: list[int]) -> str:
        return (
            _step(f"{_S}.tile_using_for %op tile_sizes {sizes}", 1 + sum(map(bool, sizes))).replace("%r", "%t") + "\n"
        )

    def passes(*names: str) -> str:
        lines = [f'%f0 = {_S}.match ops{{["func.func"]}} in %root : (H) -> H']
        for at, name in enumerate(names):
            lines.append(f'%f{at + 1} = transform.apply_registered_pass "{name} to %f{at} : (H) -> H')
        return "\n".join(lines) + "\n"

    def each(name: str, step: str) -> str:
        loop = "transform.foreach %all : H {\n^bb0(%one: H):\n"
        loop += "transform.sequence %one : H failures(suppress) {\n^bb1(%x: H):"
        return f'%all = {_S}.match ops{{["{name}"]}} in %root : (H) -> H\n{loop}\n{step}\n}}\n}}'

    bufferize, jam = 'bufferize"', f"transform.loop.unroll_and_jam %x {{factor = {size}}} : H"
    pipeline = _step(f"transform.loop.pipeline %x {{read_latency = {size - 1}}}")
    padded = tiled([size] * count) + (
        f"%p:3 = {_S}.pad %t#0 {{padding_dimensions = {[*view.loops]}, nofold_flags = [1, 1]}} : (H) -> (H, H, H)\n"
    )
    recipes = [
        padded + each("tensor.pad", _step(f"{_S}.hoist_pad %x by {rng.randint(1, count + 1)} loops")),
        padded + passes(bufferize) + each("memref.alloc", _step("transform.memref.multibuffer %x {factor = 2}")),
        tiled([int(name in "hr") for name in view.loop_names]) + _step(f"{_S}.decompose %t#0"),
        tiled([size] * count) + f"{_S}.vectorize %t#0 : H\n" + each("scf.for", pipeline),
        passes('linalg-generalize-named-ops"', 'linalg-fuse-elementwise-ops"', 'linalg-fold-unit-extent-dims"'),
        passes(
            bufferize,
            'convert-linalg-to-affine-loops"',
            rng.choice([name for name in _PASSES if name.startswith("affine")]),
        ),
        passes(bufferize, 'convert-linalg-to-affine-loops"') + each("affine.for", jam),
        passes(bufferize, 'convert-linalg-to-loops"') + each("scf.for", rng.choice([jam, pipeline])),
    ]
    if count > 4:  # Those would make thousands of copies.
        recipes = [recipe for recipe in recipes if jam not in recipe]
    if siblings := [op for op in structured_ops(module) if op.parent is view.op.parent and op is not view.op]:
        forall = f"{_S}.tile_using_forall {{}} num_threads [{size}] : (H) -> (H, H)\n"
        steps = f"%a:2 = {forall.format('%op')}%b:2 = {forall.format('%loop')}"
        fuse = "%r = transform.loop.fuse_sibling %a#1 into %b#1 : (H, H) -> H"
        recipes += [_mark(rng.choice(siblings), "loop") + steps + fuse] * 3
    return _mark(view.op, "op") + rng.choice(recipes)


def _on_other(rng: Random, op: Operation) -> str:
    if op.name == "memref.alloc":
        return _mark(op, "op") + _step("transform.memref.multibuffer %op {factor = 2}")
    count = len(domain_of(op).loops)
    sizes = [rng.choice([0, 1, 2, 3, 4]) for _ in range(count)]
    steps = [
        _step(f"{_S}.{rng.choice(['tile_using_for', 'fuse'])} %op tile_sizes {sizes}", 1 + sum(map(bool, sizes))),
        _step(f"{_S}.tile_using_forall %op {rng.choice(['tile_sizes', 'num_threads'])} {sizes}", 2),
        f"%r = {_S}.split %op after {rng.randrange(5)} {{dimension = {rng.randrange(max(1, count))}}} : H",
        f"{_S}.vectorize %op {rng.choice(['', f'vector_sizes {[4] * count}'])} : H",
    ]
    if op.name == "tensor.pad":
        order = rng.sample(range(count), count)
        steps += [
            _step(f"{_S}.hoist_pad %op by {rng.randint(1, 3)} loops{rng.choice(['', f', transpose by {order}'])}")
        ] * 4
        steps += [
            _step(f"{_S}.rewrite_in_destination_passing_style %op"),
            f"%r:2 = {_S}.bufferize_to_allocation %op : H",
        ]
        return _mark(op, "op") + rng.choice(steps)
    is_pack, layout = op.name == "linalg.pack", Layout.of(op)
    steps.append(_step(f"{_S}.lower_pack %op", 3) if is_pack else _step(f"{_S}.lower_unpack %op", 4))
    compute = next(iter(ir.users(op.results[0])), None) if is_pack else ir.definer(op.operands[0])
    if compute is None or rng.randrange(3):
        return _mark(op, "op") + rng.choice(steps)
    outer, inner = (rng.sample(range(len(dims)), len(dims)) for dims in (layout.order, layout.dims))
    step = f"%r:3 = {_S}.pack_transpose %op with_compute_op(%loop) outer_perm = {outer} inner_perm = {inner}"
    return f"{_mark(op, 'op')}{_mark(compute, 'loop')}{step} : (H, H) -> (H, H, H)"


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
        _step(f"{_S}.tile_reduction_using_forall %op by {rng.choice(['num_threads', 'tile_sizes'])} = {reduction}", 4),
        _step(
            f"{_S}.pack_greedily %op matmul_packed_sizes = {rng.sample([0, 2, 3, 4], 3)}"
            f" matmul_inner_dims_order = {rng.sample(range(3), 3)}"
        ),
        _step(f"{_S}.{rng.choice(['scalarize', 'flatten_elementwise', 'convert_to_loops'])} %op"),
        f"%r:2 = {_S}.bufferize_to_allocation %op {{memory_space = 0"
        + _options(rng, "bufferize_destination_only", "emit_dealloc", 'alloc_op = "memref.alloca"')
        + _options(rng, f'memcpy_op = "{rng.choice(["memref.copy", "linalg.copy"])}"')
        + "} : H",
        f"%v = transform.get_operand %op[{rng.choice(operands)}] : (H) -> !transform.any_value\n"
        f"%r = {_S}.promote_tensor to 1 %v : !transform.any_value",
        *[_step(f"{_S}.convert_conv2d_to_img2col %op", 2), _step(f"{_S}.decompose %op")] * 2 * ("2d" in view.op.name),
        f"{_S}.vectorize %op : H",
        f"%t:2 = {_S}.tile_using_for %op tile_sizes [{size}] : (H) -> (H, H)\n"
        f"{_S}.vectorize %t#0 vector_sizes {[size, *[rng.choice([4, 9, 17])] * (count - 1)]} : H",
    ]
    other = (
        ("promote ", "convert_to_loops")
        if view.on_tensors
        else (".pad", ".pack", "_reduction", "_allocation", "_tensor")
    )
    return rng.choice([step for step in steps if not any(name in step for name in other)])
