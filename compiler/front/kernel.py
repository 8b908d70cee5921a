"""`gemmc.kernel`: index notation as a function of arrays."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.front.notation_ir", "gemmc.runtime.cuda.card"]

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gemmc.compiler.front.generated import Generated
from gemmc.compiler.front.notation import Access, Program
from gemmc.compiler.front.notation_ir import kernel_module
from gemmc.compiler.front.notation_types import Type, Types, check_range, number_type
from gemmc.compiler.module import Function, compile
from gemmc.errors import Error, ShapeError, Source
from gemmc.runtime.arguments import view
from gemmc.runtime.cuda.arrays import is_on_gpu, on_gpu, stand_in
from gemmc.runtime.cuda.card import card
from gemmc.runtime.dtypes import ELEMENTS, element_of


def kernel(text: str, backend: str | None = None) -> Notation:
    """Read statements such as `y[m, n] = relu(sum[k](x[m, k] * w[k, n]) + b[n])`. Call the result with x, w and b."""
    if not isinstance(text, str):
        raise Error(f"a kernel is written as a string, not as a {type(text).__name__}")
    return Notation(text, backend)


class Notation:
    """Takes its `inputs` by keyword, and gives its `results`: one array, or a tuple of several.

    It compiles once for each mix of element types. `out=` receives the result, or as a tuple the results.
    """

    def __init__(self, text: str, backend: str | None) -> None:
        self._source, self._backend = Source(text, "<kernel>"), backend
        with self._refusing():
            self._program = Program(self._source)
        self.inputs, self.results = tuple(self._program.inputs), tuple(self._program.results)
        self._compiled: dict[tuple[object, ...], tuple[Function, Sequence[tuple[Access, str]]]] = {}

    def __call__(self, /, *positional: object, out: object = None, **given: Any) -> Any:
        if positional:
            raise Error(f"a kernel takes its inputs by keyword: {', '.join(f'{name}=' for name in self.inputs)}")
        key = (*given, *[value.dtype if type(value) is np.ndarray else type(value) for value in given.values()])
        if found := self._compiled.get(key):
            values = given
        elif self._backend in (None, "cuda") and any(map(is_on_gpu, given.values())):
            values, found = given, self._for_gpu(given)
        else:
            values = self._admit(given)
            if any(values[name] is not value for name, value in given.items()):
                return self(out=out, **values)
            found = self._compiled[key] = self._compile(values, "c" if self._backend is None else self._backend)
        function, narrowed = found
        try:
            for (name, _, place), element in narrowed:
                check_range(values[name], element, name, place)
            return function(*[values[name] for name in self.inputs], out=out)
        except Error as error:
            self._admit(_stand_ins(values))  # The compiled code checks ranks and sizes too, but knows no names.
            error.source = error.source or self._source
            raise

    def mlir(self, /, **given: object) -> str:
        """The IR for inputs of these types: a function @kernel that takes the `inputs` in order."""
        return self._generated(self._types(self._admit(given))).text

    def __reduce__(self) -> tuple[Any, ...]:
        return Notation, (self._source.text, self._backend)

    def __repr__(self) -> str:
        return f"gemmc.kernel({self._source.text!r}, backend={self._backend!r})"

    def _for_gpu(self, given: Mapping[str, object]) -> tuple[Function, Sequence[tuple[Access, str]]]:
        values = self._admit(_stand_ins(given))
        if (key := (None, *(getattr(value, "dtype", type(value)) for value in values.values()))) not in self._compiled:
            with card(next(array.card for array in map(on_gpu, given.values()) if array)):
                self._compiled[key] = self._compile(values, "cuda")
        return self._compiled[key]

    def _compile(self, values: Mapping[str, Any], backend: str) -> tuple[Function, Sequence[tuple[Access, str]]]:
        types = self._types(values)
        return compile(self._generated(types), backend)["kernel"], types.narrowed

    def _generated(self, types: Types) -> Source:
        def build() -> Any:
            with self._refusing():
                return kernel_module(self._program, types)

        return Generated((self._source.text, types.arrays), build)

    def _types(self, values: Mapping[str, Any]) -> Types:
        types = {
            name: Type(element_of(value.dtype)) if isinstance(value, np.ndarray) else number_type(value)
            for name, value in values.items()
        }
        with self._refusing():
            return Types(self._program, types)

    def _admit(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Each input as an ndarray or a Python number, once all ranks and sizes agree."""
        if unknown := [name for name in given if name not in self.inputs]:
            raise Error(f"the kernel has no input {unknown[0]}; it takes {', '.join(self.inputs) or 'none'}") from None
        with self._refusing():
            values = {name: _value(access, given) for name, access in self._program.inputs.items()}
            for index in self._program.indices:
                sizes = [values[array].shape[dim] for array, dim in (use.origin for use in index.uses)]
                for use, size in zip(index.uses, sizes, strict=True):
                    if size != sizes[0]:
                        one, other = (f"in {each.array} (dimension {each.dim})" for each in (index.uses[0], use))
                        problem = f"the index {index.name} has size {sizes[0]} {one}, but {size} {other}"
                        raise ShapeError(f"{problem}; make them equal", use.place)
        return values

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            with self._source.quoted_in_errors():
                yield
        except Error as error:
            raise error from None


def _stand_ins(given: Mapping[str, object]) -> dict[str, object]:
    return {name: stand_in(array.elements) if (array := on_gpu(value)) else value for name, value in given.items()}


def _value(access: Access, given: Mapping[str, object]) -> Any:
    name, indices, place = access
    if name not in given:
        raise Error(f"the input {name} is missing; pass it as {name}=", place)
    value: Any = given[name] if type(given[name]) in (bool, int, float) else view(given[name], name)
    if isinstance(value, np.ndarray) and element_of(value.dtype) not in ELEMENTS:
        raise Error(f"{name} holds {value.dtype}; convert it to floats or signed integers with astype", place)
    if np.ndim(value) != len(indices):
        raise ShapeError(f"{name} has {len(indices)} index(es), but its value has shape {np.shape(value)}", place)
    return value
