"""`gemmc.verify`: tests that no schedule step and no lowering stage changes a function's results."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.backends.cuda.build"]

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gemmc import target as targets
from gemmc.compiler.backends.c.build import emit_c
from gemmc.compiler.backends.cuda.build import emit_cuda
from gemmc.compiler.module import Compilable, Module, Recipe, as_source, compile
from gemmc.compiler.pipeline import entry_points
from gemmc.compiler.tools import exact
from gemmc.compiler.tools.destination import gpu_for
from gemmc.compiler.tools.execute import QUICK, Runner, all_at_once, outcome
from gemmc.compiler.tools.inputs import BARE_TYPE, make_inputs
from gemmc.compiler.tools.point import Point
from gemmc.compiler.tools.stages import Stage, payload_of, record
from gemmc.compiler.tools.trials import Shapes, squared, trial_shapes
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.errors import Diagnostic, Error, Source, collecting
from gemmc.runtime.arguments import describe
from gemmc.runtime.dtypes import Array
from gemmc.runtime.values import format_value

_LARGE = 100_000
"""Elements in all arguments."""


@dataclass(frozen=True)
class Verification:
    """What was tested. No difference was found."""

    function: str
    steps: Sequence[str]
    """The steps and stages that changed the IR; none if two programs were compared."""
    shapes: Sequence[Shapes]
    """Those of the arguments, in each trial."""
    stepwise: int
    """How many of the trials ran after every step, and not only on the finished program."""
    tolerance: float
    """The relative difference allowed between floats in the trials that round; 0 if none does."""
    against: str | None = None
    arch: str | None = None
    """The GPU that the simulator stood for; None if the code was C."""

    def __str__(self) -> str:
        count = len(self.shapes)
        trials = "1 input" if count == 1 else f"{count} inputs"
        if self.against:
            lines = [f"@{self.function} gives the same results as in {self.against} on {trials}."]
        else:
            code = f"CUDA for {self.arch} in the simulator" if self.arch else "C"
            lines = [f"@{self.function} keeps its results through {len(self.steps)} steps and as {code}, on {trials}."]
            if self.stepwise < count:
                lines.append(f"To save time, {count - self.stepwise} ran only at the end, not after every step.")
        if self.tolerance >= 1:
            lines.append("Its sums may lose all their digits to rounding, so this says little; sum in a wider type.")
        elif self.tolerance:
            lines.append(f"Some floats round, so they were compared to a relative {self.tolerance:.0e}.")
        else:
            lines.append("Nothing rounds on these inputs, so results were compared exactly.")
        return "\n".join([*lines, "This was tested, not proved."])


class _Trial(NamedTuple):
    inputs: Sequence[Array]
    expected: dict[str, Array]
    tolerance: float


def verify(
    source: Compilable,
    inputs: Sequence[object] = (),
    *,
    against: Compilable | None = None,
    function: str | None = None,
    target: str | None = None,
    arch: str | None = None,
) -> Verification:
    """Raises `gemmc.Error` at the first step that changes a result.

    With `against`, it compares the two programs' payloads instead, and applies no schedule of theirs.
    """
    source = as_source(source)
    with source.quoted_in_errors():
        original = payload_of(source)
        name = compile(original.text, backend="interp").entry(function).signature.name
        reference = Runner(original, name)
        _require_testable(reference)
        if against is not None:
            other = payload_of(as_source(against))
            return _compare(reference, other, inputs, gpu_for(as_source(other.text), target, arch))
        return _follow(reference, source, inputs, gpu_for(source, target, arch))


def _require_testable(reference: Runner) -> None:
    signature = reference.signature
    if not signature.results and not any(spec.written for spec in signature.arguments):
        problem = f"@{signature.name} returns nothing and writes no argument, so there is nothing to compare"
        raise ir.error(reference.function, f"{problem}; name the function that computes with --function")
    for op in ir.walk(reference.stage.module, "memref.global"):
        if not ir.has(op, "constant"):
            raise ir.error(op, "a global keeps state between calls, so two runs may differ; pass it as an argument")


def _compare(reference: Runner, other: Stage, inputs: Sequence[object], arch: str | None) -> Verification:
    name = reference.name
    if name not in entry_points(other.module):
        raise Error(f"{other.name} has no function @{name}; give both functions one name")
    runner = Runner(other, name, arch=arch)
    if (theirs := len(runner.signature.arguments)) != (ours := len(reference.signature.arguments)):
        raise Error(f"@{name} takes {ours} argument(s), but in {other.name} it takes {theirs}")
    racing, shapes, tolerance = None if arch else all_at_once(other), [], 0.0
    for trial in _trials(reference, [reference.function, runner.function], [runner.function], inputs):
        if arch:
            call: Callable[..., Any] = runner.simulated
        else:
            call = runner.interpreted if runner.cost(trial.inputs) <= QUICK // 10 else compile(other.text)[name]
        if difference := _difference(call, reference, trial):
            raise _failure(f"@{name} differs in {other.name}", difference, trial, other)
        if racing and (difference := _difference(Runner(racing, name).quickest(trial.inputs), reference, trial)):
            what = f"@{name} differs in {other.name} if the iterations of a scf.forall run at once"
            raise _failure(what, difference, trial, other)
        shapes.append(_shapes(trial))
        tolerance = max(tolerance, trial.tolerance)
    return Verification(name, (), shapes, 0, tolerance, other.name, arch)


def _follow(reference: Runner, source: Source, inputs: Sequence[object], arch: str | None) -> Verification:
    """Each trial runs on the finished code, and after every step while that is quick. Bisection traces a failure."""
    name = reference.name
    (_, *stages), _ = record(
        source, lambda: emit_cuda(source, arch) if arch else emit_c(source, targets.select(), once=False)
    )
    with collecting():  # The schedule's remarks have been given once already.
        finished = Module(Recipe(source, "cuda-sim" if arch else "c", None, arch=arch))[name]
    runners = [Runner(stage, name, arch=arch) for stage in stages]
    functions = [runner.function for runner in (reference, *runners)]
    # Each stage that needs the simulator must be built, so of those only the user's own run unless one fails.
    watched = [runner for runner in runners if runner.stage.place or not runner.needs_gpu]
    shapes, tolerance, stepwise, budget = [], 0.0, 0, QUICK
    for trial in _trials(reference, functions[:1], functions, inputs):
        for runner in watched if budget > 0 else ():
            if (budget := budget - 100 - runner.cost(trial.inputs)) <= 0:
                break
            if difference := _difference(runner.quickest(trial.inputs), reference, trial):
                raise _failure(_blame(runner.stage), difference, trial, runner.stage)
        stepwise += budget > 0
        if difference := _difference(finished, reference, trial):
            raise _bisect(reference, runners, trial, difference, arch)
        shapes.append(_shapes(trial))
        tolerance = max(tolerance, trial.tolerance)
    return Verification(name, [stage.name for stage in stages], shapes, stepwise, tolerance, arch=arch)


def _bisect(reference: Runner, runners: Sequence[Runner], trial: _Trial, last: str, arch: str | None) -> Error:
    def difference(runner: Runner) -> str | None:
        return _difference(runner.quickest(trial.inputs), reference, trial)

    first = bisect_left(runners, True, key=lambda runner: bool(difference(runner)))
    if first == len(runners):
        return _failure(f"the emitted {'CUDA' if arch else 'C'} changes a result", last, trial, reference.stage)
    error = _failure(_blame(runners[first].stage), difference(runners[first]) or last, trial, runners[first].stage)
    if runners[first].needs_gpu:
        error.notes += (Diagnostic("note", "it ran in the simulator, after the automatic steps that finish a kernel"),)
    elif not runners[first].is_quick(trial.inputs):
        error.notes += (Diagnostic("note", "at this size the step ran as C, so its lowering may be at fault"),)
    return error


def _blame(stage: Stage) -> str:
    kind = "" if stage.place else "the automatic step " if stage.step else "the lowering stage "
    return f"{kind}{stage.name} changes a result"


def _failure(what: str, difference: str, trial: _Trial, stage: Stage) -> Error:
    notes = [f"the step is {stage.step}"] if stage.step and not stage.place else []
    notes += [f"the arguments are {', '.join(map(describe, trial.inputs))}"] if trial.inputs else []
    return Error(f"{what}: {difference}", stage.place, [Diagnostic("note", note) for note in notes])


def _shapes(trial: _Trial) -> Shapes:
    return tuple(array.shape for array in trial.inputs)


def _difference(call: Callable[..., Any], reference: Runner, trial: _Trial) -> str | None:
    try:
        values = outcome(call, reference.signature, trial.inputs)
    except Error as error:
        return f"it fails where the original does not: {error.message}"
    if values.keys() != trial.expected.keys():
        return f"it gives {len(values)} value(s), not {len(trial.expected)}"
    for what, expected in trial.expected.items():
        if describe(found := values[what]) != describe(expected):
            return f"{what} is {describe(found)}, not {describe(expected)}"
        if (wrong := exact.differing(expected, found, trial.tolerance)).any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            got, wanted = (format_value(array[at]).rpartition("=")[2] for array in (found, expected))
            return f"{what} at {list(at)} is {got}, not {wanted} ({wrong.sum()} of {wrong.size} elements differ)"
    return None


def _trials(
    reference: Runner, originals: Sequence[Operation], versions: Sequence[Operation], given: Sequence[object]
) -> Iterator[_Trial]:
    """Inputs that the original refuses are no trial."""
    fixed: dict[int, Array] = {}
    if given:
        arrays = make_inputs(reference.signature, given)
        bare = [isinstance(value, str) and BARE_TYPE.fullmatch(value.strip()) for value in given]
        fixed = {at: arrays[at] for at, made_up in enumerate(bare) if not made_up}
        listed = [tuple(array.shape for array in arrays)]
    else:
        listed = trial_shapes(originals, versions)
    if len(listed) == 1 and len(fixed) < len(listed[0]) and _wants_each_sign(reference, listed[0]):
        listed *= len(exact.SIGNS)
    shifts = ir.walk(reference.stage.module, "arith.shli", "arith.shrsi", "arith.shrui")
    refusal, found = None, False
    for seed, shapes in enumerate(listed):
        choices = dict.fromkeys([shapes] if given else [shapes, squared(reference.function, shapes)])
        # Small positive numbers are the likeliest to be valid divisors, indices and shifts.
        kinds = [(1, (1,))] if shifts else [(0, exact.SIGNS[seed % len(exact.SIGNS)]), (1, (1,))]
        for each, (start, signs) in product(choices, kinds):
            try:
                trial = _trial(reference, partial(_data, reference, each, fixed, seed, signs), start)
            except Error as error:
                refusal = refusal or error
            else:
                found |= any(array.size for array in trial.expected.values()) or len(set(listed)) == 1
                yield trial
                break
    if refusal and not found:
        refusal.notes += (Diagnostic("note", "the original itself fails; give arguments that it takes with --input"),)
        raise refusal


def _wants_each_sign(reference: Runner, shapes: Shapes) -> bool:
    """A large program whose reductions are all sums gets one trial."""
    views = map(Structured.of, structured_ops(reference.stage.module))
    combiners = [view.combiner() for view in views if view.reductions]
    return sum(map(prod, shapes)) < _LARGE or not all(each and each.kind == "add" for each in combiners)


def _data(
    reference: Runner, shapes: Shapes, fixed: dict[int, Array], seed: int, signs: Sequence[int], thinning: int
) -> list[Array]:
    random, pairs = np.random.default_rng(seed), enumerate(zip(shapes, reference.signature.arguments, strict=True))
    return [
        fixed[at] if at in fixed else exact.data(shape, spec.element, random, thinning, signs)
        for at, (shape, spec) in pairs
    ]


def _trial(reference: Runner, make: Callable[[int], list[Array]], start: int) -> _Trial:
    """On the densest data that stay exact, or else on small ones with a tolerance."""
    signature, module = reference.signature, reference.stage.module

    def probe(inputs: Sequence[Array]) -> tuple[dict[str, Array], exact.Verdict]:
        runner = Runner(reference.stage, reference.name, interpreter := exact.Probe(module))
        return outcome(runner.interpreted, signature, inputs), interpreter.verdict()

    inputs = make(1)
    point = Point.entering(reference.function, inputs)
    if not (tolerance := max(exact.tolerance(module), exact.summation_error(module, point))):
        inputs = make(start)
    for thinned in map(make, range(start, len(exact.THINNINGS))) if tolerance and reference.is_quick(inputs) else ():
        _, bound = probe([np.asarray(abs(array)) if exact.is_float(array.dtype) else array for array in thinned])
        if bound.small:
            expected, verdict = probe(thinned)
            return _Trial(thinned, expected, 0.0 if all((*bound, *verdict)) else tolerance)
    return _Trial(inputs, outcome(reference.quickest(inputs), signature, inputs), tolerance)
