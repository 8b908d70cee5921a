"""Arrays as text, such as `2x3xf32=[1 2 3][4 5 6]`, and as .npy files. The grammar is in values.lark."""

from __future__ import annotations

__lazy_modules__ = ["lark"]

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from lark import Lark, UnexpectedInput

from gemmc.errors import Error
from gemmc.limits import MAX_RANK
from gemmc.runtime import dtypes
from gemmc.runtime.dtypes import Array

MAX_ELEMENTS = 1 << 30
_EXAMPLE = "write a value like 2x3xf32=[1 2 3][4 5 6], 2x3xf32=1, 7 or @file.npy"
_TRUTHS = {"true": "1", "false": "0"}


def rounded_to_odd(nearest: Any, error: Any) -> Any:
    """Of the two floats around `nearest + error`, the odd one. Narrowing that rounds as the exact sum would."""
    even = np.asarray(nearest).view(f"u{nearest.itemsize}") % 2 == 0
    towards = np.copysign(np.inf, error).astype(nearest.dtype)
    return np.where(even & (abs(error) > 0) & np.isfinite(nearest), np.nextafter(nearest, towards), nearest)[()]


def rounded(value: Any, dtype: np.dtype[Any]) -> Any:
    """Floats as another float type, rounded once. Left to itself, ml_dtypes rounds to f32 first."""
    if dtype.itemsize <= 2 and value.dtype != np.float32:
        value = value.astype(np.float64)
        value = rounded_to_odd(single := value.astype(np.float32), value - single)
    return value.astype(dtype)


def parse_value(text: str, element: str | None = None) -> Array:
    """The array that `text` spells or names. `element` is the type of a bare scalar, and of a file of raw bytes."""
    if text.lstrip().startswith("@"):
        return _load(Path(text.lstrip()[1:]), element)
    try:
        return _read(text, element)
    except Error as error:
        raise Error(f"cannot read the value '{_excerpt(text)}': {error.message}") from None


def _excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 60 else f"{line[:57]}..."


@cache
def _parser() -> Lark:
    return Lark(Path(__file__).with_suffix(".lark").read_text("utf-8"), start="value", parser="lalr")


def _column(token: Any) -> str:
    return f"line {token.line}, column {token.column}" if token.line > 1 else f"column {token.column}"


def _read(text: str, element: str | None) -> Array:
    try:
        items: list[Any] = _parser().parse(text).children
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", None) == "$END":
            raise Error(f"a ']' is missing at column {len(text.rstrip()) + 1}") from None
        found = re.findall(r"[^\s,\[\]]+|.", text[error.pos_in_stream :])[0]
        raise Error(f"unexpected {_excerpt(found)!r} at {_column(error)}; {_EXAMPLE}") from None
    if items and getattr(items[0], "type", None) in ("TYPE", "SHAPE"):
        sizes, element = _type(items.pop(0))
    elif not items:
        raise Error(f"it is empty; {_EXAMPLE}")
    elif len(items) != 1 or not isinstance(items[0], str):
        raise Error(f"only a single number can do without a shape and a type; {_EXAMPLE}")
    elif element is None:
        raise Error(f"its type is unknown; put one first, as in f32={items[0]}")
    else:
        sizes = ()
    dtype, count = dtypes.dtype(_signless(element)), math.prod(sizes)
    if all(isinstance(item, str) for item in items):
        if len(items) not in (0, 1, count):
            raise Error(f"it has {len(items)} numbers, but its shape needs {count}, or 1 to repeat")
    else:
        items = _flattened(items, sizes)
    with np.errstate(all="ignore"):
        flat = _integers(items, element) if _signless(element).startswith("i") else _floats(items, element)
    try:
        if not items:
            return np.zeros(sizes, dtype)
        return flat.reshape(sizes) if len(flat) == count else np.full(sizes, flat[0], dtype)
    except MemoryError:
        raise Error(f"there is not enough memory for {count} elements; use a smaller shape") from None


def _signless(element: str) -> str:
    """IREE's si32 and ui32 are both i32 to a program, whose ops say how to read the bits."""
    return re.sub(r"^[su](?=i(4|8|16|32|64)$)", "", element)


def _type(text: str) -> tuple[tuple[int, ...], str]:
    if not (match := re.fullmatch(r"((?:[0-9]+x)*)([A-Za-z]\w*)", text)):
        raise Error(f"'{_excerpt(text)}' at {_column(text)} is not a shape and a type, such as 2x3xf32")
    sizes = [Decimal(size) for size in match[1].split("x")[:-1]]
    if len(sizes) > MAX_RANK or math.prod(float(size) or 1 for size in sizes) > MAX_ELEMENTS:
        raise Error(f"its shape is too large; the limits are {MAX_ELEMENTS} elements and {MAX_RANK} dimensions")
    return tuple(map(int, sizes)), match[2]


def _flattened(items: Sequence[Any], sizes: Sequence[int]) -> list[Any]:
    """The numbers in nested rows. The outermost brackets are optional."""
    depth, first = 0, items
    while first and not isinstance(first[0], str):
        depth, first = depth + 1, first[0].children[1:]
    if len(items) == 1 and depth and (depth >= len(sizes) or (not first and sizes[0] != 1)):
        items = items[0].children[1:]
    rows: list[tuple[str, Sequence[Any]]] = [("it", items)]
    for dim, size in enumerate(sizes or (1,)):
        innermost = dim >= len(sizes) - 1
        for name, row in rows:
            if (odd := next((item for item in row if isinstance(item, str) != innermost), None)) is not None:
                found, wanted = (odd.children[0], "a number") if innermost else (odd, "a row in brackets")
                raise Error(f"'{_excerpt(found)}' at {_column(found)} stands where its shape needs {wanted}")
            if len(row) != size:
                what = "number(s)" if innermost else "row(s)"
                raise Error(f"{name} has {len(row)} {what}, but dimension {dim} of its shape is {size}")
        if not innermost:
            rows = [(f"the row at {_column(row.children[0])}", row.children[1:]) for _, outer in rows for row in outer]
    return [number for _, row in rows for number in row]


