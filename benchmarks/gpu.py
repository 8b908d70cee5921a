"""On a machine with a card: runs the GPU tests, and times gemmc beside cuBLAS through PyTorch on random data."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.errors import Source
from gemmc.passes.schedule.gpu import print_gpu_schedule
from gemmc.passes.schedule.gpu.model import with_full_ring
from gemmc.passes.schedule.gpu.plan import GpuPlan

ROOT = Path(__file__).parent.parent
BACKEND = "GEMMC_TEST_BACKEND"
TIMEOUT = 120
TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i8": "int8"}
SUMS = {"f16": "f32", "bf16": "f32", "i8": "i32"}
ROTATED_BYTES = 200 << 20
"""Calls take turns on operands of four times the size of L2."""
GELU = """
    %x = arith.addf %sum, %term : f32
    %scaled = arith.mulf %x, %root_half : f32
    %erf = math.erf %scaled : f32
    %gate = arith.addf %erf, %one : f32
    %halved = arith.mulf %x, %half : f32
    %value = arith.mulf %halved, %gate : f32"""


class Case(NamedTuple):
    element: str
    m: int
    n: int
    k: int
    batch: int = 1
    transposed: bool = False
    gelu: bool = False
    dynamic: bool = False
    """Whether it goes through gemmc.matmul, whose kernels are not compiled for a shape."""

    @staticmethod
    def parse(text: str) -> Case:
        element, sizes, *flags = text.split(",")
        *batch, m, n, k = map(int, sizes.split("x"))
        return Case(element, m, n, k, prod(batch), *(flag in flags for flag in Case._fields[5:]))

    def __str__(self) -> str:
        form = "gelu(a @ b + bias)" if self.gelu else "a @ b.T" if self.transposed else "a @ b"
        form = "matmul(a, b)" if self.dynamic else form
        return f"{self.element} | {f'{self.batch} of ' * (self.batch > 1)}{self.m}x{self.n}x{self.k} | `{form}`"

    @property
    def dims(self) -> list[str]:
        """Of a, b, the bias and the result."""
        lead = "b" * (self.batch > 1)
        return [lead + "mk", lead + ("nk" if self.transposed else "kn"), "n", lead + "mn"]

    def shape(self, dims: str) -> list[int]:
        return [getattr(self, "batch" if dim == "b" else dim) for dim in dims]

    def text(self) -> str:
        total, (left, right, _, out) = SUMS.get(self.element, self.element), self.dims
        elements = *[self.element] * 3, "i32" if self.element == "i8" else self.element, total
        a, b, bias, c, sums = (
            f"tensor<{'x'.join(map(str, self.shape(dims)))}x{element}>"
            for dims, element in zip([*self.dims, out], elements, strict=True)
        )

        def maps(loops: str, *operands: str) -> str:
            return ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(dims)})>" for dims in operands)

        narrowed = f"""
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %root_half = arith.constant 0.70710678 : f32
  %room = tensor.empty() : {c}
  %result = linalg.generic {{indexing_maps = [{maps(out, out, "n", out)}],
      iterator_types = {json.dumps(["parallel"] * len(out))}}} ins(%sums, %bias : {sums}, {bias}) outs(%room : {c}) {{
  ^bb0(%sum: f32, %narrow: {self.element}, %old: {self.element}):
    %term = arith.extf %narrow : {self.element} to f32{GELU * self.gelu}
    %rounded = arith.truncf {"%value" if self.gelu else "%sum"} : f32 to {self.element}
    linalg.yield %rounded : {self.element}
  }} -> {c}"""
        return f"""func.func @f(%a: {a}, %b: {b}, %bias: {bias}) -> {c} {{
  %zero = arith.constant {0 if total == "i32" else 0.0} : {total}
  %empty = tensor.empty() : {sums}
  %start = linalg.fill ins(%zero : {total}) outs(%empty : {sums}) -> {sums}
  %sums = linalg.contract indexing_maps = [{maps(out + "k", left, right, out)}]
    ins(%a, %b : {a}, {b}) outs(%start : {sums}) -> {sums}{narrowed * (c != sums)}
  return {"%result" if c != sums else "%sums"} : {c}
}}"""


CASES = [
    *(Case("bf16", n, n, n) for n in (512, 1024, 2048, 4096, 8192, 4104, 4095)),
    Case("bf16", 4096, 4096, 4096, transposed=True),
    *(Case("bf16", m, 8192, 8192) for m in (16, 64, 128)),
    Case("bf16", 8192, 8192, 512),
    Case("bf16", 256, 256, 65536),
    Case("bf16", 512, 512, 512, batch=64),
    Case("bf16", 4096, 4096, 4096, gelu=True),
    Case("bf16", 8192, 4096, 1024, gelu=True),
    Case("f16", 4096, 4096, 4096),
    *(Case("i8", 4096, 4096, 4096, transposed=transposed) for transposed in (False, True)),
    *(
        Case(element, *sizes, dynamic=True)
        for element in ("bf16", "f32", "f64")
        for sizes in ((256,) * 3, (1024,) * 3, (4096,) * 3, (32, 8192, 8192), (8192, 1, 8192), (128, 128, 100000))
    ),
    *(Case(element, 16, 16, 16, batch=10000, dynamic=True) for element in ("bf16", "f32", "f64")),
]


def rivals(case: Case) -> Iterator[GpuPlan]:
    """Plans to try beside the automatic one."""

    def wgmma(rows: int, columns: int, cluster: tuple[int, int] = (1, 1), **rest: int) -> GpuPlan:
        return with_full_ring(GpuPlan("wgmma", (rows, columns), cluster=cluster, **rest))

    if case.transposed or case.dynamic:
        return
    if case.element != "bf16":
        kind, spreads = "mma" if case.element == "f64" else "fma", (0, 264) if case.m * case.n <= 1 << 20 else (0,)
        tiles = (32, 32), (32, 128), (64, 64), (64, 128), (128, 64)
        yield from (GpuPlan(kind, tile, 2 + (kind == "mma"), spread=spread) for tile in tiles for spread in spreads)
    elif case.k > 8 * case.n:
        yield from (wgmma(rows, columns, spread=132) for rows in (64, 128) for columns in (64, 128, 256))
    elif case.m <= 256:
        yield from (replace(wgmma(64, 64), stages=12), wgmma(64, 64), wgmma(128, 64))
    elif case.m <= 1024:
        yield from (wgmma(*tile) for tile in ((64, 64), (64, 128), (128, 64), (128, 128), (128, 256)))
    else:
        yield from (wgmma(128, 256), wgmma(128, 256, (2, 1)), wgmma(128, 192), wgmma(128, 128))
        yield from (wgmma(64, 256, teams=2, band=16), wgmma(64, 256, (2, 1), teams=2, band=16))


def build(case: Case, plan: GpuPlan | None) -> Any:
    if case.dynamic:
        return lambda a, b, _, out: gemmc.matmul(a, b, out=out)
    if plan is None:
        return gemmc.compile(case.text(), backend="cuda")["f"]
    print_gpu_schedule(module := parse(Source(case.text(), "case.mlir")), "sm_90a", lambda *_: plan)
    return gemmc.compile(to_text(module), backend="cuda")["f"]


def microseconds(calls: Sequence[Callable[[], object]]) -> float:
    """The median of five rounds, each after a rest. A long kernel goes first, so that no launch waits for the host."""
    import torch

    def measure(count: int) -> float:
        time.sleep(0.05)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(20_000_000)
        for at in range(-2, count):
            if not at:
                start.record()
            calls[at % len(calls)]()
        end.record()
        end.synchronize()
        return float(1000 * start.elapsed_time(end) / count)

    count = max(4, min(40, int(8000 / measure(2))))
    return median(measure(count) for _ in range(5))


def time_case(case: Case, plans: Sequence[GpuPlan | None]) -> bool:
    """Print a row for each plan, and say whether all are about as exact as the library."""
    import torch

    def random(dims: str) -> Any:
        if case.element == "i8":
            return torch.randint(-128, 128, case.shape(dims), device="cuda", dtype=torch.int8)
        return torch.randn(case.shape(dims), device="cuda", dtype=getattr(torch, TYPES[case.element]))

    def library(
        a: Any, b: Any, bias: Any, multiply: Any = torch._int_mm if case.element == "i8" else torch.matmul
    ) -> Any:
        product = multiply(a, b.mT if case.transposed else b)
        return torch.nn.functional.gelu(product + bias) if case.gelu else product

    torch.backends.cuda.matmul.allow_tf32 = False
    sets = [[*map(random, case.dims[:3])]]
    while len(sets) < min(42, max(2, ROTATED_BYTES / sum(array.nbytes for array in sets[0]))):
        sets.append([*map(random, case.dims[:3])])
    exact, out = library(*(array.double() for array in sets[0]), torch.matmul), library(*sets[0])
    allowed = 4 * float((out - exact).norm() / exact.norm()) + 1e-13
    theirs = microseconds([partial(library, *arrays) for arrays in sets])
    right = True
    for plan in plans:
        function = build(case, plan)
        function(*sets[0], out=out.fill_(77))
        error = float((out - exact).norm() / exact.norm())
        ours = microseconds([partial(function, *arrays, out=out) for arrays in sets])
        rate = 2e-6 * case.batch * case.m * case.n * case.k / ours
        notes = f" {plan}" if plan else ""
        notes += "" if error <= allowed else f" WRONG: an error of {error:.1e}, where {allowed:.1e} is allowed"
        print(f"| {case} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} | {rate:.0f} |{notes}", flush=True)
        right &= error <= allowed
    return right


def python(*arguments: object, quiet: bool = True) -> tuple[bool, str]:
    """Whether a fresh Python succeeds in time, and what it prints."""
    command, env = [sys.executable, *map(str, arguments)], os.environ | {BACKEND: "cuda"}
    try:
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=quiet, text=True, timeout=TIMEOUT)
    except subprocess.TimeoutExpired as expired:
        print(expired, file=sys.stderr)
        return False, ""
    return done.returncode == 0, done.stdout + done.stderr * bool(done.returncode) if quiet else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    form = "TYPE,[BATCHx]MxNxK[,transposed][,gelu][,dynamic]"
    parser.add_argument("cases", nargs="*", type=Case.parse, default=CASES, help=f"in place of the table's: {form}")
    parser.add_argument("--plans", action="store_true", help="also time other plans than the automatic one")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    cases = {case: [None, *(rivals(case) if options.plans else ())] for case in options.cases}
    if options.worker == "time":
        return int(not all([time_case(case, plans) for case, plans in cases.items()]))
    workers = os.cpu_count() or 1
    if options.worker:
        for job in [(case, plan) for case, plans in cases.items() for plan in plans][int(options.worker) :: workers]:
            build(*job)
        return 0
    tests = [path for path in sorted(ROOT.glob("test/**/test_*.py")) if BACKEND in path.read_text()]
    jobs = [("-m", "pytest", "-q", "-n4", "--tb=short", path) for path in tests if not options.no_tests]
    jobs += [(__file__, *sys.argv[1:], f"--worker={number}") for number in range(workers)]
    with ThreadPoolExecutor(len(jobs)) as pool:
        outcomes = list(pool.map(lambda job: python(*job), jobs))
    print(*(text for _, text in outcomes), sep="", flush=True)
    print("| Type | m x n x k | Form | gemmc, us | cuBLAS, us | Speed-up | TFLOP/s |\n" + "|---" * 7 + "|", flush=True)
    timed, _ = python(__file__, *sys.argv[1:], "--worker=time", quiet=False)
    return int(not (timed and all(passed for passed, _ in outcomes)))


if __name__ == "__main__":
    sys.exit(main())
