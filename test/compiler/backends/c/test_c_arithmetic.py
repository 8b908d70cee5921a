"""Every arith and math op as C, on scalars and on ragged vectors of edge values, against the interpreter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from differential import FLOATS, INTEGERS, Pair
from sampling import sample

from gemmc.dialects.core.builder import FLOAT_PREDICATES, INTEGER_PREDICATES
from gemmc.runtime.dtypes import dtype

LANES = 7
EXTREMES = ("minimumf", "maximumf", "minnumf", "maxnumf")
EXACT_MATH = ("absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt")
ROUNDED_MATH = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "erf", "exp", "exp2", "expm1"),
    *("log", "log10", "log1p", "log2", "rsqrt", "sin", "sinh", "tan", "tanh"),
)


def bits(element: str) -> int:
    return 1 if element == "i1" else 8 * dtype(element).itemsize


def edges(element: str) -> Any:
    if element == "i1":
        return np.array([False, True])
    if element in INTEGERS:
        limits = np.iinfo(dtype(element))
        # Each of these lies just above a tie of a half, and falls on the tie if it is rounded twice.
        near_ties = [2**30 + 2**22 + 1, 2**62 + 2**54 + 1, -(2**62 + 2**54 + 1), 2049, 257]
        values = [0, 1, -1, 2, -2, 3, 7, -7, 8, 16, 31, 32, 64, 100, limits.min, limits.min + 1, limits.max, *near_ties]
        return np.array([value for value in values if limits.min <= value <= limits.max], dtype(element))
    info = ml_dtypes.finfo(dtype(element))
    sizes = [0, 0.5, 1, 1 + float(info.eps), 1.5, 2.5, 100.7, info.smallest_subnormal, info.tiny, info.max, np.inf]
    near_ties = [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 2**-25, 1.5 * 2**-24, 65519.9]
    sizes += [2.0**n for n in (7, 8, 31, 32, 63, 64)]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *near_ties, *(sign * float(n) for n in sizes for sign in (1, -1))]).astype(info.dtype)


@dataclass
class Case:
    """`line` computes %r, or %r0 and %r1, from %x0, %x1 and so on. X0 and R0 stand for their types."""

    line: str
    inputs: Sequence[str]
    results: Sequence[str]
    defined: Callable[..., Any] = lambda *values: True
    tolerance: float = 0
    scalars: bool = True

    def function(self, name: str) -> str:
        """It applies the op to each element, and again to each vector of them."""
        arguments = ", ".join(f"%a{at}: memref<?x{element}>" for at, element in enumerate(self.inputs))
        loops = [self._loop("v", LANES), *([self._loop("s", 1)] if self.scalars else [])]
        outputs = [(f"%{kind}{at}", element) for kind in "vs"[: len(loops)] for at, element in enumerate(self.results)]
        types = ", ".join(f"memref<?x{element}>" for _, element in outputs)
        allocations = "\n".join(f"{output} = memref.alloc(%n) : memref<?x{element}>" for output, element in outputs)
        return f"""func.func @{name}({arguments}) -> ({types}) {{
            %n = memref.dim %a0, %c0 : memref<?x{self.inputs[0]}>
            {allocations}
            {" ".join(loops)}
            return {", ".join(output for output, _ in outputs)} : {types}
        }}""".replace("%n =", "%c0 = arith.constant 0 : index\n%n =")

    def _loop(self, kind: str, lanes: int) -> str:
        def typed(element: str) -> str:
            return element if lanes == 1 else f"vector<{lanes}x{element}>"

        def access(element: str) -> str:
            return f"memref<?x{element}>" + (f", {typed(element)}" if lanes > 1 else "")

        dialect, line = "memref" if lanes == 1 else "vector", self.line
        for letter, elements in (("X", self.inputs), ("R", self.results)):
            for at, element in enumerate(elements):
                line = line.replace(f"{letter}{at}", typed(element))
        loads = [f"%x{at} = {dialect}.load %a{at}[%i] : {access(element)}" for at, element in enumerate(self.inputs)]
        stores = [f"{dialect}.store %r{at}, %{kind}{at}[%i] : {access(e)}" for at, e in enumerate(self.results)]
        results = ", ".join(f"%r{at}" for at in range(len(self.results)))
        return "\n".join([f"affine.for %i = 0 to %n step {lanes} {{", *loads, f"{results} = {line}", *stores, "}"])

    def arguments(self) -> list[Any]:
        lists = [edges(element)[:: 1 if len(self.inputs) < 3 or element == "i1" else 3] for element in self.inputs]
        columns = [grid.ravel() for grid in np.meshgrid(*lists)]
        with np.errstate(all="ignore"):
            kept = np.broadcast_to(self.defined(*columns), columns[0].shape)
        return [np.resize(column[kept], -(-kept.sum() // LANES) * LANES) for column in columns]


def uniform(name: str, element: str, count: int, **options: Any) -> Case:
    return Case(f"{name} {', '.join(f'%x{at}' for at in range(count))} : X0", [element] * count, [element], **options)


def float_cases(element: str) -> Iterator[Case]:
    close = 4 * float(ml_dtypes.finfo(dtype(element)).eps)

    def normal(*values: Any) -> Any:
        """Libraries differ in the last bit, which is all that a subnormal result has."""
        return np.all([(value == 0) | ~(abs(value) <= ml_dtypes.finfo(value.dtype).tiny) for value in values], axis=0)

    for name in ("addf", "subf", "mulf", "divf", "remf", *EXTREMES):
        yield uniform(f"arith.{name}", element, 2)
    yield uniform("arith.negf", element, 1)
    yield uniform("math.copysign", element, 2)
    yield uniform("math.fma", element, 3)
    yield from (uniform(f"math.{name}", element, 1) for name in EXACT_MATH)
    yield from (uniform(f"math.{name}", element, 1, defined=normal, tolerance=close) for name in ROUNDED_MATH)
    yield from (uniform(f"math.{name}", element, 2, defined=normal, tolerance=close) for name in ("powf", "atan2"))
    yield Case("math.fpowi %x0, %x1 : X0, X1", [element, "i32"], [element], tolerance=close)
    yield from (Case(f"arith.cmpf {name}, %x0, %x1 : X0", [element] * 2, ["i1"]) for name in FLOAT_PREDICATES)


def integer_cases(element: str) -> Iterator[Case]:
    for name in ("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"):
        yield uniform(f"arith.{name}", element, 2)
    for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui"):
        yield uniform(f"arith.{name}", element, 2, defined=lambda a, b: b != 0)
    for name in ("shli", "shrsi", "shrui"):
        yield uniform(f"arith.{name}", element, 2)
    yield from (uniform(f"math.{name}", element, 1) for name in ("absi", "ctlz", "cttz", "ctpop"))
    yield from (Case(f"arith.cmpi {name}, %x0, %x1 : X0", [element] * 2, ["i1"]) for name in INTEGER_PREDICATES)
    if element != "index":
        yield uniform("math.ipowi", element, 2, defined=lambda a, b: (a != 0) | (b.astype(bool) == 0))
        yield Case("arith.addui_extended %x0, %x1 : X0, R1", [element] * 2, [element, "i1"])
        for name in ("mulsi_extended", "mului_extended"):
            yield Case(f"arith.{name} %x0, %x1 : X0", [element] * 2, [element] * 2)


def cast_cases(source: str) -> Iterator[Case]:
    for result in (*FLOATS, *INTEGERS):
        growth, floats = bits(result) - bits(source), (source in FLOATS, result in FLOATS)
        if "index" in (source, result):
            names = ["index_cast", "index_castui"] if source != result and not any(floats) else []
        elif all(floats):
            names = ["extf"] if growth > 0 else ["truncf"] if growth < 0 else []
        elif floats[0]:
            names = ["fptosi", "fptoui"]
        elif floats[1]:
            names = ["sitofp", "uitofp"]
        else:
            names = ["extsi", "extui"] if growth > 0 else ["trunci"] if growth < 0 else []
        if not growth and source != result and "index" not in (source, result):
            names.append("bitcast")
        for name in names:
            yield Case(f"arith.{name} %x0 : X0 to R0", [source], [result])


@pytest.mark.parametrize("element", sample(["f32", "f64", "f16", "bf16", "i16", "i32", "i8", "i1", "i64", "index"], 3))
def test_every_op(element: str) -> None:
    cases = [*(float_cases if element in FLOATS else integer_cases)(element), *cast_cases(element)]
    cases.append(Case("arith.select %x0, %x1, %x2 : X0, X1", ["i1", element, element], [element]))
    names = [f"{case.line.split()[0].replace('.', '_')}_{at}" for at, case in enumerate(cases)]
    pair = Pair("\n".join(map(Case.function, cases, names)))
    for case, name in zip(cases, names, strict=True):
        pair.agree(name, *case.arguments(), tolerance=case.tolerance)


def spelled(value: Any) -> str:
    if value.dtype.kind in "bi":
        return str(value).lower()
    return f"0x{int(value.view(f'u{value.itemsize}')):0{2 * value.itemsize}X}"


def test_constants_keep_their_values() -> None:
    functions = []
    for element in (*FLOATS, *INTEGERS):
        words = list(map(spelled, edges(element)))
        shape, dense = f"{len(words)}x{element}", f"dense<[{', '.join(words)}]>"
        suffix = "" if element == "i1" else f" : {element}"
        scalars = "\n".join(f"%s{at} = arith.constant {word}{suffix}" for at, word in enumerate(words))
        types = f"tensor<{shape}>, vector<{shape}>, tensor<{shape}>, tensor<1500x{element}>, vector<3x{element}>"
        functions.append(f"""func.func @{element}_() -> ({types}) {{
            {scalars}
            %s = tensor.from_elements {", ".join(f"%s{at}" for at in range(len(words)))} : tensor<{shape}>
            %v = arith.constant {dense} : vector<{shape}>
            %t = arith.constant {dense} : tensor<{shape}>
            %large = arith.constant dense<{words[-1]}> : tensor<1500x{element}>
            %splat = arith.constant dense<{words[1]}> : vector<3x{element}>
            return %s, %v, %t, %large, %splat : {types}
        }}""")
    pair = Pair("\n".join(functions))
    for name in pair.c:
        pair.agree(name)


def test_extremes_against_constants() -> None:
    count, functions = len(edges("f32")), []
    for at, (name, bound) in enumerate(product(EXTREMES, ("0.0", "-0.0", "1.5", "0x7FC00000"))):
        type = f"vector<{count}xf32>"
        functions.append(f"""func.func @f{at}(%x: {type}) -> ({type}, {type}) {{
            %c = arith.constant {bound} : f32
            %b = vector.broadcast %c : f32 to {type}
            %left = arith.{name} %x, %b : {type}
            %right = arith.{name} %b, %x : {type}
            return %left, %right : {type}, {type}
        }}""")
    pair = Pair("\n".join(functions))
    for name in pair.c:
        pair.agree(name, edges("f32"))


def test_halves_convert_and_fuse_with_one_rounding() -> None:
    def function(element: str) -> str:
        type = f"tensor<?x{element}>"
        return f"""func.func @{element}_(%a: {type}, %b: {type}, %c: {type}) -> (tensor<?xf32>, {type}, {type}) {{
            %wide = arith.extf %a : {type} to tensor<?xf32>
            %product = arith.mulf %a, %b : {type}
            %fused = math.fma %a, %b, %c : {type}
            return %wide, %product, %fused : tensor<?xf32>, {type}, {type}
        }}"""

    pair, every = Pair(function("f16") + function("bf16")), np.arange(1 << 16, dtype=np.uint16)
    for element in ("f16", "bf16"):
        values = every.view(dtype(element))
        pair.agree(f"{element}_", values, np.full_like(values, 1.5), np.random.default_rng(0).permutation(values))
