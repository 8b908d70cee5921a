"""Memrefs, control flow, calls and threads as C, against the interpreter. What it refuses, C must refuse."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from differential import FLOATS, INTEGERS, Pair, native, numbers
from sampling import sample

import gemmc
from gemmc.compiler.backends.c.build import emit_c
from gemmc.errors import Source
from gemmc.target import select

PRELUDE = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%one = arith.constant 1.0 : f32
"""
ALIASES = """
!v = memref<?xf32>
!m = memref<?x?xf32>
!sv = memref<?xf32, strided<[?], offset: ?>>
!sm = memref<?x?xf32, strided<[?, ?], offset: ?>>
!t = tensor<?xf32>
!tt = tensor<?x?xf32>
"""
PROGRAM = """
memref.global "private" constant @table : memref<3xf32> = dense<[1.0, -0.0, 0x7F800000]>
memref.global "private" @total : memref<i64> = dense<40>
func.func @count(%n: i64) -> (i64, f32) { PRELUDE
  %g = memref.get_global @total : memref<i64>
  %old = memref.load %g[] : memref<i64>
  %new = arith.addi %old, %n : i64
  memref.store %new, %g[] : memref<i64>
  %t = memref.get_global @table : memref<3xf32>
  %x = memref.load %t[%c2] : memref<3xf32>
  return %new, %x : i64, f32
}
func.func @scribble() { PRELUDE
  %t = memref.get_global @table : memref<3xf32>
  memref.store %one, %t[%c2] : memref<3xf32>
  return
}
func.func @load(%a: !m, %i: index, %j: index) -> f32 {
  memref.prefetch %a[%i, %j], read, locality<3>, data : !m
  %x = memref.load %a[%i, %j] : !m
  return %x : f32
}
func.func @subview(%a: !v, %offset: index, %size: index, %stride: index) -> (!sv, index, index) { PRELUDE
  %s = memref.subview %a[%offset] [%size] [%stride] : !v to !sv
  %base, %o, %n, %step = memref.extract_strided_metadata %s : !sv -> memref<f32>, index, index, index
  %copy = memref.alloc(%size) : !v
  memref.copy %s, %copy : !sv to !v
  return %s, %o, %step : !sv, index, index
}
func.func @reinterpret(%a: !m, %offset: index, %size: index, %stride: index) -> !sv {
  %s = memref.reinterpret_cast %a to offset: [%offset], sizes: [%size], strides: [%stride] : !m to !sv
  return %s : !sv
}
func.func @reinterpret_strided(%a: !sm, %offset: index, %size: index, %stride: index) -> !sv {
  %s = memref.reinterpret_cast %a to offset: [%offset], sizes: [%size], strides: [%stride] : !sm to !sv
  return %s : !sv
}
func.func @view(%shift: index, %n: index) -> !v { PRELUDE
  %bytes = memref.alloc() : memref<400000xi8>
  %floats = memref.view %bytes[%shift][%n] : memref<400000xi8> to !v
  linalg.fill ins(%one : f32) outs(%floats : !v)
  return %floats : !v
}
func.func @cast(%a: !m, %i: index, %rows: index, %columns: index) -> memref<2x?xf32> {
  %s = memref.subview %a[%i, 0] [%rows, %columns] [1, 1] : !m to memref<?x?xf32, strided<[?, 1], offset: ?>>
  %c = memref.cast %s : memref<?x?xf32, strided<[?, 1], offset: ?>> to memref<2x?xf32>
  return %c : memref<2x?xf32>
}
func.func @unranked(%a: !m, %dim: index) -> (index, index, !m) {
  %far = memref.memory_space_cast %a : !m to memref<?x?xf32, 1>
  %near = memref.memory_space_cast %far : memref<?x?xf32, 1> to !m
  %aligned = memref.assume_alignment %near, 4 : !m
  %u = memref.cast %aligned : !m to memref<*xf32>
  %rank = memref.rank %u : memref<*xf32>
  %size = memref.dim %u, %dim : memref<*xf32>
  %back = memref.cast %u : memref<*xf32> to !m
  %clone = bufferization.clone %back : !m to !m
  return %rank, %size, %clone : index, index, !m
}
func.func @collapse(%a: !m, %rows: index, %columns: index) -> !sv { PRELUDE
  %s = memref.subview %a[0, 0] [%rows, %columns] [%c1, %c1] : !m to memref<?x?xf32, strided<[?, ?]>>
  %any = memref.cast %s : memref<?x?xf32, strided<[?, ?]>> to !sm
  %flat = memref.collapse_shape %any [[0, 1]] : !sm into !sv
  return %flat : !sv
}
func.func @expand(%a: !v, %rows: index, %columns: index) -> !m {
  %e = memref.expand_shape %a [[0, 1]] output_shape [%rows, %columns] : !v into !m
  return %e : !m
}
func.func @copy(%a: !sm, %b: !m) {
  memref.copy %a, %b : !sm to !m
  return
}
func.func @allocate(%rows: index, %columns: index) -> !m { PRELUDE
  %a = memref.alloc(%rows, %columns) : !m
  linalg.fill ins(%one : f32) outs(%a : !m)
  return %a : !m
}
func.func @free(%a: !v, %own: i1) -> i1 { PRELUDE
  %b = memref.alloc(%c2) : !v
  %c = arith.select %own, %b, %a : !v
  memref.dealloc %c : !v
  return %own : i1
}
func.func @freed(%n: index) -> !v {
  %b = memref.alloc(%n) : !v
  memref.dealloc %b : !v
  return %b : !v
}
func.func @outliving_alloca(%x: f32, %which: i1) -> f32 { PRELUDE
  %kept = scf.if %which -> memref<f32> {
    %a = memref.alloca() : memref<f32>
    memref.store %x, %a[] : memref<f32>
    scf.yield %a : memref<f32>
  } else {
    %b = memref.alloca() : memref<f32>
    memref.store %one, %b[] : memref<f32>
    scf.yield %b : memref<f32>
  }
  %sum = memref.alloca_scope -> f32 {
    %other = memref.alloca() : memref<f32>
    memref.store %one, %other[] : memref<f32>
    %y = memref.load %other[] : memref<f32>
    %z = memref.load %kept[] : memref<f32>
    %s = arith.addf %y, %z : f32
    memref.alloca_scope.return %s : f32
  }
  return %sum : f32
}
func.func @rotate(%a: !v, %b: !v, %v: vector<5xf32>, %n: index, %step: index)
    -> (!v, vector<5xf32>, index, index) { PRELUDE
  %r:6 = scf.for %i = %c0 to %n step %step iter_args(%p = %a, %q = %b, %u = %v, %w = %v, %x = %c1, %y = %c2)
      -> (!v, !v, vector<5xf32>, vector<5xf32>, index, index) {
    %turned = vector.shuffle %u, %w [1, 2, 3, 9, 0] : vector<5xf32>, vector<5xf32>
    %sum = arith.addi %x, %y : index
    scf.yield %q, %p, %turned, %u, %sum, %x : !v, !v, vector<5xf32>, vector<5xf32>, index, index
  }
  return %r#0, %r#3, %r#4, %r#5 : !v, vector<5xf32>, index, index
}
func.func @narrow_loop(%from: i8, %to: i8, %step: i8) -> i8 {
  %r = scf.for %i = %from to %to step %step iter_args(%sum = %from) -> i8 : i8 {
    %next = arith.addi %sum, %i : i8
    scf.yield %next : i8
  }
  return %r : i8
}
func.func @last_trip(%a: !v, %from: index, %to: index, %step: index) -> index { PRELUDE
  %r = scf.for %i = %from to %to step %step iter_args(%last = %c0) -> index {
    scf.yield %i : index
  }
  return %r : index
}
func.func @euclid(%a: index, %b: index) -> index { PRELUDE
  %r:2 = scf.while (%x = %a, %y = %b) : (index, index) -> (index, index) {
    %more = arith.cmpi ne, %y, %c1 : index
    scf.condition(%more) %y, %x : index, index
  } do {
  ^bb0(%y: index, %x: index):
    %rest = arith.remsi %x, %y : index
    scf.yield %y, %rest : index, index
  }
  return %r#1 : index
}
func.func @switch(%i: index) -> index { PRELUDE
  %r = scf.index_switch %i -> index
  case -3 { scf.yield %c1 : index }
  case 5 {
    %inner = scf.execute_region -> index { scf.yield %c2 : index }
    scf.yield %inner : index
  }
  default { scf.yield %i : index }
  return %r : index
}
func.func @reduce(%a: !m, %rows: index, %step: index) -> f32 { PRELUDE
  %r = scf.parallel (%i, %j) = (%c0, %c1) to (%rows, %rows) step (%c1, %step) init (%one) -> f32 {
    %x = memref.load %a[%i, %j] : !m
    scf.reduce(%x : f32) {
    ^bb0(%left: f32, %right: f32):
      %sum = arith.addf %left, %right : f32
      scf.reduce.return %sum : f32
    }
  }
  return %r : f32
}
func.func @threads(%a: memref<?x?xindex>, %rows: index, %columns: index, %step: index) { PRELUDE
  scf.forall (%i, %j) = (1, 0) to (%rows, %columns) step (%step, 2) {
    %scratch = memref.alloc() : memref<10000xindex>
    %value = affine.apply affine_map<(i, j) -> (i * 100 + j)>(%i, %j)
    linalg.fill ins(%value : index) outs(%scratch : memref<10000xindex>)
    scf.forall (%k) in (2) {
      %x = memref.load %scratch[%k] : memref<10000xindex>
      %at = arith.addi %j, %k : index
      memref.store %x, %a[%i, %at] : memref<?x?xindex>
    }
    memref.dealloc %scratch : memref<10000xindex>
  }
  return
}
func.func @affine(%i: index, %n: index) -> (index, index, index) {
  %a = affine.apply affine_map<(i)[n] -> (i floordiv 3 - (i ceildiv n) * 7 + (-i) mod n)>(%i)[%n]
  %b = affine.min affine_map<(i)[n] -> (i mod 5, n - i, 2)>(%i)[%n]
  %c = affine.max affine_map<(i)[n] -> (i * -2, n * -1 - i)>(%i)[%n]
  return %a, %b, %c : index, index, index
}
func.func @down(%n: index) -> index { PRELUDE
  %done = arith.cmpi eq, %n, %c0 : index
  %r = scf.if %done -> index {
    scf.yield %c0 : index
  } else {
    %less = arith.subi %n, %c1 : index
    %inner = func.call @down(%less) : (index) -> index
    %sum = arith.addi %inner, %n : index
    scf.yield %sum : index
  }
  return %r : index
}
func.func @heavy(%v: vector<1200xi64>) -> vector<1200xi64> {
  %r = func.call @heavy(%v) : (vector<1200xi64>) -> vector<1200xi64>
  return %r : vector<1200xi64>
}
func.func @call(%a: !v, %size: index) -> (!sv, index) { PRELUDE
  %s, %offset, %stride = func.call @subview(%a, %c1, %size, %c2) : (!v, index, index, index) -> (!sv, index, index)
  linalg.fill ins(%one : f32) outs(%s : !sv)
  return %s, %offset : !sv, index
}
func.func @divide(%a: i32, %b: i32) -> (i32, i32) {
  %power = math.ipowi %b, %a : i32
  %ratio = arith.ceildivui %a, %b : i32
  return %power, %ratio : i32, i32
}
func.func @matmul(%a: !tt, %b: !tt, %c: !tt) -> !tt {
  %r = linalg.matmul ins(%a, %b : !tt, !tt) outs(%c : !tt) -> !tt
  return %r : !tt
}
func.func @window(%a: !t, %b: !t, %c: !t) -> !t {
  %r = linalg.generic {iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, k) -> (2 * i + k mod 3)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>]}
      ins(%a, %b : !t, !t) outs(%c : !t) {
  ^bb0(%x: f32, %y: f32, %z: f32):
    %sum = arith.addf %x, %z : f32
    linalg.yield %sum : f32
  } -> !t
  return %r : !t
}
func.func @insert(%part: !t, %whole: !t, %offset: index, %size: index, %stride: index) -> !t {
  %r = tensor.insert_slice %part into %whole[%offset] [%size] [%stride] : !t into !t
  return %r : !t
}
func.func @pad(%t: !t, %low: index, %high: index) -> !t { PRELUDE
  %r = tensor.pad %t low[%low] high[%high] {
  ^bb0(%i: index):
    tensor.yield %one : f32
  } : !t to !t
  return %r : !t
}
func.func @tensor_cast(%a: !t, %b: !t) -> tensor<3xf32> {
  %sum = arith.addf %a, %b : !t
  %r = tensor.cast %sum : !t to tensor<3xf32>
  return %r : tensor<3xf32>
}
func.func @reshape(%t: !tt, %sizes: tensor<2xi32>) -> tensor<2x?xf32> {
  %r = tensor.reshape %t(%sizes) : (!tt, tensor<2xi32>) -> tensor<2x?xf32>
  return %r : tensor<2x?xf32>
}
func.func @concat(%a: !tt, %b: !tt) -> tensor<3x?xf32> {
  %r = tensor.concat dim(0) %a, %b : (!tt, !tt) -> tensor<3x?xf32>
  return %r : tensor<3x?xf32>
}
func.func @pack(%t: !t, %into: !tt, %tile: index) -> !tt {
  %r = linalg.pack %t inner_dims_pos = [0] inner_tiles = [%tile] into %into : !t -> !tt
  return %r : !tt
}
func.func @buffers(%t: !t, %m: !v) -> (!t, !t, !t) { PRELUDE
  %before = bufferization.to_tensor %m : !v to !t
  bufferization.materialize_in_destination %t in writable %m : (!t, !v) -> ()
  %buffer = bufferization.to_buffer %t : !t to !v
  memref.store %one, %buffer[%c0] : !v
  %changed = bufferization.to_tensor %buffer restrict : !v to !t
  %copy = bufferization.alloc_tensor() copy(%t) : !t
  return %before, %changed, %copy : !t, !t, !t
}
func.func @freed_in_a_branch(%n: index, %trips: index, %when: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.alloc(%n) : memref<?xindex>
  scf.for %i = %c0 to %trips step %c1 {
    memref.store %i, %m[%c0] : memref<?xindex>
    %now = arith.cmpi eq, %i, %when : index
    scf.if %now {
      memref.dealloc %m : memref<?xindex>
    }
  }
  return %when : index
}
func.func @least_size(%x: f32, %n: index) -> tensor<?xf32> {
  %size = affine.min affine_map<()[n] -> (-9223372036854775808, n)>()[%n]
  %t = tensor.splat %x[%size] : tensor<?xf32>
  return %t : tensor<?xf32>
}
func.func @"a */ \\22name\\22 ??/\\0A"(%int: i1) -> i1 {
  cf.assert %int, "100%s \\22); abort(); /* \\\\"
  return %int : i1
}
"""
ODD_NAME = 'a */ "name" ??/\n'
TOP = 2**63 - 1
V, M = numbers(8), numbers(3, 4)
GRID = np.zeros((40, 30), np.int64)

