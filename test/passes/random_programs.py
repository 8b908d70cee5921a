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
WINDOW_OPS = [name for name, row in named_ops.NAMED_OPS.items() if row.windows]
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
        self.sizes.setdefault("s", max(0, self.sizes.get("m", 0) + self.sizes.get("k", 0) - 1))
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

    def room(self, loops: str, element: str, odds: float = 0.05) -> str:
        """An output that is overwritten: an argument, or an empty tensor."""
        name = self.argument(loops, element, odds)
        if self.container == "memref" or "?" in self.types[name] or self.rng.randrange(2):
            return name
        empty = f"%e{len(self.lines)}"
        self.lines.append(f"{empty} = tensor.empty() : {self.types[name]}")
        self.types[empty], self.values[empty] = self.types[name], self.values[name]
        return empty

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
            return self.op("linalg.transpose", [source], self.room(loops, element, 0), value, tail, typed=False)
        if how == "converted":
            source = self.argument(loops, "i8")
            return self.op("linalg.copy", [source], self.room(loops, element), self.values[source])
        return self.argument(loops, element)

    def scalar(self, number: int, element: str) -> str:
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name} = arith.constant {float(number) if element[0] == 'f' else number} : {element}")
        self.types[name], self.values[name] = element, np.array(number, DTYPES[element])
        return name

    def padded(self, loops: str, element: str) -> str:
        """An argument whose windowed dimensions may be padded to their size."""
        if self.container == "memref" or self.rng.randrange(2):
            return self.argument(loops, element)
        low = [self.rng.randint(0, 1) if loop.isupper() else 0 for loop in loops]
        high = [
            self.rng.randint(0, min(2, self.sizes[loop] - n)) if loop.isupper() else 0
            for loop, n in zip(loops, low, strict=True)
        ]
        for loop, below, above in zip(loops, low, high, strict=True):
            self.sizes[loop] -= below + above
        source, value, name = self.argument(loops, element), self.scalar(2, element), "%padded"
        self.values[name] = np.pad(self.values[source], list(zip(low, high, strict=True)), constant_values=2)
        self.types[name] = self._type(name, source, range(len(loops)))
        indices = ", ".join(f"%i{at}: index" for at in range(len(loops)))
        body = f"{{\n ^bb0({indices}):\n tensor.yield {value} : {element}\n }}"
        self.lines.append(
            f"{name} = tensor.pad {source} low{low} high{high} {body} : {self.types[source]} to {self.types[name]}"
        )
        return name

    def _type(self, name: str, source: str, dims) -> str:
        """Of a value whose first dimensions are dynamic where these of the source are."""
        *sizes, element = self.types[source].removeprefix("tensor<").split("x")
        dynamic = [at for at, dim in enumerate(dims) if sizes[dim] == "?"]
        shape = "".join("?x" if at in dynamic else f"{n}x" for at, n in enumerate(self.values[name].shape))
        return f"tensor<{shape}{element}"

    def packed(self, source: str) -> str:
        """One dimension is cut into blocks, which are padded, and the outer ones are permuted."""
        value, tile = self.values[source], self.rng.randint(1, 4)
        if not value.ndim:
            return source
        dim, order = self.rng.randrange(value.ndim), self.rng.sample(range(value.ndim), value.ndim)
        value = np.pad(value, [(0, -n % tile * (at == dim)) for at, n in enumerate(value.shape)], constant_values=1)
        value = value.reshape(*value.shape[:dim], value.shape[dim] // tile, tile, *value.shape[dim + 1 :])
        value = np.moveaxis(value, dim + 1, -1).transpose(*order, len(order))
        self.values["%packed"], self.arguments["%room"] = value, np.zeros_like(value)
        type = self.types["%packed"] = self.types["%room"] = self._type("%packed", source, order)
        element = type.rpartition("x")[2][:-1]
        padding = f"padding_value({self.scalar(1, element)} : {element})"
        head = f"%packed = linalg.pack {source} {padding} outer_dims_perm = {order}"
        self.lines.append(
            f"{head} inner_dims_pos = [{dim}] inner_tiles = [{tile}] into %room : {self.types[source]} -> {type}"
        )
        return "%packed"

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
    if rng.randrange(3) == 2:
        return _random_window_program(rng)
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
    return _finished(w, result)


def _random_window_program(rng: Random) -> Program:
    """A convolution or a pooling, perhaps of a padded image."""
    name = rng.choice(WINDOW_OPS + [name for name in WINDOW_OPS if name.startswith("linalg.conv_2d_n")])
    row, element = named_ops.NAMED_OPS[name], "i32" if name.endswith(("_q", "unsigned")) else rng.choice(["f32", "i32"])
    w, is_plain = _Writer(rng, row.loops), "_n" not in name
    steps = {
        key: [1 if is_plain else rng.choice([1, 1, 2, 3]) for _ in row.windows] for key in ("strides", "dilations")
    }
    for window, stride, dilation in zip(row.windows, *steps.values(), strict=True):
        position, tap = (w.sizes[loop] for loop in named_ops.WINDOW_LOOPS[window])
        w.sizes[window] = max(1, (position - 1) * stride + (tap - 1) * dilation + 1) + rng.choice([0, 0, 1])
    inputs = [w.padded(row.operands[0], element), w.argument(row.operands[1], element)]
    inputs += [w.scalar(rng.randint(-2, 2), element) for _ in row.operands[2:-1]]
    output = w.argument(row.operands[-1], element)
    output = w.filled(output, element) if rng.randrange(2) else output
    lists = (f"{key} = dense<{numbers}> : tensor<{len(numbers)}xi64>" for key, numbers in steps.items())
    with np.errstate(invalid="ignore"):
        value = _slide(row, w.sizes, *steps.values(), [w.values[each] for each in (*inputs, output)])
        result = w.op(name if is_plain else f"{name} {{{', '.join(lists)}}}", inputs, output, value)
        return _finished(w, w.epilogue(result, row.operands[-1], element) if rng.randrange(3) == 2 else result)


def _slide(row, sizes, strides, dilations, values):
    *inputs, total = values
    kept = row.operands[-1]
    reductions = [loop for loop in row.loops if loop not in kept]
    for point in np.ndindex(*(sizes[loop] for loop in reductions)) if total.size else ():
        at = dict(zip([*kept, *reductions], [*np.indices(total.shape), *point], strict=True))
        for window, stride, dilation in zip(row.windows, strides, dilations, strict=True):
            position, tap = named_ops.WINDOW_LOOPS[window]
            at[window] = at[position] * stride + at[tap] * dilation
        x, y, *zeros = (
            value[tuple(at[loop] for loop in loops)] for value, loops in zip(inputs, row.operands, strict=False)
        )
        if row.body in ("product", "quantized"):
            total = total + ((x - zeros[0]) * (y - zeros[1]) if zeros else x * y)
        else:
            kind = np.uint32 if row.body.endswith("unsigned") else total.dtype
            combine = {"sum": np.add, "max": np.maximum, "min": np.minimum}[row.body[:3]]
            total = combine(total.astype(kind), x.astype(kind)).astype(total.dtype)
    return total


def _finished(w: _Writer, result: str) -> Program:
    result = w.packed(result) if w.container == "tensor" and w.rng.randrange(5) == 4 else result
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
