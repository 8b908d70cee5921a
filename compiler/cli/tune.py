"""`gemmc tune`: searches for a faster schedule, and prints the module with it."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress

from gemmc.compiler.cli.files import write_output
from gemmc.compiler.tools.destination import TARGETS
from gemmc.compiler.tools.inputs import add_inputs
from gemmc.compiler.tools.tuner import tune
from gemmc.errors import Source


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    add_inputs(parser)
    add = parser.add_argument
    add("--target", choices=TARGETS, default="c", help="cuda times the kernels on the current card")
    add("--threads", type=int, metavar="N", help="default: GEMMC_NUM_THREADS, or else every CPU")
    add("--seconds", type=float, default=30, metavar="S", help="how long to take (default: 30); Ctrl-C stops sooner")
    add("-o", dest="output", default="-", metavar="OUT", help="the output file, replaced on success")
    return parser.parse_args(words)


def main(arguments: Namespace, source: Source) -> int:
    console, start = Console(stderr=True), monotonic()
    # No thread redraws the bar: it would disturb the timings, and the tuner forks.
    with Progress(
        BarColumn(), "{task.description}", console=console, auto_refresh=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("checking the default", total=arguments.seconds)

        def show(tried: int, speedup: float) -> None:
            text = f"{tried} tried, the best {speedup:.2f} times as fast (Ctrl-C keeps it)"
            bar.update(task, completed=monotonic() - start, description=text, refresh=True)

        result = tune(
            source, arguments.input, arguments.function, arguments.threads, arguments.seconds, show, arguments.target
        )
        bar.update(task, visible=False)
    write_output(arguments.output, result.text)
    counts = ", ".join(f"{number} {outcome}" for outcome, number in result.outcomes.most_common())
    verdict = f"the winner is {result.speedup:.2f} times as fast as" if result.plans else "none is clearly faster than"
    print(f"candidates: {counts or 'no time for any'}; {verdict} the automatic schedule", file=sys.stderr)
    return 0
