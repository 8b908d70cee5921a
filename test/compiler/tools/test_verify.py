"""`gemmc verify` finds planted faults, and raises no false alarm."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
from command import EXAMPLES, Cli
from xdsl.ir import Operation

import gemmc
from gemmc.compiler import pipeline
from gemmc.compiler.tools.execute import Runner
from gemmc.compiler.tools.stages import payload_of
from gemmc.compiler.tools.trials import trial_shapes
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.build import Build
from gemmc.passes.lowering.gpu import map_threads
from gemmc.passes.registry import load_step
from gemmc.passes.transform_dialect.state import STEPS, Results, State, StepRule


def matmul(m: object, n: object, k: object, element: str = "f32", sums: str | None = None) -> str:
    a, b, c = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>", f"tensor<{m}x{n}x{sums or element}>"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
  return %r : {c}
}}
"""


def reduction(body: str, element: str, k: int = 40) -> str:
    """Each row of %x, folded into %y by a body that gives %next from %p and %acc."""
    x, y = f"tensor<3x{k}x{element}>", f"tensor<3x{element}>"
    return f"""func.func @f(%x: {x}, %y: {y}) -> {y} {{
  %r = linalg.generic {{indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>],
                        iterator_types = ["parallel", "reduction"]}} ins(%x : {x}) outs(%y : {y}) {{
  ^bb0(%p: {element}, %acc: {element}):
    {body.replace(";", f" : {element}")}
    linalg.yield %next : {element}
  }} -> {y}
  return %r : {y}
}}
"""


def schedule(*steps: str) -> str:
    return f"""!op = !transform.any_op
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !op {{transform.readonly}}) {{
    %op = transform.structured.match interface{{LinalgOp}} in %root : (!op) -> !op
    {chr(10).join(steps)}
    transform.yield
  }}
}}
"""


TILE_M = "%t, %m = transform.structured.tile_using_for %op tile_sizes [9] : (!op) -> (!op, !op)"
TILE_K = "%u, %k = transform.structured.tile_using_for %t tile_sizes [0, 0, 8] : (!op) -> (!op, !op)"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    """A kernel with a planted fault must not reach another test."""
    monkeypatch.setenv("GEMMC_CACHE_DIR", str(tmp_path / "cache"))


def skip_first_step(loop: Operation) -> None:
    loop.operands[0] = Build.before(loop).constant(ir.constant_int(loop.operands[2]) or 1)


def plant(monkeypatch: pytest.MonkeyPatch, name: str, loops: int = 1) -> None:
    """Makes a step drop the first iteration of the innermost loop, once the module has so many loops."""
    load_step(name)
    real = STEPS[name]

    def faulty(state: State, step: Operation) -> Results | None:
        results = real.run(state, step)
        if len(found := ir.walk(state.root, "scf.for")) >= loops:
            skip_first_step(found[-1])
        return results

    monkeypatch.setitem(STEPS, name, StepRule(faulty, real.consumes))


def test_a_right_schedule_is_said_to_be_tested_and_not_proved(cli: Cli) -> None:
    status, out, _ = cli("verify", EXAMPLES / "continuous_tiling.mlir")
    assert status == 0 and "compared exactly" in out and "tested, not proved" in out


def test_it_names_the_users_faulty_step_the_element_and_both_values(cli: Cli, monkeypatch: pytest.MonkeyPatch) -> None:
    plant(monkeypatch, "transform.structured.tile_using_for", loops=2)
    ones = ("--input=25x34xf32=1", "--input=34x25xf32=1", "--input=25x25xf32=0")
    status, _, err = cli("verify", "-", *ones, stdin=matmul(25, 25, 34) + schedule(TILE_M, TILE_K))
    assert status == 1 and err.startswith("<stdin>:10:") and TILE_K in err
    assert "tile_using_for changes a result: result 0 at [0, 0] is 26, not 34 (625 of 625 elements differ)" in err


@pytest.mark.parametrize("size", [21, 400])
def test_it_names_a_faulty_automatic_step_at_any_size(size: int, monkeypatch: pytest.MonkeyPatch) -> None:
    plant(monkeypatch, "transform.loop.hoist_loop_invariant_subsets")
    with pytest.raises(gemmc.Error, match=r"the automatic step transform\.loop\.hoist_loop_invariant_subsets changes"):
        gemmc.verify(matmul(size, size, size))


