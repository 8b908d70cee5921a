"""Structured ops against NumPy and against their own scalar loops; pack and unpack."""

import tracemalloc

import numpy as np
import pytest

from gemmc import Error
from gemmc.dialects import parse
from gemmc.runtime.dtypes import dtype, element_of
from gemmc.runtime.interpreter import Interpreter, structured

pytestmark = pytest.mark.filterwarnings("error")
SCALAR_ONLY = "scf.execute_region { scf.yield }\n"
"""No whole-array form exists for this op, so a body that holds it runs point by point."""


def type_of(array, kind="tensor"):
    layout = f", strided<[{', '.join('?' * array.ndim)}], offset: ?>" if kind == "memref" else ""
    return f"{kind}<{'?x' * array.ndim}{element_of(array.dtype)}{layout}>"


def run(head, inputs, outputs, body="", kind="tensor"):
    """Runs `head ins(...) outs(...) body`, where the operands are %x0, %x1 and so on, and gives the outputs."""
    arrays, count = [*inputs, *outputs], len(inputs)
    names, types = [f"%x{n}" for n in range(len(arrays))], [type_of(array, kind) for array in arrays]
    ins, outs = (f"({', '.join(names[part])} : {', '.join(types[part])})" for part in (np.s_[:count], np.s_[count:]))
    op, results = f"{head} ins{ins} outs{outs} {body}", ", ".join(types[count:])
    if kind == "memref":
        text = f"{{ {op}\nreturn }}"
    else:
        values = ", ".join(f"%r{n}" for n in range(len(outputs)))
        text = f"-> ({results}) {{ {values} = {op} -> ({results})\nreturn {values} : {results} }}"
    module = parse(f"func.func @f({', '.join(map('{}: {}'.format, names, types))}) {text}")
    return Interpreter(module).call("f", arrays) or outputs


def generic(maps, body, inputs, outputs, kind="tensor"):
    """`maps` reads like `i, k: i, k | i`; the body's arguments are %a, %b and so on."""
    loops, _, results = maps.partition(":")
    listed = ", ".join(f"affine_map<({loops}) -> ({result})>" for result in results.split("|"))
    kinds = ", ".join('"reduction"' if loop.strip() == "k" else '"parallel"' for loop in loops.split(","))
    arguments = ", ".join(f"%{n}: {element_of(a.dtype)}" for n, a in zip("abcd", [*inputs, *outputs], strict=False))
    head = f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"
    return run(head, inputs, outputs, f"{{ ^bb0({arguments}):\n{body} }}", kind)


def random(element, *shapes):
    rng, type = np.random.default_rng(0), dtype(element)
    if type.kind == "i":
        return [rng.integers(np.iinfo(type).min, np.iinfo(type).max, shape, type) for shape in shapes]
    return [np.asarray(rng.standard_normal(shape)).astype(type) for shape in shapes]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("matmul", "mk,kn->mn"),
        ("matmul", "mz,zn->mn"),
        ("matmul", "zk,kn->zn"),
        ("batch_matmul", "bmk,bkn->bmn"),
        ("batch_reduce_matmul", "bmk,bkn->mn"),
        ("vecmat", "k,kn->n"),
        ("dot", "k,k->"),
        ("mmt4d", "bkmc,dknc->bdmn"),
    ],
)
def test_named_contractions(name, formula, kind):
    sizes = {"b": 2, "c": 3, "d": 2, "m": 5, "n": 4, "k": 7, "z": 0}
    a, b, c = random("f64", *([sizes[loop] for loop in part] for part in formula.replace("->", ",").split(",")))
    expected = c + np.einsum(formula, a, b)
    assert np.allclose(run(f"linalg.{name}", [a, b], [c], kind=kind)[0], expected)


@pytest.mark.parametrize(("narrow", "wide"), [("i8", "i8"), ("i8", "i32"), ("i32", "i32"), ("i64", "i64")])
def test_integer_products_wrap(narrow, wide):
    (a, b), (c,) = random(narrow, (3, 40), (40, 5)), random(wide, (3, 5))
    exact = (c.astype(object) + a.astype(object) @ b.astype(object)) % 2**64
    assert (run("linalg.matmul", [a, b], [c])[0] == exact.astype(np.uint64).astype(c.dtype)).all()


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("rows", [2, 20])
def test_half_sums_round_at_every_step(element, rows):
    a, b, c = random(element, (rows, 50), (50, 7), (rows, 7))
    (result,) = run("linalg.matmul", [a, b], [c])
    for k in range(50):
        c = c + a[:, k, None] * b[k]
    assert result.tobytes() == c.tobytes()


def test_a_sum_of_negative_zeros_stays_negative():
    zeros = np.zeros((2, 2), np.float32)
    assert np.signbit(run("linalg.matmul", [zeros, -zeros], [-zeros])[0]).all()


