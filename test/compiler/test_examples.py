"""The README's first commands, and its example."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import gemmc
from gemmc.compiler.cli import main

ROOT = Path(__file__).parents[2]


def test_the_first_commands_of_the_readme(capfd, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main(shlex.split(re.search(r"\./dev gemmc (.*)", (ROOT / "README.md").read_text())[1])) == 0
    assert re.search(r"(?s)agrees with the interpreter.*GFLOP/s.*of the measured.*NumPy", capfd.readouterr().out)
    command, printed = re.search(r"gemmc (run .*)\n.*# prints (.*)", (ROOT / "README.md").read_text()).groups()
    assert main(shlex.split(command)) == 0
    assert capfd.readouterr().out == f"{printed}\n"


def test_the_layer_example(capsys):
    runpy.run_path(str(ROOT / "examples/layer.py"))
    assert capsys.readouterr().out == "all agree: True\n"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_error_for_a_missing_compiler_names_the_extra(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(gemmc.Error, match=r"'no-such-compiler'.*gemmc\[cc\]"):
        gemmc.compile("func.func @f() {\n  return\n}")
