"""Reads the subscripts of `einsum`, by NumPy's rules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from operator import index
from string import ascii_letters, ascii_lowercase, ascii_uppercase
from typing import Any

from gemmc.compiler.front.product import Loops
from gemmc.errors import Error, ShapeError

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def from_lists(given: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands of the form `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    letters = dict(enumerate(ascii_uppercase + ascii_lowercase))

    def term(labels: Any) -> str:
        try:
            return "".join("..." if label is ... else letters[index(label)] for label in labels)
        except (KeyError, TypeError):
            raise Error(
                "einsum takes subscripts, or after each operand a list of numbers from 0 to 51 and ..."
            ) from None

    result = f"->{term(given[-1])}" if len(given) % 2 else ""
    return ",".join(map(term, given[1::2])) + result, given[: len(given) // 2 * 2 : 2]


def read(subscripts: str, ranks: Sequence[int]) -> tuple[list[Loops], Loops]:
    """The loops of each operand and of the result. Those of `...` are named by their place from the end."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    if len(texts := left.split(",")) != len(ranks):
        raise ShapeError(f"the subscripts {subscripts!r} are for {len(texts)} operand(s), but there are {len(ranks)}")
    terms = []
    for number, (text, rank) in enumerate(zip(texts, ranks, strict=True)):
        before, dots, after = _parts(text)
        if (rest := rank - len(before + after)) < 0 or (rest and not dots):
            raise ShapeError(f"operand {number} has {rank} dimension(s), but its subscripts are {text!r}")
        terms.append((*before, *_broadcast(rest), *after))
    counts = Counter(loop for term in terms for loop in term)
    batch = _broadcast(sum(loop not in ascii_letters for loop in counts))
    if not arrow:
        return terms, (*batch, *sorted(loop for loop, count in counts.items() if count == 1 and loop not in batch))
    before, dots, after = _parts(right)
    if batch and not dots:
        raise ShapeError(f"the result of {subscripts!r} needs ... for the {len(batch)} dimension(s) that it stands for")
    for loop, count in Counter(before + after).items():
        if count > 1 or loop not in counts:
            raise ShapeError(
                f"the result of {subscripts!r} has {loop} {'twice' if count > 1 else 'but no operand has'}"
            )
    return terms, (*before, *batch, *after)


def sizes_of(terms: Sequence[Loops], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    """A size of 1 is broadcast between operands, but not within one."""
    sizes: dict[str, int] = {}
    for number, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        own = dict(zip(term, shape, strict=True))
        for loop, size in zip(term, shape, strict=True):
            known = own[loop] if own[loop] != size else sizes.get(loop, 1)
            if own[loop] != size or (known != size and 1 not in (known, size)):
                name = loop if loop in ascii_letters else "a dimension of ..."
                raise ShapeError(f"mismatched shapes: {name} is {size} in operand {number}, but also {known}")
            sizes[loop] = size if known == 1 else known
    return sizes


def _parts(text: str) -> tuple[str, ...]:
    if not (found := _TERM.fullmatch(text)):
        raise ShapeError(f"cannot read the subscripts {text!r}; write letters, and ... at most once")
    return found.groups("")


def _broadcast(count: int) -> Loops:
    return tuple(f"...{place}" for place in range(count, 0, -1))
