"""A function with its inputs and what the interpreter makes of them: what `bench` and `tune` check and time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.module import Function, compile
from gemmc.compiler.tools.exact import differing, is_float, tolerance
from gemmc.compiler.tools.inputs import make_inputs
from gemmc.compiler.tools.machine import work_of
from gemmc.dialects import parse
from gemmc.errors import Error, Source
from gemmc.runtime.arguments import describe, laid_out
from gemmc.runtime.dtypes import Array


class WrongResult(Error):
    """Compiled code and the interpreter disagree."""


class Subject:
    def __init__(
        self, source: Source, name: str | None, given: Sequence[object], threads: int | None, backend: str = "c"
    ) -> None:
        self.function = compile(source, backend, threads).entry(name)
        self.name = self.function.signature.name
        if getattr(self.function.backend, "prints", False):
            raise Error("the module prints, so it cannot be timed; remove its prints and return the values")
        self.inputs = make_inputs(self.function.signature, given)
        self.module = parse(source)
        self.work = work_of(self.module, self.name, self.inputs)
        self._tolerance = _tolerance(self.module, [*self.inputs, *self.work.values])

    def checked_call(self, function: Function) -> partial[Any]:
        """A call to time, of a build of the function that has just given the right values. It allocates no result."""
        specs, results = function.signature.arguments, function.signature.results
        inputs = [laid_out(array, spec, copy=spec.written) for array, spec in zip(self.inputs, specs, strict=True)]
        returned = function(*inputs)
        values = list(map(np.asarray, returned if len(results) > 1 else [returned] * len(results)))
        self.check([*values, *(array for array, spec in zip(inputs, specs, strict=True) if spec.written)])
        if len(results) == 1 and results[0].kind == "tensor":
            return partial(function, *inputs, out=returned)
        return partial(function, *inputs)

    def check(self, values: Sequence[Array]) -> None:
        for number, (found, wanted) in enumerate(zip(values, self.work.values, strict=True)):
            what = f"value {number} of @{self.name}"
            if found.shape != wanted.shape:
                raise WrongResult(f"{what} is {describe(found)}, but the interpreter gives {describe(wanted)}")
            if (differs := differing(wanted, found, self._tolerance)).any():
                at = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
                raise WrongResult(
                    f"{what} is {found[at]} at {list(at)}, but the interpreter gives {wanted[at]}; "
                    "`gemmc verify` finds the step that changes it"
                )


def _tolerance(module: Operation, arrays: Sequence[Array]) -> float:
    """Zero if small whole numbers go in and come out. Otherwise a sum may round differently in another order."""
    relative, floats = tolerance(module), [array for array in arrays if is_float(array.dtype)]
    small = all(float(np.abs(array).max(initial=0)) * relative**2 < 0.5 for array in floats)
    return 0 if small and all((array == np.rint(array)).all() for array in floats) else relative
