"""Writes random valid programs on matrices, which reuse old values in every way that could upset bufferization."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from typing import NamedTuple

ARGUMENT_SHAPES = [(4, 4), (4, 4), (2, 4)]
SAME, TURNED = "affine_map<(i, j) -> (i, j)>", "affine_map<(i, j) -> (j, i)>"


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, int]
    type: str
    defined: bool = True


def type_of(*sizes: object) -> str:
    return f"tensor<{'x'.join(map(str, sizes))}xi32>"


class Program:
    """A function of three matrices, of %flag, and of %n, which is 0 to 3. The indices %d0 to %d8 hide their values."""

    def __init__(self, random: Random, name: str = "f") -> None:
        self.random, self.name, self.numbers, self.depth = random, name, count(), 0
        self.lines: list[str] = []
        self.callees: list[str] = []
        types = [type_of(4, 4), type_of("?", "?"), type_of(2, 4)]
        self.pool = [Tensor(f"%a{at}", shape, types[at]) for at, shape in enumerate(ARGUMENT_SHAPES)]
        arguments = ", ".join(f"{tensor.name}: {tensor.type}" for tensor in self.pool)
        for n in range(9):
            self.lines += [f"%c{n} = arith.constant {n} : index", f"%d{n} = arith.addi %zero, %c{n} : index"]
        self.steps(random.randint(2, 9))
        results = [self.pick() for _ in range(random.randint(1, 4))]
        returned = ", ".join(tensor.type for tensor in results)
        head = f"func.func @{name}({arguments}, %flag: i1, %n: index, %zero: index) -> ({returned}) {{"
        self.text = "\n".join([*self.callees, head, *self.lines, self.terminator("return", results), "}\n"])

    def fresh(self) -> str:
        return f"%v{next(self.numbers)}"

    def value(self, line: str) -> str:
        self.lines.append(f"{(name := self.fresh())} = {line}")
        return name

    def add(self, line: str, shape: tuple[int, int], type: str, defined: bool = True) -> Tensor:
        self.pool.append(Tensor(self.value(line), shape, type, defined))
        return self.pool[-1]

    def like(self, line: str, tensor: Tensor) -> Tensor:
        return self.add(line, tensor.shape, tensor.type)

    def pick(self, shape: tuple[int, int] | None = None, defined: bool = True) -> Tensor:
        fitting = [t for t in self.pool if shape in (None, t.shape) and (t.defined or not defined)]
        if not fitting:
            assert shape is not None
            return self.constant(shape)
        return self.random.choice(fitting[-3:] if self.random.random() < 0.5 else fitting)

    def cast(self, tensor: Tensor, type: str) -> Tensor:
        line = f"tensor.cast {tensor.name} : {tensor.type} to {type}"
        return tensor if tensor.type == type else self.add(line, tensor.shape, type, tensor.defined)

    def matching(self, tensor: Tensor) -> Tensor:
        return self.cast(self.pick(tensor.shape), tensor.type)

    def indices(self, *numbers: int) -> list[str]:
        return [f"%d{n}" if n < 9 and self.random.random() < 0.25 else str(n) for n in numbers]

    def scalar(self) -> str:
        if self.random.random() < 0.5:
            return self.value(f"arith.constant {self.random.randint(1, 99)} : i32")
        tensor = self.pick()
        return self.value(f"tensor.extract {tensor.name}[%c0, %d0] : {tensor.type}")

    def box(self, whole: Tensor) -> tuple[str, tuple[int, int], str]:
        """The lists of a slice, its shape and its type."""
        rows, columns = (self.random.choice([n, n, (n + 1) // 2, 1]) for n in whole.shape)
        spans = list(zip((rows, columns), whole.shape, strict=True))
        strides = [self.random.choice([1, 1, 2]) if 2 * size - 1 <= n else 1 for size, n in spans]
        offsets = [self.random.randint(0, n - 1 - (size - 1) * s) for (size, n), s in zip(spans, strides, strict=True)]
        lists = [self.indices(*offsets), self.indices(rows, columns), self.indices(*strides)]
        type = type_of(*("?" if "%" in size else size for size in lists[1]))
        return " ".join(f"[{', '.join(items)}]" for items in lists), (rows, columns), type

    @staticmethod
    def terminator(name: str, tensors: list[Tensor]) -> str:
        return f"{name} {', '.join(t.name for t in tensors)} : {', '.join(t.type for t in tensors)}"

    @contextmanager
    def region(self, head: str, arguments: list[Tensor]) -> Iterator[None]:
        outer, self.pool, self.depth = self.pool, [*self.pool, *arguments], self.depth + 1
        self.lines.append(head)
        yield
        self.lines.append("}")
        self.pool, self.depth = outer, self.depth - 1

    def renamed(self, tensors: list[Tensor]) -> list[Tensor]:
        return [tensor._replace(name=self.fresh()) for tensor in tensors]

    def steps(self, number: int) -> None:
        simple: list[Callable[[], object]] = [
            *(self.empty, self.constant, self.extract, self.insert, self.update_slice, self.recast, self.matmul),
            *(self.reshape, self.pad, self.concat, self.repack, self.arithmetic, self.call, *[self.update] * 5),
        ]
        nesting = [self.loop, self.loop, self.branch, self.branch, self.tiles, self.repeat, self.grow]
        for _ in range(number):
            self.random.choice(simple + nesting * (self.depth < 2))()

    def yielded(self, given: list[Tensor]) -> list[Tensor]:
        """Runs a few steps, and gives values like these: updates of them, or any others."""
        self.steps(self.random.randint(0, 2))
        return [self.update(t) if self.random.random() < 0.6 else self.matching(t) for t in given]

    def empty(self) -> Tensor:
        rows, columns = shape = self.pick().shape
        if rows < 9 and self.random.random() < 0.3:
            return self.add(f"tensor.empty(%d{rows}) : {type_of('?', columns)}", shape, type_of("?", columns), False)
        return self.add(f"tensor.empty() : {type_of(*shape)}", shape, type_of(*shape), False)

    def constant(self, shape: tuple[int, int] = (4, 4)) -> Tensor:
        start = self.random.randint(0, 2)
        rows = [[start + 7 * i + j for j in range(shape[1])] for i in range(shape[0])]
        return self.add(f"arith.constant dense<{rows}> : {type_of(*shape)}", shape, type_of(*shape))

    def extract(self) -> Tensor:
        box, shape, type = self.box(whole := self.pick(defined=False))
        return self.add(f"tensor.extract_slice {whole.name}{box} : {whole.type} to {type}", shape, type, whole.defined)

    def insert(self) -> Tensor:
        box, shape, type = self.box(whole := self.pick())
        part = self.cast(self.pick(shape), type)
        return self.like(f"tensor.insert_slice {part.name} into {whole.name}{box} : {type} into {whole.type}", whole)

    def update_slice(self, whole: Tensor | None = None) -> Tensor:
        box, shape, type = self.box(whole := whole or self.pick())
        part = self.update(self.add(f"tensor.extract_slice {whole.name}{box} : {whole.type} to {type}", shape, type))
        self.steps(self.random.choice([0, 0, 1]))
        return self.like(f"tensor.insert_slice {part.name} into {whole.name}{box} : {type} into {whole.type}", whole)

    def update(self, out: Tensor | None = None) -> Tensor:
        out = out or self.pick(defined=False)
        kind = self.random.choice(["fill", "generic", "generic", *["element", "vector", "slice"] * out.defined])
        if kind == "fill":
            return self.like(f"linalg.fill ins({self.scalar()} : i32) outs({out.name} : {out.type}) -> {out.type}", out)
        if kind == "element":
            return self.like(f"tensor.insert {self.scalar()} into {out.name}[%c0, %c0] : {out.type}", out)
        if kind == "vector":
            source, vector = self.pick(), "vector<2x3xi32>"
            read = self.value(
                f"vector.transfer_read {source.name}[%c0, %c0], {self.scalar()} : {source.type}, {vector}"
            )
            return self.like(f"vector.transfer_write {read}, {out.name}[%c0, %c0] : {vector}, {out.type}", out)
        return self.update_slice(out) if kind == "slice" else self.generic(out)

    def generic(self, out: Tensor) -> Tensor:
        turned = self.random.random() < 0.3
        source = self.pick(out.shape[::-1] if turned else out.shape)
        x, old, triple, total = (self.fresh() for _ in range(4))
        other = old if out.defined and self.random.random() < 0.6 else self.scalar()
        maps = f"[{TURNED if turned else SAME}, {SAME}]"
        line = f"""linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel", "parallel"]}}
            ins({source.name} : {source.type}) outs({out.name} : {out.type}) {{
            ^bb0({x}: i32, {old}: i32):
              {triple} = arith.addi {x}, {x} : i32
              {total} = arith.subi {triple}, {other} : i32
              linalg.yield {total} : i32
            }} -> {out.type}"""
        return self.like(line, out)

    def matmul(self) -> Tensor:
        out, depth = self.pick(), self.random.choice([2, 4])
        a, b = self.pick((out.shape[0], depth)), self.pick((depth, out.shape[1]))
        operands = f"ins({a.name}, {b.name} : {a.type}, {b.type}) outs({out.name} : {out.type})"
        return self.like(f"linalg.matmul {operands} -> {out.type}", out)

    def recast(self) -> Tensor:
        tensor = self.pick(defined=False)
        return self.cast(tensor, type_of(*(self.random.choice([size, "?"]) for size in tensor.shape)))

    def reshape(self) -> Tensor:
        tensor = self.pick()
        (rows, columns), dynamic = tensor.shape, "?" in tensor.type
        flat, type = type_of("?" if dynamic else rows * columns), type_of("?" if dynamic else columns, rows)
        line = self.value(f"tensor.collapse_shape {tensor.name} [[0, 1]] : {tensor.type} into {flat}")
        size = self.value(f"arith.constant {columns} : index") if dynamic else columns
        return self.add(
            f"tensor.expand_shape {line} [[0, 1]] output_shape [{size}, {rows}] : {flat} into {type}",
            (columns, rows),
            type,
        )

    def padded(self, tensor: Tensor, low: list[str], shape: tuple[int, int], type: str) -> Tensor:
        body = f"^bb0({self.fresh()}: index, {self.fresh()}: index): tensor.yield {self.scalar()} : i32"
        return self.add(
            f"tensor.pad {tensor.name} low[{', '.join(low)}] high[0, 0] {{ {body} }} : {tensor.type} to {type}",
            shape,
            type,
        )

    def pad(self) -> Tensor:
        tensor, low = self.pick(), self.random.randint(0, 2)
        type = type_of("?", tensor.type.split("x")[1])
        return self.padded(tensor, [f"%d{low}", "0"], (tensor.shape[0] + low, tensor.shape[1]), type)

    def concat(self) -> Tensor:
        first = self.pick()
        second, type = self.pick(first.shape), type_of("?", "?")
        line = f"tensor.concat dim(0) {first.name}, {second.name} : ({first.type}, {second.type}) -> {type}"
        return self.add(line, (2 * first.shape[0], first.shape[1]), type)

    def repack(self) -> Tensor:
        source = self.pick()
        out, tile = self.pick(source.shape, defined=False), self.random.choice([2, 3])
        packed = type_of(source.shape[1], -(-source.shape[0] // tile), tile)
        layout = f"outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [{tile}]"
        room, padding = self.value(f"tensor.empty() : {packed}"), f"padding_value({self.scalar()} : i32)"
        blocks = self.value(f"linalg.pack {source.name} {padding} {layout} into {room} : {source.type} -> {packed}")
        return self.like(f"linalg.unpack {blocks} {layout} into {out.name} : {packed} -> {out.type}", out)

    def arithmetic(self) -> Tensor:
        first = self.pick()
        name = self.random.choice(["arith.subi", "arith.select %flag,"])
        return self.like(f"{name} {first.name}, {self.matching(first).name} : {first.type}", first)

    def call(self) -> None:
        tensor, callee = self.pick(), f"@{self.name}_{len(self.callees)}"
        type, results = tensor.type, self.renamed([tensor, tensor])
        self.callees.append(f"""func.func private {callee}(%t: {type}, %x: i32) -> ({type}, {type}) {{
            %c0 = arith.constant 0 : index
            %u = tensor.insert %x into %t[%c0, %c0] : {type}
            return %u, {self.random.choice(["%t", "%u"])} : {type}, {type}
        }}""")
        line = f"func.call {callee}({tensor.name}, {self.scalar()}) : ({type}, i32) -> ({type}, {type})"
        self.lines.append(f"{results[0].name}, {results[1].name} = {line}")
        self.pool += results

    def carrying(self) -> tuple[list[Tensor], list[Tensor], str, str, str]:
        """What a loop carries and gives, with the text of its results, its initial values and their types."""
        inits = [self.pick() for _ in range(self.random.randint(1, 3))]
        carried, results = self.renamed(inits), self.renamed(inits)
        pairs = ", ".join(f"{inside.name} = {init.name}" for inside, init in zip(carried, inits, strict=True))
        return carried, results, ", ".join(t.name for t in results), pairs, ", ".join(t.type for t in inits)

    def loop(self) -> None:
        carried, results, names, pairs, types = self.carrying()
        upper = self.random.choice(["%n", "%c1", "%c2"])
        head = f"{names} = scf.for {self.fresh()} = %c0 to {upper} step %c1 iter_args({pairs}) -> ({types}) {{"
        with self.region(head, carried):
            self.lines.append(self.terminator("scf.yield", self.yielded(carried)))
        self.pool += results

    def repeat(self) -> None:
        carried, results, names, pairs, types = self.carrying()
        before, after, types = self.fresh(), self.fresh(), f"index, {types}"
        with self.region(
            f"{self.fresh()}, {names} = scf.while ({before} = %c0, {pairs}) : ({types}) -> ({types}) {{", carried
        ):
            passed = ", ".join(tensor.name for tensor in self.yielded(carried))
            more = self.value(f"arith.cmpi slt, {before}, %n : index")
            self.lines.append(f"scf.condition({more}) {before}, {passed} : {types}")
        carried = self.renamed(carried)
        with self.region(f"do {{ ^bb0({after}: index, {', '.join(f'{t.name}: {t.type}' for t in carried)}):", carried):
            passed = ", ".join(tensor.name for tensor in self.yielded(carried))
            self.lines.append(f"scf.yield {self.value(f'arith.addi {after}, %c1 : index')}, {passed} : {types}")
        self.pool += results

    def branch(self) -> None:
        given = [self.pick() for _ in range(self.random.randint(1, 3))]
        results = self.renamed(given)
        names, types = ", ".join(t.name for t in results), ", ".join(t.type for t in results)
        for head in (f"{names} = scf.if %flag -> ({types}) {{", "else {"):
            with self.region(head, []):
                self.lines.append(self.terminator("scf.yield", self.yielded(given)))
        self.pool += results

    def grow(self) -> None:
        start, type = self.pick(), type_of("?", "?")
        start = self.cast(start, type)
        carried, result = self.renamed([start, start])
        head = f"{result.name} = scf.for {self.fresh()} = %c0 to %c2 step %c1 iter_args({carried.name} = {start.name})"
        with self.region(f"{head} -> {type} {{", []):
            self.lines.append(self.terminator("scf.yield", [self.padded(carried, ["1", "0"], carried.shape, type)]))
        self.pool.append(result._replace(shape=(start.shape[0] + 2, start.shape[1])))

    def tiles(self) -> None:
        """A loop over the rows of a matrix, sequential or parallel. It may also read the same row of another."""
        init, row = self.pick(defined=False), self.fresh()
        (rows, columns), (carried, result), source = init.shape, self.renamed([init, init]), self.pick(init.shape)
        box, type, parallel = f"[{row}, 0] [1, {columns}] [1, 1]", type_of(1, columns), self.random.random() < 0.5
        head = f"scf.forall ({row}) in ({rows}) shared_outs"
        if not parallel:
            head = f"scf.for {row} = %c0 to {self.value(f'arith.constant {rows} : index')} step %c1 iter_args"
        with self.region(f"{result.name} = {head}({carried.name} = {init.name}) -> ({init.type}) {{", []):
            for whole in (source, carried):
                line = f"tensor.extract_slice {whole.name}{box} : {whole.type} to {type}"
                tile = self.add(line, (1, columns), type, whole.defined)
            insert = f"insert_slice {self.yielded([tile])[0].name} into {carried.name}{box} : {type} into {init.type}"
            if parallel:
                self.lines.append(f"scf.forall.in_parallel {{ tensor.parallel_{insert} }}")
            else:
                self.lines.append(f"scf.yield {self.value(f'tensor.{insert}')} : {init.type}")
        self.pool.append(result._replace(defined=True))