AGREEMENTS: list[tuple[Any, ...]] = [
    ("freed_in_a_branch", 10**6, 3, 2),
    *(("count", 1), ("count", 1), ("load", M, 2, 3), ("unranked", M, 1)),
    *(("subview", V, *box) for box in [(1, 3, 2), (7, 8, -1), (3, 20, 0), (8, 0, 1), (7, 1, 2**40)]),
    *(
        (name, M, *box)
        for name in ("reinterpret", "reinterpret_strided")
        for box in [(1, 6, 2), (11, 3, -5), (99, 0, 1)]
    ),
    *(("view", 0, 5), ("view", 64, 99984), ("cast", M, 0, 2, 4), ("cast", M, 1, 2, 0)),
    *(("collapse", M, *sizes) for sizes in [(2, 4), (1, 3), (3, 1), (0, 2)]),
    *(("expand", V, 2, 4), ("expand", numbers(0), 0, 5), ("copy", M, numbers(3, 4, seed=1))),
    *(("allocate", 2, 3), ("allocate", 0, 3), ("free", V, True), ("outliving_alloca", 5.0, True)),
    *(("rotate", V, numbers(3), numbers(5), *bounds) for bounds in [(0, 1), (1, 1), (7, 2), (-5, 1), (9, 2)]),
    *(("narrow_loop", -128, 127, 100), ("last_trip", V, 1, 5, TOP), ("last_trip", V, TOP - 5, TOP, 4)),
    *(("euclid", 21, 13), ("switch", -3), ("switch", 5), ("switch", 7), ("reduce", M, 3, 1)),
    *(("threads", GRID, *bounds) for bounds in [(40, 30, 1), (40, 29, 7), (0, 30, 1), (-3, -3, 1)]),
    *(("affine", i, n) for i in (-7, 0, 8) for n in (1, 3)),
    *(("down", 50), ("call", V, 3), ("divide", 3, -2), (ODD_NAME, True)),
    *(("matmul", numbers(m, k), numbers(k, n), numbers(m, n)) for m, n, k in [(3, 5, 7), (0, 2, 2), (2, 2, 0)]),
    *(("window", numbers(6), numbers(2), numbers(3)), ("window", numbers(7), numbers(5), numbers(3))),
    *(("insert", numbers(3), V, 7, 3, -3), ("pad", V, 2, 0), ("tensor_cast", numbers(3), numbers(3))),
    *(("reshape", M, np.array([2, 6], np.int32)), ("concat", numbers(1, 2), numbers(2, 2))),
    *(("pack", V, numbers(2, 4), 4), ("buffers", V, numbers(8, seed=1))),
]
REFUSALS: dict[str, list[tuple[Any, ...]]] = {
    "out of bounds": [
        *(("load", M, *point) for point in [(3, 0), (0, 4), (-1, 0), (0, -TOP)]),
        *(("subview", V, *box) for box in [(6, 3, 1), (-1, 2, 1), (1, 3, -1), (0, 2**62 + 1, 4), (0, 5, 2**62)]),
        *((name, M, 1, 12, 1) for name in ("reinterpret", "reinterpret_strided")),
        *(("reinterpret", M, *box) for box in [(-1, 1, 1), (3, 3, -2), (0, 5, 2**62), (TOP, 2, 1)]),
        *(("view", 4, 100000), ("view", -4, 1), ("view", 0, 2**62), ("call", V, 5), ("reduce", M, 4, 1)),
        *(("threads", GRID, 41, 30, 1), ("window", numbers(6), numbers(3), numbers(3))),
    ],
    "negative": [("subview", V, 0, -1, 1), ("allocate", -1, -1), ("pad", V, -1, 1), ("pad", V, TOP, TOP)],
    "negative size": [("least_size", 1.0, 3)],
    "out of memory": [("allocate", 2**40, 2**10), ("allocate", 2**32, 2**32), ("allocate", 0, 2**62)],
    "mismatched shapes": [
        *(("matmul", M, M, M), ("matmul", M, M.T, M), ("copy", M, M.T), ("insert", V, V, 0, 3, 1)),
        *(("tensor_cast", numbers(3), V), ("concat", numbers(1, 2), numbers(2, 3)), ("pack", V, M, 4)),
        ("buffers", V, numbers(3)),
    ],
    "does not give the shape": [
        *(("cast", M, 0, 3, 4), ("tensor_cast", V, V), ("concat", M, M), ("reshape", M, np.array([3, 4], np.int32))),
    ],
    "product": [
        *(("expand", V, 3, 3), ("expand", V, 2**62 + 2, 4), ("expand", numbers(0), 2**32, 2**32)),
        ("reshape", M, np.array([2, 7], np.int32)),
    ],
    "is no memref": [("cast", M, 1, 2, 4), ("cast", M, 0, 2, 3)],
    "positive": [
        *(("rotate", V, V, numbers(5), 3, 0), ("narrow_loop", 0, 5, -1), ("reduce", M, 3, 0)),
        *(("threads", GRID, 4, 4, 0), ("affine", 1, 0), ("pack", V, M, 0)),
    ],
    "divides by zero": [("euclid", 4, 2), ("divide", 1, 0), ("divide", -1, 0)],
    "nested too deeply": [("down", -1), ("heavy", numbers(1200, element="i64"))],
    "not contiguous": [("collapse", M, 2, 3)],
    "no such dimension": [("unranked", M, 2)],
    "after its dealloc": [("freed", 10**6), ("freed_in_a_branch", 10**8, 3, 1)],
    "needs a live": [("free", V, False)],
    "stride of 0": [("insert", numbers(2), V, 0, 2, 0)],
    "padding_value": [("pack", V, numbers(3, 3), 3)],
    "writes to the constant": [("scribble",)],
    r'100%s "\); abort\(\); /\* \\': [(ODD_NAME, False)],
}
TEXT = ALIASES + PROGRAM.replace("PRELUDE", PRELUDE)


