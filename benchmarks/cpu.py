"""Times gemmc beside the libraries that are installed, and prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

from cases import CASES, SHAPES, Case
from contenders import IREE_FLAGS

from gemmc.target import select

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
LIBRARIES = {"numpy": "NumPy", "torch": "PyTorch", "onnxruntime": "ONNX Runtime", "libxsmm": "libxsmm"}
XSMM_HEADER = Path("/usr/include/libxsmm_config.h")
AVX2 = {
    **{"GEMMC_CPU": "avx2", "OPENBLAS_CORETYPE": "Haswell", "ATEN_CPU_CAPABILITY": "avx2"},
    **{"MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"},
}
Times = dict[Case, dict[str, float]]


def interpreter(contender: str) -> list[str]:
    """ONNX Runtime has no build for Python 3.15, so uv gives it an older one, which imports gemmc from the checkout."""
    if contender != "onnxruntime":
        return [sys.executable]
    needs = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    packages = [f"--with={package}" for package in ("onnx", "onnxruntime", *needs)]
    return [os.environ.get("UV", "uv"), "run", "--quiet", "--no-project", "--python=3.14", *packages, "python"]


def libraries() -> list[str]:
    others = {"onnxruntime": True, "libxsmm": XSMM_HEADER.exists()}
    return [name for name in LIBRARIES if others.get(name) or find_spec(name)]


def version(library: str) -> str:
    if library == "libxsmm":
        return re.findall(r'CONFIG_VERSION "(.*)"', XSMM_HEADER.with_name("libxsmm_version.h").read_text())[0]
    return python("-c", f"import {library}; print({library}.__version__)", contender=library).strip()


def python(*arguments: object, threads: int = 1, contender: str = "", **env: str) -> str:
    """What a fresh Python prints. An inherited OPENBLAS_CORETYPE could hold NumPy to older instructions."""
    env = dict.fromkeys(("GEMMC_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)) | env
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env["PYTHONPATH"] = str(HERE.parent)
    return subprocess.check_output([*interpreter(contender), *map(str, arguments)], env=inherited | env, text=True)


def measure(families: Sequence[str], threads: int, rounds: int, avx2: bool = False) -> Times:
    """Each contender has the machine to itself, in a process of its own; they take turns, and the best turn counts."""
    times: Times = {case: {} for case in CASES if case.family in families}
    names = ["compiled", "dynamic", "limit", *libraries()]
    held = [name for name in names if name not in ("limit", "onnxruntime", "libxsmm")]
    for name in held * rounds if avx2 else [*names * rounds, *filter(find_spec, ["iree"])]:
        print(f"{name}, {threads} thread(s)", file=sys.stderr)
        # NumPy checks each result, after which its idle threads would spin against the contender's.
        env = (AVX2 if avx2 else {}) | ({} if name == "numpy" else {"OPENBLAS_NUM_THREADS": "1"})
        turn = json.loads(
            python(HERE / "contenders.py", name, threads, *families, threads=threads, contender=name, **env)
        )
        for best, time in zip(times.values(), turn, strict=True):
            if time:
                best[name] = min(time, best.get(name, time))
    return times


def best_library(times: dict[str, float]) -> float:
    return min(times[name] for name in LIBRARIES if name in times)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (heads, ["---", *["--:"] * (len(heads) - 1)], *rows))


def summary(results: dict[int, Times]) -> str:
    def row(family: str, threads: int) -> list[object]:
        cases = [times for case, times in results[threads].items() if case.family == family]
        ours = [best_library(times) / times["compiled"] for times in cases]
        others = [
            [times[peer] / times[us] for times in cases if peer in times]
            for peer, us in (("numpy", "dynamic"), ("iree", "compiled"))
        ]
        means = [f"{geometric_mean(ratios):.2f}" if ratios else "-" for ratios in (ours, *others)]
        return [family, threads, means[0], f"{min(ours):.2f}", *means[1:]]

    families = dict.fromkeys(case.family for times in results.values() for case in times)
    heads = ["Family", "Threads", "`compile` over the best library", "Worst case", "`matmul`, `gemm` over NumPy"]
    return table([*heads, "`compile` over IREE"], (row(family, threads) for family in families for threads in results))


def details(times: Times) -> str:
    columns = {"compiled": "`compile`", "dynamic": "`matmul`, `gemm`", **LIBRARIES, "iree": "IREE", "limit": "Limit"}

    def row(case: Case, each: dict[str, float]) -> list[str]:
        rates = (f"{case.operations / each[name] / 1e9:.4g}" if name in each else "-" for name in columns)
        ratio = best_library(each) / each["compiled"]
        return [f"{case.family} {case}", *rates, f"{ratio:.2f}" if ratio >= 0.995 else f"**{ratio:.2f}**"]

    return table(["Case", *columns.values(), "Ratio"], (row(*item) for item in times.items()))


def latency() -> str:
    text = Case("large", "f32", (512, 512, 512)).text()
    programs = {
        "First `gemmc.compile` of a 512-cube": f"import gemmc; gemmc.compile({text!r})['f']",
        "The same, cached": f"import gemmc; gemmc.compile({text!r})['f']",
        "First `gemmc.matmul`": "import gemmc; gemmc.matmul(numpy.ones((9, 9), 'f4'), numpy.ones((9, 9), 'f4'))",
    }
    if find_spec("iree"):
        options = f"target_backends=['llvm-cpu'], extra_args={IREE_FLAGS}"
        programs["IREE's compile of the 512-cube"] = f"import iree.compiler as c; c.compile_str({text!r}, {options})"
    best = dict.fromkeys(programs, float("inf"))
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            for name, program in programs.items():
                timed = (
                    f"import numpy, time; start = time.perf_counter(); {program}; print(time.perf_counter() - start)"
                )
                best[name] = min(best[name], float(python("-c", timed, threads=2, GEMMC_CACHE_DIR=cache)))
    return table(
        ["In a new process, with its imports but NumPy's", "ms"], ((k, round(1e3 * t)) for k, t in best.items())
    )


def machine() -> str:
    names, target = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()), select()
    cpu = f"{names[0] if names else 'a CPU'} ({target.name}, {target.l2_bytes >> 10} KiB of L2 a core)"
    compiler = subprocess.check_output([os.environ.get("CC", "cc"), "--version"], text=True).splitlines()[0]
    rivals = ", ".join(f"{LIBRARIES[name]} {version(name)}" for name in libraries())
    return f"Measured on {cpu} with `{compiler}`, beside {rivals}.\n"


def draw(times: Times, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "gemmc", "font.size": 9}
    figure, axes = plt.subplots(figsize=(8, 0.24 * len(times) + 1), layout="constrained")
    labels = [f"{case.family} {case}" for case in times]
    marks = {"compiled": ("gemmc", "o"), "numpy": ("NumPy", "s"), "torch": ("PyTorch", "^")}
    for name, (title, marker) in (marks | {"onnxruntime": ("ONNX Runtime", "v"), "iree": ("IREE", "x")}).items():
        shares = [100 * each["limit"] / each.get(name, float("nan")) for each in times.values()]
        axes.plot(shares, labels, marker, label=title, zorder=3 if name == "compiled" else 2, alpha=0.85)
    axes.set(xlabel="% of the measured limit, one thread", xlim=(0, None), ylim=(len(times), -1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=5)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", action="append", choices=SHAPES, help="default: all")
    parser.add_argument("--threads", action="append", type=int, help="default: 1 and 2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="rewrite the page and its chart; needs matplotlib")
    arguments = parser.parse_args()
    results = {n: measure(arguments.family or [*SHAPES], n, arguments.rounds) for n in arguments.threads or (1, 2)}
    sections = [machine(), summary(results), "![Each case as a share of its limit](performance.svg)\n"]
    for threads, times in results.items():
        sections += [f"### GOP/s on {threads} thread{'s' * (threads > 1)}\n", details(times)]
    if select().name.startswith("avx512"):
        held = measure(arguments.family or [*SHAPES], 1, arguments.rounds, avx2=True)
        sections += ["### Held to AVX2, beside NumPy and PyTorch\n", summary({1: held})]
    report = "\n".join([*sections, "### Latency\n", latency()])
    print(report)
    if arguments.write:
        head, heading, _ = PAGE.read_text().partition("## Results\n")
        PAGE.write_text(f"{head}{heading}\n{report}")
        draw(results[min(results)], PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    main()
