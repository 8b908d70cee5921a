"""Prints IR as MLIR 22 text."""

from __future__ import annotations

import re
from io import StringIO

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.printer import Printer

from gemmc.dialects.core import syntax
from gemmc.dialects.core.syntax import map_text

_NUMBERED = re.compile(r".*_\d+")


def to_text(op: Operation, generic: bool = False, debuginfo: bool = False) -> str:
    stream = StringIO()
    _Printer(stream, print_generic_format=generic, print_debuginfo=debuginfo).print_op(op)
    return stream.getvalue() + "\n"


class _Printer(Printer):
    _elides_i64 = False
    """As upstream, an i64 goes without its type in an array, and as a memory space."""

    def print_op(self, op: Operation) -> None:
        if isinstance(op, ModuleOp) and not (self.print_generic_format or self.print_debuginfo):
            self.print_string("module")
            self.enter_scope()
            op.print(self)
            self.exit_scope()
        elif op.name == "nvgpu.device_async_create_group" and not op.operands and op.next_op and op.next_op.results:
            # In the custom form, upstream would take the next op's result for an operand.
            generic, self.print_generic_format = self.print_generic_format, True
            super().print_op(op)
            self.print_generic_format = generic
        else:
            super().print_op(op)

    def print_ssa_value(self, value: SSAValue) -> str:
        # A hint such as `a_1` would clash with the second `a`. Each assignment strips one suffix.
        while value.name_hint and _NUMBERED.fullmatch(value.name_hint):
            value.name_hint = value.name_hint
        return super().print_ssa_value(value)

    def print_attribute(self, attribute: Attribute) -> None:
        if self._elides_i64 and isinstance(attribute, IntegerAttr) and attribute.type == i64:
            self.print_int(attribute.value.data)
        elif isinstance(attribute, AffineMapAttr):
            self.print_string(f"affine_map<{map_text(attribute.data)}>")
        elif isinstance(attribute, DenseIntOrFPElementsAttr):
            syntax.write_elements(self, attribute)
            syntax.write(self, " : ", attribute.type)
        elif isinstance(attribute, DenseResourceAttr):
            with self.delimited("dense_resource<", ">"):
                self.print_identifier_or_string_literal(attribute.resource_handle.data)
            syntax.write(self, " : ", attribute.type)
        else:
            outer, self._elides_i64 = self._elides_i64, isinstance(attribute, ArrayAttr | MemRefType)
            super().print_attribute(attribute)
            self._elides_i64 = outer
