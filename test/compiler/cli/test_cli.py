"""The `gemmc` command, mostly within this process."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from command import EMPTY, Cli, Finished
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.errors import Diagnostic, Error, report
from gemmc.passes.base import Pass
from gemmc.passes.registry import PASSES
from gemmc.passes.spec import make_pass

GEMMC = Path(sysconfig.get_path("scripts"), "gemmc")
BROKEN = "func.func @f() -> i32 {\n  return\n}\n"
MATMUL = """func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}
"""
INPUTS = ("--input=2x3xf32=[1 2 3][4 5 6]", "--input=3x2xf32=1", "--input=2x2xf32=0.5")


@dataclass(frozen=True)
class Probe(Pass):
    """Tell what it runs on, then misbehave as asked."""

    name = "gemmc-probe"
    first: int
    second: int | None = None
    sizes: tuple[int, ...] = ()
    dry_run: bool = False
    act: str = ""

    def run(self, root: Operation) -> None:
        report(Diagnostic("remark", f"{self.first} on {ir.word(root, 'sym_name', 'top')}", ir.place(root)))
        if self.act == "refuse":
            raise Error("refused", ir.place(root), [Diagnostic("note", "because", ir.place(root))])
        if self.act == "corrupt":
            ir.walk(root, "func.return")[0].detach()
        if self.act == "crash":
            raise ZeroDivisionError("planted")
        if self.act == "interrupt":
            raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def surroundings(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setitem(PASSES, "probe", "base.Probe")
    monkeypatch.setattr("gemmc.passes.base.Probe", Probe, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("GEMMC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def remarks(finished: Finished) -> list[str]:
    return re.findall(r"remark: (.*)", finished.err)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("0,16", Probe(0, 16)),
        ("1,2,4, 0, -8", Probe(1, 2, (4, 0, -8))),
        ("sizes=4,4 first=1", Probe(1, sizes=(4, 4))),
        ("1 sizes={4,4} dry-run", Probe(1, sizes=(4, 4), dry_run=True)),
        ("1 dry_run=false act='a b'", Probe(1, act="a b")),
    ],
)
def test_pass_options(options: str, expected: Probe) -> None:
    assert make_pass("probe", options) == make_pass("gemmc-probe", options) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "required: COMMAND"),
        (("fly",), "invalid choice"),
        (("opt", "--prob"), "unknown pass 'prob'; did you mean 'probe'?"),
        (("opt", "-one-two-three"), "unknown pass 'one-two-three'"),
        (("opt", "--probe"), "needs 'first'; it takes first=N second=N sizes=N,... dry-run act=TEXT"),
        (("opt", "--probe=x"), "needs an integer"),
        (("opt", "--probe=1 first=2"), "'first' twice"),
        (("opt", "--probe=1 third=2"), "no option 'third'"),
        (("opt", "--probe=1 dry-run=maybe"), "true or false"),
        (("opt", "--probe=1 act='a"), "unclosed quote"),
        (("opt", "--canonicalize=1,2,3,4,5,6,7,8"), "pass 'canonicalize'"),
        (("opt", "--pass-pipeline=builtin.module(probe{1}"), "is not closed"),
        (("opt", "--pass-pipeline=probe{1})"), "unexpected ')'"),
        (("opt", "--pass-pipeline=func.fun(probe{1})"), "cannot nest passes in 'func.fun'"),
        (("run", "-", "--output=c.npy"), "as @X.npy"),
        (("emit", "-", "--target=cobol"), "invalid choice"),
    ],
)
def test_bad_usage(cli: Cli, words: tuple[str, ...], message: str) -> None:
    status, _, err = cli(*words)
    assert status == 2 and message in err


def test_help_and_version(cli: Cli) -> None:
    assert re.fullmatch(r"gemmc \d[\w.]+\n", cli("--version").out)
    assert all(command in cli("--help").out for command in ("opt", "run", "emit"))
    assert "Tell what it runs on" in cli("opt", "-help").out


def test_a_bare_pass_leaves_the_file_name_alone(cli: Cli) -> None:
    Path("a.mlir").write_text(MATMUL)
    assert "linalg.matmul" in cli("opt", "--canonicalize", "a.mlir").out


def test_passes_run_in_order_on_their_anchors(cli: Cli) -> None:
    text = f"{EMPTY}module @inner {{\n{EMPTY.replace('@f', '@g')}}}"
    pipeline = "builtin.module(func.func(probe{2}), builtin.module(probe{3},func.func(probe{first=4})), probe{5})"
    finished = cli("opt", "-probe=1", "-pass-pipeline", pipeline, "--probe=6", stdin=text)
    assert remarks(finished) == ["1 on top", "2 on f", "3 on inner", "4 on g", "5 on top", "6 on top"]
    assert finished.status == 0


def test_dumps_and_timing(cli: Cli) -> None:
    _, out, err = cli("opt", "--probe=1", "--mlir-print-ir-after-all", "--mlir-timing")
    assert f"IR Dump After probe //----- //\n{out}" in err
    assert re.findall(r"%\)  (\w+)", err) == ["Parser", "probe", "Verifier", "Output", "Total"]


def test_a_refusal_quotes_its_line(cli: Cli) -> None:
    message = "<stdin>:2:3: error: func.return has operands (), but needs (i32)\n  return\n  ^\n"
    assert cli("opt", stdin=BROKEN) == cli("run", "-", stdin=BROKEN) == (1, "", message)
    assert cli("opt", "absent.mlir") == (1, "", "error: cannot read absent.mlir: No such file or directory\n")


def test_expected_notes_and_remarks(cli: Cli) -> None:
    comments = ["remark @below {{1 on f}}", "error @below {{refused}}", "note @+1 {{because}}"]
    flags = ("opt", "--pass-pipeline=func.func(probe{1 act=refuse})", "--verify-diagnostics")

    def verified(comments: list[str]) -> Finished:
        return cli(*flags, stdin="".join(f"// expected-{comment}\n" for comment in comments) + EMPTY)

    assert verified(comments) == (0, "", "")
    status, _, err = verified(comments[:2])
    assert status == 1 and "<stdin>:3:1: error: unexpected note: because" in err
    status, _, err = verified(["warning @below {{refused}}", *comments])
    assert status == 1 and '<stdin>:1:4: error: expected warning "refused" was not produced' in err
    assert "<stdin>:1:4: error: this regular expression is invalid" in verified(["error-re {{{{(}}}}"]).err


@pytest.mark.parametrize("act", ["crash", "corrupt"])
def test_an_internal_error_leaves_a_reproducer(cli: Cli, act: str) -> None:
    status, out, err = cli("opt", f"--probe=1 act={act}")
    assert (status, out) == (1, "") and "internal error" in err and "Traceback" not in err
    reproducer = Path(err.split()[-1]).read_text()
    assert reproducer.startswith(EMPTY) and f"// gemmc opt '--probe=1 act={act}'" in reproducer
    assert "// Traceback" in reproducer and cli("opt", stdin=reproducer) == cli("opt")


def test_an_interrupt_is_quiet(cli: Cli) -> None:
    assert cli("opt", "--probe=1 act=interrupt") == (128 + signal.SIGINT, "", "")


def test_a_closed_pipe_is_quiet() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([GEMMC, "opt"], input=EMPTY, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (128 + signal.SIGPIPE, "")


def test_the_output_file_changes_only_on_success(cli: Cli) -> None:
    (real := Path("real.mlir")).write_text("keep")
    real.chmod(0o640)
    (link := Path("link.mlir")).symlink_to(real)
    assert cli("opt", "--split-input-file", "-o", link, stdin=f"{EMPTY}// -----\n{BROKEN}").status == 1
    assert real.read_text() == "keep"
    assert cli("opt", "-o", link) == cli("opt", "-o", os.devnull) == (0, "", "")
    assert real.read_text() == cli("opt", "-o", "-").out
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["link.mlir", "real.mlir"]
    assert "error: cannot write absent/out.mlir" in cli("opt", "-o", "absent/out.mlir").err


@pytest.mark.parametrize("backend", ["c", "interp"])
def test_run(cli: Cli, backend: str) -> None:
    words = ("run", "-", f"--backend={backend}", *INPUTS)
    assert cli(*words, stdin=MATMUL) == (0, "2x2xf32=[6.5 6.5][15.5 15.5]\n", "")
    assert cli(*words, "--output=@c.npy", stdin=MATMUL) == (0, "", "")
    assert np.load("c.npy").tolist() == [[6.5, 6.5], [15.5, 15.5]]


def test_run_counts_inputs_and_outputs(cli: Cli) -> None:
    status, _, err = cli("run", "-", "--backend=interp", INPUTS[0], stdin=MATMUL)
    assert status == 1 and "takes 3 argument(s), but got 1" in err
    status, _, err = cli("run", "-", "--backend=interp", *INPUTS, "--output=@a.npy", "--output=@b.npy", stdin=MATMUL)
    assert status == 1 and "gives 1 value(s), not 2" in err


def test_run_shows_several_results_or_else_the_written_memrefs(cli: Cli) -> None:
    text = """func.func @swap(%a: tensor<1xi32>, %b: tensor<1xi32>) -> (tensor<1xi32>, tensor<1xi32>) {
      return %b, %a : tensor<1xi32>, tensor<1xi32>
    }
    func.func @copy(%a: memref<1xi32>, %b: memref<1xi32>) {
      memref.copy %a, %b : memref<1xi32> to memref<1xi32>
      return
    }"""
    words = ("run", "-", "--backend=interp", "--input=1xi32=1", "--input=1xi32=2")
    assert cli(*words, "--function=swap", stdin=text).out == "1xi32=2\n1xi32=1\n"
    assert cli(*words, "--function=copy", stdin=text).out == "1xi32=1\n"


def test_emit(cli: Cli) -> None:
    words = ("emit", "-", "--target=c", "--threads=1")
    assert cli(*words, "--cpu=avx2", "-o", "f.c", stdin=MATMUL) == (0, "", "")
    assert Path("f.c").read_text() == cli(*words, "--cpu=avx2", stdin=MATMUL).out
    assert "float" in Path("f.c").read_text()
    assert "unknown CPU 'z80'" in cli(*words, "--cpu=z80", stdin=MATMUL).err


@pytest.mark.parametrize(
    ("words", "unwanted"), [(("opt", "--tile=2"), {"numpy", "lark"}), (("run", "-", *INPUTS), {"xdsl"})]
)
def test_a_command_imports_only_what_it_needs(cli: Cli, words: tuple[str, ...], unwanted: set[str]) -> None:
    warm_up = cli(*words, stdin=MATMUL)
    command = [sys.executable, "-X", "importtime", GEMMC, *words]
    finished = subprocess.run(command, input=MATMUL, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", finished.stderr))
    assert finished.stdout == warm_up.out and "gemmc" in imported and not imported & unwanted
