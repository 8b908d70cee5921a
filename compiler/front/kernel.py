"""`gemmc.kernel`: index notation as a function of arrays."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.front.notation_ir", "gemmc.runtime.cuda.card"]

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from gemmc.compiler.front.generated import Generated
from gemmc.compiler.front.lengths import expected_size
from gemmc.compiler.front.notation import Access, Program
from gemmc.compiler.front.notation_ir import kernel_module
from gemmc.compiler.front.notation_types import Type, Types, check_range, element_of_array, number_type
from gemmc.compiler.front.products import signless
from gemmc.compiler.module import Function, compile, compile_bound
from gemmc.errors import Error, ShapeError, Source
from gemmc.limits import MAX_CALLS
from gemmc.runtime.arguments import describe, view
from gemmc.runtime.cuda.arrays import stand_in
from gemmc.runtime.cuda.card import card
from gemmc.runtime.cuda.libraries import is_on_gpu, on_gpu
from gemmc.runtime.dtypes import ELEMENTS, Array, element_of
from gemmc.runtime.tensors import like_inputs, mark_written


def kernel(text: str, backend: str | None = None) -> Notation:
    """Read statements such as `y[m, n] = relu(sum[k](x[m, k] * w[k, n]) + b[n])`. Call the result with x, w and b."""
    if not isinstance(text, str):
        raise Error(f"a kernel is written as a string, not as a {type(text).__name__}")
    return Notation(text, backend)


class _Compiled(NamedTuple):
    function: Function
    narrowed: Sequence[tuple[Access, str]]
    unsigned: Sequence[np.dtype[Any] | None]
    """If an input or a result is unsigned, the type of each result that is."""


class Notation:
    """Takes its `inputs` by keyword, and gives its `results`: one array, or a tuple of several.

    It compiles once for each mix of element types and each class of its products' sizes.
    `out=` receives the result, or as a tuple the results.
    """

    def __init__(self, text: str, backend: str | None, bound: Mapping[str, Any] = {}) -> None:
        self._source, self._backend, self._bound = Source(text, "<kernel>"), backend, bound
        with self._refusing():
            self._program = Program(self._source)
        self.inputs = tuple(name for name in self._program.inputs if name not in bound)
        self.results = tuple(self._program.results)
        self._compiled: dict[tuple[object, ...], _Compiled] = {}
        self._calls: dict[tuple[object, ...], _Compiled] = {}
        """By the names, types and shapes of the inputs."""

    def __call__(self, /, *positional: object, out: object = None, **given: Any) -> Any:
        if positional:
            raise Error(f"a kernel takes its inputs by keyword: {', '.join(f'{name}=' for name in self.inputs)}")
        key = (
            *given,
            *[(each.dtype, each.shape) if type(each) is np.ndarray else type(each) for each in given.values()],
        )
        if found := self._calls.get(key):
            values = given
        elif self._backend in (None, "cuda") and any(map(is_on_gpu, given.values())):
            values, found = given, self._for_gpu(given)
        else:
            values = self._admit(given)
            if any(values[name] is not value for name, value in given.items()):
                return like_inputs(self(out=out, **{name: values[name] for name in given}), given.values(), out)
            if len(self._calls) >= MAX_CALLS:
                self._calls.clear()
            found = self._calls[key] = self._compile(values, "c" if self._backend is None else self._backend)
        try:
            for (name, _, place), element in found.narrowed:
                check_range(values[name] if name in values else self._bound[name], element, name, place)
            arguments = [values[name] for name in self.inputs]
            return _call_signless(found, arguments, out) if found.unsigned else found.function(*arguments, out=out)
        except Error as error:
            self._admit(_stand_ins(given))  # The compiled code checks ranks and sizes too, but knows no names.
            error.source = error.source or self._source
            raise

    def bind(self, /, **given: object) -> Notation:
        """A kernel of the other inputs. These are copied now, and what depends on them alone is computed once."""
        self._require_known(given)
        with self._refusing():
            values = {name: _value(self._program.inputs[name], given) for name in given}
        copies = {name: _copied(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}
        return Notation(self._source.text, self._backend, {**self._bound, **copies})

    def mlir(self, /, **given: object) -> str:
        """The IR for inputs of these types: a function @kernel that takes all inputs in order, bound ones too."""
        return self._generated(self._types(self._admit(given))).text

    def __reduce__(self) -> tuple[Any, ...]:
        return Notation, (self._source.text, self._backend, self._bound)

    def __repr__(self) -> str:
        return f"gemmc.kernel({self._source.text!r}, backend={self._backend!r})"

    def _for_gpu(self, given: Mapping[str, object]) -> _Compiled:
        values = self._admit(_stand_ins(given))
        return self._compile(values, "cuda", next(array.card for array in map(on_gpu, given.values()) if array))

    def _compile(self, values: Mapping[str, Any], backend: str, on_card: int | None = None) -> _Compiled:
        expected = tuple(
            tuple(expected_size(self._program.size(index, _Shapes(values))) for index in (*each.indices, *each.reduced))
            for each in (self._program.products if backend == "c" else ())
        )
        key = (backend, expected, *(getattr(value, "dtype", type(value)) for value in values.values()))
        if key not in self._compiled:
            with nullcontext() if on_card is None else card(on_card):
                self._compiled[key] = self._build(self._types(values), expected, backend)
        return self._compiled[key]

    def _build(self, types: Types, expected: Sequence[Sequence[int]], backend: str) -> _Compiled:
        source, names = self._generated(types, expected), list(self._program.inputs)
        bound = {at: _signless(self._bound[name]) for at, name in enumerate(names) if name in self._bound}
        if backend == "c" and bound:
            numbers = {
                at: np.array(value, types.arrays[names[at]].dtype)
                for at, value in bound.items()
                if types.arrays[names[at]].weak
            }
            function = compile_bound(source, "kernel", bound | numbers)
        else:
            function = compile(source, backend)["kernel"]
            function = function.bind(bound) if bound else function
        unsigned = [types.arrays[name].dtype if types.arrays[name].element[0] == "u" else None for name in self.results]
        has_unsigned = any(types.arrays[name].element[0] == "u" for name in (*self.inputs, *self.results))
        if has_unsigned and backend == "cuda":
            raise Error("the back end cuda takes no unsigned arrays; cast them to a signed type")
        return _Compiled(function, types.narrowed, unsigned if has_unsigned else ())

    def _generated(self, types: Types, expected: Sequence[Sequence[int]] = ()) -> Source:
        def build() -> Any:
            with self._refusing():
                return kernel_module(self._program, types, expected)

        return Generated((self._source.text, types.arrays, expected), build)

    def _types(self, values: Mapping[str, Any]) -> Types:
        types = {
            name: Type(element_of_array(value.dtype)) if isinstance(value, np.ndarray) else number_type(value)
            for name, value in values.items()
        }
        with self._refusing():
            return Types(self._program, types)

    def _require_known(self, given: Mapping[str, object]) -> None:
        if unknown := [name for name in given if name not in self.inputs]:
            raise Error(f"the kernel has no input {unknown[0]}; it takes {', '.join(self.inputs) or 'none'}") from None

    def _admit(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Each input as an ndarray or a Python number, once all ranks and sizes agree."""
        self._require_known(given)
        program, given = self._program, {**given, **self._bound}
        with self._refusing():
            shapes = _Shapes(values := {name: _value(access, given) for name, access in program.inputs.items()})
            for index in program.indices:
                sizes = [program.length(use, shapes) for use in index.uses]
                for use, size in zip(index.uses, sizes, strict=True):
                    if size != sizes[0]:
                        one, other = (f"in {each.array} (dimension {each.dim})" for each in (index.uses[0], use))
                        problem = f"the index {index.name} has size {sizes[0]} {one}, but {size} {other}"
                        raise ShapeError(f"{problem}; make them equal", use.place)
            for use in program.windows:
                sizes, length = (
                    [program.size(index, shapes) for index, _ in use.subscript.terms],
                    program.length(use, shapes),
                )
                steps = ((size - 1) * stride for size, (_, stride) in zip(sizes, use.subscript.terms, strict=True))
                if all(sizes) and (last := use.subscript.offset + sum(steps)) >= length:
                    problem = f"this subscript reaches {last}, but dimension {use.dim} of {use.array} has size {length}"
                    raise ShapeError(problem, use.place)
        return values

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            with self._source.quoted_in_errors():
                yield
        except Error as error:
            raise error from None


