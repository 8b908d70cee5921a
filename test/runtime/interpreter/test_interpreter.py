"""Calls, ownership of tensors, globals and run-time faults."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gemmc import Error
from gemmc.dialects import new_context, parse
from gemmc.runtime.interpreter import Interpreter

pytestmark = pytest.mark.filterwarnings("error")
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4))
CONSTANTS += "%one = arith.constant 1.0 : f32\n"
T, M = "tensor<4xf32>", "memref<4xf32>"


def function(signature, body, before=""):
    return Interpreter(parse(f"{before}\nfunc.func @f{signature} {{\n{CONSTANTS}{body}\n}}", new_context(True)))


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_tensor_results_are_fresh():
    f = function(
        f"(%a: {T}) -> ({T}, {T}, {T}, {T})",
        f"""%k = arith.constant dense<2.0> : {T}
        %s = arith.addf %a, %k : {T}
        return %a, %k, %s, %s : {T}, {T}, {T}, {T}""",
    )
    a = ramp(4)
    for _ in range(2):
        results = f.call("f", [a])
        for result, expected in zip(results, (ramp(4), 2, ramp(4) + 2, ramp(4) + 2), strict=True):
            assert (result == expected).all()
            result[...] = -1
    assert a.tolist() == [0, 1, 2, 3] and a.flags.writeable


SET = f"tensor.insert %one into {{}}[{{}}] : {T}".format


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"%new = {SET('%x', '%c0')}\n%r = arith.addf %x, %new : {T}", [1, 4, 8, 12]),
        (f"%r = tensor.cast %x : {T} to {T}\n%new = {SET('%x', '%c0')}", [0, 2, 4, 6]),
        (f"%r = tensor.extract_slice %x[0] [4] [1] : {T} to {T}\n%new = {SET('%x', '%c0')}", [0, 2, 4, 6]),
        (f"%r = func.call @same(%x) : ({T}) -> {T}\n%new = {SET('%x', '%c0')}", [0, 2, 4, 6]),
        (f"%r = tensor.insert_slice %x into %x[3] [4] [-1] : {T} into {T}", [6, 4, 2, 0]),
        (
            f"""%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%y = %a) -> ({T}) {{
              %new = {SET("%x", "%i")}
              scf.yield %new : {T} }}""",
            [0, 1, 4, 6],
        ),
        (
            f"""%p, %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%y = %x, %z = %x) -> ({T}, {T}) {{
              %new = {SET("%y", "%i")}
              scf.yield %new, %y : {T}, {T} }}""",
            [1, 2, 4, 6],
        ),
        (
            f"""%true = arith.constant true
            %p = scf.if %true -> ({T}) {{ %new = {SET("%x", "%c0")}
              scf.yield %new : {T} }} else {{ scf.yield %a : {T} }}
            %r = tensor.cast %x : {T} to {T}""",
            [0, 2, 4, 6],
        ),
        (
            f"""%r = scf.forall (%i) in (2) shared_outs(%y = %x) -> ({T}) {{
              %new = {SET("%y", "%i")}
              scf.forall.in_parallel {{}} }}""",
            [0, 2, 4, 6],
        ),
        (
            f"""%v = vector.transfer_read %x[%c0], %one : {T}, vector<4xf32>
            %new = linalg.fill ins(%one : f32) outs(%x : {T}) -> {T}
            %r = vector.transfer_write %v, %new[%c1] : vector<4xf32>, {T}""",
            [1, 0, 2, 4],
        ),
    ],
)
def test_an_update_does_not_show_in_older_values(body, expected):
    same = f"func.func @same(%a: {T}) -> {T} {{ return %a : {T} }}"
    f = function(f"(%a: {T}) -> {T}", f"%x = arith.addf %a, %a : {T}\n{body}\nreturn %r : {T}", same)
    assert f.call("f", [ramp(4)])[0].tolist() == expected


def test_loops_update_a_tensor_in_place():
    big = "tensor<1000000xf32>"
    f = function(
        f"(%a: {big}) -> {big}",
        f"""%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%x = %a) -> ({big}) {{
          %y = scf.forall (%j) in (2) shared_outs(%s = %x) -> ({big}) {{
            %tile = tensor.extract_slice %s[%j] [1] [1] : {big} to tensor<1xf32>
            %twice = arith.addf %tile, %tile : tensor<1xf32>
            scf.forall.in_parallel {{
              tensor.parallel_insert_slice %twice into %s[%j] [1] [1] : tensor<1xf32> into {big} }} }}
          %odd = arith.index_cast %i : index to i1
          %z = scf.if %odd -> ({big}) {{
            %v = vector.transfer_read %y[%c0], %one : {big}, vector<2xf32>
            %w = vector.transfer_write %v, %y[%c2] : vector<2xf32>, {big}
            scf.yield %w : {big} }} else {{ scf.yield %y : {big} }}
          scf.yield %z : {big} }}
        return %r : {big}""",
    )
    a = ramp(1000000)
    tracemalloc.start()
    (result,) = f.call("f", [a])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result[:5].tolist() == [0, 16, 0, 16, 4] and peak < 1.5 * a.nbytes


@pytest.mark.parametrize("pick", [np.s_[:2, :3], np.s_[::-2, 5:2:-1], np.s_[:0]])
def test_a_memref_argument_is_written_in_place(pick):
    type = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    f = function(f"(%m: {type})", f"linalg.add ins(%m, %m : {type}, {type}) outs(%m : {type})\nreturn")
    whole, expected = ramp(4, 6), ramp(4, 6)
    expected[pick] *= 2
    f.call("f", [whole[pick]])
    assert (whole == expected).all()


def test_a_tensor_keeps_its_value_when_a_memref_shares_its_memory():
    f = function(f"(%t: {T}, %m: {M}) -> {T}", f"linalg.fill ins(%one : f32) outs(%m : {M})\nreturn %t : {T}")
    a = ramp(4)
    assert f.call("f", [a, a])[0].tolist() == [0, 1, 2, 3] and a.tolist() == [1] * 4


def test_fresh_storage_stands_out():
    f = function(
        f"() -> ({T}, memref<2xi32>)",
        f"%t = tensor.empty() : {T}\n%m = memref.alloc() : memref<2xi32>\nreturn %t, %m : {T}, memref<2xi32>",
    )
    floats, integers = f.call("f", [])
    assert np.isnan(floats).all() and integers.tolist() == [0x5B5B5B5B] * 2


def test_globals_last_and_symbols_resolve_in_the_nearest_module():
    module = parse("""
    func.func @step() -> i32 { %k = arith.constant 100 : i32
      return %k : i32 }
    module {
      memref.global "private" @count : memref<i32> = dense<5>
      func.func @step() -> i32 { %k = arith.constant 1 : i32
        return %k : i32 }
      func.func @next() -> i32 {
        %m = memref.get_global @count : memref<i32>
        %old = memref.load %m[] : memref<i32>
        %k = call @step() : () -> i32
        %new = arith.addi %old, %k : i32
        memref.store %new, %m[] : memref<i32>
        return %new : i32 } }""")
    first = Interpreter(module)
    assert [first.call(name, []) for name in ("next", "next", "step")] == [[6], [7], [100]]
    assert Interpreter(module).call("next", [])[0].dtype == np.int32
    with pytest.raises(Error, match="no function @count"):
        first.call("count", [])


def test_calls_from_several_threads():
    f = function(
        f"(%a: {T}, %n: index) -> {T}",
        f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> ({T}) {{
          %y = linalg.add ins(%x, %a : {T}, {T}) outs(%x : {T}) -> {T}
          scf.yield %y : {T} }}
        return %r : {T}""",
    )
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: f.call("f", [ramp(4), np.int64(n)])[0][1], range(200, 208)))
    assert results == list(range(201, 209))


