"""The vector ops as C, with ragged shapes, masks and permutations, against the interpreter."""

import platform
import re
import subprocess
from collections.abc import Iterator
from itertools import product

import numpy as np
import pytest
from differential import FLOATS, INTEGERS, Pair, numbers

import gemmc
from gemmc.compiler.backends.c.build import emit_c
from gemmc.errors import Source
from gemmc.runtime.toolchain import FLAGS
from gemmc.target import select

ELEMENTS = (*FLOATS, *INTEGERS[:-1])
PLAIN = "affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>"
TURNED = "affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, m)>"
DOT = "affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>"


def contract(maps: str, kind: str = "add") -> str:
    loops = '"reduction"' if maps == DOT else '"parallel", "parallel", "reduction"'
    traits = f"indexing_maps = [{maps}], iterator_types = [{loops}], kind = #vector.kind<{kind}>"
    return f"vector.contract {{{traits}}} %a, %b, %c : A, B into C"


def value_ops(element: str) -> Iterator[tuple[str, str]]:
    """Each is its operands' and its result's shapes, and a line. `s` is a scalar and `m` makes a mask."""
    yield "s 3x19", "vector.broadcast %a : A to R"
    yield "3x1 2x3x5", "vector.broadcast %a : A to R"
    yield "3x10 5x6", "vector.shape_cast %a : A to R"
    yield "2x3x5 5x2x3", "vector.transpose %a, [2, 0, 1] : A to R"
    yield "5 3 6", "vector.shuffle %a, %b [7, 0, 0, 4, 5, 2] : A, B"
    yield "3x5 5", "vector.extract %a[2] : R from A"
    yield "3x5 s", "vector.extract %a[1, %two] : R from A"
    yield "5 3x5 3x5", "vector.insert %a, %b[%two] : A into B"
    yield "s 3x5 3x5", "vector.insert %a, %b[1, 4] : A into B"
    yield "s 3x5 3x5 3x5", "arith.select %true, %b, %c : B"
    yield "3 19 3x19", "vector.outerproduct %a, %b : A, B"
    yield "3 5 3x5 3x5", "vector.outerproduct %a, %b, %c : A, B"
    yield "3 5 3x5 m3x5 3x5", "vector.mask %d { vector.outerproduct %a, %b, %c : A, B } : D -> R"
    yield "3x2 2x19 3x19 3x19", contract(PLAIN)
    yield "2x3 5x2 5x3 5x3", contract(TURNED)
    yield "5 5 s s", contract(DOT)
    yield "2x2 2x3 2x3 m2x3x2 2x3", f"vector.mask %d {{ {contract(PLAIN)} }} : D -> R"
    yield "2x3x5 3 3", "vector.multi_reduction <add>, %a, %b [0, 2] : A to B"
    yield "3x5 s s", "vector.multi_reduction <add>, %a, %b [0, 1] : A to B"
    if element in FLOATS:
        yield "2x19 2x19 2x19 2x19", "vector.fma %a, %b, %c : A"
        kinds = ["add", "mul", "minimumf", "maximumf", "minnumf", "maxnumf"]
    else:
        kinds = ["add", "mul", "minsi", "maxsi", "minui", "maxui", "and", "or", "xor"]
    yield "2x2 2x3 2x3 2x3", contract(PLAIN, kinds[3])
    for kind in kinds:
        yield "5 s", f"vector.reduction <{kind}>, %a : A into R"
        yield "5 s m5 s", f"vector.mask %c {{ vector.reduction <{kind}>, %a, %b : A into R }} : C -> R"
        yield "3x5 5 5", f"vector.multi_reduction <{kind}>, %a, %b [0] : A to B"
    if element != "i1":
        width = {"f16": 16, "bf16": 16}.get(element) or int(element[1:])
        yield f"2x3 b2x{3 * width // 8}", "vector.bitcast %a : A to R"


def _split(word: str, element: str) -> tuple[list[int], str]:
    return list(map(int, re.findall(r"\d+", word))), {"m": "i1", "b": "i8"}.get(word[0], element)


def value_function(name: str, shapes: str, line: str, element: str) -> str:
    splits = [_split(word, element) for word in shapes.split()]
    *inputs, result = (f"vector<{'x'.join(map(str, sizes))}x{held}>" if sizes else held for sizes, held in splits)
    types = {**dict(zip("ABCD", inputs, strict=False)), "R": result}
    arguments = ", ".join(f"%{letter}: {type}" for letter, type in zip("abcd", inputs, strict=False))
    line = re.sub(r"\b[ABCDR]\b", lambda found: types[found[0]], line)
    return f"func.func @{name}({arguments}, %two: index, %true: i1) -> {result} {{ %r = {line}\nreturn %r : {result} }}"


@pytest.mark.parametrize("element", ELEMENTS)
def test_ops_on_values(element: str) -> None:
    cases = {f"f{at}": case for at, case in enumerate(value_ops(element))}
    pair = Pair("\n".join(value_function(name, *case, element) for name, case in cases.items()))
    for (name, (shapes, _)), seed in product(cases.items(), (0, 10)):
        splits = [_split(word, element) for word in shapes.split()[:-1]]
        arguments = [numbers(*sizes, element=held, seed=seed + at) for at, (sizes, held) in enumerate(splits)]
        pair.agree(name, *arguments, 2, bool(seed), zero_signs=False)


