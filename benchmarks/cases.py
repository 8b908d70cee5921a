"""The products that are timed, with their operands and their IR."""

from __future__ import annotations

from dataclasses import dataclass

import ml_dtypes
import numpy as np

TYPES = {"f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8}
SHAPES = {  # type, then batch, m, n and k, the batch only where there is one
    "small": ["f32 5 7 9", "f32 16 16 16", "f32 13 40 21", "f32 48 50 37", "f64 12 9 30"],
    "large": ["f32 384 384 384", "f32 700 1500 900", "f32 1537 769 2049", "f64 512 512 512", "f64 1200 640 1536"],
    "skinny": [
        *("f32 1 2048 2048", "f32 2048 1 2048", "f32 4 4096 1024", "f32 20 1000 2000", "f32 4096 12 48"),
        *("f32 16 48 20000", "f32 3000 3 1000", "f32 1024 1024 8", "f64 1000 20 500"),
    ],
    "batched": ["f32 8192 3 3 3", "f32 2000 8 8 8", "f32 256 32 32 32", "f32 8 197 64 197", "f64 3000 6 5 7"],
    "layer": ["f32 1 4096 1024", "f32 4 1024 1024", "f32 10 50 100", "f32 64 1000 512", "f32 256 768 3072"],
    "narrow": [
        *("i8 100 100 100", "i8 512 768 1000", "i8 4 2048 2048"),
        *("f16 300 700 400", "f16 2 1024 1024", "bf16 1024 1024 1024"),
    ],
}


@dataclass(frozen=True)
class Case:
    """`a @ b`; in the family "layer", `relu(a @ b + bias)` with `b` and `bias` known in advance."""

    family: str
    element: str
    sizes: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.element} {'x'.join(map(str, self.sizes))}"

    @property
    def is_layer(self) -> bool:
        return self.family == "layer"

    @property
    def total(self) -> str:
        """The type of the sums and of the result."""
        return {"f64": "f64", "i8": "i32"}.get(self.element, "f32")

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        *batch, m, n, k = self.sizes
        return [(*batch, m, k), (*batch, k, n), (*batch, m, n)]

    @property
    def operations(self) -> int:
        return 2 * int(np.prod(self.sizes))

    def arrays(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The operands, and room for the result."""
        rng, (*inputs, result) = np.random.default_rng(0), self.shapes
        shapes, scale = [*inputs, result[-1:]] if self.is_layer else inputs, 127 if self.element == "i8" else 1
        operands = [(rng.uniform(-1, 1, shape) * scale).astype(TYPES[self.element]) for shape in shapes]
        return operands, np.zeros(result, {"i32": np.int32, **TYPES}[self.total])

    def is_right(self, operands: list[np.ndarray], result: np.ndarray) -> bool:
        a, b, *bias = (operand.astype(np.float64) for operand in operands)
        exact = np.maximum(a @ b + bias[0], 0) if bias else a @ b
        return bool(abs(result - exact).max() <= {"f32": 1e-5, "f64": 1e-13, "i32": 0}[self.total] * abs(exact).max())

    def text(self) -> str:
        elements = (self.element, self.element, self.total)
        a, b, c = (f"tensor<{'x'.join(map(str, s))}x{e}>" for s, e in zip(self.shapes, elements, strict=True))
        bias = f"tensor<{self.sizes[-2]}x{self.total}>"
        lines = [
            f"%zero = arith.constant {0 if self.element == 'i8' else 0.0} : {self.total}",
            f"%room = tensor.empty() : {c}",
            f"%zeros = linalg.fill ins(%zero : {self.total}) outs(%room : {c}) -> {c}",
        ]
        if self.is_layer:
            lines.append(f"%start = linalg.broadcast ins(%bias : {bias}) outs(%room : {c}) dimensions = [0]")
        op = f"linalg.{'batch_' * (len(self.sizes) > 3)}matmul ins(%a, %b : {a}, {b})"
        lines.append(f"%c = {op} outs({'%start' if self.is_layer else '%zeros'} : {c}) -> {c}")
        if self.is_layer:
            lines.append(f"%y = linalg.map ins(%c : {c}) outs(%room : {c}) (%x: f32, %old: f32) {{")
            lines += ["%relu = arith.maximumf %x, %zero : f32", "linalg.yield %relu : f32", "}"]
        head = f"func.func @f(%a: {a}, %b: {b}{f', %bias: {bias}' * self.is_layer}) -> {c} {{"
        return "\n".join([head, *lines, f"return {'%y' if self.is_layer else '%c'} : {c}", "}"])


CASES = [
    Case(family, element, tuple(map(int, sizes)))
    for family, shapes in SHAPES.items()
    for element, *sizes in map(str.split, shapes)
]
