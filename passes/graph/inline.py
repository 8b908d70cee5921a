"""Replaces calls by the bodies of their functions, and erases the private symbols that nothing names.

def g(x): return -x     =>     def f(a): return -a
def f(a): return g(a)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.effects import symbol
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.rewriting import copy_body, erase, replace
from gemmc.passes.transforms.loops.unroll import MAX_OPS


def inline_calls(root: Operation) -> None:
    """All but those that are marked no_inline, or are to a function that has no body or may call itself."""
    done: dict[Operation, bool] = {}

    def flatten(function: Operation) -> bool:
        """Whether no recursion was met in it."""
        if function not in done:
            done[function], is_finite = False, True
            for call in ir.walk(function, "func.call"):
                callee = symbol(call, "callee")
                if not flatten(callee):
                    is_finite = False
                elif callee.regions[0].first_block and not (ir.has(call, "no_inline") or ir.has(callee, "no_inline")):
                    _inline(call, callee, root)
            done[function] = is_finite
        return done[function]

    for function in ir.functions(root):
        flatten(function)


def _inline(call: Operation, callee: Operation, root: Operation) -> None:
    """An affine op may not move into a loop, where its symbols would vary."""
    parent = call.parent_op()
    may_move = (parent and parent.name == "func.func") or not ir.walk(callee, Trait.AFFINE_STATEMENT)
    if may_move and root.is_ancestor(call) and len(ir.walk(callee)) <= MAX_OPS:
        replace(call, copy_body(Build.before(call), ir.body(callee), call.operands))


def symbol_dce(root: Operation) -> None:
    for module in ir.walk(root, "builtin.module"):
        private = {
            ir.word(op, "sym_name"): op for op in ir.children(module) if ir.word(op, "sym_visibility", "") == "private"
        }
        pending = [op for op in ir.children(module) if op not in private.values()]
        while pending:
            for op in ir.walk(pending.pop()):
                names = (name for held in (*op.properties.values(), *op.attributes.values()) for name in _symbols(held))
                pending += [private.pop(name) for name in set(names) & private.keys()]
        for op in private.values():
            erase(op)


def _symbols(held: Attribute) -> Iterator[str]:
    if isinstance(held, builtin.SymbolRefAttr):
        yield held.root_reference.data
    elif isinstance(held, builtin.ArrayAttr | builtin.DictionaryAttr):
        for member in held.data.values() if isinstance(held, builtin.DictionaryAttr) else held:
            yield from _symbols(member)


@dataclass(frozen=True)
class InlinePass(Pass):
    """Inline calls, erase the private symbols that are then unused, and canonicalize."""

    name = "gemmc-inline"

    def run(self, root: Operation) -> None:
        inline_calls(root)
        symbol_dce(root)
        canonicalize(root)


@dataclass(frozen=True)
class SymbolDcePass(Pass):
    """Erase the private functions and globals that nothing public needs."""

    name = "gemmc-symbol-dce"

    def run(self, root: Operation) -> None:
        symbol_dce(root)
