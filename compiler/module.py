"""`gemmc.compile`, and the module and function objects that it gives. A cached kernel loads without xDSL."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.backends.cuda.build",
    "gemmc.dialects",
    "gemmc.runtime.cuda.resident",
    "gemmc.runtime.cuda.kernel",
    "xdsl.dialects.builtin",
]

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from gemmc.compiler.backends import BACKENDS
from gemmc.compiler.backends.c.build import native
from gemmc.compiler.backends.cuda.build import on_card, simulated
from gemmc.compiler.backends.interpreter import interpreted
from gemmc.compiler.backends.program import Binding, Program
from gemmc.dialects import to_text
from gemmc.errors import Error, Source
from gemmc.forks import delaying_forks
from gemmc.runtime import arguments
from gemmc.runtime.cpu.dispatch import Dispatcher
from gemmc.runtime.cpu.native import Kernel
from gemmc.runtime.cuda.kernel import GpuKernel
from gemmc.runtime.cuda.resident import taking_gpu_arrays
from gemmc.runtime.dtypes import Array
from gemmc.runtime.signature import Signature
from gemmc.target import check_threads

type Compilable = "str | os.PathLike[str] | Source | ModuleOp"


def compile(
    source: Compilable,
    backend: str = "c",
    threads: int | None = None,
    hazards: str = "error",
) -> Module:
    """Compile MLIR text, the file at a Path, or an xDSL module, which is left as it is."""
    if backend not in BACKENDS:
        raise Error(f"unknown back end {backend!r}; choose {' or '.join(BACKENDS)}")
    if hazards != "error" and backend != "cuda-sim":
        raise Error(f"only the back end 'cuda-sim' looks for hazards, so {backend!r} takes no mode {hazards!r}")
    if threads is not None:
        check_threads(threads)
    return Module(Recipe(as_source(source), backend, threads, hazards))


def as_source(source: object) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, os.PathLike):
        return Source.read(Path(source))
    if isinstance(source, str):
        if source.endswith(".mlir") and "\n" not in source:
            raise Error(f"a string is read as MLIR text; to compile the file, pass Path({source!r})")
        return Source.of(source.removeprefix("\ufeff"))
    if getattr(source, "name", None) != "builtin.module":
        raise Error(f"cannot compile a {type(source).__name__}; pass MLIR text, a Path or an xDSL ModuleOp")
    return Source.of(to_text(source), "<module>")  # type: ignore[arg-type]


@dataclass(frozen=True)
class Recipe:
    """All that is needed to compile a module again, on any machine."""

    source: Source
    backend: str
    threads: int | None
    hazards: str = "error"
    arch: str | None = None
    """The card that the simulator stands for."""

    def build(self, binding: Binding | None = None) -> Program:
        with self.source.quoted_in_errors(), delaying_forks():
            match self.backend:
                case "c":
                    return native(self.source, self.threads, binding)
                case "cuda":
                    return on_card(self.source)
                case "cuda-sim":
                    return simulated(self.source, self.hazards, self.arch)
                case _:
                    return interpreted(self.source)


class Module(Mapping[str, "Function"]):
    """The compiled functions, by name."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._program = recipe, recipe.build()
        self._functions: dict[str, Function] = {}

    def __getitem__(self, name: str) -> Function:
        if name not in self._program:
            raise Error(f"there is no function @{name}; the module has {self._listed(self._program)}")
        if name not in self._functions:
            self._functions[name] = Function(self._recipe, *self._program[name])
        return self._functions[name]

    def __contains__(self, name: object) -> bool:
        return name in self._program

    def __iter__(self) -> Iterator[str]:
        return iter(self._program)

    def __len__(self) -> int:
        return len(self._program)

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._recipe,)

    def entry(self, name: str | None = None) -> Function:
        """The named function, or else @main, or else the only public one."""
        public = [name for name, (signature, _) in self._program.items() if signature.public]
        if name is None and "main" not in self and len(public) != 1:
            raise Error(f"the module has no @main, and its public functions are {self._listed(public)}; name one")
        return self[name if name is not None else "main" if "main" in self else public[0]]

    @staticmethod
    def _listed(names: Any) -> str:
        return ", ".join(f"@{name}" for name in names) or "none"