TRANSFERS = [  # The vector's shape, its map, and its mask's shape.
    ("19", "j", "19"),
    ("3", "i", "3"),
    ("2x5", "i, j", "2x5"),
    ("3x2", "j, i", "2x3"),
    ("2x3", "0, j", "3"),
]


def transfer_function(name: str, element: str, shape: str, map: str, mask_shape: str, masking: str) -> str:
    """It reads with real and with poison padding, and writes what it read to the same place in other arrays."""
    vector, array, mask_type = f"vector<{shape}x{element}>", f"memref<?x?x{element}>", f"vector<{mask_shape}xi1>"
    limits = ", ".join(["%k", "%l"][: mask_shape.count("x") + 1])
    mask = {"none": "", "box": ", %box", "any": ", %any"}[masking]
    inside = ", ".join("true" if dim == "0" else "false" for dim in map.split(", "))
    attributes = f"{{permutation_map = affine_map<(i, j) -> ({map})>, in_bounds = [{inside}]}}"
    copy = f"""%loose = vector.transfer_read %from[%i, %j], %poison{mask} {attributes} : {array}, {vector}
        vector.transfer_write %loose, %to[%i, %j]{mask} {attributes} : {vector}, {array}"""
    return f"""func.func @{name}(%from: {array}, %to: {array}, %pad: {element}, %any: {mask_type},
            %i: index, %j: index, %k: index, %l: index) -> ({vector}, {vector}) {{
        %box = vector.create_mask {limits} : {mask_type}
        %poison = ub.poison : {element}
        %zero = arith.constant {"0.0" if element in FLOATS else "0"} : {element}
        %padded = vector.transfer_read %from[%i, %j], %pad{mask} {attributes} : {array}, {vector}
        %zeroed = vector.transfer_read %from[%i, %j], %zero{mask} {attributes} : {array}, {vector}
        {"" if "0" in map else copy}
        return %padded, %zeroed : {vector}, {vector}
    }}"""


@pytest.mark.parametrize("element", ELEMENTS)
def test_transfers(element: str) -> None:
    cases = {f"f{at}": (*case, mask) for at, (case, mask) in enumerate(product(TRANSFERS, ("none", "box", "any")))}
    pair = Pair("\n".join(transfer_function(name, element, *case) for name, case in cases.items()))
    points = [(5, 40, 1, 3, 30, 30), (5, 9, 4, 2, 2, 2), (2, 18, 0, 0, 17, 4), (3, 3, 1, 2, 0, 1), (1, 1, 0, 0, -1, 9)]
    for (name, (_, _, mask_shape, _)), (rows, columns, *indices) in product(cases.items(), points):
        arrays = [numbers(rows, columns, element=element, seed=seed) for seed in (0, 1)]
        mask = numbers(*map(int, mask_shape.split("x")), element="i1", seed=rows)
        pair.agree(name, *arrays, np.ones((), arrays[0].dtype), mask, *indices)


OTHERS = """
func.func @loads(%a: memref<?x?xf32>, %i: index, %mask: vector<5xi1>, %else: vector<5xf32>)
    -> (vector<2x3xf32>, vector<5xf32>, vector<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pad = arith.constant 7.0 : f32
  %box = vector.load %a[%c0, %i] : memref<?x?xf32>, vector<2x3xf32>
  %some = vector.maskedload %a[%c1, %i], %mask, %else
    : memref<?x?xf32>, vector<5xi1>, vector<5xf32> into vector<5xf32>
  %one = vector.transfer_read %a[%c1, %i], %pad : memref<?x?xf32>, vector<f32>
  vector.transfer_write %one, %a[%c1, %c0] : vector<f32>, memref<?x?xf32>
  vector.store %box, %a[%c0, %c1] : memref<?x?xf32>, vector<2x3xf32>
  vector.maskedstore %a[%c0, %i], %mask, %else : memref<?x?xf32>, vector<5xi1>, vector<5xf32>
  return %box, %some, %one : vector<2x3xf32>, vector<5xf32>, vector<f32>
}
func.func @masked(%t: tensor<?xi32>, %n: index, %divisors: vector<6xi32>) -> (tensor<?xi32>, vector<6xi32>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 50 : i32
  %mask = vector.create_mask %n : vector<6xi1>
  %read = vector.mask %mask { vector.transfer_read %t[%c0], %pad {in_bounds = [true]} : tensor<?xi32>, vector<6xi32> }
    : vector<6xi1> -> vector<6xi32>
  %ratio = arith.divsi %read, %divisors : vector<6xi32>
  %u = vector.mask %mask { vector.transfer_write %ratio, %t[%c0] {in_bounds = [true]} : vector<6xi32>, tensor<?xi32> }
    : vector<6xi1> -> tensor<?xi32>
  return %u, %read : tensor<?xi32>, vector<6xi32>
}
func.func @chosen_mask(%a: memref<?xf32>, %n: index) -> vector<4xf32> {
  %c0 = arith.constant 0 : index
  %true = arith.constant true
  %pad = arith.constant 1.0 : f32
  %box = vector.create_mask %n : vector<4xi1>
  %none = vector.constant_mask [0] : vector<4xi1>
  %mask = arith.select %true, %box, %none : vector<4xi1>
  %v = vector.transfer_read %a[%c0], %pad, %mask {in_bounds = [true]} : memref<?xf32>, vector<4xf32>
  return %v : vector<4xf32>
}
func.func @masks(%n: index) -> (vector<3x19xi1>, vector<3x5xi1>, vector<9xindex>) {
  %made = vector.create_mask %n, %n : vector<3x19xi1>
  %fixed = vector.constant_mask [2, 3] : vector<3x5xi1>
  %steps = vector.step : vector<9xindex>
  return %made, %fixed, %steps : vector<3x19xi1>, vector<3x5xi1>, vector<9xindex>
}
func.func @lane(%v: vector<4xf32>, %i: index) -> f32 {
  %x = vector.extract %v[%i] : f32 from vector<4xf32>
  return %x : f32
}
"""


