"""Replaces each tensor op by its memref form. Every write is in place: `conflicts` has made that safe."""

from __future__ import annotations

from itertools import count

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gemmc.dialects.core import ir, structured, views
from gemmc.dialects.core.builder import set_operands
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.views import Loop, Slice
from gemmc.passes.analysis.boxes import same_box
from gemmc.passes.analysis.flow import MATERIALIZE, destinations, pass_on_zeroing, previous
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.lowering.bufferize.decompose import unknown
from gemmc.passes.rewriting import drop_carried, drop_operand, drop_result, erase, erase_if_dead, retype

ALIGNMENT = 64


def buffer_type(type: Attribute) -> Attribute:
    if not ir.is_tensor(type):
        return type
    if ir.is_unranked(type):
        return builtin.UnrankedMemRefType.from_type(ir.element(type))
    return views.memref_type(ir.shape(type), type)


def convert_signature(function: Operation) -> None:
    inputs, results = ([*map(buffer_type, types)] for types in ir.signature(function))
    function.properties["function_type"] = builtin.FunctionType.from_lists(inputs, results)


def convert(
    function: Operation, received: set[SSAValue], constants: dict[Operation, dict[object, str]]
) -> list[SSAValue]:
    """Returns the buffers that their blocks have to free or hand over. `constants` names each module's globals."""
    module = function.parent_op()
    assert module is not None
    converter = _Converter(function, received, constants.setdefault(module, {}))
    for argument in ir.body(function).args:
        converter.adopt(argument)
    converter.block(ir.body(function))
    for op in ir.walk(function, "memref.subview", "memref.cast"):
        erase_if_dead(op)
    return converter.owned


