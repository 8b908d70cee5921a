"""`gemmc.einsum`: a product for each pair of operands, in the order that NumPy finds cheapest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from gemmc.compiler.front.folding import loops_of, merged
from gemmc.compiler.front.outs import single_out
from gemmc.compiler.front.product import Loops, Operand, Product, element
from gemmc.compiler.front.products import Prepared, promote
from gemmc.compiler.front.router import Router
from gemmc.compiler.front.subscripts import from_lists, read, sizes_of
from gemmc.errors import Error, ShapeError
from gemmc.runtime.arguments import view
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import like_inputs, mark_written

type Formula = tuple[tuple[Loops, ...], Loops]
"""The loops of each operand, and of the result."""
type Step = tuple[Sequence[int], Formula]
"""Takes the operands at these positions out of the list, and appends its result."""

_MOST_FOR_OPTIMAL = 5
_MOST_LABELS = 52
_WORTH_A_TILE = 32
_FULL_ROW = 8


def einsum(subscripts: Any, /, *operands: Any, out: Any = None, dtype: Any = None, backend: str | None = None) -> Any:
    """Sums of products by the rules of `np.einsum`, of anything that NumPy or DLPack can view.

    The result is never a view, and its layout is the one that suits the kernel. Sums of f16 and bf16 are kept in f32.
    """
    if isinstance(subscripts, bytes):
        subscripts = subscripts.decode(errors="replace")
    elif not isinstance(subscripts, str):
        subscripts, operands = from_lists((subscripts, *operands))  # type: ignore[assignment]
    try:
        call = _route(subscripts, dtype, backend)
    except TypeError:
        raise Error(f"dtype must be a NumPy type and backend a name, not {dtype!r} and {backend!r}") from None
    return call(*operands) if out is None else call(*operands, out=out)  # A keyword after * costs a dictionary.


@lru_cache(1024)
def _route(formula: str | Formula, dtype: Any, backend: str | None) -> Callable[..., Any]:
    wanted = None if dtype is None else np.dtype(dtype).newbyteorder("=")

    def general(geometry: bytes | None, given: tuple[Any, ...], out: Any) -> Any:
        out = single_out(out)
        if any(type(array) is not np.ndarray for array in (*given, *([] if out is None else [out]))):
            return _on_views(router, given, out)
        terms, result = read(formula, [array.ndim for array in given]) if isinstance(formula, str) else formula
        sizes, type_ = sizes_of(terms, [array.shape for array in given]), _type(given, wanted)
        if out is not None and out.shape != (shape := tuple(sizes[loop] for loop in result)):
            raise ShapeError(f"out has shape {out.shape}, but the result is an array of shape {shape}")
        if len(steps := _steps(terms, result, given)) == 1:
            call = _prepared(terms, result, given, sizes, type_)
            return router.run(geometry, given, call, out, [call.product.loops.index(loop) for loop in result])
        calls = [(positions, _route(each, type_, backend)) for positions, each in steps]
        plan = partial(_in_turn, calls, [array.dtype for array in (*given, *([] if out is None else [out]))])
        if geometry:
            router.remember(geometry, plan)
        return plan(*given, out=out)

    router = Router(general, backend)
    return router.call


def _on_views(router: Router, given: Sequence[Any], out: Any) -> Any:
    arrays = [view(array, f"operand {number}") for number, array in enumerate(given)]
    if out is None:
        return like_inputs(router.call(*arrays, out=None), given, None)
    if not hasattr(out, "shape"):
        raise Error("out is not a writable array")
    router.call(*arrays, out=view(out, "out"))
    mark_written(out)
    return out


def _type(arrays: Sequence[Array], wanted: np.dtype[Any] | None) -> np.dtype[Any]:
    type = promote(*arrays) if wanted is None else wanted
    for array in arrays:
        element(array.dtype)
        if not np.can_cast(array.dtype, type, "same_kind"):
            raise Error(f"cannot compute a product of {array.dtype} in {type}; convert it with astype first")
    return type


def _steps(terms: Sequence[Loops], result: Loops, arrays: Sequence[Array]) -> list[Step]:
    """First the sums over one operand alone, and then the pairs."""
    pending, shapes = list(terms), [array.shape for array in arrays]
    steps: list[Step] = []

    def contract(positions: Sequence[int]) -> None:
        taken = tuple(pending[at] for at in positions)
        pending[:] = [term for at, term in enumerate(pending) if at not in positions]
        needed = set(result).union(*pending)
        loops = dict.fromkeys(loop for term in taken for loop in term if loop in needed)
        pending.append(tuple(loops) if pending else result)
        steps.append((positions, (taken, pending[-1])))

    for term in terms if len(terms) > 1 else ():
        if not set(term) <= set(result).union(*pending[: (at := pending.index(term))], *pending[at + 1 :]):
            contract([at])
    for positions in _order(pending, result, sizes_of(terms, shapes)):
        contract(positions)
    return steps


def _order(terms: Sequence[Loops], result: Loops, sizes: dict[str, int]) -> list[Sequence[int]]:
    if len(terms) < 3:
        return [range(len(terms))]
    if len(sizes) > _MOST_LABELS:
        return [(0, 1)] * (len(terms) - 1)
    labels = {loop: number for number, loop in enumerate(sizes)}
    lists: list[Any] = []
    for term in terms:
        lists += np.broadcast_to(False, [sizes[loop] for loop in term]), [labels[loop] for loop in term]
    search = "optimal" if len(terms) <= _MOST_FOR_OPTIMAL else "greedy", 1 << 62
    _, *path = np.einsum_path(*lists, [labels[loop] for loop in result], optimize=search)[0]
    pairs: list[Sequence[int]] = []
    for step in path:  # NumPy leaves operands that it sees no gain in parting as one step.
        count = len(terms) - len(pairs)
        first, second, *rest = sorted(step, reverse=True)
        pairs += [(second, first), *((at, count - 2 - done) for done, at in enumerate(rest))]
    return pairs


def _in_turn(
    calls: Sequence[tuple[Sequence[int], Callable[..., Any]]], kept: object, *given: Any, out: Any = None
) -> Any:
    pending = list(given)
    for positions, call in calls:
        operands = [pending.pop(at) for at in reversed(positions)][::-1]
        result = call(*operands) if pending or out is None else call(*operands, out=out)
        pending.append(np.asarray(result))
    return result


def _prepared(
    terms: Sequence[Loops], result: Loops, arrays: Sequence[Array], sizes: dict[str, int], type: np.dtype[Any]
) -> Prepared:
    a, *b = (Operand.of(array, term) for array, term in zip(arrays, terms, strict=True))
    call = Prepared(Product(a, b[0] if b else None, result, element(type)), arrays, (), type)
    loops = _layout(call)
    return Prepared(
        Product(a, call.product.b, loops, element(type)), arrays, tuple(sizes[loop] for loop in loops), type
    )


def _layout(call: Prepared) -> Loops:
    """The order of the result's loops: those that both operands have, and then each operand's own, as they lie in it.

    Registers run along the last, so that is one along which an operand's elements are adjacent, or else that of the
    operand that costs less to transpose.
    """
    loops, arrays = loops_of(call), call.arrays
    depth = prod(loops[name].size for name in call.product.reductions)
    groups: dict[tuple[bool, ...], list[str]] = {}
    for name in call.product.loops:
        groups.setdefault(tuple(map(bool, loops[name].strides)), []).append(name)
    for group in groups.values():
        group.sort(key=lambda name: [-abs(stride) for stride in loops[name].strides])

    sides = [prod(loops[name].size for name in names) for owners, names in groups.items() if not all(owners)]
    has_full_sides = len(sides) == 2 and min(sides) >= _FULL_ROW
    is_product = has_full_sides and min(depth, *sides) >= _WORTH_A_TILE  # Along the batch, fewer loads are shared.

    def rank(owners: tuple[bool, ...]) -> tuple[int, ...]:
        last = loops[groups[owners][-1]]
        adjacent = [array.size for array, stride in zip(arrays, last.strides, strict=True) if stride == array.itemsize]
        is_in_order = len(adjacent) == sum(owners) > 0
        length = prod(loops[name].size for name in groups[owners])
        run = merged([loops[name] for name in groups[owners]])[-1:] or [last]
        is_full = length >= _FULL_ROW
        filled = min(run[0].size if is_in_order else length, 32) if is_in_order or depth < _FULL_ROW else 0
        if all(owners):  # The batch. Only a few of its elements may be adjacent, and full sides then do better.
            is_full &= not (is_product or (has_full_sides and run[0].size < _FULL_ROW))
        return is_in_order and is_full, sum(owners) == 1, filled, -length

    order = sorted(groups, key=rank)
    if len(order) > 2 and all(order[-1]):  # The larger operand is read once, while the smaller passes by.
        order[:-1] = sorted(order[:-1], key=lambda owners: -prod(loops[name].size for name in groups[owners]))
    return tuple(name for owners in order for name in groups[owners])
