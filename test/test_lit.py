"""Runs each .mlir file below this folder through lit."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from judged_opt import MLIR_OPT, complaint

ROOT = Path(__file__).parent
LIT = Path(sysconfig.get_path("scripts"), "lit")


@pytest.mark.parametrize("name", sorted(file.relative_to(ROOT).as_posix() for file in ROOT.rglob("*.mlir")))
def test_lit(name: str, tmp_path: Path) -> None:
    command = [LIT, "--verbose", "--workers=1", f"--param=scratch={tmp_path}", ROOT / name]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.skipif(not shutil.which(MLIR_OPT), reason="without MLIR 22, upstream does not judge the lit tests")
def test_upstream_refuses_invalid_ir() -> None:
    assert complaint("func.func @f() -> i32 { return }")
    assert not complaint("func.func @f() { return }")
