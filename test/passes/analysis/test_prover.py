"""What the analyses claim about indices holds at every point, and long or deep programs do not defeat them."""

import cProfile
import operator
from collections.abc import Callable, Iterator
from itertools import product
from random import Random

import numpy as np
import pytest
from differential import native
from hypothesis import given, note, settings
from hypothesis import strategies as st

from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.analysis.bounds import at_most, divides, highest, lowest, possible
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.guard import guard

Point = dict[str, int]
ARITH: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
}
AFFINE: dict[str, Callable[[int, int, int], int]] = {
    "apply (a * K + b)": lambda a, b, k: a * k + b,
    "apply ((a - b) floordiv K)": lambda a, b, k: (a - b) // k,
    "apply (a ceildiv K)": lambda a, b, k: -(-a // k),
    "apply ((a * 2 + 1) mod K)": lambda a, b, k: (a * 2 + 1) % k,
    "apply ((a floordiv K) * K)": lambda a, b, k: a // k * k,
    "min (K, a - b)": lambda a, b, k: min(k, a - b),
    "max (-K, a, b * 2)": lambda a, b, k: max(-k, a, b * 2),
}


class Nest:
    """Random index arithmetic in loops, with every point that it reaches from a few arguments."""

    def __init__(self, random: Random) -> None:
        self.random, self.depth = random, 0
        self.lines = ["%c0 = arith.constant 0 : index", "%size = tensor.dim %t, %c0 : tensor<?xf32>"]
        self.points: list[Point] = [{"%n": n, "%size": size, "%c0": 0} for n, size in product((-7, 0, 9), (0, 1, 10))]
        self.names = ["%c0", *random.sample(["%n", "%size"], random.randint(0, 2))]
        for _ in range(12):
            random.choice([self.constant, self.arith, self.affine, self.affine, self.quotient, self.loop])()
        self.names = list(self.points[0])
        head = "func.func @f(%n: index, %t: tensor<?xf32>) {"
        self.text = "\n".join([head, *self.lines, "}" * self.depth, "return }"])

    def define(self, line: str, compute: Callable[[Point], int]) -> str:
        self.names.append(name := f"%v{len(self.lines)}_")
        self.lines.append(f"{name} = {line}")
        for point in self.points:
            point[name] = compute(point)
        return name

    def two(self) -> list[str]:
        small = [name for name in self.names if all(abs(point[name]) < 1000 for point in self.points)]
        return [self.random.choice(small[-3:]), self.random.choice(small)]

    def constant(self, least: int = -4) -> str:
        number = self.random.randint(least, 12)
        return self.define(f"arith.constant {number} : index", lambda _: number)

    def arith(self) -> None:
        name, (a, b) = self.random.choice(list(ARITH)), self.two()
        self.define(f"arith.{name} {a}, {b} : index", lambda point: ARITH[name](point[a], point[b]))

    def affine(self) -> None:
        form, (a, b), k = self.random.choice(list(AFFINE)), self.two(), self.random.randint(1, 6)
        name, results = form.replace("K", str(k)).split(" ", 1)
        line = f"affine.{name} affine_map<(a, b) -> {results}>({a}, {b})"
        self.define(line, lambda point: AFFINE[form](point[a], point[b], k))

    def positive(self) -> str:
        a = self.two()[1]
        return self.define(f"affine.max affine_map<(a) -> (a, 1)>({a})", lambda point: max(point[a], 1))

    def quotient(self) -> None:
        a, b = self.two()[0], self.positive()
        self.define(f"affine.apply affine_map<(a)[b] -> (a floordiv b)>({a})[{b}]", lambda point: point[a] // point[b])

    def loop(self) -> None:
        upper, lower = self.two()
        step, name = self.random.choice([self.positive, lambda: self.constant(1)])(), f"%i{self.depth}_"
        points = [{**at, name: i} for at in self.points for i in range(at[lower], at[upper], at[step])[:1000]]
        if 0 < len(points) < 1000:
            self.lines.append(f"scf.for {name} = {lower} to {upper} step {step} {{")
            self.points, self.depth = points, self.depth + 1
            self.names.append(name)


@given(st.integers(0, 2**32))
@settings(max_examples=4 * settings().max_examples)
def test_claims_hold_at_every_point(seed: int) -> None:
    note((nest := Nest(Random(seed))).text)
    ops = ir.walk(parse(Source(nest.text)))
    defined = [value for op in ops for value in (*op.results, *(ir.body(op).args if op.regions else ()))]
    values = {f"%{value.name_hint}": value for value in defined}
    taken = {name: np.array([point[name] for point in nest.points]) for name in nest.names}
    for name, numbers in taken.items():
        low, high, listed = lowest(values[name]), highest(values[name]), possible(values[name])
        assert low is None or low <= numbers.min(), name
        assert high is None or high >= numbers.max(), name
        assert listed is None or listed >= set(numbers.tolist()), name
        for factor in (2, 3, 4):
            assert not divides(factor, values[name]) or not (numbers % factor).any(), name
        for other in nest.names[-6:]:
            assert not at_most(values[name], values[other]) or (numbers <= taken[other]).all(), (name, other)


def test_it_proves_what_tiling_needs() -> None:
    module = parse(
        Source("""func.func @f() {
          scf.forall (%i) = (0) to (25) step (4) {
            %size = affine.min affine_map<(i) -> (4, 25 - i)>(%i)
            %end = arith.addi %i, %size : index
          }
          return
        }""")
    )
    start, size = ir.walk(module, "arith.addi")[0].operands
    assert (lowest(size), highest(size), possible(size)) == (1, 4, {1, 4})
    assert at_most(ir.walk(module, "arith.addi")[0].results[0], 25)
    assert divides(4, start) and not divides(4, size)


T = "tensor<?xf32>"
LINKS = {
    "inserts": f"%t{{next}} = tensor.insert %x into %t{{at}}[%i0] : {T}",
    "casts": f"%s{{at}} = tensor.cast %t{{at}} : {T} to tensor<4xf32>\n"
    f"%t{{next}} = tensor.cast %s{{at}} : tensor<4xf32> to {T}",
    "slices": f"%t{{next}} = tensor.extract_slice %t{{at}}[0] [%i0] [1] : {T} to {T}",
    "tiles": f"%s{{at}} = tensor.extract_slice %t{{at}}[0] [2] [1] : {T} to tensor<2xf32>\n"
    "%u{at} = linalg.fill ins(%x : f32) outs(%s{at} : tensor<2xf32>) -> tensor<2xf32>\n"
    f"%t{{next}} = tensor.insert_slice %u{{at}} into %t{{at}}[0] [2] [1] : tensor<2xf32> into {T}",
    **{
        name: f"%i{{next}} = {line}\n%t{{next}} = tensor.insert %x into %t{{at}}[%i{{next}}] : {T}"
        for name, line in {
            "remainders": "affine.apply affine_map<(i) -> ((i * 5 + 1) mod 3)>(%i{at})",
            "minima": "affine.min affine_map<(i) -> (i + 1, 3 - i, i * 2)>(%i{at})",
            "squares": "arith.muli %i{at}, %i{at} : index",
        }.items()
    },
}


def chain(kind: str, length: int) -> str:
    links = "\n".join(LINKS[kind].format(at=at, next=at + 1) for at in range(length))
    return f"func.func @f(%t0: {T}, %x: f32, %i0: index) -> {T} {{\n{links}\nreturn %t{length} : {T} }}"


def calls_made(text: str) -> int:
    """A measure of work that does not depend on the machine."""
    module = parse(Source(text))
    with cProfile.Profile() as profile:
        for run_pass in (guard, cse, bufferize):
            run_pass(module)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("kind", ["inserts", "tiles"])
def test_work_grows_with_the_length_of_a_chain_and_no_faster(kind: str) -> None:
    short, long = (chain(kind, length).replace("?", "4") for length in (60, 240))
    assert calls_made(long) < 4.4 * calls_made(short)


@pytest.mark.parametrize(
    ("kind", "length"), [("casts", 600), ("slices", 1100), ("remainders", 70), ("minima", 30), ("squares", 70)]
)
def test_long_chains_compile(kind: str, length: int) -> None:
    found = native(chain(kind, length))["f"](np.zeros(4, np.float32), 1.0, 1)
    wanted = {"casts": [0, 0, 0, 0], "slices": [0], "remainders": [1, 1, 0, 0], "squares": [0, 1, 0, 0]}
    wanted["minima"] = [0, 1, 1, 0]
    assert found.tolist() == wanted[kind]


def nest(depth: int) -> Iterator[str]:
    yield f"func.func @f(%t0: {T}, %x: f32, %n: index) -> {T} {{"
    yield "%i0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index"
    for at in range(depth):
        yield f"%r{at} = scf.for %i{at + 1} = %i{at} to %n step %c1 iter_args(%t{at + 1} = %t{at}) -> {T} {{"
    yield f"%r{depth} = tensor.insert %x into %t{depth}[%i{depth}] : {T}"
    for at in range(depth, 0, -1):
        yield f"scf.yield %r{at} : {T} }}"
    yield f"return %r0 : {T} }}"


def test_a_deep_nest_compiles() -> None:
    assert native("\n".join(nest(55)))["f"](np.zeros(3, np.float32), 1.0, 2).tolist() == [1, 1, 0]
