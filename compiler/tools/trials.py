"""The shapes that `verify` tries: each dynamic size just below, at and just above the sizes of its tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from random import Random

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.index import Index, Size, Term

Shapes = tuple[tuple[int, ...], ...]
"""One for each argument."""
Dim = tuple[int, int]
"""An argument and a dimension of it."""

_MOST_POINTS = 1 << 26
"""The most that the product of a trial's dynamic sizes may be."""


def trial_shapes(originals: Sequence[Operation], versions: Sequence[Operation]) -> list[Shapes]:
    """The smallest first. The linalg ops of the `originals` tie sizes together; the `versions` show the tiles."""
    static = [ir.shape(argument) for argument in ir.body(originals[0]).args]
    dynamic = [(at, dim) for at, shape in enumerate(static) for dim, size in enumerate(shape) if size == ir.DYNAMIC]
    groups, tiles = _tied(originals, dynamic), _tiles(versions) if dynamic else {}
    choices: dict[frozenset[Dim], list[int]] = {}
    for group in groups:
        fixed = [size for size, dim in group if dim < 0]
        steps = {step for dim in group for step in tiles.get(dim, ())}
        around = {size for step in steps for size in (step - 1, step, step + 1, 2 * step + 1)}
        choices[group] = fixed[:1] or sorted({0, 1, 2, 5, 17} | around)
    random, found = Random(0), dict[Shapes, int]()
    for group, size in ((each, size) for each in groups for size in choices[each]):
        sizes = {other: random.choice([n for n in choices[other] if n] or [0]) for other in groups} | {group: size}
        for other in sorted(groups, key=lambda other: -sizes[other]):
            if other != group and prod(sizes.values()) > _MOST_POINTS and len(choices[other]) > 1:
                sizes[other] = 5
        found[_filled(static, {dim: sizes[each] for each in groups for dim in each})] = prod(sizes.values())
    return sorted(found, key=lambda shapes: (not found[shapes], found[shapes])) or [tuple(static)]


def squared(function: Operation, shapes: Shapes) -> Shapes:
    """With all dynamic sizes equal, which suits a function whose loops tie them in ways that no linalg op shows."""
    static = [ir.shape(argument) for argument in ir.body(function).args]
    pairs = (pair for rows in zip(static, shapes, strict=True) for pair in zip(*rows, strict=True))
    side = min((size for known, size in pairs if known == ir.DYNAMIC), default=0)
    return _filled(static, defaultdict(lambda: side))


def _filled(static: Sequence[Sequence[int]], sizes: dict[Dim, int]) -> Shapes:
    return tuple(
        tuple(sizes[at, dim] if size == ir.DYNAMIC else size for dim, size in enumerate(shape))
        for at, shape in enumerate(static)
    )


def _dim(atom: object, function: Operation) -> Dim | None:
    arguments = list[SSAValue](ir.body(function).args)
    return (arguments.index(atom.array), atom.dim) if isinstance(atom, Size) and atom.array in arguments else None


def _tied(functions: Sequence[Operation], dynamic: Sequence[Dim]) -> list[frozenset[Dim]]:
    """The dimensions that must be equal. One that must be the static size n has the member (n, -1)."""
    groups = [frozenset([dim]) for dim in dynamic]
    for function, view in ((each, Structured.of(op)) for each in functions for op in structured_ops(each)):
        for loop in view.loops:
            sizes = [Index.size(view.operands[number], dim) for number, dim in view.sources(loop)]
            dims = {_dim(size.atom, function) if size.static is None else (size.static, -1) for size in sizes}
            if joined := [group for group in groups if group & dims]:
                groups = [group for group in groups if group not in joined]
                groups.append(frozenset(filter(None, dims)).union(*joined))
    return groups


def _tiles(functions: Sequence[Operation]) -> dict[Dim, set[int]]:
    """The steps of the loops whose ends depend on each dimension."""
    tiles = defaultdict[Dim, set[int]](set)
    for function in functions:
        for loop in (loop for op in ir.walk(function, Trait.COUNTED_LOOP) for loop in Range.all(op)):
            # A scf.forall may count its tiles, and then the size of one divides its end.
            divisors = [atom.right for atom in Index.of(loop.upper).terms if isinstance(atom, Term)]
            if (step := max(each.static or 0 for each in (Index.of(loop.step), *divisors))) > 1:
                for dim in filter(None, (_dim(size, function) for size in _sizes_behind(loop.upper, set()))):
                    tiles[dim].add(step)
    return tiles


def _sizes_behind(value: ir.Mixed, seen: set[SSAValue]) -> Iterator[Size]:
    for leaf in Index.of(value).leaves():
        if isinstance(leaf, Size):
            yield leaf
        elif leaf not in seen and (op := ir.definer(leaf)):
            seen.add(leaf)
            for operand in (operand for operand in op.operands if operand.type == ir.INDEX):
                yield from _sizes_behind(operand, seen)
