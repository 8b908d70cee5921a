"""`gemmc opt`: reads IR, runs passes and prints IR, with mlir-opt's flags."""

from __future__ import annotations

import re
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

from xdsl.ir import Operation

from gemmc.compiler.cli.expectations import mismatches
from gemmc.compiler.cli.files import write_output
from gemmc.dialects import new_context, parse, to_text, verify
from gemmc.errors import Error, Source, collecting
from gemmc.passes.registry import PASSES, pass_class
from gemmc.passes.spec import AnchoredPass, make_pass, parse_pipeline, usage

_MARKER = "// -----"
_SWITCHES = {
    "--split-input-file": f"process the parts between `{_MARKER}` lines one by one",
    "--verify-diagnostics": "succeed only if the diagnostics are those that `expected-error {{...}}` comments name",
    "--allow-unregistered-dialect": "accept ops of unknown dialects, in generic form",
    "--mlir-print-op-generic": "print ops in generic form",
    "--mlir-print-local-scope": "print no aliases, which is the default",
    "--mlir-print-debuginfo": "print each op's location",
    "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "--mlir-timing": "print the time of each stage to standard error",
}


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    parser.usage = "%(prog)s [FILE] [--PASS[=OPTIONS]]... [-o OUT] [FLAG]..."
    if {"-h", "--help"} & set(words):  # That imports every pass.
        parser.epilog = _passes_help()
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="MLIR text (default: standard input)")
    parser.add_argument("-o", dest="output", default="-", metavar="OUT", help="the output file, replaced on success")
    parser.add_argument(
        "--pass-pipeline",
        action="append",
        default=[],
        metavar="TEXT",
        help="passes as in 'builtin.module(func.func(tile{sizes=4,4}),canonicalize)'",
    )
    for switch, text in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=text)
    # Each pass flag goes by as a pipeline: that keeps their order, and a bare `--tile` cannot take the next word.
    arguments = parser.parse_args([f"--pass-pipeline={word}" if _is_pass(word) else word for word in words])
    try:
        arguments.steps = [step for text in arguments.pass_pipeline for step in _steps(text)]
    except Error as error:
        parser.error(error.message)
    return arguments


def _is_pass(word: str) -> bool:
    flag = word.partition("=")[0]
    return flag.startswith("--") and flag not in ("--", "--help", "--pass-pipeline", *_SWITCHES)


def _steps(text: str) -> list[AnchoredPass]:
    if flag := re.fullmatch(r"--([^=]*)=?(.*)", text, re.DOTALL):
        return [AnchoredPass(make_pass(flag[1], flag[2]))]
    return parse_pipeline(text)


def _passes_help() -> str:
    lines = ["passes, which run in the order given; options follow `=`, as in --tile=4,8 or --tile=sizes=4,8:"]
    for name in PASSES:
        kind = pass_class(name)
        lines.append(f"  --{name}  {usage(kind)}".rstrip())
        summary = " ".join((kind.__doc__ or "").partition("\n\n")[0].split())
        lines += textwrap.wrap(summary, 78, initial_indent=" " * 8, subsequent_indent=" " * 8)
    return "\n".join(lines)


def main(arguments: Namespace, source: Source) -> int:
    driver = _Driver(arguments)
    texts = [driver.process(part) for part in (_split(source) if arguments.split_input_file else [source])]
    if arguments.output == "-" or not driver.failed:
        write_output(arguments.output, f"{_MARKER}\n".join(texts))
    if arguments.mlir_timing:
        total = sum(driver.seconds.values())
        for stage, seconds in (*driver.seconds.items(), ("Total", total)):
            print(f"{seconds:9.4f} s ({seconds / total:6.1%})  {stage}", file=sys.stderr)
    return int(driver.failed)


def _split(source: Source) -> Iterator[Source]:
    """Each part, behind as many empty lines as keep its line numbers."""
    lines = 0
    for text in re.split(rf"(?m)^[ \t]*{_MARKER}[ \t\r]*$", source.text):
        yield Source("\n" * lines + text, source.name, source.blobs)
        lines += text.count("\n")


class _Driver:
    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.context = new_context(arguments.allow_unregistered_dialect)
        self.seconds: dict[str, float] = defaultdict(float)
        self.failed = False

    def process(self, source: Source) -> str:
        """The transformed text, or nothing after a refusal. Diagnostics go to standard error."""
        text = ""
        with collecting() as diagnostics:
            try:
                text = self._transform(source)
            except Error as error:
                diagnostics += error.diagnostics
        if self.arguments.verify_diagnostics:
            diagnostics = mismatches(source, diagnostics)
        for diagnostic in diagnostics:
            print(diagnostic.render(source), file=sys.stderr)
            self.failed |= diagnostic.severity == "error"
        return text

    def _transform(self, source: Source) -> str:
        with self._timed("Parser"):
            module = parse(source, self.context)
        for step in self.arguments.steps:
            name = step.action.name.removeprefix("gemmc-")
            with self._timed(name):
                step.run(module)
            if self.arguments.mlir_print_ir_after_all:
                print(f"// -----// IR Dump After {name} //----- //\n{self._text(module)}", file=sys.stderr)
            with self._timed("Verifier"):
                try:
                    verify(module)
                except Error as error:
                    raise RuntimeError(f"pass '{name}' made invalid IR: {error.message}") from error
        with self._timed("Output"):
            return self._text(module)

    def _text(self, module: Operation) -> str:
        return to_text(module, self.arguments.mlir_print_op_generic, self.arguments.mlir_print_debuginfo)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += perf_counter() - start
