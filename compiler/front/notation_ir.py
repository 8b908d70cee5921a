"""Turns index notation into linalg on tensors. Each reduction is a fill and a generic, and the rest one more generic.

y[m] = relu(sum[k](a[m, k] * x[k]))    =>    s = generic(a, x) { s + a * x } over fill(0)
                                             y = generic(s) { max(s, 0) }
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from textwrap import indent

from gemmc.compiler.front.generics import Tensor, argument, generic
from gemmc.compiler.front.notation import CASTS, Access, Apply, Expression, Index, Number, Program, Reduce
from gemmc.compiler.front.notation_types import Type, Types, check_range
from gemmc.compiler.front.scalars import ACTIVATIONS, Body, Scalar, bits

_OPS = {
    "+": ("arith.addf", "arith.addi"),
    "sum": ("arith.addf", "arith.addi"),
    "-": ("arith.subf", "arith.subi"),
    "*": ("arith.mulf", "arith.muli"),
    "/": ("arith.divf", ""),
    "min": ("arith.minimumf", "arith.minsi"),
    "max": ("arith.maximumf", "arith.maxsi"),
    "negate": ("arith.negf", "arith.subi"),
    "abs": ("math.absf", "math.absi"),
    **{name: (f"math.{name}", "") for name in ("exp", "log", "sqrt")},
}
_INFINITIES = {"f32": 0x7F8 << 20, "f64": 0x7FF << 52}


class _Function(Body):
    """The outermost block. The dot keeps its names apart from those within the generics."""

    def op(self, text: str, element: str, hint: str = "v") -> Scalar:
        self.lines.append(f"%{hint}.{len(self.lines)} = {text}")
        return Scalar(f"%{hint}.{len(self.lines) - 1}", element)


class _Generic(Body):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Tensor] = []

    def read(self, tensor: Tensor) -> Scalar:
        if tensor not in self.inputs:
            self.inputs.append(tensor)
        return argument(self.inputs.index(tensor), tensor.element)


class Lowering:
    """`text` is a function @kernel of the program's inputs, in order. A weakly typed one is a scalar."""

    def __init__(self, program: Program, types: Mapping[str, Type]) -> None:
        self.narrowed: list[tuple[Access, str]] = []
        """Where a Python int meets an integer element that may be too narrow for it."""
        self._types, self._top = Types(dict(types)), _Function()
        self._sizes: dict[tuple[str, int], str] = {}
        self._arrays = {
            name: Tensor(f"%{name}.in", types[name].element, access.indices) for name, access in program.inputs.items()
        }
        parameters = [f"{to.name}: {to.element if types[name].weak else to.type}" for name, to in self._arrays.items()]
        for name, (target, value) in program.statements.items():
            self._arrays[name] = self._statement(target, value)
            self._types.arrays[name] = Type(self._arrays[name].element)
        results = [self._arrays[name] for name in program.results]
        names, returned = ", ".join(each.name for each in results), ", ".join(each.type for each in results)
        body = indent("\n".join([*self._top.lines, f"return {names} : {returned}"]), "  ")
        self.text = f"func.func @kernel({', '.join(parameters)}) -> ({returned}) {{\n{body}\n}}\n"

    def _statement(self, target: Access, value: Expression) -> Tensor:
        type, body = self._types.of(value), _Generic()
        if isinstance(value, Reduce) and type.element == type.working:
            return self._reduce(value, target.array)
        result = body.convert(self._scalar(body, value, type.working), type.element)
        return self._emit(target.array, body, self._empty(target.indices, type.element), (), result)

    def _reduce(self, node: Reduce, hint: str) -> Tensor:
        element, body = self._types.of(node).working, _Generic()
        term = self._scalar(body, node.operand, element)
        empty, identity = self._empty(node.indices, element), self._identity(node.function, element)
        fill = f"linalg.fill ins({identity.name} : {element}) outs({empty.name} : {empty.type}) -> {empty.type}"
        start = empty._replace(name=self._top.op(fill, element, "start").name)
        combined = body.apply(*_OPS[node.function], argument(len(body.inputs), start.element), term)
        return self._emit(hint, body, start, node.reduced, combined)

    def _identity(self, function: str, element: str) -> Scalar:
        sign = 1 << bits(element) - 1
        if function == "sum" or element not in _INFINITIES:
            return self._top.constant({"sum": 0, "min": sign - 1, "max": -sign}[function], element)
        return self._top.op(
            f"arith.constant {_INFINITIES[element] | sign * (function == 'max'):#x} : {element}", element
        )

    def _empty(self, indices: tuple[Index, ...], element: str) -> Tensor:
        sizes, tensor = ", ".join(map(self._size, indices)), Tensor("", element, indices)
        return tensor._replace(name=self._top.op(f"tensor.empty({sizes}) : {tensor.type}", element, "empty").name)

    def _size(self, index: Index) -> str:
        if (origin := index.uses[0].origin) not in self._sizes:
            array, dim = self._arrays[origin[0]], self._top.constant(origin[1], "index")
            size = self._top.op(f"tensor.dim {array.name}, {dim.name} : {array.type}", "index", index.name)
            self._sizes[origin] = size.name
        return self._sizes[origin]

    def _emit(self, hint: str, body: _Generic, output: Tensor, reduced: Sequence[Index], value: Scalar) -> Tensor:
        text = generic(body.inputs, output, reduced, body, value)
        return output._replace(name=self._top.op(text, output.element, hint).name)

    def _scalar(self, body: _Generic, node: Expression, element: str) -> Scalar:
        """The node's value as this element. What depends on no array is computed in front of the loops."""
        type = self._types.of(node)
        block = self._top if type.weak else body
        if isinstance(node, Number):
            check_range(node.value, element, None, node.place)
            return block.constant(node.value, element)
        if isinstance(node, Reduce):
            value = body.read(self._reduce(node, node.function))
        elif isinstance(node, Apply):
            value = self._apply(body, block, node)
        elif type.weak:
            self.narrowed += [(node, element)] * ("f" not in element and element != type.element)
            value = Scalar(self._arrays[node.array].name, type.element)
        else:
            value = body.read(self._arrays[node.array]._replace(loops=node.indices))
        return block.convert(value, element)

    def _apply(self, body: _Generic, block: Body, node: Apply) -> Scalar:
        type = self._types.of(node)
        if node.function in CASTS:
            (operand,) = node.operands
            return block.convert(self._scalar(body, operand, self._types.of(operand).working), type.element)
        operands = [self._scalar(body, operand, type.working) for operand in node.operands]
        if node.function in ACTIVATIONS:
            return ACTIVATIONS[node.function](block, *operands)
        if node.function == "negate" and not type.is_float:
            operands.insert(0, block.constant(0, type.element))
        return block.apply(*_OPS[node.function], *operands)
