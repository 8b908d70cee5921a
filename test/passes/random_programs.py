"""Random matmul-like functions, each with its arguments and what NumPy computes from them."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmc.dialects.core import named_ops

CONTRACTIONS = {
    name: f"{row.loops}: {' '.join(row.operands)}"
    for name, row in named_ops.NAMED_OPS.items()
    if name in named_ops.CONTRACTIONS
}
Array = NDArray[Any]
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i8": np.int8, "i32": np.int32}
TYPES = [("f32", "f32"), ("i32", "i32"), ("f64", "f64"), ("i8", "i32"), ("f16", "f32")]
KINDS = [
    *CONTRACTIONS.items(),
    *(("linalg.matmul", f"mnk: {operands} mn") for operands in ("mk kn", "km kn", "mk nk", "k kn")),
    *(("linalg.contract", form) for form in ("mnjk: mjk knj nm", "kmn: mk kn mn")),
    *(("linalg.generic", form) for form in ("mnk: mk kn mn", "kmn: km nk nm", "mjnk: mjk kn mn", "mk: s k m") * 2),
]
"""Each op with its loops and the loops of its operands. `s` stands for the index m + k."""
BODIES = {
    "product": "%t = arith.mul{f} %x, %y : {T}\n %u = arith.add{f} %t, %acc : {T}",
    "min-plus": "%t = arith.add{f} %x, %y : {T}\n %u = arith.{min} %acc, %t : {T}",
    "indexed": "%i = linalg.index {k} : index\n %j = arith.index_cast %i : index to i32\n"
    " %s = arith.muli %x, %j : i32\n %t = arith.addi %s, %y : i32\n %u = arith.addi %acc, %t : i32",
    "ordered": "%s = arith.muli %x, %y : i32\n %u = arith.subi %s, %acc : i32",
}


@dataclass(frozen=True)
class Program:
    text: str
    arguments: list[Array]
    expected: Array
    """What @f returns, or on memrefs what it leaves in its last argument."""


class _Writer:
    """Writes a function op by op, and keeps the type and the NumPy value of each name."""

    def __init__(self, rng: Random, loops: str) -> None:
        self.rng, self.numbers = rng, np.random.default_rng(rng.randrange(1000))
        self.container = rng.choice(["tensor", "tensor", "tensor", "memref"])
        choices = [5, 1, 2, 3, 4, 6, 8, 9, 12, 17] if len(loops) < 5 else [3, 1, 2, 4]
        self.sizes = {loop: 0 if rng.randrange(30) == 29 else rng.choice(choices) for loop in loops}
        self.sizes["s"] = max(0, self.sizes.get("m", 0) + self.sizes.get("k", 0) - 1)
        self.dynamic = {loop for loop in self.sizes if rng.randrange(4) == 3}
        self.types: dict[str, str] = {}
        self.values: dict[str, Array] = {}
        self.arguments: dict[str, Array] = {}
        self.lines: list[str] = []

    def argument(self, loops: str, element: str, odds: float = 0.05) -> str:
        """With these odds a size is dynamic here although it is static in other arguments."""
        name = f"%a{len(self.arguments)}"
        shape = ["?" if loop in self.dynamic or self.rng.random() < odds else self.sizes[loop] for loop in loops]
        self.types[name] = f"{self.container}<{''.join(f'{size}x' for size in shape)}{element}>"
        value = np.array(self.numbers.integers(-4, 6, [self.sizes[loop] for loop in loops]), DTYPES[element])
        if value.size and element[0] == "f" and self.rng.randrange(10) == 9:
            value.flat[-1] = np.inf
        self.values[name] = self.arguments[name] = value
        return name

    def op(self, head: str, inputs: list[str], output: str, value: Array, tail: str = "", typed: bool = True) -> str:
        text = f"{head} ins({', '.join(inputs)} : {', '.join(self.types[name] for name in inputs)})"
        text += f" outs({output} : {self.types[output]}) {tail}"
        name = output if self.container == "memref" else f"%v{len(self.lines)}"
        self.lines.append(text if name == output else f"{name} = {text}{f' -> {self.types[output]}' * typed}")
        self.types[name], self.values[name] = self.types[output], value.astype(self.values[output].dtype)
        return name

    def operand(self, loops: str, element: str) -> str:
        """An argument, or one that is first transposed or converted."""
        how = self.rng.choice(["plain"] * 4 + ["transposed", "converted"])
        if how == "transposed" and loops:
            source, order = self.argument(loops[::-1], element, 0), list(reversed(range(len(loops))))
            tail, value = f"permutation = {order}", self.values[source].T
            return self.op("linalg.transpose", [source], self.argument(loops, element, 0), value, tail, typed=False)
        if how == "converted":
            source = self.argument(loops, "i8")
            return self.op("linalg.copy", [source], self.argument(loops, element), self.values[source])
        return self.argument(loops, element)

    def filled(self, output: str, element: str) -> str:
        number = self.rng.choice([0, 3])
        self.lines.append(f"%fill = arith.constant {float(number) if element[0] == 'f' else number} : {element}")
        self.types["%fill"] = element
        return self.op("linalg.fill", ["%fill"], output, np.full_like(self.values[output], number))

    def epilogue(self, result: str, loops: str, element: str) -> str:
        """Adds a bias, takes the larger of that and the bias, and perhaps transposes."""
        order = self.rng.choice([loops, loops[::-1]])
        bias, output = self.argument(loops[-1:], element), self.argument(order, element)
        value = np.maximum(self.values[result] + self.values[bias], self.values[bias])
        add, larger = ("addf", "maximumf") if element[0] == "f" else ("addi", "maxsi")
        body = f"%s = arith.{add} %x, %y : {element}\n %u = arith.{larger} %s, %y : {element}"
        head = _generic(loops, [loops, loops[-1:], order])
        return self.op(head, [result, bias], output, value if order == loops else value.T, _region(body, element))


def random_program(rng: Random) -> Program:
    name, form = rng.choice(KINDS)
    loops, operands = form.split(": ")[0], form.split(": ")[1].split(" ")
    body = rng.choice(list(BODIES)) if name == "linalg.generic" else "product"
    element, wide = ("i32", "i32") if body in ("indexed", "ordered") else rng.choice(TYPES)
    element = wide if name == "linalg.generic" else element
    w = _Writer(rng, loops)
    inputs = [w.operand(operand, element) for operand in operands[:2]]
    output = w.argument(operands[2], wide)
    output = w.filled(output, wide) if rng.randrange(2) else output
    head, tail = name, ""
    if name == "linalg.generic":
        words = {"f": wide[0], "T": wide, "min": "minsi" if wide[0] == "i" else "minimumf", "k": loops.index("k")}
        head, tail = _generic(loops, operands), _region(BODIES[body].format(**words), wide)
    elif form != CONTRACTIONS.get(name):
        head += f" {_maps(loops, operands)}"
    with np.errstate(invalid="ignore"):
        value = _reduce(body, loops, operands, w.sizes, [w.values[each] for each in (*inputs, output)])
        result = w.op(head, inputs, output, value, tail)
        result = w.epilogue(result, operands[2], wide) if rng.randrange(2) else result
    on_tensors, type = w.container == "tensor", w.types[result]
    lines = [
        f"func.func @f({', '.join(f'{each}: {w.types[each]}' for each in w.arguments)}){f' -> {type}' * on_tensors} {{",
        *w.lines,
        f"return{f' {result} : {type}' * on_tensors}\n}}\n",
    ]
    return Program("\n  ".join(lines), list(w.arguments.values()), w.values[result])


def _reduce(body: str, loops: str, operands: list[str], sizes: dict[str, int], values: list[Array]) -> Array:
    """Runs the reduction loops one step at a time, on all elements of the output at once."""
    total, reductions = values[2], [loop for loop in loops if loop not in operands[2]]
    for point in np.ndindex(*(sizes[loop] for loop in reductions)) if total.size else ():
        at = dict(zip([*operands[2], *reductions], [*np.indices(total.shape), *point], strict=True))
        at["s"] = at.get("m", 0) + at.get("k", 0)
        x, y = (values[n][tuple(at[loop] for loop in operands[n])].astype(total.dtype) for n in range(2))
        terms = {
            "product": total + x * y,
            "min-plus": np.minimum(total, x + y),
            "indexed": total + x * at["k"] + y,
            "ordered": x * y - total,
        }
        total = np.asarray(terms[body])
    return total


def _maps(loops: str, operands: list[str]) -> str:
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(each).replace('s', 'm + k')})>" for each in operands)
    return f"indexing_maps = [{', '.join(maps)}]"


def _generic(loops: str, operands: list[str]) -> str:
    kinds = ", ".join('"parallel"' if loop in operands[2] else '"reduction"' for loop in loops)
    return f"linalg.generic {{{_maps(loops, operands)}, iterator_types = [{kinds}]}}"


def _region(body: str, element: str) -> str:
    return f"{{\n ^bb0(%x: {element}, %y: {element}, %acc: {element}):\n {body}\n linalg.yield %u : {element}\n }}"