def test_it_names_a_faulty_lowering_stage(monkeypatch: pytest.MonkeyPatch) -> None:
    def cse(module: Operation) -> None:
        skip_first_step(ir.walk(module, "scf.for")[-1])

    monkeypatch.setattr(pipeline, "cse", cse)
    with pytest.raises(gemmc.Error, match="the lowering stage cse changes a result"):
        gemmc.verify(matmul(5, 7, 41))


def test_dynamic_sizes_agree_with_each_other_and_surround_each_tile(cli: Cli) -> None:
    text = matmul("?", 6, "?")
    tiled = cli("opt", "--tile=9,0,32", stdin=text).out
    functions = [payload_of(Source(each)).function("f") for each in (text, tiled)]
    shapes = trial_shapes(functions[:1], functions)
    assert all((a[1], 6) == b and (a[0], 6) == c for a, b, c in shapes)
    assert {0, 8, 9, 10, 19} <= {a[0] for a, _, _ in shapes} and {0, 31, 32, 33, 65} <= {a[1] for a, _, _ in shapes}
    assert len(gemmc.verify(text, against=tiled).shapes) >= len(shapes)


def test_against_applies_no_schedule_and_finds_a_lost_tile(cli: Cli, tmp_path: Path) -> None:
    text = matmul(25, 25, 34) + schedule(TILE_M.replace("[9]", "[-1]"))
    tiled = cli("opt", "--tile=9,0,8", stdin=matmul(25, 25, 34)).out
    (other := tmp_path / "other.mlir").write_text(tiled)
    assert cli("verify", "-", f"--against={other}", stdin=text).status == 0
    other.write_text(tiled.replace("constant 34 : index", "constant 32 : index"))
    status, _, err = cli("verify", "-", f"--against={other}", stdin=text)
    assert status == 1 and f"@f differs in {other}: result 0 at [0, 0] is " in err


def test_against_finds_a_race() -> None:
    racing = """func.func @f(%a: tensor<2x4xf32>, %b: tensor<4x2xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %r = scf.forall (%k) = (0) to (4) step (2) shared_outs(%out = %c) -> (tensor<2x2xf32>) {
        %p = tensor.extract_slice %a[0, %k] [2, 2] [1, 1] : tensor<2x4xf32> to tensor<2x2xf32>
        %q = tensor.extract_slice %b[%k, 0] [2, 2] [1, 1] : tensor<4x2xf32> to tensor<2x2xf32>
        %s = linalg.matmul ins(%p, %q : tensor<2x2xf32>, tensor<2x2xf32>) outs(%out : tensor<2x2xf32>)
            -> tensor<2x2xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %s into %out[0, 0] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<2x2xf32>
        }
      }
      return %r : tensor<2x2xf32>
    }"""
    with pytest.raises(gemmc.Error, match="run at once"):
        gemmc.verify(matmul(2, 2, 4), against=racing)


@pytest.mark.parametrize("kind", ["minsi", "maxsi"])
def test_against_finds_a_zero_in_a_minimum_or_a_maximum(kind: str) -> None:
    right = reduction(f"%next = arith.{kind} %acc, %p;", "i32")
    padded = reduction(f"%0 = arith.constant 0; %1 = arith.{kind} %p, %0; %next = arith.{kind} %acc, %1;", "i32")
    with pytest.raises(gemmc.Error, match="is 0, not"):
        gemmc.verify(right, against=padded)


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_long_sums_of_halves_stay_exact_in_another_order(element: str) -> None:
    split = "%s:4 = transform.structured.split_reduction %op {split_factor = 4} : (!op) -> (!op, !op, !op, !op)"
    assert gemmc.verify(matmul(2, 3, 512, element) + schedule(split)).tolerance == 0


@pytest.mark.parametrize(
    ("body", "element", "rounds"),
    [
        ("%0 = math.tanh %p; %next = arith.addf %acc, %0;", "f32", True),
        ("%0 = math.tanh %p; %next = arith.addf %acc, %0;", "bf16", True),
        ("%0 = arith.shli %p, %p; %next = arith.addi %acc, %0;", "i8", False),
        ("%0 = math.log %p; %next = arith.addf %acc, %0;", "f32", True),
        ("%0 = arith.constant 1000; %1 = arith.divsi %0, %p; %next = arith.addi %acc, %1;", "i32", False),
    ],
)
def test_functions_nan_and_division_raise_no_alarm(body: str, element: str, rounds: bool) -> None:
    assert bool(gemmc.verify(reduction(body, element)).tolerance) == rounds


