"""The passes and the transform functions, on a host's stock xDSL."""

from __future__ import annotations

import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.universe import Universe

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.structured import projection
from gemmc.errors import Source
from gemmc.passes import api
from gemmc.passes.registry import PASSES, pass_class
from gemmc.passes.spec import make_pass, parse_pipeline

MATMUL = """
func.func @f(%a: tensor<5x5xf32>, %b: tensor<5x5xf32>, %c: tensor<5x5xf32>) -> tensor<5x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<5x5xf32>, tensor<5x5xf32>) outs(%c : tensor<5x5xf32>) -> tensor<5x5xf32>
  func.return %r : tensor<5x5xf32>
}
"""
HOSTS_OWN = """
func.func @own(%p: i1) {
  %unused = "test.op"(%p) : (i1) -> i32
  %twin = "test.op"(%p) : (i1) -> i32
  cf.br ^next
^next:
  func.return
}
"""
PIPELINES = [
    "tile{sizes=2,2,2},canonicalize,cse,loop-invariant-code-motion,loop-invariant-subset-hoisting,scf-for-loop-peeling",
    "continuous-tile{0,3},split{1,2},scf-for-loop-canonicalization,resolve-shaped-type-result-dims",
    "linalg-generalize-named-ops,linalg-specialize-generic-ops,vectorize",
    "guard,bufferize,convert-linalg-to-loops,lower-affine",
    "schedule,one-shot-bufferize{bufferize-function-boundaries}",
]
A, B, C = np.random.default_rng(0).integers(-4, 6, (3, 5, 5)).astype(np.float32)


def hosted(text: str) -> tuple[Context, ModuleOp]:
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    return context, Parser(context, text).parse_module()


def computed(text: str) -> Sequence[Sequence[float]]:
    rows: Sequence[Sequence[float]] = gemmc.compile(text, backend="interp")["f"](A, B, C).tolist()
    return rows


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_passes_keep_a_stock_module_valid_and_leave_its_own_ops(pipeline: str) -> None:
    context, module = hosted(MATMUL + HOSTS_OWN)
    own = ir.functions(module)[1]
    before = str(own)
    for step in parse_pipeline(pipeline):
        step.action.apply(context, module)
        module.verify()
    assert str(own) == before
    own.detach()
    assert computed(str(module)) == (A @ B + C).tolist()


def test_the_tile_of_a_stock_transposed_matmul_prints_its_maps() -> None:
    context, module = hosted(MATMUL)
    (matmul,) = api.contractions(module)
    matmul.properties["indexing_maps"] = array_of(projection(3, dims) for dims in ((0, 2), (1, 2), (0, 1)))
    make_pass("tile", "2").apply(context, module)
    assert computed(str(module)) == (A @ B.T + C).tolist()


def test_tensors_in_a_function_of_several_blocks_are_refused() -> None:
    context, module = hosted(HOSTS_OWN.replace("i32", "tensor<2xi32>"))
    with pytest.raises(gemmc.Error, match="several blocks"):
        make_pass("bufferize", "").apply(context, module)


def test_stock_xdsl_opt_has_every_pass() -> None:
    universe = Universe.get_multiverse()
    assert {name: load() for name, load in universe.all_passes.items() if "gemmc" in name} == {
        pass_class(flag).name: pass_class(flag) for flag in PASSES
    }
    command = [str(Path(sysconfig.get_path("scripts"), "xdsl-opt")), "-p", "gemmc-split{dimension=2 point=3},cse"]
    text = subprocess.run(command, input=MATMUL, capture_output=True, text=True, check=True).stdout
    assert text.count("linalg.matmul") == 2
    assert computed(text) == (A @ B + C).tolist()


def test_functions_return_the_new_ops_and_loops() -> None:
    _, module = hosted(MATMUL)
    tiled = api.tile_using_for(api.contractions(module)[0], [2])
    padded = api.pad(tiled.op, [0])
    partial = api.tile_reduction_using_for(padded.op, [0, 0, 2])
    assert [ir.shape(pad.results[0]) for pad in padded.pads] == [(2, 5), (2, 5)]
    assert list(ir.ancestors(partial.op))[:2] == [*partial.loops, *tiled.loops]
    assert api.unroll(partial.loops[0], 2) == ir.walk(tiled.loops[0], "scf.for")[1:]
    module.verify()
    assert computed(str(module)) == (A @ B + C).tolist()


def test_a_library_holds_the_schedule_and_a_tag_picks_the_payload(tmp_path: Path) -> None:
    library = tmp_path / "library.mlir"
    library.write_text("""
    !op = !transform.any_op
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @rows(%root: !op {transform.readonly}) {
        %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
        %tile, %loop = transform.structured.tile_using_for %op tile_sizes [2] : (!op) -> (!op, !op)
        transform.yield
      }
    }""")
    tagged = MATMUL.replace("@f", "@g").replace("> {", '> attributes {transform.target_tag = "here"} {')
    module = parse(Source(MATMUL + tagged))
    pass_class("transform-preload-library")(str(library)).run(module)
    make_pass("transform-interpreter", "entry-point=rows debug-payload-root-tag=here").run(module)
    make_pass("test-transform-dialect-erase-schedule", "").run(module)
    assert [len(ir.walk(function, "scf.for")) for function in ir.functions(module)] == [0, 1]
    assert "transform.with_named_sequence" not in to_text(module)
