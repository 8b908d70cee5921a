"""Random graphs of products and elementwise ops, for the schedulers of both targets."""

from __future__ import annotations

MAPS = "affine_map<(i, j) -> (i, j)>"


class Graph:
    """Matrices of i32 whose sides are named p, q and r."""

    def __init__(self, rng):
        self.rng, self.lines = rng, ["%one = arith.constant 1 : i32"]
        self.sizes = {side: rng.choice([1, 3, 17, 40, 70]) for side in "pqr"}
        self.dynamic = rng.choice(["", "", "p", "qr"])
        self.values = {f"%{rows}{columns}": rows + columns for rows in "pqr" for columns in "pqr"}
        self.arguments = dict(self.values)
        for _ in range(rng.randint(2, 7)):
            rng.choice([self.matmul, self.matmul, self.combine, self.combine, self.transpose, self.fill, self.spread])()

    def type(self, sides):
        return f"tensor<{''.join('?x' if side in self.dynamic else f'{self.sizes[side]}x' for side in sides)}i32>"

    def pick(self, sides=None):
        """Usually the newest value that fits."""
        fitting = [name for name, own in self.values.items() if own == sides or (sides is None and len(own) == 2)]
        return fitting[-1] if self.rng.random() < 0.7 else self.rng.choice(fitting)

    def add(self, op, inputs, output, rest="-> {}"):
        name, sides = f"%v{len(self.values)}", self.values[output]
        types = ", ".join(self.type(self.values[value]) if value in self.values else "i32" for value in inputs)
        outs = f"outs({output} : {self.type(sides)}) {rest.replace('{}', self.type(sides))}"
        self.lines.append(f"{name} = linalg.{op} ins({', '.join(inputs)} : {types}) {outs}")
        self.values[name] = sides
        return name

    def matmul(self):
        left, side = self.pick(), self.rng.choice("pqr")
        rows, inner = self.values[left]
        self.add("matmul", [left, self.pick(inner + side)], self.pick(rows + side))

    def combine(self):
        sides = self.values[first := self.pick()]
        if self.rng.random() < 0.7:
            self.add(self.rng.choice(["add", "sub", "max"]), [first, self.pick(sides)], self.pick(sides))
            return
        body = "{\n^bb0(%x: i32, %old: i32):\n%i = linalg.index 1 : index\n%j = arith.index_cast %i : index to i32\n"
        body += "%y = arith.addi %x, %j : i32\n%z = arith.xori %y, %old : i32\nlinalg.yield %z : i32\n} -> {}"
        op = f'generic {{indexing_maps = [{MAPS}, {MAPS}], iterator_types = ["parallel", "parallel"]}}'
        self.add(op, [first], self.pick(sides), body)

    def transpose(self):
        source = self.pick()
        self.add("transpose", [source], self.pick(self.values[source][::-1]), "permutation = [1, 0]")

    def fill(self):
        self.add("fill", ["%one"], self.pick())

    def spread(self):
        source, dim = self.pick(), self.rng.randrange(2)
        kept = self.values[source][1 - dim]
        self.values[f"%{kept}"] = self.arguments[f"%{kept}"] = kept
        op = f"reduce {{ arith.{self.rng.choice(['addi', 'maxsi'])} }}"
        line = self.add(op, [source], f"%{kept}", f"dimensions = [{dim}]")
        self.add("broadcast", [line], self.pick(self.values[source]), f"dimensions = [{dim}]")

    def text(self):
        results = [list(self.values)[-1], self.pick()]
        types = ", ".join(self.type(self.values[name]) for name in results)
        parameters = ", ".join(f"{name}: {self.type(sides)}" for name, sides in self.arguments.items())
        body = "\n".join([*self.lines, f"return {', '.join(results)} : {types}"])
        return f"func.func @f({parameters}) -> ({types}) {{\n{body}\n}}"
