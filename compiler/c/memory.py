"""Indices and memrefs: affine maps, allocation, views, loads, stores and copies."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from math import prod

from xdsl.ir import Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.compiler.c.elementwise import Arithmetic
from gemmc.compiler.c.emitter import Emitter, Value, renders
from gemmc.compiler.c.types import element_name, storage
from gemmc.compiler.c.values import Buffer, Integer, Lanes, add, bare, multiply, splat
from gemmc.dialects import ir, views
from gemmc.dialects.views import Slice
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index

_STACK_BYTES = 32 * 1024


@renders("affine.apply", "affine.min", "affine.max")
def _affine(e: Emitter, op: Operation) -> Lanes:
    map, operands = ir.affine_map(op), e.integers(op.operands)
    forms = [Index.leaf(operand) for operand in op.operands]

    def render(expr: AffineExpr) -> Integer:
        if isinstance(expr, AffineConstantExpr):
            return expr.value
        if isinstance(expr, AffineDimExpr | AffineSymExpr):
            return operands[expr.position + map.num_dims * isinstance(expr, AffineSymExpr)]
        assert isinstance(expr, AffineBinaryOpExpr)
        left, right = render(expr.lhs), render(expr.rhs)
        if expr.kind in (Kind.Add, Kind.Mul):
            return add(left, right) if expr.kind == Kind.Add else multiply(left, right)
        if isinstance(right, str) or right <= 0:
            e.fail_if(f"{right} <= 0", op, f"{op.name} needs a positive divisor")
        elif expr.kind != Kind.CeilDiv and at_most(0, Index.affine(expr.lhs, forms, forms[map.num_dims :])):
            return f"(int64_t)((uint64_t){e.index(left)} {'%' if expr.kind == Kind.Mod else '/'} {right})"
        return f"gemmc_{expr.kind.get_token()}({bare(left)}, {bare(right)})"

    extreme = f"gemmc_{op.name.removeprefix('affine.')}"
    return e.scalar(reduce(lambda a, b: f"{extreme}({bare(a)}, {bare(b)})", [render(expr) for expr in map.results]))


def row_major(e: Emitter, sizes: Sequence[Integer]) -> list[Integer]:
    strides: list[Integer] = [1]
    for size in sizes[:0:-1]:
        strides.insert(0, e.index(multiply(size, strides[0]), "stride"))
    return strides[: len(sizes)]


def byte_count(element: str, sizes: Sequence[Integer]) -> str:
    static = prod(size for size in sizes if isinstance(size, int)) * storage(element).bits // 8
    dynamic = (size for size in sizes if isinstance(size, str))
    return reduce(lambda total, size: f"gemmc_times({total}, {size})", dynamic, str(static if static < 1 << 62 else -1))


def fits_stack(op: Operation) -> bool:
    """Whether an allocation is small, static, and over by the end of its block, in a function that cannot recurse."""
    result, function = op.results[0], next(up for up in ir.ancestors(op) if up.name == "func.func")
    small = not op.operands and prod(ir.shape(result)) * ir.element_bytes(result) <= _STACK_BYTES
    return small and (op.name == "memref.alloca" or bool(dealloc_of(op))) and not ir.walk(function, "func.call")


def dealloc_of(op: Operation) -> Operation | None:
    frees = [user for user in ir.users(op.results[0]) if user.name == "memref.dealloc"]
    return frees[0] if len(frees) == 1 and frees[0].parent is op.parent else None


@renders("memref.alloc", "memref.alloca")
def allocate(e: Emitter, op: Operation) -> Buffer:
    result = op.results[0]
    if not views.has_identity_layout(result):
        raise ir.error(op, f"the C back end cannot allocate {result.type}; allocate it without a layout")
    element, sizes = element_name(result), e.integers(ir.merge(ir.shape(result), op.operands))
    if fits_stack(op):
        name = e.name()
        e.line(f"_Alignas(64) {storage(element)} {name}[{max(1, prod(ir.shape(result)))}];", name)
        e.done.update(filter(None, [dealloc_of(op)]))
    else:
        memory = f"gemmc_alloc(call, {byte_count(element, sizes)})"
        if offer := _offer(op):
            fits = [f"{offer}.aligned", *(f"{offer}.sizes[{dim}] == {size}" for dim, size in enumerate(sizes))]
            memory = f"{' && '.join(fits)} ? {offer}.aligned : {memory}"
        name = e.variable(f"{storage(element)} *", memory)
        e.fail_if(f"!{name}", op, f"out of memory for {result.type}")
    return Buffer(element, name, name, sizes, row_major(e, sizes))


def _offer(op: Operation) -> str | None:
    """The descriptor in which the caller may offer memory for an allocation that the function returns."""
    assert op.parent is not None and op.parent.last_op is not None
    for number, value in enumerate(op.parent.last_op.operands if op.parent.last_op.name == "func.return" else ()):
        while cast := ir.definer(value, "memref.cast"):
            value = cast.operands[0]
        if value is op.results[0]:
            return f"frame->result{number}"
    return None


@renders("memref.dealloc")
def _dealloc(e: Emitter, op: Operation) -> None:
    e.fail_if(f"!gemmc_free(call, {e.buffer(op.operands[0]).base})", op, "memref.dealloc needs a live memref.alloc")


@renders("memref.get_global")
def _global(e: Emitter, op: Operation) -> Buffer:
    module = next(up for up in ir.ancestors(op) if up.name == "builtin.module")
    name, sizes = e.shared.names[ir.symbols(module, "memref.global")[ir.word(op, "name")]], ir.shape(op.results[0])
    return Buffer(element_name(op.results[0]), name, name, sizes, row_major(e, sizes))


@renders("memref.dim")
def _dim(e: Emitter, op: Operation) -> Lanes:
    sizes, dim = e.buffer(op.operands[0]).sizes, e.integer(op.operands[1])
    if isinstance(dim, int) and 0 <= dim < len(sizes):
        return e.scalar(sizes[dim])
    e.fail_if(f"(uint64_t){dim} >= {len(sizes)}", op, f"{op.operands[0].type} has no such dimension")
    return e.scalar(f"({''.join(f'{dim} == {at} ? {size} : ' for at, size in enumerate(sizes))}0)")


@renders("memref.rank")
def _rank(e: Emitter, op: Operation) -> Lanes:
    return e.scalar(len(e.buffer(op.operands[0]).sizes))


def _moved(e: Emitter, buffer: Buffer, address: str, sizes: Sequence[Integer], strides: Sequence[Integer]) -> Buffer:
    pointer = address if address.isidentifier() else e.let(f"{storage(buffer.element)} *", address)
    return replace(buffer, pointer=pointer, sizes=sizes, strides=[e.index(stride, "stride") for stride in strides])


@renders("memref.subview")
def _subview(e: Emitter, op: Operation) -> Buffer:
    view = Slice.of(op)
    whole, sizes, steps, kept = e.buffer(view.whole), e.integers(view.sizes), e.integers(view.strides), view.kept
    strides = [multiply(whole.strides[dim], steps[dim]) for dim in kept]
    return _moved(e, whole, whole.address(e.integers(view.offsets)), [sizes[dim] for dim in kept], strides)


@renders("memref.reinterpret_cast")
def _reinterpret(e: Emitter, op: Operation) -> Buffer:
    view, whole = Slice.of(op), e.buffer(op.operands[0])
    offset = e.integer(view.offsets[0])
    address = f"{whole.base} + {offset}" if offset else whole.base
    return _moved(e, whole, address, e.integers(view.sizes), e.integers(view.strides))


@renders("memref.extract_strided_metadata")
def _metadata(e: Emitter, op: Operation) -> list[Value]:
    whole = e.buffer(op.operands[0])
    numbers = (f"({whole.pointer} - {whole.base})", *whole.sizes, *whole.strides)
    return [replace(whole, pointer=whole.base, sizes=(), strides=()), *map(e.scalar, numbers)]


@renders("memref.view")
def _view(e: Emitter, op: Operation) -> Buffer:
    raw, shift, result = e.buffer(op.operands[0]), e.integer(op.operands[1]), op.results[0]
    element, sizes = element_name(result), e.integers(ir.merge(ir.shape(result), op.operands[2:]))
    outside = f"(uint64_t){shift} > (uint64_t){raw.sizes[0]} || (uint64_t){byte_count(element, sizes)} > (uint64_t)({raw.sizes[0]} - {shift})"
    e.fail_if(outside, op, f"memref.view is out of bounds of {op.operands[0].type}")
    pointer = e.let(f"{storage(element)} *", f"(void *)({raw.address([shift])})")
    return Buffer(element, pointer, pointer, sizes, row_major(e, sizes))


@renders("memref.cast", "memref.assume_alignment")
def _cast(e: Emitter, op: Operation) -> Buffer:
    buffer, result = e.buffer(op.operands[0]), op.results[0] if op.results else op.operands[0]
    if ir.is_unranked(result):
        return buffer
    if ir.rank(result) != len(buffer.sizes):
        raise ir.error(op, f"{op.name} gives {result.type}, but its operand has rank {len(buffer.sizes)}")
    sizes = [
        known if static == ir.DYNAMIC else static for known, static in zip(buffer.sizes, ir.shape(result), strict=True)
    ]
    wanted = row_major(e, sizes) if views.has_identity_layout(result) else views.layout(result)[0]
    strides = [known if static == ir.DYNAMIC else static for known, static in zip(buffer.strides, wanted, strict=True)]
    wrong = [f"{old} != {new}" for old, new in zip(buffer.sizes, sizes, strict=True) if old != new]
    pairs = zip(buffer.strides, strides, sizes, strict=True)
    wrong += [f"({old} != {new} && {size} > 1)" for old, new, size in pairs if old != new and size not in (0, 1)]
    if wrong:
        e.fail_if(" || ".join(wrong), op, f"{op.name} is given a memref that is no {result.type}")
    return replace(buffer, sizes=sizes, strides=strides)


@renders("memref.expand_shape")
def _expand(e: Emitter, op: Operation) -> Buffer:
    whole, sizes = e.buffer(op.operands[0]), e.integers(ir.merge(ir.ints(op, "static_output_shape"), op.operands[1:]))
    strides = [
        multiply(stride, step)
        for group, stride in zip(views.reassociation(op), whole.strides, strict=True)
        for step in row_major(e, [sizes[dim] for dim in group])
    ]
    return _moved(e, whole, whole.pointer, sizes, strides or [1] * len(sizes))


@renders("memref.collapse_shape")
def _collapse(e: Emitter, op: Operation) -> Buffer:
    whole, sizes, strides = e.buffer(op.operands[0]), list[Integer](), list[Integer]()
    for group in views.reassociation(op):
        dims = [dim for dim in group if whole.sizes[dim] != 1] or group
        sizes.append(e.index(reduce(multiply, (whole.sizes[dim] for dim in dims))))
        strides.append(whole.strides[dims[-1]])
        for dim, step in zip(dims, row_major(e, [whole.sizes[dim] for dim in dims]), strict=True):
            if (wanted := multiply(step, strides[-1])) != whole.strides[dim]:
                gaps = f"{sizes[-1]} && {whole.sizes[dim]} > 1 && {whole.strides[dim]} != {wanted}"
                e.fail_if(gaps, op, "memref.collapse_shape cannot merge dimensions that are not contiguous")
    return replace(whole, sizes=sizes, strides=strides)


@renders("memref.load")
def _load(e: Emitter, op: Operation) -> Lanes:
    buffer = e.buffer(op.operands[0])
    math = Arithmetic(e, buffer.element, 1)
    return splat(e.variable(math.type, math.load(buffer.at(e.integers(op.operands[1:])))))


@renders("memref.store")
def _store(e: Emitter, op: Operation) -> None:
    buffer = e.buffer(op.operands[1])
    value = Arithmetic(e, buffer.element, 1).store(str(e.lanes(op.operands[0]).item()))
    e.line(f"{buffer.at(e.integers(op.operands[2:]))} = {value};")


@renders("memref.prefetch")
def _prefetch(e: Emitter, op: Operation) -> None:
    buffer = e.buffer(op.operands[0])
    address = buffer.address(e.integers(op.operands[1:]))
    e.line(f"__builtin_prefetch({address}, {int(ir.flag(op, 'isWrite'))}, {ir.integer(op, 'localityHint') & 3});")


@renders("memref.copy")
def _copy(e: Emitter, op: Operation) -> None:
    source, target = map(e.buffer, op.operands)
    sizes, run = list(source.sizes), list[Integer]()
    while sizes and source.strides[len(sizes) - 1] == target.strides[len(sizes) - 1] == row_major(e, [0, *run])[0]:
        run.insert(0, sizes.pop())
    with ExitStack() as loops:
        indices = [e.name("i") for _ in sizes]
        for index, size in zip(indices, sizes, strict=True):
            loops.enter_context(e.block(f"for (int64_t {index} = 0; {index} < {size}; {index}++)"))
        length = reduce(multiply, run, storage(source.element).bits // 8)
        e.line(f"__builtin_memmove({target.address(indices)}, {source.address(indices)}, {length});")
