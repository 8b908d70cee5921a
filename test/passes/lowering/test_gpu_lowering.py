"""Kernels against the interpreter and NumPy. They run in the simulator, or on a card with GEMMC_TEST_BACKEND=cuda."""

import os
from random import Random
from typing import Any

import numpy as np
import pytest
from differential import assert_same, numbers, outcome
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import Graph
from sampling import sample

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.schedule.gpu import lower_to_gpu, print_gpu_schedule
from gemmc.passes.schedule.gpu.plan import GpuPlan

BACKEND = os.environ.get("GEMMC_TEST_BACKEND", "cuda-sim")
SUMS = {"f16": "f32", "bf16": "f32", "i8": "i32"}


def planned(text: str, plan: GpuPlan) -> Any:
    module = parse(Source(text, "product.mlir"))
    print_gpu_schedule(module, "sm_90a", lambda *_: plan)
    return gemmc.compile(to_text(module), backend=BACKEND)["f"]


def layer(loops: str, element: str, result: str, sizes: dict[str, int] | None = None) -> str:
    """`max(einsum(loops, a, b) + bias, 0)`, narrowed to the result's type. Sizes that are not given are dynamic."""
    (a, b, c), total = loops.replace("->", ",").split(","), SUMS.get(element, element)
    f, space = "f" if "f" in total else "i", ", ".join(dict.fromkeys(c + a + b))

    def tensor(dims: str, element: str) -> str:
        return f"tensor<{''.join(f'{(sizes or {}).get(dim, chr(63))}x' for dim in dims)}{element}>"

    def maps(space: str, *operands: str) -> str:
        return ", ".join(f"affine_map<({space}) -> ({', '.join(dims)})>" for dims in operands)

    types = tensor(a, element), tensor(b, element), tensor(c[-1], total), tensor(c, result), tensor(c, total)
    narrow = f"arith.trunc{f} %y : {total} to {result}" if result != total else f"arith.add{f} %y, %zero : {total}"
    dynamic = [(at, dim) for at, dim in enumerate(c) if dim not in (sizes or {})]
    dims = (f"%{d}0 = arith.constant {at} : index %{d}_ = tensor.dim %like, %{d}0 : {types[3]}" for at, d in dynamic)
    return f"""
func.func @f(%a: {types[0]}, %b: {types[1]}, %bias: {types[2]}, %like: {types[3]}) -> {types[3]} {{
  {" ".join(dims)}
  %zero = arith.constant {"0.0" if f == "f" else 0} : {total}
  %empty = tensor.empty({", ".join(f"%{dim}_" for _, dim in dynamic)}) : {types[4]}
  %room = tensor.empty({", ".join(f"%{dim}_" for _, dim in dynamic)}) : {types[3]}
  %start = linalg.fill ins(%zero : {total}) outs(%empty : {types[4]}) -> {types[4]}
  %sums = linalg.contract indexing_maps = [{maps(space, a, b, c)}]
    ins(%a, %b : {types[0]}, {types[1]}) outs(%start : {types[4]}) -> {types[4]}
  %r = linalg.generic {{indexing_maps = [{maps(", ".join(c), c, c[-1], c)}],
      iterator_types = [{", ".join(['"parallel"'] * len(c))}]}}
      ins(%sums, %bias : {types[4]}, {types[2]}) outs(%room : {types[3]}) {{
  ^bb0(%sum: {total}, %term: {total}, %old: {result}):
    %x = arith.add{f} %sum, %term : {total}
    %y = arith.{"maximumf" if f == "f" else "maxsi"} %x, %zero : {total}
    %z = {narrow}
    linalg.yield %z : {result}
  }} -> {types[3]}
  return %r : {types[3]}
}}"""


def check_layer(function: Any, loops: str, element: str, result: str, sizes: dict[str, int]) -> None:
    dims = loops.replace("->", ",").split(",")
    types = element, element, SUMS.get(element, element), result
    shapes = ([sizes[dim] for dim in each] for each in (dims[0], dims[1], dims[2][-1], dims[2]))
    a, b, bias, like = (
        numbers(*shape, element=t, seed=at) for at, (shape, t) in enumerate(zip(shapes, types, strict=True))
    )
    sums = np.einsum(loops, a.astype(float), b.astype(float), optimize=True) + bias
    wanted = np.maximum(sums, 0).astype(bias.dtype).astype(like.dtype)
    assert_same([function(a, b, bias, like)], [wanted], f"{loops} of {sizes}", zero_signs=False)


