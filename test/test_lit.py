"""Runs each .mlir file below this folder through lit."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent
LIT = Path(sysconfig.get_path("scripts"), "lit")


@pytest.mark.parametrize("name", sorted(file.relative_to(ROOT).as_posix() for file in ROOT.rglob("*.mlir")))
def test_lit(name: str, tmp_path: Path) -> None:
    command = [LIT, "--verbose", "--workers=1", f"--param=scratch={tmp_path}", ROOT / name]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
