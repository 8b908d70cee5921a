"""No schedule changes a result: random programs under random steps, on both back ends, against NumPy."""

from __future__ import annotations

import re
from random import Random

import numpy as np
from hypothesis import given, note
from hypothesis import strategies as st
from random_programs import Program, random_program
from random_steps import random_step
from xdsl.ir import Operation

import gemmc
from gemmc.dialects import parse, to_text, verify
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.transform_dialect import run_sequence

_LARGEST = 400
"""In ops. A module that has grown beyond this gets no more steps."""


def apply(steps: str, module: Operation) -> None:
    """Run steps. If one alone is refused, it must have left the module as it was."""
    text = f"transform.sequence failures(propagate) {{\n^bb0(%root: H):\n{steps}\n}}"
    (sequence,) = ir.body(parse(Source(re.sub(r"\bH\b", "!transform.any_op", text)))).ops
    before = to_text(module)
    try:
        run_sequence(sequence, module)
    except gemmc.Error:
        if sum(op.name != "transform.structured.match" for op in ir.body(sequence).ops) == 2:
            assert to_text(module) == before
    verify(module)
    ops = set(ir.walk(module))
    assert all(user in ops for op in ops for value in op.operands for user in ir.users(value)), "a stray op is left"


def check(program: Program, text: str, backend: str) -> None:
    arguments = [argument.copy() for argument in program.arguments]
    result = gemmc.compile(text, backend=backend, threads=2)["f"](*arguments)
    np.testing.assert_array_equal(arguments[-1] if result is None else result, program.expected, backend, strict=True)
    for after, before in zip(arguments, program.arguments if result is not None else (), strict=False):
        np.testing.assert_array_equal(after, before, "a tensor argument was overwritten")


@given(st.randoms(use_true_random=True))
def test_a_schedule_keeps_the_result(rng: Random) -> None:
    program = random_program(rng)
    note(program.text)
    module = parse(Source(program.text))
    for _ in range(rng.randint(1, 7)):
        if len(ir.walk(module)) < _LARGEST:
            note(steps := random_step(rng, module))
            apply(steps, module)
    note(text := to_text(module))
    check(program, text, "interp")
    check(program, text, "c")