D, V = "tensor<?xf32>", "vector<4xf32>"
ALLOC = f"%b = memref.alloc() : {M}\nmemref.dealloc %b : {M}\n"
DECLARATIONS = f"""func.func private @outside()
func.func @again() {{ func.call @again() : () -> ()
  return }}
memref.global "private" constant @fixed : {M} = dense<1.0>"""


@pytest.mark.parametrize(
    ("n", "body", "message"),
    [
        (4, f"tensor.extract %t[%n] : {D}", "index 4 of dimension 0, whose size is 4"),
        (-1, f"memref.store %one, %m[%n] : {M}", "index -1 of dimension 0"),
        (3, f"tensor.extract_slice %t[%n] [2] [1] : {D} to tensor<2xf32>", "index 4 of dimension 0"),
        (-1, f"tensor.extract_slice %t[0] [%n] [1] : {D} to {D}", "negative size -1"),
        (3, f"tensor.insert_slice %t into %t[0] [%n] [1] : {D} into {D}", "shape 4, but needs 3"),
        (5, f"memref.subview %m[0] [%n] [1] : {M} to memref<?xf32, strided<[1]>>", "index 4 of dimension 0"),
        (1, f"vector.transfer_read %m[%n], %one {{in_bounds = [true]}} : {M}, {V}", "index 4 of dimension 0"),
        (-1, f"vector.transfer_read %m[%n], %one : {M}, {V}", "index -1 of dimension 0"),
        (2, f"vector.load %m[%n] : {M}, {V}", "index 5 of dimension 0"),
        (3, f"%e = tensor.empty(%n) : {D}\narith.addf %t, %e : {D}", "shape 3, but needs 4"),
        (3, f"%e = tensor.empty(%n) : {D}\nlinalg.copy ins(%t : {D}) outs(%e : {D}) -> {D}", "d0 is 4 in .* but 3"),
        (0, f"tensor.cast %t : {D} to tensor<5xf32>", "shape 4, but needs 5"),
        (
            2,
            f"%s = memref.subview %m[0] [2] [%n] : {M} to memref<2xf32, strided<[?]>>\n"
            "memref.cast %s : memref<2xf32, strided<[?]>> to memref<2xf32>",
            r"strides \[2\] and offset 0",
        ),
        (
            5,
            f"memref.reinterpret_cast %m to offset: [0], sizes: [%n], strides: [1] : {M} to memref<?xf32>",
            "bytes 0 to 20 of a buffer of 16",
        ),
        (3, f"tensor.expand_shape %t [[0, 1]] output_shape [%n, 2] : {D} into tensor<?x2xf32>", "4 into 3x2"),
        (1, f"tensor.dim %t, %n : {D}", "dimension 1 of a value of rank 1"),
        (-2, f"tensor.empty(%n) : {D}", r"negative size in \[-2\]"),
        (2**50, "memref.alloc(%n) : memref<?xf32>", "needs 4503599627370496 bytes"),
        (2**62, "tensor.empty(%c0, %n, %n) : tensor<?x?x?xf32>", "too large"),
        (0, "scf.for %i = %c0 to %c4 step %n {}", "positive step, not 0"),
        (0, "arith.remsi %c4, %n : index", "divides 4 by zero"),
        (0, "affine.apply affine_map<()[s] -> (4 floordiv s)>()[%n]", "positive divisor for 'floordiv', not 0"),
        (1, '%ok = arith.cmpi eq, %n, %c0 : index\ncf.assert %ok, "n is not 0"', "failed: n is not 0"),
        (0, f"{ALLOC}memref.load %b[%n] : {M}", "after its dealloc"),
        (0, f"{ALLOC}memref.dealloc %b : {M}", "already freed"),
        (0, f"memref.dealloc %m : {M}", "does not come from memref.alloc"),
        (0, f"%g = memref.get_global @fixed : {M}\nmemref.copy %m, %g : {M} to {M}", "read-only"),
        (0, "func.call @outside() : () -> ()", "@outside, which has no body"),
        (0, '"host.op"() : () -> ()', "cannot run host.op"),
        (0, "arith.constant 1 : i7", "cannot compute with i7"),
    ],
)
def test_a_fault_points_at_its_op(n, body, message):
    f = function(f"(%t: {D}, %m: {M}, %n: index)", f"{body}\nreturn", DECLARATIONS)
    with pytest.raises(Error, match=message) as raised:
        f.call("f", [ramp(4), ramp(4), np.int64(n)])
    assert raised.value.place.line == f"{DECLARATIONS}\n\n{CONSTANTS}{body}".count("\n") + 1


def test_runaway_recursion_is_a_fault():
    with pytest.raises(Error, match=r":2:\d+: error: func.call is nested too deeply"):
        function("()", "return", DECLARATIONS).call("again", [])
