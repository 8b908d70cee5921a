"""CUDA C++'s words for what the C emitter says with the builtins and keywords of GNU C."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import reduce
from importlib.resources import files
from math import e, log2

from gemmc.compiler.backends.c.emitter import Shared
from gemmc.compiler.backends.c.transcendentals import ERF_FAR, ERF_NEAR, ERF_SWITCH
from gemmc.compiler.backends.c.types import Type, libm_name

_WORDS = {"__auto_type": "auto", "INT64_MIN": "(-0x7fffffffffffffff - 1)", "uintptr_t": "uint64_t"}
_TOKEN = re.compile(rf'"[^"\n]*"|\b(?:__builtin_(\w+)|_Alignas\((\d+)\)|({"|".join(_WORDS)})\b)')


def _from_bits(type: str, bits: str) -> str:
    return f"const uint{len(bits) * 4}_t bits = 0x{bits};\n{type} x;\nmemcpy(&x, &bits, sizeof x);\nreturn x;"


_BUILTINS = {  # Those that are not in math.h, or are ambiguous there: result, parameters, body.
    "inff": ("float", "", _from_bits("float", "7f800000")),
    "inf": ("double", "", _from_bits("double", "7ff0000000000000")),
    "nanf": ("float", "const char *", _from_bits("float", "7fc00000")),
    "nan": ("double", "const char *", _from_bits("double", "7ff8000000000000")),
    "prefetch": ("void", "const void *, int, int", "/* It is a hint for a CPU. */"),
    "pow": ("double", "double x, double y", "return pow(x, y);"),
    "popcountll": ("int", "uint64_t x", "int n = 0;\nfor (; x; x &= x - 1) n++;\nreturn n;"),
    "clzll": ("int", "uint64_t x", "int n = 64;\nfor (; x; x >>= 1) n--;\nreturn n;"),
    "ctzll": ("int", "uint64_t x", "int n = 64;\nfor (; x; x <<= 1) n--;\nreturn n;"),
}
_EXTREMES = {
    "lesser": "return a < b ? a : b;",
    "greater": "return a > b ? a : b;",
    # Of two zeros, the sum is -0 only if both are.
    "maximumf": "return a == 0 && b == 0 ? a + b : a > b || a != a ? a : b;",
    "minimumf": "return a == 0 && b == 0 ? -(-a - b) : a < b || a != a ? a : b;",
    "maxnumf": "return a == 0 && b == 0 ? a + b : a > b || b != b ? a : b;",
    "minnumf": "return a == 0 && b == 0 ? -(-a - b) : a < b || b != b ? a : b;",
}


def _horner(variable: str, coefficients: Iterable[float]) -> str:
    return reduce(lambda p, c: f"fmaf({p}, {variable}, {c})", (f"{c:.9g}f" for c in coefficients))


_ERF = f"""\
GEMMC_DEVICE float gemmc_erf(float x) {{
  const float size = fabsf(x), square = x * x, capped = fminf(size, 4);
  const float near = {_horner("square", ERF_NEAR)};
  const float far = {_horner("capped", (c * log2(e) for c in ERF_FAR))};
  const float large = copysignf(1 - gpu::quick_exp2(far), x), small = fmaf(near, x, x);
  return size >= {ERF_SWITCH}f ? large : small;
}}"""
"""The CPU's polynomials. CUDA's erff selects each coefficient, which takes registers that an epilogue cannot spare."""


def function(shared: Shared, name: str, type: Type, in_kernels: bool) -> str:
    """What to call in place of one of the C emitter's helpers."""
    if name in _EXTREMES:
        return shared.helper(f"{name}_{type}", type, f"{type} a, {type} b", _EXTREMES[name])
    if name == "erf" and in_kernels:
        shared.definitions["gemmc_erf"] = _ERF
        return "gemmc_erf"
    if name.startswith(("to_", "from_")):
        return f"gpu::{name}" if in_kernels else f"gemmc_{name}"
    return libm_name(name, type)


def translate(shared: Shared, text: str) -> str:
    """Respell text, and define the helpers that it then needs. String literals stay as they are."""

    def respell(token: re.Match[str]) -> str:
        builtin, alignment, word = token.groups()
        if builtin in _BUILTINS:
            return shared.helper(f"gemmc_{builtin}", *_BUILTINS[builtin])
        return f"__attribute__((aligned({alignment})))" if alignment else builtin or _WORDS.get(word, token[0])

    return _TOKEN.sub(respell, text)


def index_functions() -> str:
    """gemmc_min, gemmc_floordiv and the like, which C and CUDA share."""
    text = files("gemmc.runtime.cpu").joinpath("gemmc.h").read_text()
    return "\n".join(re.findall(r"(?m)^GEMMC_INLINE int64_t .*\}$", text))
