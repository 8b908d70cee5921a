"""Runs each schedule in this folder's lit files that states its result in a `// NumPy:` line."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sampling import sample

import gemmc

DYNAMIC_SIZE = 7
DTYPES = {"f32": np.float32, "i8": np.int8, "i32": np.int32}
CASES = [
    pytest.param(part, formula[1], id=f"{file.stem}-{number}")
    for file in sorted(Path(__file__).parent.rglob("*.mlir"))
    for number, part in enumerate(file.read_text().split("// -----"))
    if (formula := re.search(r"// NumPy: (.*)", part))
]


@pytest.mark.parametrize(
    ("text", "formula", "backend"),
    [
        pytest.param(*case.values, backend, id=f"{case.id}-{backend}")
        for backend, cases in (("interp", CASES), ("c", sample(CASES, 8)))
        for case in cases
    ],
)
def test_step_keeps_the_result(text: str, formula: str, backend: str) -> None:
    rng, arrays = np.random.default_rng(0), {}
    for name, sizes, element in re.findall(r"%([abc]): \w+<([\d?x]*)x(\w+)>[,)]", text):
        shape = [DYNAMIC_SIZE if size == "?" else int(size) for size in sizes.split("x")]
        arrays[name] = rng.integers(-4, 6, shape).astype(DTYPES[element])
    expected = eval(formula, {"np": np, "windows": sliding_window_view, **arrays})
    result = gemmc.compile(text, backend=backend)["f"](*arrays.values())
    tolerance = 1e-6 if re.search("exp|sin", formula) else 0
    np.testing.assert_allclose(arrays["c"] if result is None else result, expected, rtol=tolerance)
