"""The state of a function's translation to CUDA C++, and the rules that take the place of the C emitter's.

On the host and in kernels alike, a vector is scalars: CUDA has no vector types to compute with.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.compiler.backends.c import emitter as c
from gemmc.compiler.backends.c.types import Type, string
from gemmc.compiler.backends.c.values import Chunk, chunks
from gemmc.compiler.backends.cuda import language
from gemmc.dialects.core import ir
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.table import RuleTable
from gemmc.dialects.gemmc import UNROLL
from gemmc.dialects.gpu import types as gpu
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.target import GPUS

Rule = Callable[["Emitter", Operation], c.Value | Sequence[c.Value] | None]
_REFUSAL = "the CUDA back end cannot run {}", "docs/gpu.md lists the ops that it can"
HOST_RULES, KERNEL_RULES = RuleTable[Rule](*_REFUSAL), RuleTable[Rule](*_REFUSAL)
"""Where neither has a rule, that of the C back end serves."""
HOST_RULES.refuse(
    "gpu.module",
    "gpu.func",
    "gpu.return",
    "gpu.launch_func",
    "gpu.host_register",
    "gpu.host_unregister",
    remedy="apply gemmc-inline-kernels first",
)
KERNEL_RULES.refuse("gemmc.swizzled", remedy="apply gemmc-lower-to-gpu first")
MAX_SITES = 1 << 16
_UNTYPED = re.compile(r"\(void \*\)|\.aligned\b|gemmc_alloc\w*\(")
_STRING = re.compile(r'"[^"]*"')


def renders(*kinds: str, host: bool = False, kernel: bool = True) -> Callable[[Rule], Rule]:
    def add(rule: Rule) -> Rule:
        if host:
            HOST_RULES.on(*kinds)(rule)
        if kernel:
            KERNEL_RULES.on(*kinds)(rule)
        return rule

    return add


@dataclass
class Shared(c.Shared):
    """What the host functions have in common, or else what the kernels have."""

    in_kernels: bool = False

    def provided(self, name: str, type: Type) -> str:
        return language.function(self, name, type, self.in_kernels)


class KernelCode(NamedTuple):
    launch: Operation
    text: str
    shared_bytes: int
    """Without the dynamic part."""
    sites: range


@dataclass
class File:
    arch: str
    host: Shared
    device: Shared
    kernels: dict[str, KernelCode] = field(default_factory=dict)
    """By name."""
    sites: dict[Operation, int] = field(default_factory=dict)


class Emitter(c.Emitter):
    is_for_cpu = False

    def __init__(self, file: File) -> None:
        super().__init__(file.host)
        self.file = file
        self.launch: gpu.Launch | None = None
        """The launch whose body is being rendered."""
        self.shared_offsets: dict[Operation | SSAValue | None, int] = {}
        """Where each thing lies in the kernel's shared memory. None stands for the dynamic part."""
        self.preludes: dict[Operation, list[str]] = {}
        """Lines that go ahead of an op."""
        self._unrolls = False

    def rule(self, op: Operation) -> Any:
        if ir.is_a(op, Trait.NEEDS_HOPPER):
            self.require_hopper(op, op.name)
        rules = KERNEL_RULES if self.launch else HOST_RULES
        if rule := rules.find(op) or c.RULES.find(op):
            return rule
        if KERNEL_RULES.find(op):
            raise ir.error(op, f"{op.name} runs in a kernel; move it into a gpu.launch")
        raise rules.refusal(op)

    def require_hopper(self, op: Operation, what: str) -> None:
        if not GPUS[self.file.arch].is_hopper:
            raise ir.error(op, f"{what} needs sm_90a, but the architecture is {self.file.arch}")

    def op(self, op: Operation) -> None:
        for line in self.preludes.get(op, ()):
            self.line(line)
        self._unrolls = bool(self.launch) and op.name == "scf.for" and ir.has(op, UNROLL)
        super().op(op)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        if self._unrolls:
            self.line("#pragma unroll")
        self._unrolls = False
        with super().block(head):
            yield

    def held(self, value: SSAValue) -> ir.Typed:
        return held_type(value.type)

    def chunks(self, shape: Sequence[int], *elements: str) -> list[Chunk]:
        return chunks(shape, 1, 1)

    def line(self, text: str, defines: str | None = None) -> None:
        if self.launch and '"' in text:  # A kernel takes every outer variable that its text seems to name.
            text = _STRING.sub(lambda literal: re.sub(r"_(?=\d)", r"\\137", literal[0]), text)
        super().line(text, defines)

    def variable(self, type: object, value: str | None = None, hint: str | None = None) -> str:
        untyped = value and str(type).endswith("*") and _UNTYPED.search(value)
        return super().variable(type, f"({type})({value})" if untyped else value, hint)

    def array(self, type: object, values: Sequence[str] | int, hint: str | None = None) -> str:
        """A local array of these values, or of so many."""
        name = self.name(hint)
        rest = f"[{values}]" if isinstance(values, int) else f"[] = {{{', '.join(values)}}}"
        self.line(f"{type} {name}{rest};", name)
        return name

    def site(self, op: Operation) -> int:
        """The number by which the simulator and the runtime know where the op stands."""
        if op not in self.file.sites:
            self.file.sites[op] = self.failure(op, f"{op.name} failed")
        return self.file.sites[op]

    def failure(self, op: Operation, message: str) -> int:
        if (number := super().failure(op, message)) >= MAX_SITES:
            raise ir.error(op, f"a module may have at most {MAX_SITES - 1} accesses and checks on a GPU; use loops")
        return number

    def fail_if(self, condition: str, op: Operation, message: str) -> None:
        if self.launch:
            self.line(f"if ({condition}) gpu::trap({self.failure(op, message)});  // {string(message)}")
        else:
            super().fail_if(condition, op, message)

    def primitive(self, op: Operation, name: str, *arguments: object) -> str:
        return f"gpu::{name}({', '.join(map(str, (self.site(op), *arguments)))})"

    def do(self, op: Operation, name: str, *arguments: object) -> None:
        """Call a primitive, unless the op has a predicate that is false."""
        conditions = self.integers(group(op, "predicate")) if hasattr(op, "predicate") else []
        self.line("".join(f"if ({test}) " for test in conditions) + f"{self.primitive(op, name, *arguments)};")

    def given(self, op: Operation, name: str) -> str:
        """The scalar that the op's signature lists under a name."""
        return str(self.lanes(operand(op, name)).item())

    def address(self, op: Operation, memref: str, indices: str) -> str:
        return self.buffer(operand(op, memref)).address(self.integers(group(op, indices)))


def held_type(type: Attribute) -> Attribute:
    """A token holds nothing, a descriptor its bits, and an accumulator one thread's share of the matrix."""
    if type in (gpu.TOKEN, nvgpu.BARRIER_TOKEN, nvgpu.COPY_TOKEN):
        return i1
    if isinstance(type, nvgpu.Accumulator):
        return ir.vector_type([prod(ir.shape(type.fragmented)) // 128], type.fragmented)
    return i64 if isinstance(type, nvgpu.MatrixDescriptor) else type
