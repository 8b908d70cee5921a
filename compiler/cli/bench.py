"""`gemmc bench`: checks and times a function."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from gemmc.compiler.cli.files import write_output
from gemmc.compiler.cli.run import interruptible
from gemmc.compiler.tools.benchmark import Benchmark, bench
from gemmc.compiler.tools.inputs import add_inputs
from gemmc.compiler.tools.profile import kernel_rows
from gemmc.errors import Source


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    add_inputs(parser)
    parser.add_argument("--threads", type=int, metavar="N", help="default: GEMMC_NUM_THREADS, or else every CPU")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser.parse_args(words)


def main(arguments: Namespace, source: Source) -> int:
    with interruptible():
        result = bench(source, arguments.input, arguments.function, arguments.threads)
    lines = [json.dumps(asdict(result))] if arguments.json else [f"{head:<9}{text}" for head, text in _rows(result)]
    write_output("-", "".join(f"{line}\n" for line in lines))
    return 0


def _rows(result: Benchmark) -> Iterator[tuple[str, str]]:
    yield "function", f"@{result.function}({', '.join(result.inputs)}) on {result.threads} thread(s)"
    yield "result", "agrees with the interpreter"
    yield "time", _duration(result.seconds)
    yield "speed", (f"{result.gflops:.1f} GFLOP/s, " if result.gflops else "") + f"{result.gbytes_per_second:.1f} GB/s"
    if result.limit == "peak":
        yield "limit", f"{result.share:.0%} of the measured peak, {result.peak_gflops:.0f} GFLOP/s"
    elif result.limit:
        yield "limit", f"{result.share:.0%} of the measured bandwidth, {result.bandwidth_gbytes_per_second:.0f} GB/s"
    if result.numpy_seconds:
        yield "NumPy", f"{_duration(result.numpy_seconds)}, so gemmc is {result.numpy_ratio:.2f} times as fast"
    yield from (("" if at else "kernels", row) for at, row in enumerate(kernel_rows(result.kernels)))
    yield from (("note", note) for note in result.notes)


def _duration(seconds: float) -> str:
    unit, scale = next((each for each in (("s", 1), ("ms", 1e3), ("us", 1e6)) if seconds * each[1] >= 1), ("ns", 1e9))
    return f"{seconds * scale:.4g} {unit}"