CASES = [
    ("mk,kn->mn", "bf16", "bf16", GpuPlan("wgmma", (128, 256), 4, (2, 1), 2)),
    ("bkm,nk->bmn", "f16", "f32", GpuPlan("wgmma", (64, 192), 3, (1, 2), teams=2)),
    ("mbk,bkn->bnm", "i8", "i8", GpuPlan("wgmma", (128, 128), 2)),
    ("mk,kn->mn", "bf16", "bf16", GpuPlan("wgmma", (144, 192), 4, (1, 2))),
    ("mk,nk->mn", "f16", "f32", GpuPlan("wgmma", (16, 64), 9, (2, 1))),
    ("mk,nk->mn", "f16", "f16", GpuPlan("wgmma", (176, 128), 5, (1, 2), teams=2)),
    ("mk,kn->mn", "f16", "f16", GpuPlan("mma", (128, 64), 3)),
    ("km,bnk->mbn", "bf16", "f32", GpuPlan("mma", (64, 128), 2)),
    ("mk,nk->mn", "i8", "i32", GpuPlan("mma", (64, 64), 4)),
    ("bmk,kn->bmn", "f32", "f32", GpuPlan("fma", (128, 64))),
    ("km,nk->mn", "f64", "f32", GpuPlan("fma", (32, 64), band=1)),
    ("mk,kn->nm", "i32", "i8", GpuPlan("threads")),
    ("mk,kn->mn", "f64", "f64", GpuPlan("mma", (32, 128))),
    ("km,bnk->bmn", "f64", "f32", GpuPlan("mma", (128, 64), 2, spread=64)),
    ("mk,kn->mn", "f16", "f16", GpuPlan("wgmma", (64, 128), 2, (2, 1), spread=64, lanes=2, gap=32)),
    ("mk,bkn->mnb", "i8", "i32", GpuPlan("wgmma", (128, 64), spread=99)),
    ("mk,kn->mn", "i8", "i8", GpuPlan("fma", (16, 128), 4, spread=200)),
    ("mk,nk->mn", "f32", "bf16", GpuPlan("fma", (128, 128))),
    ("km,kn->mn", "f32", "f32", GpuPlan("fma", (16, 16), 2)),
    ("mk,k->m", "f32", "f16", GpuPlan("threads", spread=40, lanes=4)),
    ("k,bkn->bn", "bf16", "f32", GpuPlan("threads", lanes=8, gap=4)),
]


