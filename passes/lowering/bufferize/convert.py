"""Replaces each tensor op by its memref form. Every write is in place: `conflicts` has made that safe."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import set_operands
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.table import RuleTable
from gemmc.dialects.core.views import Loop, Slice
from gemmc.passes.analysis.boxes import same_box
from gemmc.passes.analysis.flow import MATERIALIZE, destinations, pass_on_zeroing, previous
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.rewriting import drop_carried, drop_operand, drop_result, erase, erase_if_dead, retype
from gemmc.passes.transforms.basic_ops import DECOMPOSITIONS

ALIGNMENT = 64
CONVERSIONS = RuleTable[Callable[["_Converter", Operation], SSAValue | None]](
    DECOMPOSITIONS.problem, DECOMPOSITIONS.remedy
)
"""A rule changes the op in place, or gives the value that replaces it."""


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
            if op.regions:
                rule = CONVERSIONS.find(op) or _Converter._regions
            elif self.tensor_operands[op] or any(map(ir.is_tensor, op.results)):
                rule = CONVERSIONS.require(op)
            else:
                continue
            if replacement := rule(self, op):
                for result in op.results:
                    result.replace_all_uses_with(replacement)
                erase(op)

    @CONVERSIONS.on("scf.forall.in_parallel")
    def _parallel_inserts(self, op: Operation) -> None:
        for insert in list(ir.body(op).ops):
            _copy_into_slice(Build.before(op), Slice.of(insert))
            erase(insert)

    @CONVERSIONS.on(Trait.COUNTED_LOOP)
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

    @CONVERSIONS.on(Trait.STRUCTURED, Trait.BRANCH, "scf.while")
    def _regions(self, op: Operation) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        for block in blocks:
            for argument in block.args:
                self.adopt(argument)
            self.block(block)
        if ir.is_a(op, Trait.STRUCTURED):
            self._in_place(op)
        for number in self._adopt_results(op):
            result, memref = op.results[number], _uncast(ir.terminator(op).operands[number])
            result.replace_all_uses_with(Build.before(op).cast(memref, _like(memref, ir.shape(result))))
            for region in range(len(blocks)):
                drop_operand(ir.terminator(op, region), number)
            drop_result(op, number)

    @CONVERSIONS.on("vector.transfer_write")
    def _in_place(self, op: Operation) -> None:
        for result, position in zip(op.results, destinations(op), strict=True):
            result.replace_all_uses_with(op.operands[position])
        while op.results:
            drop_result(op, 0)

    @CONVERSIONS.on("vector.transfer_read", Trait.TERMINATOR)
    def _takes_memrefs_too(self, op: Operation) -> None:
        """Its operands have been replaced, and nothing is left to do."""

    @CONVERSIONS.on("func.call")
    def _call(self, op: Operation) -> None:
        for at in self.tensor_operands[op]:
            op.operands[at] = self._row_major(Build.before(op), op.operands[at])
        for result in op.results:
            self.adopt(result)

    @CONVERSIONS.on("tensor.empty")
    def _empty(self, op: Operation) -> SSAValue:
        buffer = self._allocate(Build.before(op), _result_type(op), list(op.operands))
        pass_on_zeroing(op, buffer)
        return buffer

    @CONVERSIONS.on("arith.constant")
    def _constant(self, op: Operation) -> SSAValue:
        name = builtin.SymbolRefAttr(self._global(op, _result_type(op)))
        return Build.before(op).value("memref.get_global", _result_type(op), name=name)

    @CONVERSIONS.on("tensor.dim")
    def _dim(self, op: Operation) -> SSAValue:
        return Build.before(op).value("memref.dim", ir.INDEX, *op.operands)

    @CONVERSIONS.on("tensor.extract")
    def _extract(self, op: Operation) -> SSAValue:
        return Build.before(op).value("memref.load", _result_type(op), list(op.operands))

    @CONVERSIONS.on("tensor.insert")
    def _insert(self, op: Operation) -> SSAValue:
        Build.before(op).op("memref.store", list(op.operands))
        return op.operands[1]

    @CONVERSIONS.on("tensor.extract_slice")
    def _extract_slice(self, op: Operation) -> SSAValue:
        view = Slice.of(op)
        return Build.before(op).slice(view.whole, view.offsets, view.sizes, view.strides, _kept(view))

    @CONVERSIONS.on(Trait.INSERTS_SLICE)
    def _insert_slice(self, op: Operation) -> SSAValue:
        _copy_into_slice(Build.before(op), Slice.of(op))
        return op.operands[1]

    @CONVERSIONS.on("tensor.cast")
    def _cast(self, op: Operation) -> SSAValue:
        b, source, type = Build.before(op), op.operands[0], _result_type(op)
        if ir.is_unranked(type) or ir.is_unranked(source):
            return b.cast(self._row_major(b, source), type)
        return b.cast(source, _like(source, ir.shape(type)))

    @CONVERSIONS.on("bufferization.to_tensor")
    def _to_tensor(self, op: Operation) -> SSAValue:
        return op.operands[0] if ir.flag(op, "restrict") else self._clone(Build.before(op), op.operands[0])

    @CONVERSIONS.on("bufferization.to_buffer")
    def _to_buffer(self, op: Operation) -> SSAValue:
        b = Build.before(op)
        return b.cast(self._clone(b, op.operands[0]), _result_type(op))

    @CONVERSIONS.on(MATERIALIZE)
    def _materialize(self, op: Operation) -> SSAValue:
        _copy(Build.before(op), *op.operands)
        return op.operands[1]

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

    @CONVERSIONS.on("tensor.collapse_shape", "tensor.expand_shape")
    def _reshape(self, op: Operation) -> SSAValue:
        b, type = Build.before(op), _result_type(op)
        source = op.operands[0]
        if (strided := _reshaped_layout(op)) is None:
            source = self._row_major(b, source)
        else:
            type = strided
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


def _reshaped_layout(op: Operation) -> Attribute | None:
    """The type of a strided memref once it is reshaped, where that is sure to need no copy."""
    source, result, groups = op.operands[0], op.results[0], views.reassociation(op)
    if views.has_identity_layout(source) or not groups or op.name != "tensor.expand_shape":
        return None
    (strides, offset), shape = views.layout(source), ir.shape(result)
    inner = (views.row_major([shape[dim] for dim in group]) for group in groups)
    wide = [views.times(stride, step) for stride, steps in zip(strides, inner, strict=True) for step in steps]
    return views.memref_type(shape, result, wide, offset)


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


def _result_type(op: Operation) -> Attribute:
    return buffer_type(op.results[0].type)


def _copy_into_slice(b: Build, view: Slice) -> None:
    _copy(b, view.part, b.slice(view.whole, view.offsets, view.sizes, view.strides, _kept(view)))
