"""Bufferization keeps every result, frees every buffer once, and leaves scheduled loops free of copies."""

from collections.abc import Callable
from random import Random
from typing import Any
from unittest import mock

import numpy as np
import pytest
from differential import Pair, assert_same, native, numbers, outcome
from hypothesis import given, note, settings
from hypothesis import strategies as st
from tensor_programs import ARGUMENT_SHAPES, Program
from xdsl.ir import Operation

from gemmc.dialects import parse, to_text
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.guard import guard
from gemmc.passes.transform_dialect import apply_schedule
from gemmc.runtime.interpreter import Interpreter
from gemmc.runtime.interpreter.storage import MemRefType

MATRICES = [
    np.arange(100 * at, 100 * at + m * n, dtype=np.int32).reshape(m, n) for at, (m, n) in enumerate(ARGUMENT_SHAPES)
]
CALLS = [(*MATRICES, np.bool_(flag), np.int64(n), np.int64(0)) for flag, n in [(True, 3), (False, 2), (True, 0)]]
seeds = st.integers(0, 2**32)


def run(module: Operation, *arguments: Any) -> list[Any]:
    return outcome(lambda *copies: tuple(Interpreter(module).call("f", copies)), *arguments)


def check_bufferized(module: Operation, arguments: tuple[Any, ...], wanted: list[Any]) -> None:
    """The interpreter refuses a second dealloc and a use after the first. What is left to find is a leak."""
    made, allocate = [], MemRefType.allocate

    def recording(*given: Any, **options: Any) -> Any:
        made.append(allocate(*given, **options))
        return made[-1]

    with mock.patch.object(MemRefType, "allocate", recording):
        assert_same(run(module, *arguments), wanted, "the bufferized program", zero_signs=False)
    function = ir.symbols(module, "func.func")["f"]
    assert sum(m.buffer.on_heap and not m.buffer.freed for m in made) == len(ir.signature(function)[1])


def transformed(text: str, *passes: Callable[[Operation], None]) -> Operation:
    """The module after the passes, printed and read again, which verifies it."""
    module = parse(Source(text))
    for run_pass in passes:
        run_pass(module)
    return parse(Source(to_text(module)))


@given(seeds)
def test_passes_keep_the_results(seed: int) -> None:
    note(text := Program(Random(seed)).text)
    original, simplified = transformed(text), transformed(text, canonicalize, cse)
    bufferized = [
        transformed(text, bufferize),
        transformed(text, guard, canonicalize, cse, bufferize, canonicalize, cse),
    ]
    for arguments in CALLS:
        wanted = run(original, *arguments)
        assert_same(run(simplified, *arguments), wanted, "the simplified program")
        for module in bufferized:
            check_bufferized(module, arguments, wanted)


