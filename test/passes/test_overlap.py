"""A step on memrefs that share memory keeps the result, or is refused."""

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from random_steps import random_step
from test_random_schedules import apply

import gemmc
from gemmc.dialects import parse, to_text

WHOLE = "memref<12x12xi32>"
ELEMENTWISE = """linalg.generic {{indexing_maps = [affine_map<(i, j) -> ({read})>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%a : {a}) outs(%c : {c}) {{
    ^bb0(%x: i32, %old: i32):
      %y = {other}
      %sum = arith.addi %x, %y : i32
      linalg.yield %sum : i32
    }}"""
OPS = {
    "matmul": "linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})",
    "add": "linalg.add ins(%a, %b : {a}, {b}) outs(%c : {c})",
    "transposed": ELEMENTWISE.replace("{read}", "j, i").replace("{other}", "arith.muli %old, %x : i32"),
    "loads": ELEMENTWISE.replace("{read}", "i, j").replace("{other}", f"memref.load %m[%c2, %c2] : {WHOLE}"),
}


def program(op, corners):
    types = {
        name: f"memref<5x5xi32, strided<[12, 1], offset: {12 * row + column}>>"
        for name, (row, column) in zip("abc", corners, strict=True)
    }
    views = (
        f"%{name} = memref.subview %m[{row}, {column}] [5, 5] [1, 1] : {WHOLE} to {types[name]}"
        for name, (row, column) in zip("abc", corners, strict=True)
    )
    lines = ["%c2 = arith.constant 2 : index", *views, OPS[op].format(**types), "return"]
    return f"func.func @f(%m: {WHOLE}) {{\n" + "\n".join(lines) + "\n}"


def run(text, backend):
    gemmc.compile(text, backend, threads=2)["f"](memory := np.arange(144, dtype=np.int32).reshape(12, 12) % 5)
    return memory


CORNER = st.tuples(*[st.sampled_from([0, 1, 5, 7])] * 2)


@given(st.sampled_from(list(OPS)), st.tuples(CORNER, CORNER, CORNER), st.randoms(use_true_random=True))
def test_random_steps_on_views_of_one_buffer(op, corners, rng):
    module = parse(text := program(op, corners))
    for _ in range(rng.randint(0, 4)):
        note(steps := random_step(rng, module))
        apply(steps, module)
    wanted = run(text, "interp")
    for backend in ("interp", "c"):
        np.testing.assert_array_equal(run(to_text(module), backend), wanted, backend)


def scheduled(text, step):
    return f"""{text}
    transform.sequence failures(propagate) {{
    ^bb0(%root: H):
      %op = transform.structured.match interface{{LinalgOp}} in %root : (H) -> H
      {step}
    }}""".replace(" H", " !transform.any_op").replace("(H", "(!transform.any_op")


STEPS = [
    "%t:3 = transform.structured.tile_using_for %op tile_sizes [2, 2] : (H) -> (H, H, H)",
    "%t:2 = transform.structured.tile_using_forall %op tile_sizes [2] : (H) -> (H, H)",
    "%t = transform.structured.split %op after 2 {dimension = 1} : H",
    "%t = transform.structured.promote %op : (H) -> H",
    "transform.structured.vectorize %op : H",
]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("op", ["matmul", "add"])
def test_a_shifted_output_is_refused_and_a_separate_one_is_not(op, step):
    with pytest.raises(gemmc.Error, match="may overlap in memory"):
        run(scheduled(program(op, [(0, 0), (0, 7), (1, 1)]), step), "interp")
    apart = program(op, [(0, 0), (0, 7), (5, 1)])
    np.testing.assert_array_equal(run(scheduled(apart, step), "interp"), run(apart, "interp"))


@pytest.mark.parametrize("step", STEPS)
def test_an_elementwise_op_may_work_in_place(step):
    text = program("add", [(1, 1), (1, 1), (1, 1)])
    np.testing.assert_array_equal(run(scheduled(text, step), "interp"), run(text, "interp"))
