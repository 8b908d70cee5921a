"""`gemmc webnn`: runs WebNN's conformance data for gemm."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import numpy as np

from gemmc.compiler.cli.files import write_output
from gemmc.compiler.cli.run import add_backend
from gemmc.compiler.front.gemm import bound_gemm
from gemmc.compiler.front.webnn_cases import Case, read_cases
from gemmc.errors import Error, Source
from gemmc.runtime.arguments import describe
from gemmc.runtime.dtypes import Array


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    parser.add_argument("file", metavar="FILE", help="test cases as a script or as JSON, or - for standard input")
    add_backend(parser)
    return parser.parse_args(words)


def main(arguments: Namespace, source: Source) -> int:
    cases, failed = read_cases(source), 0
    for case in cases:
        problem = _problem(case, arguments.backend)
        failed += problem is not None
        write_output("-", f"FAIL {case.name}: {problem}\n" if problem else f"PASS {case.name}\n")
    write_output("-", f"{len(cases) - failed} passed, {failed} failed\n")
    return int(failed > 0)


def _problem(case: Case, backend: str) -> str | None:
    a, b, c = map(case.operands.get, "abc")
    try:
        got = bound_gemm(case.constants, a, b, c, case.alpha, case.beta, case.a_transpose, case.b_transpose, backend)
    except Error as error:
        return error.message
    if (got.shape, got.dtype) != (case.expected.shape, case.expected.dtype):
        return f"the result is {describe(got)}, but {describe(case.expected)} is expected"
    distances, allowed = ulp_distances(got, case.expected), tolerance(case)
    if distances.max(initial=0) <= allowed:
        return None
    worst = np.unravel_index(distances.argmax(), got.shape)
    found = f"element {list(map(int, worst))} is {got[worst]!s}, not {case.expected[worst]!s}"
    return f"{found}: {distances[worst]:.0f} ULP apart, and {allowed} are allowed"


def tolerance(case: Case) -> int:
    """In ULP: one for each multiplication and addition that an element takes."""
    depth = case.operands["a"].shape[0 if case.a_transpose else 1]
    adds_c = "c" in case.operands and case.beta != 0
    further = [case.alpha != 1, adds_c, adds_c and case.beta != 1]
    return int(2 * depth + further.count(True))


def ulp_distances(first: Array, second: Array) -> Array:
    """How many floats apart the elements are. A NaN equals any NaN, and is infinitely far from the rest."""
    one, other = (np.copysign(abs(x).view(f"u{x.itemsize}").astype(np.float64), x) for x in (first, second))
    nans = np.isnan(first).astype(int) + np.isnan(second)
    return np.select([nans == 2, nans == 1], [0, np.inf], abs(one - other))