@given(seeds)
@settings(max_examples=max(2, settings().max_examples // 25))
def test_c_keeps_the_results(seed: int) -> None:
    texts = {f"f{at}": Program(Random(seed + at), f"f{at}").text for at in range(5)}
    pair = Pair("".join(texts.values()))
    for name, text in texts.items():
        note(text)
        for arguments in CALLS:
            pair.agree(name, *arguments)


def test_a_loop_body_does_not_write_to_the_buffer_that_the_loop_carries() -> None:
    text = """func.func @f(%x: f32, %y: f32) -> tensor<2xf32> {
      %empty = tensor.empty() : tensor<2xf32>
      %init = linalg.fill ins(%x : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %init) -> tensor<2xf32> {
        %term = linalg.fill ins(%y : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
        %next = linalg.add ins(%sum, %term : tensor<2xf32>, tensor<2xf32>) outs(%sum : tensor<2xf32>) -> tensor<2xf32>
        scf.yield %next : tensor<2xf32>
      }
      return %r : tensor<2xf32>
    }"""
    check_bufferized(transformed(text, bufferize), (np.float32(1), np.float32(10)), [np.full(2, 21, np.float32)])


@pytest.mark.parametrize("size", ["%n", "%bounded"])
def test_scratch_that_an_iteration_would_not_need_is_not_allocated(size: str) -> None:
    text = f"""func.func @f(%n: index, %trips: index, %x: f32) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c9 = arith.constant 9 : index
      %r = scf.for %i = %c0 to %trips step %c1 iter_args(%last = %x) -> f32 {{
        %small = arith.cmpi slt, %n, %c9 : index
        %next = scf.if %small -> f32 {{
          %bounded = affine.min affine_map<(i)[n] -> (n + i, 1125899906842624)>(%i)[%n]
          %t = tensor.splat %x[{size}] : tensor<?xf32>
          %y = tensor.extract %t[%i] : tensor<?xf32>
          scf.yield %y : f32
        }} else {{
          scf.yield %last : f32
        }}
        scf.yield %next : f32
      }}
      return %r : f32
    }}"""
    function = native(text)["f"]
    assert [function(n, 2, 3.0) for n in (2, 2**50)] == [3, 3]


LAYER = """
func.func @f(%a: tensor<13x11xf32>, %b: tensor<11x10xf32>) -> tensor<13x10xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<13x10xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<13x10xf32>) -> tensor<13x10xf32>
  %c = linalg.matmul ins(%a, %b : tensor<13x11xf32>, tensor<11x10xf32>) outs(%zeros : tensor<13x10xf32>)
    -> tensor<13x10xf32>
  %d = linalg.abs ins(%c : tensor<13x10xf32>) outs(%empty : tensor<13x10xf32>) -> tensor<13x10xf32>
  return %d : tensor<13x10xf32>
}
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %fill = transform.structured.match ops{["linalg.fill"]} in %root : (!op) -> !op
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %abs = transform.structured.match ops{["linalg.abs"]} in %root : (!op) -> !op
    STEPS
    transform.yield
  }
}
"""
FUSED = """
%m, %l1 = transform.structured.fuse_into_containing_op %matmul into %l : (!op, !op) -> (!op, !op)
%f, %l2 = transform.structured.fuse_into_containing_op %fill into %l1 : (!op, !op) -> (!op, !op)
%k, %lk = transform.structured.tile_using_for %m tile_sizes [0, 0, 4] : (!op) -> (!op, !op)
"""
SCHEDULES = {
    "tiled": """%t, %l:3 = transform.structured.tile_using_for %matmul tile_sizes [4, 4, 4]
        : (!op) -> (!op, !op, !op, !op)""",
    "threaded": "%t, %l = transform.structured.tile_using_forall %matmul tile_sizes [4, 3] : (!op) -> (!op, !op)",
    "fused": "%t, %l = transform.structured.tile_using_for %abs tile_sizes [4] : (!op) -> (!op, !op)" + FUSED,
    "fused in threads": "%t, %l = transform.structured.tile_using_forall %abs tile_sizes [4, 3] : (!op) -> (!op, !op)"
    + FUSED,
    "split": """%parts = transform.structured.split %matmul after 8 {dimension = 0} : !op
        %t, %l = transform.structured.tile_using_for %parts tile_sizes [0, 4] : (!op) -> (!op, !op)""",
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_scheduled_loops_neither_copy_nor_allocate(schedule: str) -> None:
    module = transformed(LAYER.replace("STEPS", SCHEDULES[schedule]), apply_schedule, bufferize)
    a, b = numbers(13, 11), numbers(11, 10)
    check_bufferized(module, (a, b), [abs(a @ b), a, b])
    assert not ir.walk(module, "memref.copy")
    for allocation in ir.walk(module, "memref.alloc"):
        around = [op.name for op in ir.ancestors(allocation) if op.name.startswith("scf.")]
        once_a_thread = around == ["scf.forall"] and not allocation.operands
        assert not around or once_a_thread
