"""`gemmc webnn`."""

import io
import json
import sys
from typing import Any

import numpy as np
import pytest
from command import EXAMPLES, Cli

from gemmc.compiler.cli.webnn import ulp_distances
from gemmc.compiler.module import Function

EXAMPLE = (EXAMPLES / "webnn.json").read_text()


@pytest.mark.parametrize("backend", ["interp", "c"])
def test_the_example(cli: Cli, backend: str, monkeypatch: pytest.MonkeyPatch) -> None:
    bound, bind = list[list[int]](), Function.bind
    monkeypatch.setattr(Function, "bind", lambda self, arrays: bound.append(list(arrays)) or bind(self, arrays))
    status, out, _ = cli("webnn", EXAMPLES / "webnn.json", f"--backend={backend}")
    assert (status, out.splitlines()[-1], bound) == (0, "2 passed, 0 failed", [[1], [2]])


def test_a_file_in_another_style_on_an_ascii_terminal(cli: Cli, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    text = (
        EXAMPLE.replace("[2, 3]", "[2.0, 0x3,]").replace('"name": "a', 'note: 1, name: "\u00e4').replace("\n", "\r\n")
    )
    assert cli("webnn", "-", "--backend=interp", stdin=text).status == 0
    assert written.getvalue().startswith(b"PASS \\xe4 product")


def operand(shape: list[int], data: object) -> dict[str, object]:
    return {"shape": shape, "data": data, "type": "float32"}


@pytest.mark.parametrize(
    ("options", "exact", "allowed"),
    [
        ({}, 3, 6),
        ({"aTranspose": True}, 3, 6),
        ({"alpha": 2}, 6, 7),
        ({"beta": 2}, 3, 6),
        ({"c": 2}, 5, 7),
        ({"c": 2, "beta": 0}, 3, 6),
        ({"c": 2, "beta": 2, "alpha": 2}, 10, 9),
    ],
)
def test_the_tolerance(cli: Cli, options: dict[str, Any], exact: int, allowed: int) -> None:
    inputs = {"a": operand([3, 1] if "aTranspose" in options else [1, 3], 1), "b": operand([3, 1], 1)}
    expected = {
        off: operand([1, 1], exact + off * float(np.spacing(np.float32(exact)))) for off in (allowed, allowed + 1)
    }
    tests = [{"name": str(off), "inputs": inputs, "options": options, "expected": expected[off]} for off in expected]
    status, out, _ = cli("webnn", "-", "--backend=interp", stdin=json.dumps({"tests": tests}))
    passed, failed, summary = out.splitlines()
    assert (status, passed, summary) == (1, f"PASS {allowed}", "1 passed, 1 failed")
    assert f"element [0, 0] is {exact}.0" in failed and f"{allowed + 1} ULP apart, and {allowed} are allowed" in failed


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_distances_across_zero_and_to_nan(dtype: Any) -> None:
    tiny = np.finfo(dtype).smallest_subnormal
    first, second = np.array([[0, tiny, np.nan, np.nan, np.inf], [-0.0, -tiny, -np.nan, np.inf, np.inf]], dtype)
    assert ulp_distances(first, second).tolist() == [0, 2, 0, np.inf, 0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"shape": [3, 2]', '"shape": [2, 3]', "mismatched shapes"),
        ('"shape": [2, 2]', '"shape": [4]', "the result is 2x2xf32, but 4xf32 is expected"),
        ("1.4", "NaN", "inf ULP apart"),
    ],
)
def test_a_case_that_fails_does_not_stop_the_rest(cli: Cli, old: str, new: str, cause: str) -> None:
    status, out, _ = cli("webnn", "-", "--backend=interp", stdin=EXAMPLE.replace(old, new, 1))
    assert status == 1 and cause in out and out.endswith("1 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("old", "new", "place", "cause"),
    [
        (EXAMPLE, "", "1:1", "this is not JSON"),
        (EXAMPLE, "[]", "1:1", "must hold one object"),
        (EXAMPLE, "{tests: [3]}", "1:1", "item 0 of 'tests' must be an object"),
        ("5, 6]", "5 6]", "7:55", 'this is not JSON: unexpected "6"'),
        ("5, 6]", "5]", "7:14", "'data' has 5 numbers, but the shape [2, 3] needs 6"),
        ("5, 6]", "5, '}']", "7:14", "item 5 of 'data' must be a number"),
        ("[2, 3]", "/* { */ [2, -3]", "7:14", "'shape' must hold whole numbers"),
        ("[2, 3]", "[99999, 99999]", "7:14", "too large"),
        ("float32", "int8", "7:14", "float32 or float16, not 'int8'"),
        ('"b":', '"a":', "6:17", "the key 'a' twice"),
        ('"name": "a product with constant weights",', "", "4:5", "needs the key 'name'"),
        ('"aTranspose"', '"atranspose"', "19:18", "unknown key 'atranspose'"),
        ('"alpha": 2', '"alpha": "2"', "19:18", "'alpha' must be a number, not a string"),
        ('"alpha": 2', '"alpha": null', "19:18", "'alpha' must be a number, not null"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused(cli: Cli, old: str, new: str, place: str, cause: str) -> None:
    status, out, err = cli("webnn", "-", stdin=EXAMPLE.replace(old, new, 1))
    assert (status, out) == (1, "") and err.startswith(f"<stdin>:{place}: error: ") and cause in err


SCRIPT = """'use strict';
// MLOperand gemm(MLOperand a, MLOperand b, optional MLGemmOptions options = {});
const tolerance = (graph) => { return {value: 1}; };
const gemmTests = [{
  'name': 'halves',
  'graph': {
    'inputs': {
      'x': {'data': [1, 2, 3, 4], 'descriptor': {shape: [2, 2], dataType: 'float16'}},
      'y': {'data': [1, 10], 'descriptor': {'dimensions': [1, 2], dataType: 'float16'}, 'constant': true},
      'z': {'data': 0.5, 'descriptor': {shape: [], dataType: 'float16'}},
    },
    'operators': [{
      'name': 'gemm', 'arguments': [{'a': 'x'}, {'b': 'y'}, {'options': {'c': 'z', 'bTranspose': true}}],
      'outputs': 'out'
    }],
    'expectedOutputs': {'out': {'data': [21.5, 43.5], 'descriptor': {shape: [2, 1], dataType: 'float16'}}}
  }
}];
if (navigator.ml) { run(gemmTests); }
"""


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("", "", 0, "PASS halves"),
        ("43.5", "45", 1, "FAIL halves: element [1, 0]"),
        ("'b': 'y'", "'b': 'w'", 1, ":7:15: error: this object needs the key 'w'"),
        ("'name': 'gemm'", "'name': 'matmul'", 1, ":12:19: error: the operator must be 'gemm'"),
    ],
)
def test_a_script_of_graphs(cli, tmp_path, old, new, status, message):
    (tmp_path / "gemm.js").write_text(SCRIPT.replace(old, new))
    found, out, err = cli("webnn", str(tmp_path / "gemm.js"), "--backend=interp")
    assert found == status
    assert message in out + err