@pytest.fixture(scope="module")
def pair() -> Pair:
    return Pair(TEXT, threads=3)


@pytest.mark.parametrize("call", AGREEMENTS, ids=lambda call: call[0])
def test_agreement(pair: Pair, call: tuple[Any, ...]) -> None:
    pair.agree(*call, zero_signs=call[0] != "matmul")


@pytest.mark.parametrize(("message", "call"), [(m, call) for m, calls in REFUSALS.items() for call in calls])
def test_refusal(pair: Pair, message: str, call: tuple[Any, ...]) -> None:
    pair.both_refuse(*call, match=message)


def test_globals_and_calls_of_every_element() -> None:
    functions = []
    for element in (*FLOATS, *INTEGERS):
        values = "1.5, -0.0, -3.0" if element in FLOATS else "true, false, true" if element == "i1" else "-128, 0, 127"
        types = f"memref<3x{element}>, {element}, vector<2x3x{element}>"
        functions.append(f"""memref.global @{element}_data : memref<3x{element}> = dense<[{values}]>
        func.func private @{element}_inner(%m: memref<3x{element}>, %x: {element}, %v: vector<2x3x{element}>)
            -> ({types}) {{
          return %m, %x, %v : {types}
        }}
        func.func @{element}_(%x: {element}, %v: vector<2x3x{element}>) -> ({types}) {{
          %m = memref.get_global @{element}_data : memref<3x{element}>
          %r:3 = func.call @{element}_inner(%m, %x, %v) : ({types}) -> ({types})
          return %r#0, %r#1, %r#2 : {types}
        }}""")
    pair = Pair("\n".join(functions))
    for element in (*FLOATS, *INTEGERS):
        pair.agree(f"{element}_", numbers(element=element), numbers(2, 3, element=element))