INDICES = "%i = linalg.index 0 : index\n%j = linalg.index 1 : index\n"
ADD = "%r = arith.addf %b, %a : f32\nlinalg.yield %r : f32"
BODIES = {
    "row sums": ("i, k: i, k | i", ADD, [(9, 8)], [(9,)]),
    "total": ("k, j: k, j | ", ADD, [(9, 8)], [()]),
    "window": (
        "i, k: 2 * i + k | k | i",
        "%r = math.fma %a, %b, %c : f32\nlinalg.yield %r : f32",
        [(9,), (3,)],
        [(4,)],
    ),
    "diagonal": ("i: i | i, i", "linalg.yield %a : f32", [(4,)], [(4, 4)]),
    "scatter": ("i, k: i, k | (i + k) floordiv 2", ADD, [(5, 4)], [(4,)]),
    "skew": ("i, k: i, k | i, i + k", ADD, [(5, 4)], [(5, 8)]),
    "last wins": ("i, k: k, i | i", "linalg.yield %a : f32", [(5, 4)], [(4,)]),
    "swap": ("i: i | i | i", "linalg.yield %c, %b : f32, f32", [(5,)], [(5,), (5,)]),
    "recurrence": ("i, k: i, k | i", "%r = arith.subf %a, %b : f32\nlinalg.yield %r : f32", [(9, 8)], [(9,)]),
    "both ways": (
        "i, k: i, k | i | k",
        "%r = arith.addf %a, %b : f32\n%s = arith.maximumf %c, %a : f32\nlinalg.yield %r, %s : f32, f32",
        [(9, 7)],
        [(9,), (7,)],
    ),
    "gather": (
        "i, j: j, i | i, j",
        INDICES + "%n = affine.apply affine_map<(i, j) -> ((i + j) mod 3)>(%i, %j)\n"
        "%r = tensor.extract %x0[%n, %i] : tensor<?x?xf32>\nlinalg.yield %r : f32",
        [(3, 5)],
        [(5, 3)],
    ),
}


@pytest.mark.parametrize("box", [6, 1000])
@pytest.mark.parametrize("name", BODIES)
def test_whole_arrays_give_the_bits_of_the_scalar_loops(name, box, monkeypatch):
    monkeypatch.setattr(structured, "BOX_POINTS", box)
    maps, body, ins, outs = BODIES[name]
    arrays = random("f32", *ins, *outs)
    whole, scalar = (generic(maps, p + body, arrays[: len(ins)], arrays[len(ins) :]) for p in ("", SCALAR_ONLY))
    assert [array.tobytes() for array in whole] == [array.tobytes() for array in scalar]
    assert (whole[0] != arrays[len(ins)]).any()


def test_overlapping_memrefs_run_in_loop_order():
    memory = np.ones(5, np.float32)
    generic("i: i | i", ADD, [memory[:-1]], [memory[1:]], "memref")
    assert memory.tolist() == [1, 2, 3, 4, 5]
    generic("i: i | i", ADD, [np.ones(3, np.float32)], [np.lib.stride_tricks.as_strided(memory, [3], [0])], "memref")
    assert memory[0] == 4


def test_a_map_that_leaves_its_operand_is_a_fault():
    with pytest.raises(Error, match="index -1 of dimension 0, whose size is 4"):
        generic("i: i - 1 | i", ADD, *([array] for array in random("f32", 4, 4)))


def test_a_big_iteration_space_needs_little_memory():
    a, b, c = random("f32", (200, 200), (200, 200), (200, 200))
    body = "%s = arith.addf %a, %b : f32\n%r = arith.minnumf %s, %c : f32\nlinalg.yield %r : f32"
    tracemalloc.start()
    (result,) = generic("i, j, k: i, k | k, j | i, j", body, [a, b], [c])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result[7] == np.minimum(c[7], (a[7, :, None] + b).min(0))).all() and peak < 200**3


LAYOUT = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, %n]"
PLAIN, PACKED = "tensor<?x3xi32>", "tensor<2x?x2x?xi32>"
RELAYOUT = f"""func.func @f(%a: {PLAIN}, %n: index, %into: {PACKED}) -> ({PACKED}, {PLAIN}) {{
  %pad = arith.constant -1 : i32
  %packed = linalg.pack %a padding_value(%pad : i32) {LAYOUT} into %into : {PLAIN} -> {PACKED}
  %back = linalg.unpack %packed {LAYOUT} into %a : {PACKED} -> {PLAIN}
  return %packed, %back : {PACKED}, {PLAIN}
}}"""


def test_pack_pads_and_unpack_undoes_it():
    f, a, into = Interpreter(parse(RELAYOUT)), np.arange(9, dtype=np.int32).reshape(3, 3), np.zeros((2,) * 4, np.int32)
    packed, back = f.call("f", [a, np.int64(2), into])
    assert packed.reshape(4, 4).tolist() == [[0, 3, 1, 4], [6, -1, 7, -1], [2, 5, -1, -1], [8, -1, -1, -1]]
    assert (back == a).all()
    with pytest.raises(Error, match="shape 2x2x2x2, but needs 2x1x2x3"):
        f.call("f", [a, np.int64(3), into])