class _Shapes(NamedTuple):
    values: Mapping[str, Any]

    def of_input(self, array: str, dim: int) -> Any:
        return self.values[array].shape[dim]

    def fewest(self, counts: Sequence[int]) -> int:
        return max(0, min(counts))


def _copied(array: Array) -> Array:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _signless(value: Any) -> Any:
    return signless(value) if isinstance(value, np.ndarray) else value


def _call_signless(compiled: _Compiled, arguments: Sequence[Any], out: Any) -> Any:
    """The IR's integers have no sign, so unsigned arrays go in and come out as their bits."""
    results = compiled.function(*map(_signless, arguments))
    several = results if isinstance(results, tuple) else (results,)
    typed = [
        result if type is None else result.view(type) for result, type in zip(several, compiled.unsigned, strict=True)
    ]
    targets = out if isinstance(out, tuple) else (out,) if out is not None else (None,) * len(typed)
    if len(targets) != len(typed):
        raise Error(f"the kernel has {len(typed)} result(s), but out has {len(targets)}")
    for at, target in ((at, target) for at, target in enumerate(targets) if target is not None):
        array = view(target, "out")
        if (array.shape, array.dtype) != (typed[at].shape, typed[at].dtype) or not array.flags.writeable:
            raise ShapeError(f"out must be a writable array of {describe(typed[at])}, not {describe(array)}")
        mark_written(target)
        array[...], typed[at] = typed[at], target
    return tuple(typed) if isinstance(results, tuple) else typed[0]


def _stand_ins(given: Mapping[str, object]) -> dict[str, object]:
    return {name: stand_in(array.elements) if (array := on_gpu(value)) else value for name, value in given.items()}


def _value(access: Access, given: Mapping[str, object]) -> Any:
    name, indices, place = access
    if name not in given:
        raise Error(f"the input {name} is missing; pass it as {name}=", place)
    value: Any = given[name] if type(given[name]) in (bool, int, float) else view(given[name], name)
    if isinstance(value, np.ndarray) and element_of(signless(value).dtype) not in ELEMENTS:
        raise Error(f"{name} holds {value.dtype}; convert it to floats or integers with astype", place)
    if np.ndim(value) != len(indices):
        raise ShapeError(f"{name} has {len(indices)} index(es), but its value has shape {np.shape(value)}", place)
    return value