class _Converter:
    """Goes through the ops in order, so each op finds memrefs in place of its tensor operands."""

    def __init__(self, function: Operation, received: set[SSAValue], constants: dict[object, str]) -> None:
        self.function, self.received, self.constants = function, received, constants
        self.owned: list[SSAValue] = []
        ops = ir.walk(function)
        self.tensor_operands = {op: [at for at, v in enumerate(op.operands) if ir.is_tensor(v)] for op in ops}
        regional = (result for op in ops if op.regions for result in op.results if ir.is_tensor(result))
        self.updates = {result for result in regional if result not in received and previous(result)}

    def adopt(self, value: SSAValue) -> None:
        new = retype(value, buffer_type(value.type))
        if value in self.received:
            self.owned.append(new)

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            b = Build.before(op)
            if op.name == "scf.forall.in_parallel":
                for insert in list(ir.body(op).ops):
                    self._insert_slice(b, insert)
                    erase(insert)
            elif op.name in views.LOOPS:
                self._loop(op)
            elif op.regions:
                self._regions(op)
            elif self.tensor_operands[op] or any(map(ir.is_tensor, op.results)):
                self._op(b, op)

    def _loop(self, op: Operation) -> None:
        loop = Loop.of(op)
        for number in reversed(range(len(loop.inits))):
            init, result = loop.inits[number], op.results[number]
            if op.name == "scf.forall":
                loop.carried[number].replace_all_uses_with(init)
                ir.body(op).erase_arg(ir.body(op).args[-1])
                result.replace_all_uses_with(init)
            elif result in self.updates:
                loop.carried[number].replace_all_uses_with(init)
            elif ir.is_tensor(result):
                self.adopt(loop.carried[number])
        if op.name == "scf.forall":
            set_operands(op, *ir.segments(op)[:3], [])
            while op.results:
                drop_result(op, 0)
        self.block(ir.body(op))
        for number in self._adopt_results(op):
            drop_carried(op, number, loop.inits[number], loop.inits[number])

    def _adopt_results(self, op: Operation) -> list[int]:
        """Returns, last first, the results that are left over because they update an outer tensor."""
        for result in op.results:
            if result not in self.updates:
                self.adopt(result)
        return [result.index for result in reversed(op.results) if result in self.updates]

    def _regions(self, op: Operation) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        for block in blocks:
            for argument in block.args:
                self.adopt(argument)
            self.block(block)
        if op.name in structured.NAMES:
            self._in_place(op)
        for number in self._adopt_results(op):
            result, memref = op.results[number], _uncast(ir.terminator(op).operands[number])
            result.replace_all_uses_with(Build.before(op).cast(memref, _like(memref, ir.shape(result))))
            for region in range(len(blocks)):
                drop_operand(ir.terminator(op, region), number)
            drop_result(op, number)

    def _in_place(self, op: Operation) -> None:
        for result, position in zip(op.results, destinations(op), strict=True):
            result.replace_all_uses_with(op.operands[position])
        while op.results:
            drop_result(op, 0)

    def _op(self, b: Build, op: Operation) -> None:
        if op.name == "vector.transfer_write":
            self._in_place(op)
        elif op.name == "func.call":
            for at in self.tensor_operands[op]:
                op.operands[at] = self._row_major(b, op.operands[at])
            for result in op.results:
                self.adopt(result)
        elif op.name not in ("vector.transfer_read", "func.return", "scf.yield", "scf.condition", "vector.yield"):
            value = self._replacement(b, op)
            for result in op.results:
                result.replace_all_uses_with(value)
            erase(op)

    def _replacement(self, b: Build, op: Operation) -> SSAValue:
        operands, type = list(op.operands), next(map(buffer_type, op.result_types), ir.INDEX)
        match op.name:
            case "tensor.empty":
                buffer = self._allocate(b, type, operands)
                pass_on_zeroing(op, buffer)
                return buffer
            case "arith.constant":
                return b.value("memref.get_global", type, name=builtin.SymbolRefAttr(self._global(op, type)))
            case "tensor.dim":
                return b.value("memref.dim", type, *operands)
            case "tensor.extract":
                return b.value("memref.load", type, operands)
            case "tensor.insert":
                b.op("memref.store", operands)
                return operands[1]
            case "tensor.extract_slice":
                view = Slice.of(op)
                return b.slice(view.whole, view.offsets, view.sizes, view.strides, _kept(view))
            case "tensor.insert_slice":
                return self._insert_slice(b, op)
            case "tensor.cast" if ir.is_unranked(type) or ir.is_unranked(operands[0]):
                return b.cast(self._row_major(b, operands[0]), type)
            case "tensor.cast":
                return b.cast(operands[0], _like(operands[0], ir.shape(type)))
            case "tensor.collapse_shape" | "tensor.expand_shape":
                return self._reshape(b, op, type)
            case "bufferization.to_tensor":
                return operands[0] if ir.flag(op, "restrict") else self._clone(b, operands[0])
            case "bufferization.to_buffer":
                return b.cast(self._clone(b, operands[0]), type)
            case name if name == MATERIALIZE:
                _copy(b, *operands)
                return operands[1]
        raise unknown(op)

    def _allocate(self, b: Build, type: Attribute, sizes: list[SSAValue]) -> SSAValue:
        buffer = b.value("memref.alloc", type, sizes, (), alignment=ALIGNMENT)
        self.owned.append(buffer)
        return buffer

    def _clone(self, b: Build, source: SSAValue) -> SSAValue:
        sizes = [b.ssa(Index.size(source, dim)) for dim, size in enumerate(ir.shape(source)) if size == DYNAMIC]
        buffer = self._allocate(b, views.memref_type(ir.shape(source), source), sizes)
        _copy(b, source, buffer)
        return buffer

    def _row_major(self, b: Build, source: SSAValue) -> SSAValue:
        return source if views.has_identity_layout(source) else self._clone(b, source)

    def _insert_slice(self, b: Build, op: Operation) -> SSAValue:
        view = Slice.of(op)
        _copy(b, view.part, b.slice(view.whole, view.offsets, view.sizes, view.strides, _kept(view)))
        return view.whole

    def _reshape(self, b: Build, op: Operation, type: Attribute) -> SSAValue:
        source = self._row_major(b, op.operands[0])
        name, attributes = op.name.replace("tensor", "memref"), op.properties
        return b.op(name, source, op.operands[1:], results=[type], blocks=(), **attributes).results[0]

    def _global(self, op: Operation, type: Attribute) -> str:
        contents = op.properties["value"]
        if contents not in self.constants:
            module = self.function.parent_op()
            assert module is not None
            taken = {ir.word(other, "sym_name", "") for other in ir.body(module).ops}
            name = next(name for n in count(len(self.constants)) if (name := f"__constant_{n}") not in taken)
            Build.before(self.function).op(
                "memref.global",
                sym_name=name,
                sym_visibility="private",
                type=type,
                initial_value=contents,
                constant=builtin.UnitAttr(),
                alignment=ALIGNMENT,
            )
            self.constants[contents] = name
        return self.constants[contents]


def _kept(view: Slice) -> list[int]:
    """The dimensions that a tensor slice keeps, when its operands may already be memrefs."""
    kept: list[int] = []
    wanted = ir.shape(view.part)
    for dim, size in enumerate(ir.static_part(view.sizes)):
        if wanted[len(kept) : len(kept) + 1] == (size,):
            kept.append(dim)
    return kept


def _like(memref: SSAValue, shape: tuple[int, ...]) -> Attribute:
    if views.has_identity_layout(memref):
        return views.memref_type(shape, memref)
    return views.memref_type(shape, memref, *views.layout(memref))


def _copy(b: Build, source: SSAValue, target: SSAValue) -> None:
    if not _same_view(source, target):
        b.op("memref.copy", source, target)


def _same_view(first: SSAValue, second: SSAValue) -> bool:
    while (first := _uncast(first)) is not (second := _uncast(second)):
        ours, theirs = ir.definer(first, "memref.subview"), ir.definer(second, "memref.subview")
        if ours is None or theirs is None or not same_box(Slice.of(ours), Slice.of(theirs)):
            return False
        first, second = ours.operands[0], theirs.operands[0]
    return True


def _uncast(memref: SSAValue) -> SSAValue:
    while (op := ir.definer(memref, "memref.cast")) and ir.is_array(op.operands[0]):
        memref = op.operands[0]
    return memref