def test_a_tolerance_does_not_hide_another_function() -> None:
    tanh, erf = (reduction(f"%0 = math.{name} %p; %next = arith.addf %acc, %0;", "f32") for name in ("tanh", "erf"))
    with pytest.raises(gemmc.Error, match="differs"):
        gemmc.verify(tanh, against=erf)


def test_given_arrays_are_used_and_left_alone() -> None:
    text = """func.func @f(%x: memref<?xf32>) {
      %0 = arith.constant 2.0 : f32
      linalg.fill ins(%0 : f32) outs(%x : memref<?xf32>)
      return
    }"""
    with pytest.raises(gemmc.Error, match=r"argument 0 at \[0\] is 3, not 2 \(7 of 7"):
        gemmc.verify(text, [x := np.zeros(7, np.float32)], against=text.replace("2.0", "3.0"))
    assert not x.any()


def test_large_loops_in_a_callee_are_compiled_and_not_interpreted() -> None:
    text = """func.func private @add(%x: memref<3000x3000xi8>) {
      affine.for %i = 0 to 3000 { affine.for %j = 0 to 3000 {
        %0 = affine.load %x[%i, %j] : memref<3000x3000xi8>
        %1 = arith.addi %0, %0 : i8
        affine.store %1, %x[%i, %j] : memref<3000x3000xi8>
      } }
      return
    }
    func.func @f(%x: memref<3000x3000xi8>) {
      call @add(%x) : (memref<3000x3000xi8>) -> ()
      return
    }"""
    assert not Runner(payload_of(Source(text)), "f").is_quick([np.zeros((3000, 3000), np.int8)])
    with pytest.raises(gemmc.Error, match=r"argument 0 at \[0, 2999\]"):
        gemmc.verify(text, against=text.replace("%j = 0 to 3000", "%j = 0 to 2999"))


def test_refusals(cli: Cli) -> None:
    assert "nothing to compare" in cli("verify", "-").err
    assert cli("verify", "-", "--against=-").status == 2
    with pytest.raises(gemmc.Error, match="has no function @f"):
        gemmc.verify(matmul(2, 2, 2), against=matmul(2, 2, 2).replace("@f", "@g"))
    with pytest.raises(gemmc.Error, match="the original itself fails"):
        gemmc.verify(matmul("?", 2, "?"), ["2x3xf32", "4x2xf32", "2x2xf32"], against=matmul("?", 2, "?"))


ON_BLOCKS = """%t, %blocks = transform.structured.tile_using_forall %op tile_sizes [16, 24]
    (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)"""


def test_a_schedule_for_a_gpu_runs_in_the_simulator_around_its_tile_sizes() -> None:
    result = gemmc.verify(matmul("?", 30, 5) + schedule(ON_BLOCKS), arch="sm_86")
    assert "as CUDA for sm_86 in the simulator" in str(result)
    assert {0, 15, 16, 17, 33} <= {shapes[0][0] for shapes in result.shapes}


def test_it_names_the_step_of_a_gpu_schedule_that_leaves_a_race(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(map_threads, "insert_barriers", lambda ops: None)
    text = """func.func @f(%a: memref<20x8xf32>, %b: memref<8x30xf32>, %c: memref<20x30xf32>) {
      linalg.matmul ins(%a, %b : memref<20x8xf32>, memref<8x30xf32>) outs(%c : memref<20x30xf32>)
      return
    }""" + schedule(
        ON_BLOCKS,
        "%s = transform.structured.promote %t {operands_to_promote = [1],",
        "memory_space = #gpu.address_space<workgroup>} : (!op) -> !op",
        "%launch = transform.gpu.map_forall_to_blocks %blocks generate_gpu_launch : (!op) -> !op",
    )
    with pytest.raises(gemmc.Error, match=r"map_forall_to_blocks changes a result: .* race on shared byte"):
        gemmc.verify(text)