def _exact(token: str) -> Decimal:
    try:
        return Decimal(_TRUTHS.get(token.lower(), token))
    except InvalidOperation:
        raise Error(f"the exponent of {_excerpt(token)} at {_column(token)} is too large") from None


def _integers(tokens: Sequence[str], element: str) -> Array:
    width = 64 if element == "index" else int(element.lstrip("siu"))
    least = 0 if element == "i1" or element.startswith("u") else -(2 ** (width - 1))
    most = least + 2**width - 1
    numbers = list(map(_exact, tokens))
    for token, number in zip(tokens, numbers, strict=True):
        if not number.is_finite() or number != number.to_integral_value():
            raise Error(f"{_excerpt(token)} at {_column(token)} is not a whole number, as {element} needs")
        if not least <= number <= most:
            raise Error(f"{_excerpt(token)} at {_column(token)} is out of range: {element} holds {least} to {most}")
    wide = np.array(list(map(int, numbers)), np.int64 if least else np.uint64)
    return wide.astype(dtypes.dtype(_signless(element)))


def _floats(tokens: Sequence[str], element: str) -> Array:
    dtype, numbers = dtypes.dtype(element), list(map(_exact, tokens))
    result = np.array(list(map(float, numbers)), np.float64)
    if dtype != np.float64:
        errors = [float(number.compare(Decimal(near))) for number, near in zip(numbers, result.tolist(), strict=True)]
        result = rounded(rounded_to_odd(result, np.array(errors)), dtype)
    for position in np.flatnonzero(~np.isfinite(result)).tolist():
        number, token = numbers[position], tokens[position]
        if number.is_finite() or (number.is_infinite() and np.isnan(result[position])):
            instead = abs(float(result[position]))  # Most f8 types have no infinity.
            raise Error(
                f"{_excerpt(token)} at {_column(token)} is out of range for {element}; write {instead} if you mean it"
            )
    return result


def _is_integer(number: Any) -> bool:
    return number.dtype.kind == "u" or dtypes.element_of(number.dtype).startswith("i")


def printf_text(number: Any) -> str:
    """A NumPy scalar as C's %d or %g shows it."""
    if _is_integer(number):
        return str(int(number))
    return "-nan" if np.isnan(number) and np.signbit(number) else f"{float(number):g}"


def format_value(value: object, number_text: Callable[[Any], str] | None = None) -> str:
    """By default, the text that `parse_value` reads back to the same bits, but for those of a NaN."""
    array = np.asarray(value)
    with np.errstate(all="ignore"):
        texts = list(map(number_text or _number_text, array.flat))
    for dim in range(array.ndim - 1, 0, -1):
        size, space = array.shape[dim], " " if dim == array.ndim - 1 else ""
        texts = [f"[{space.join(texts[start : start + size])}]" for start in range(0, len(texts), size or 1)]
    shape = "".join(f"{size}x" for size in array.shape)
    return f"{shape}{dtypes.element_of(array.dtype)}={(' ' if array.ndim == 1 else '').join(texts)}"


def _number_text(number: Any) -> str:
    if _is_integer(number):
        return str(int(number))
    if not isinstance(number, np.floating) and np.isfinite(number):  # NumPy knows no shortest digits for ml_dtypes.
        return _number_text(np.float64(_shortest(number)))
    if not np.isfinite(number):
        return str(float(number))
    if number == 0 or 1e-4 <= abs(float(number)) < 1e16:
        return np.format_float_positional(number, trim="-")
    return np.format_float_scientific(number, trim="-")


def _shortest(number: Any) -> float:
    exact = Decimal(float(number))
    units = (Decimal(1).scaleb(exact.adjusted() - digits) for digits in range(5))
    # Above a power of two the gaps are wider, so the digits further from zero may do where the nearest do not.
    candidates = (float(exact.quantize(unit, way)) for unit in units for way in ("ROUND_HALF_EVEN", "ROUND_UP"))
    return next(near for near in candidates if rounded(np.float64(near), number.dtype) == number)


def _load(path: Path, element: str | None) -> Array:
    try:
        with path.expanduser().open("rb") as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # NumPy reports a damaged header or a short file with exceptions of many kinds.
        reason = _excerpt(str(error)) or type(error).__name__
        raise Error(f"cannot read {path} as a .npy file of numbers ({reason}); save it again with numpy.save") from None
    is_raw = array.dtype.kind == "V" and array.dtype.names is None  # The format has no names for ml_dtypes.
    if is_raw and element and element in ("bf16", *dtypes.NARROW) and array.itemsize == dtypes.dtype(element).itemsize:
        return array.view(dtypes.dtype(element))
    if (found := dtypes.element_of(array.dtype)) not in dtypes.ELEMENTS:
        expected = f"; save it as {dtypes.dtype(element)}" if element else ""
        raise Error(f"{path} holds {found} elements, which gemmc cannot compute with{expected}")
    return np.require(array, dtypes.dtype(found), "C")


def save_value(value: object, path: Path | str) -> None:
    """Write a .npy file, under exactly this name. Types that NumPy lacks are written as raw bytes."""
    array = np.asarray(value)
    if dtypes.element_of(array.dtype) in dtypes.NARROW:
        array = array.view("V1")
    try:
        with Path(path).expanduser().open("wb") as file:
            np.save(file, array, allow_pickle=False)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from None