@pytest.mark.parametrize(("loops", "element", "result", "plan"), sample(CASES, 2), ids=lambda x: getattr(x, "kind", x))
def test_a_plan_is_right_at_any_size(loops: str, element: str, result: str, plan: GpuPlan) -> None:
    function = planned(layer(loops, element, result), plan)
    size = st.integers(0, 200) | st.sampled_from([16, 64, 128, 272])

    @settings(max_examples=max(1, settings().max_examples // 8))
    @given(st.fixed_dictionaries({"b": st.integers(1, 2), "m": size, "n": size, "k": size}))
    def check(sizes: dict[str, int]) -> None:
        check_layer(function, loops, element, result, sizes)

    check()
    for m, n, k in ((272, 144, 208), (3, 5, 0), (65, 129, 67), *sample([(1, 1, 1), (528, 272, 336)], 2)):
        check_layer(function, loops, element, result, {"b": 2, "m": m, "n": n, "k": k})


@pytest.mark.parametrize("teams", [1, 2])
def test_resident_blocks_take_several_tiles(teams: int) -> None:
    """The ring has three stages and a tile two steps, so each tile starts at another stage."""
    case, sizes = ("bmk,bkn->bmn", "f16", "f16"), {"b": 170, "m": 8, "n": 136, "k": 72}
    check_layer(planned(layer(*case, sizes), GpuPlan("wgmma", (64, 64), 3, (1, 2), teams=teams)), *case, sizes)


def test_a_thin_product_splits_its_sum() -> None:
    case, sizes = ("mk,kn->mn", "bf16", "bf16"), {"m": 5, "n": 72, "k": 16384}
    module = parse(Source(text := layer(*case, sizes), "thin.mlir"))
    print_gpu_schedule(module, "sm_90a")
    assert "gemmc-split-sum" in to_text(module)
    check_layer(gemmc.compile(text, backend=BACKEND)["f"], *case, sizes)


def agree(text: str, *arguments: Any) -> None:
    found, wanted = (outcome(gemmc.compile(text, backend=name)["f"], *arguments) for name in (BACKEND, "interp"))
    assert_same(found, wanted, text)


@pytest.mark.parametrize("host", ["", "%x = memref.load %c[%at, %at] : !c memref.store %x, %c[%at, %n] : !c"])
def test_a_product_of_views_leaves_the_rest_of_its_buffer_alone(host: str) -> None:
    """The rows of the result end within a unit of TMA's. With a load on the host, the kernel works on copies."""
    text = f"""
!c = memref<40x48xf32>
!right = memref<24x?xf16, strided<[48, 1], offset: ?>>
!part = memref<33x?xf32, strided<[48, 1], offset: ?>>
func.func @f(%a: memref<33x24xf16>, %b: memref<24x48xf16>, %c: !c, %at: index, %n: index) {{
  %right = memref.subview %b[0, %at] [24, %n] [1, 1] : memref<24x48xf16> to !right
  %part = memref.subview %c[2, %at] [33, %n] [1, 1] : !c to !part
  linalg.matmul ins(%a, %right : memref<33x24xf16>, !right) outs(%part : !part)
  {host}
  return
}}"""
    for at, n in ((8, 19), (8, 16), (3, 16)):
        agree(text, numbers(33, 24, element="f16") + 4, numbers(24, 48, element="f16"), numbers(40, 48), at, n)


def test_any_structured_op_runs() -> None:
    """Two outputs whose order matters, a window, a scalar, a result used twice, and an output that is an input."""
    text = """
func.func @f(%x: tensor<6x9xf32>, %w: tensor<3xf32>, %m: memref<9x9xf32>)
    -> (tensor<6xf32>, tensor<6xi32>, tensor<6x7xf32>, tensor<6x7xf32>, tensor<f32>) {
  %low = arith.constant -9.0 : f32
  %none = arith.constant -1 : i32
  %e = tensor.empty() : tensor<6xf32>
  %ei = tensor.empty() : tensor<6xi32>
  %top = linalg.fill ins(%low : f32) outs(%e : tensor<6xf32>) -> tensor<6xf32>
  %where = linalg.fill ins(%none : i32) outs(%ei : tensor<6xi32>) -> tensor<6xi32>
  %max, %at = linalg.generic {iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}
      ins(%x : tensor<6x9xf32>) outs(%top, %where : tensor<6xf32>, tensor<6xi32>) {
  ^bb0(%v: f32, %best: f32, %place: i32):
    %j = linalg.index 1 : index
    %j32 = arith.index_cast %j : index to i32
    %more = arith.cmpf ogt, %v, %best : f32
    %b = arith.select %more, %v, %best : f32
    %p = arith.select %more, %j32, %place : i32
    linalg.yield %b, %p : f32, i32
  } -> (tensor<6xf32>, tensor<6xi32>)
  %e2 = tensor.empty() : tensor<6x7xf32>
  %start = linalg.broadcast ins(%max : tensor<6xf32>) outs(%e2 : tensor<6x7xf32>) dimensions = [1]
  %conv = linalg.generic {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
      affine_map<(i, j, k) -> (i, j + k)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j)>]}
      ins(%x, %w : tensor<6x9xf32>, tensor<3xf32>) outs(%start : tensor<6x7xf32>) {
  ^bb0(%v: f32, %weight: f32, %sum: f32):
    %p = arith.mulf %v, %weight : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  } -> tensor<6x7xf32>
  %square = linalg.square ins(%conv : tensor<6x7xf32>) outs(%e2 : tensor<6x7xf32>) -> tensor<6x7xf32>
  %e0 = tensor.empty() : tensor<f32>
  %s0 = linalg.fill ins(%low : f32) outs(%e0 : tensor<f32>) -> tensor<f32>
  %dot = linalg.dot ins(%w, %w : tensor<3xf32>, tensor<3xf32>) outs(%s0 : tensor<f32>) -> tensor<f32>
  LAST
  return %max, %at, %conv, %square, %dot : tensor<6xf32>, tensor<6xi32>, tensor<6x7xf32>, tensor<6x7xf32>, tensor<f32>
}"""
    square = "memref<9x9xf32>"
    doubled = f"linalg.add ins(%m, %m : {square}, {square}) outs(%m : {square})"
    in_order = f"linalg.transpose ins(%m : {square}) outs(%m : {square}) permutation = [1, 0]"
    for last in (doubled, f"{doubled} {in_order}"):
        agree(text.replace("LAST", last), numbers(6, 9), numbers(3), numbers(9, 9))


@settings(max_examples=max(1, settings().max_examples // 4))
@given(st.randoms(use_true_random=False))
def test_chains_keep_the_results_of_a_graph(rng: Random) -> None:
    graph = Graph(rng)
    shapes = ([graph.sizes[side] for side in sides] for sides in graph.arguments.values())
    agree(graph.text(), *(numbers(*shape, element="i32", seed=at) for at, shape in enumerate(shapes)))


def test_a_dynamic_layer_has_a_kernel_for_deep_sums_one_for_small_outputs_and_one_for_large() -> None:
    case = "mk,kn->mn", "f16", "f16"
    lower_to_gpu(module := parse(Source(text := layer(*case), "layer.mlir")), "sm_90a")
    names = [ir.word(op, "gemmc.name") for op in ir.walk(module, "gpu.launch")]
    assert [name for name in names if name != "stage"] == ["product", "generic", "product", "product"]
    function = gemmc.compile(text, backend=BACKEND)["f"]
    for m, n, k in ((9, 70, 2500), (70, 90, 8), (1030, 2040, 8)):
        check_layer(function, *case, {"m": m, "n": n, "k": k})
