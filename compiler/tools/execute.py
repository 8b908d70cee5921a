"""Runs one stage of a program: on the interpreter if that is quick, and otherwise as C or in the simulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from functools import cached_property, partial
from io import StringIO
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.backends.interpreter import call
from gemmc.compiler.module import Function, Module, Recipe, as_source, compile
from gemmc.compiler.pipeline import make_runnable
from gemmc.compiler.signatures import signature_of
from gemmc.compiler.tools.destination import needs_gpu
from gemmc.compiler.tools.point import Point, Unknown
from gemmc.compiler.tools.stages import Stage
from gemmc.dialects import to_text
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.views import Loop
from gemmc.errors import collecting
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.expand import expand
from gemmc.passes.lowering.guard import guard
from gemmc.passes.lowering.lower_affine import lower_affine
from gemmc.passes.lowering.to_loops import convert_linalg_to_loops
from gemmc.runtime import arguments
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter import Interpreter
from gemmc.runtime.signature import Signature

QUICK = 300_000
"""How many ops the interpreter runs in a second or two."""
_SIMULATED_ELEMENTS = 100


def outcome(call: Callable[..., Any], signature: Signature, inputs: Sequence[Array]) -> dict[str, Array]:
    """What a call on copies of the inputs gives, and leaves in the arguments that `signature` says it writes."""
    copies = [array.copy() for array in inputs]
    with redirect_stdout(StringIO()):
        returned = call(*copies)
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    written = {f"argument {at}": copies[at] for at, spec in enumerate(signature.arguments) if spec.written}
    return {f"result {at}": np.asarray(result) for at, result in enumerate(results)} | written


def all_at_once(stage: Stage) -> Stage | None:
    """A copy in which no iteration of a scf.forall sees what another has written; None if there is no such loop."""
    module = stage.module.clone()
    loops = [loop for loop in map(Loop.of, ir.walk(module, "scf.forall")) if loop.inits]
    for loop in loops:
        for shared, initial in zip(loop.carried, loop.inits, strict=True):
            for use in list(shared.uses):
                if (use.operation.name, use.index) != ("tensor.parallel_insert_slice", 1):
                    use.operation.operands[use.index] = initial
    return Stage(stage.name, module, to_text(module)) if loops else None


def interpreter_of(module: Operation) -> Interpreter:
    """Of a copy, so that the module stays as it is."""
    make_runnable(module := module.clone())
    return Interpreter(module)


class Runner:
    def __init__(
        self, stage: Stage, name: str, interpreter: Interpreter | None = None, arch: str | None = None
    ) -> None:
        self.stage, self.name, self.function = stage, name, stage.function(name)
        self.signature = signature_of(self.function)
        self.needs_gpu, self._arch = bool(arch) and needs_gpu(stage.module), arch
        self._interpreter = interpreter

    def interpreted(self, *inputs: Array) -> Any:
        self._interpreter = self._interpreter or interpreter_of(self.stage.module)
        return arguments.call(self.signature, partial(call, self._interpreter, self.signature), inputs, None)

    @cached_property
    def simulated(self) -> Function:
        """The automatic schedule finishes what the steps so far have left."""
        with collecting():
            return Module(Recipe(as_source(self.stage.text), "cuda-sim", None, arch=self._arch))[self.name]

    @cached_property
    def as_loops(self) -> Function:
        """Compiled with no automatic schedule, which may be what is on trial."""
        module = self.stage.module.clone()
        lower_affine(module, [Trait.AFFINE_STATEMENT])
        for lowering in expand, guard, make_runnable, bufferize, convert_linalg_to_loops:
            lowering(module)
        return compile(to_text(module))[self.name]

    def quickest(self, inputs: Sequence[Array]) -> Callable[..., Any]:
        if self.needs_gpu:
            return self.simulated
        return self.interpreted if self.is_quick(inputs) else self.as_loops

    def is_quick(self, inputs: Sequence[Array]) -> bool:
        return self.cost(inputs) <= QUICK

    def cost(self, inputs: Sequence[Array]) -> int:
        """About how many ops the interpreter would run, or could in the time that the simulator takes."""
        if self.needs_gpu:
            return sum(array.size for array in inputs) // _SIMULATED_ELEMENTS
        callees = dict(self._functions)
        function = callees.pop(self.name)
        return _cost(function, Point.entering(function, inputs), callees)

    @cached_property
    def _functions(self) -> dict[str, Operation]:
        """With scf loops in place of affine ones."""
        module = self.stage.module
        if ir.walk(module, "affine.for"):
            lower_affine(module := module.clone(), [Trait.AFFINE_STATEMENT])
        return {ir.word(function, "sym_name"): function for function in reversed(ir.functions(module))}


def _cost(parent: Operation, point: Point, callees: dict[str, Operation]) -> int:
    total = 0
    for op in point.running(parent):
        total += 1
        with suppress(Unknown):
            if ir.is_a(op, Trait.COUNTED_LOOP):
                total += point.trips(op) * _cost(op, point, callees)
            elif op.name == "func.call" and (callee := callees.get(ir.word(op, "callee"))):
                total += _cost(callee, point, {name: each for name, each in callees.items() if each is not callee})
            elif ir.is_a(op, Trait.STRUCTURED):
                on_blas = Structured.of(op).factors and ir.bits(op.operands[-1]) > 16
                total += 10 + prod(point.extents(op)) // (1_000_000 if on_blas else 2_000)
            elif ir.is_a(op, "vector"):
                total += 3
    return total