class Function(partial[Any]):
    """Call it with NumPy arrays and numbers. `out=` receives the result, or as a tuple the results.

    It is a `partial` so that a call reaches the dispatcher without running any Python.
    """

    __slots__ = ("_bound", "_recipe", "_whole", "backend", "signature")
    _bound: Mapping[int, Array]
    _recipe: Recipe
    _whole: Signature
    backend: arguments.Backend
    signature: Signature

    def __new__(
        cls, recipe: Recipe, whole: Signature, backend: arguments.Backend, bound: Mapping[int, Array] = {}
    ) -> Function:
        signature, kernel, fixed = whole.without(bound) if bound else whole, backend, dict(bound)
        if bound and isinstance(backend, Kernel) and not backend.stateful:
            _, kernel = recipe.build(Binding(whole.name, [(at, array.shape) for at, array in bound.items()]))[
                whole.name
            ]
            assert isinstance(kernel, Kernel)
            kernel = replace(kernel, bound=list(bound.values()))
        elif bound and isinstance(backend, GpuKernel) and backend.on_device:
            arrays = {at: array for at, array in bound.items() if whole.arguments[at].is_array}
            kernel = backend.bind(arrays) if arrays else backend
            others = [at for at in range(len(whole.arguments)) if at not in arrays]
            fixed = {others.index(at): number for at, number in bound.items() if at not in arrays}

        def run(given: Sequence[Array], offers: Sequence[Array | None]) -> Sequence[Any]:
            free = iter(given)
            return kernel([fixed[at] if at in fixed else next(free) for at in range(len(given) + len(fixed))], offers)

        def general(*given: object, out: object = None, **unknown: object) -> Any:
            if unknown:
                raise Error(f"@{signature.name} takes its arguments by position, and no '{next(iter(unknown))}'")
            with recipe.source.quoted_in_errors():
                return arguments.call(signature, run, given, out)

        dispatcher = Dispatcher(general, isinstance(kernel, Kernel))
        if recipe.backend == "cuda":
            dispatcher = Dispatcher(taking_gpu_arrays(general, kernel, fixed), native=False)
        if isinstance(kernel, Kernel):
            dispatcher.add(kernel, fixed)
        self = super().__new__(cls, dispatcher.call)
        self._bound, self._recipe, self._whole, self.backend, self.signature = bound, recipe, whole, backend, signature
        return self

    def bind(self, values: Mapping[int, object]) -> Function:
        """A function of the other arguments. These, by position, are copied now and packed once for the kernel."""
        whole, bound = self._whole, dict(self._bound)
        free = [at for at in range(len(whole.arguments)) if at not in bound]
        if not isinstance(values, Mapping):
            raise Error(f"bind takes a dictionary from positions to values, not a {type(values).__name__}")
        for position, value in values.items():
            if position not in range(len(free)):
                raise Error(f"@{whole.name} has {len(free)} argument(s), counted from 0, so none is {position!r}")
            spec, what = whole.arguments[free[position]], f"argument {position} of @{whole.name}"
            if spec.written:
                raise Error(f"{what} is written to, so it cannot be bound; pass it in each call")
            bound[free[position]] = arguments.laid_out(arguments.admit(value, spec, what), spec, copy=True)
        return Function(self._recipe, whole, self.backend, dict(sorted(bound.items())))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._recipe, self._whole.name, self._bound)

    def __repr__(self) -> str:
        given, results = (", ".join(map(str, specs)) for specs in (self.signature.arguments, self.signature.results))
        return f"<gemmc function @{self.signature.name}({given}) -> ({results})>"


def compile_bound(source: Source, name: str, bound: Mapping[int, Array], threads: int | None = None) -> Function:
    """As `compile(source)[name].bind(bound)` on the CPU, without first compiling the function as it stands.

    The arrays are not copied, and must be row-major, in the order of their positions, and of the function's types.
    """
    recipe = Recipe(source, "c", threads)
    binding = Binding(name, [(at, array.shape) for at, array in bound.items()]) if bound else None
    return Function(recipe, *recipe.build(binding)[name], bound)


def _restore(recipe: Recipe, name: str, bound: Mapping[int, Array]) -> Function:
    return Module(recipe)[name].bind(bound)
