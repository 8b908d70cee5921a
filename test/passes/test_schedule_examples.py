"""Runs the examples and the pages that have code."""

from __future__ import annotations

import os
import re
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from sampling import sample

import gemmc
from gemmc.dialects.transform import FORMS
from gemmc.passes import api
from gemmc.passes.registry import PASSES

ROOT = Path(__file__).parents[2]
SCRIPTS = sysconfig.get_path("scripts")


def page(name: str) -> str:
    return (ROOT / "docs" / name).read_text()


def blocks(name: str, language: str) -> list[str]:
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page(name))


def run_page(name: str, **given: object) -> dict[str, object]:
    exec("\n".join(blocks(name, "python")), given)
    return given


def test_a_users_lit_suite_and_continuous_tiling(tmp_path: Path) -> None:
    suite = shutil.copytree(ROOT / "examples/lit_suite", tmp_path / "suite")
    shutil.copy(ROOT / "examples/continuous_tiling.mlir", suite)
    environment = os.environ | {"PATH": os.pathsep.join([SCRIPTS, os.environ["PATH"]])}
    command = [str(Path(SCRIPTS, "lit")), "--verbose", "--workers=1", str(suite)]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Passed: 2" in finished.stdout


def test_the_python_page() -> None:
    assert callable(run_page("python.md")["layer"])


def test_the_notation_page() -> None:
    x, w, b = np.eye(2), np.array([[1.0, -2], [3, 4]]), np.ones(2)
    np.testing.assert_array_equal(run_page("notation.md", gemmc=gemmc, x=x, w=w, b=b)["y"], [[2, 0], [4, 5]])


def test_the_kernel_on_the_gpu_page() -> None:
    gemmc.compile(blocks("gpu.md", "mlir")[-1], "cuda-sim")["double"](array := np.arange(128, dtype=np.float32))
    np.testing.assert_array_equal(array, 2 * np.arange(128))


def test_host_pipeline(capsys: pytest.CaptureFixture[str]) -> None:
    runpy.run_path(str(ROOT / "examples/host_pipeline.py"), run_name="__main__")
    assert re.findall(r"host\.depth = (\d)", capsys.readouterr().out) == ["1", "0"]


def test_tutorial(capsys: pytest.CaptureFixture[str]) -> None:
    run_page("tutorial.md")
    out = capsys.readouterr().out
    assert "tested, not proved" in out and "loads and stores: each step of `for k in 0..768`" in out
    printed = re.findall(r"(?m)^(.*): .* GFLOP/s$", out)
    assert printed == re.findall(r"(?m)^\| (.*) \| [\d.]+ \|$", page("tutorial.md"))


def test_gpu_tutorial(capsys: pytest.CaptureFixture[str]) -> None:
    """Its last block builds each step again, which only the long profile has time for."""
    *ladder, verifying = blocks("gpu_tutorial.md", "python")
    exec("\n".join(sample(["\n".join(ladder), verifying], 2)), {})
    out = capsys.readouterr().out
    assert re.findall(r"bank conflicts: .*", out) == re.findall(r"bank conflicts: .*", page("gpu_tutorial.md"))


def test_embedding_page(capsys: pytest.CaptureFixture[str]) -> None:
    run_page("embedding.md")
    assert "vector.contract" in capsys.readouterr().out


def test_the_pages_list_every_pass_step_and_function() -> None:
    on_gpu = page("gpu_schedules.md").replace("\n| `", "\n| `gemmc-")
    passes, steps = page("passes.md") + on_gpu, page("schedules.md") + page("gpu_schedules.md")
    assert [name for name in PASSES if not re.search(f"`(--|gemmc-){name}[=`]", passes)] == []
    assert [name for name in FORMS if not re.search(rf"`[\w.]*{name.split('.')[-1]}`", steps)] == []
    assert [name for name in api.__all__ if f"`{name}(" not in page("embedding.md")] == []