def test_loads_stores_and_masks() -> None:
    pair, mask = Pair(OTHERS), np.array([1, 0, 1, 0, 0], bool)
    divisors = np.array([1, -2, 3, 4, 5, 6], np.int32)
    pair.agree("loads", numbers(2, 6), 3, mask, numbers(5))
    pair.both_refuse("loads", numbers(2, 6), 4, mask, numbers(5), match="out of bounds")
    pair.both_refuse("loads", numbers(2, 6), 3, ~mask, numbers(5), match="out of bounds")
    pair.both_refuse("loads", numbers(2, 6), -1, mask, numbers(5), match="negative index")
    pair.agree("masked", numbers(3, element="i32") * 20, 3, divisors)
    pair.both_refuse("masked", numbers(2, element="i32"), 3, divisors, match="out of bounds")
    pair.both_refuse("masked", numbers(4, element="i32"), 4, divisors - 1, match="divides by zero")
    pair.agree("chosen_mask", numbers(2), 2)
    pair.both_refuse("chosen_mask", numbers(2), 3, match="out of bounds")
    for count in (-(2**40), 0, 2, 17, 2**32):
        pair.agree("masks", count)
    pair.both_refuse("lane", numbers(4), 4, match="out of bounds")


def test_widening_contractions() -> None:
    widenings = [("i8", "i32"), ("i16", "i64"), ("f16", "f32"), ("bf16", "f32"), ("f32", "f64")]
    functions = []
    for narrow, wide in widenings:
        a, b, c = f"vector<3x4x{narrow}>", f"vector<4x17x{narrow}>", f"vector<3x17x{wide}>"
        line = contract(PLAIN).replace("A, B into C", f"{a}, {b} into {c}")
        functions.append(f"func.func @{narrow}_(%a: {a}, %b: {b}, %c: {c}) -> {c} {{ %r = {line}\nreturn %r : {c} }}")
    pair = Pair("\n".join(functions))
    for narrow, wide in widenings:
        a, b = (np.array(numbers(*shape) * 40, numbers(element=narrow).dtype) for shape in ((3, 4), (4, 17)))
        pair.agree(f"{narrow}_", a, b, numbers(3, 17, element=wide))


ROW_SUMS = """
func.func @f(%a: memref<5x8xf32>, %sums: memref<ROWSxf32>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<5xf32>
  %rows = vector.transfer_read %a[%c0, %c0], %pad : memref<5x8xf32>, vector<5x8xf32>
  %all = vector.multi_reduction <add>, %rows, %zeros [1] : vector<5x8xf32> to vector<5xf32>
  vector.transfer_write %all, %sums[%c0] : vector<5xf32>, memref<ROWSxf32>
  return
}
"""


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_only_the_rows_whose_sums_are_stored_are_read(rows: int) -> None:
    text, a, sums = ROW_SUMS.replace("ROWS", str(rows)), np.arange(40, dtype="f4").reshape(5, 8), np.empty(rows, "f4")
    gemmc.compile(text)["f"](a, sums)
    np.testing.assert_array_equal(sums, a.sum(1)[:rows])
    assert emit_c(Source(text), select("avx2")).text.count("= load_f32x8(") == rows


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_a_vector_that_two_rows_share_is_loaded_once():
    text = """func.func @f(%a: memref<2x?xf32>, %b: memref<?x32xf32>, %c: memref<2x32xf32>) {
      linalg.matmul ins(%a, %b : memref<2x?xf32>, memref<?x32xf32>) outs(%c : memref<2x32xf32>)
      return
    }"""
    target = select("avx2", 1)
    command = ["cc", *FLAGS, *target.flags, "-S", "-o-", "-xc", "-"]
    assembly = subprocess.check_output(command, input=emit_c(Source.of(text), target).text, text=True)
    operands = re.findall(r"vfmadd\w+\s+(\S+)", assembly)
    assert len(operands) >= 8
    assert all(operand.startswith("%ymm") for operand in operands)