def test_many_temporaries_do_not_overflow_the_stack() -> None:
    type, count = "memref<8192xf32>", 300
    lines = [
        *(f"%m{n} = memref.alloca() : {type}\nmemref.store %x, %m{n}[%i] : {type}" for n in range(count)),
        *(f"%x{n} = memref.load %m{n}[%j] : {type}" for n in range(count)),
    ]
    header = "func.func @f(%x: f32, %k: index) -> f32 {\n%j = affine.apply affine_map<(k) -> (k mod 8192)>(%k)\n"
    sums = [f"%s{n + 1} = arith.addf %s{n}, %x{n} : f32" for n in range(count)]
    start = "%i = arith.constant 5 : index\n%s0 = arith.constant 0.0 : f32"
    assert native("\n".join([header, start, *lines, *sums, f"return %s{count} : f32 }}"]))["f"](2.0, 5) == 2 * count


@pytest.mark.parametrize(
    ("signature", "line", "message"),
    [
        ("", "%r = memref.alloc() : memref<4xf32, strided<[2]>>", "without a layout"),
        (
            "%v: vector<8xi1>",
            "%r = vector.bitcast %v : vector<8xi1> to vector<1xi8>\nvector.print %r : vector<1xi8>",
            "i1",
        ),
        ("", "%r = ub.poison : memref<f32>\n%s = bufferization.clone %r : memref<f32> to memref<f32>", "allocate one"),
        ("%x: f32", "%r = builtin.unrealized_conversion_cast %x : f32 to i32", "cannot run"),
    ],
)
def test_what_c_cannot_run_is_refused_in_place(signature: str, line: str, message: str) -> None:
    with pytest.raises(gemmc.Error, match=f"<string>:2:.*{message}"):
        native(f"func.func @f({signature}) {{\n{line}\nreturn }}")


@pytest.mark.parametrize("cpu", sample(["avx512", "avx2", "neon", "generic"], 4))
def test_emitted_code_has_no_warnings(cpu: str, tmp_path: Path) -> None:
    target, on_arm = select(cpu, threads=2), select("native").name == "neon"
    names = ["aarch64-linux-gnu-gcc"] if cpu == "neon" and not on_arm else ["gcc", "clang"]
    compilers = list(filter(shutil.which, names))
    if not compilers or (target.features and on_arm):
        pytest.skip(f"no compiler for {cpu} is installed")
    (source := tmp_path / "all.c").write_text(emit_c(Source(TEXT), target).text)
    for compiler in compilers:
        command = [compiler, "-Wall", "-Werror", "-fsyntax-only", *target.flags, str(source)]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
