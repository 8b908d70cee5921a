"""Walks the registry: each op has a record, and each consumer of ops handles it or refuses it on purpose."""

import numpy as np
import pytest

import gemmc
import gemmc.compiler.backends.c.unit
import gemmc.compiler.backends.cuda.unit
import gemmc.runtime.interpreter.calls
from gemmc.compiler.backends.c import emitter as c
from gemmc.compiler.backends.cuda import emitter as cuda
from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Bounds, Trait
from gemmc.dialects.core.registry import DIALECTS, GPU, RECORDS, dialect, dialect_module
from gemmc.passes.analysis import effects
from gemmc.passes.lowering import guard
from gemmc.passes.lowering.bufferize.convert import CONVERSIONS
from gemmc.passes.lowering.expand import EXPANSIONS
from gemmc.passes.transforms.basic_ops import DECOMPOSITIONS
from gemmc.runtime.interpreter import code

PAYLOAD = [name for name in DIALECTS if name != "transform"]
DECLARED = [op for name in PAYLOAD for op in dialect_module(name).DIALECT.records]
TABLES = code.RULES, c.RULES, cuda.HOST_RULES, cuda.KERNEL_RULES, CONVERSIONS, DECOMPOSITIONS
ON_TENSORS = {"affine", "arith", "bufferization", "func", "linalg", "math", "scf", "tensor", "ub", Trait.TRANSFER}
NEVER_ON_TENSORS = {"bufferization.clone", "func.func", "linalg.index"}


def test_the_interpreter_runs_or_refuses_each_op():
    assert [op for op in DECLARED if not code.RULES.entry(op)] == []


def test_c_renders_or_refuses_each_op():
    assert [op for op in DECLARED if not c.RULES.entry(op)] == []


def test_cuda_renders_or_refuses_each_op():
    tables = cuda.HOST_RULES, cuda.KERNEL_RULES, c.RULES
    assert [op for op in DECLARED if all(table.entry(op) in (None, *GPU) for table in tables)] == []


def test_bufferization_converts_or_refuses_each_op_on_tensors():
    ops = [op for op in DECLARED if ON_TENSORS & RECORDS[op].kind_set and op not in NEVER_ON_TENSORS]
    assert [op for op in ops if not any(table.entry(op) for table in (EXPANSIONS, CONVERSIONS, DECOMPOSITIONS))] == []


def test_each_rule_is_for_some_op():
    kinds = {"transform"}.union(*(RECORDS[op].kinds for op in DECLARED))
    assert [kind for table in TABLES for kind in (*table.rules, *table.remedies) if kind not in kinds] == []


def test_the_guard_knows_each_bounds_condition():
    assert set(Bounds) - guard._RULES.keys() == {Bounds.NONE, Bounds.WHEN_RUN, Bounds.WHEN_LOWERED}


def test_each_declared_op_has_a_class():
    assert set(DECLARED) <= {op.name for name in PAYLOAD for op in dialect(name).operations}


UNDECLARED = """
func.func @f(%m: memref<4xf32>) {
  %0 = builtin.unrealized_conversion_cast %m : memref<4xf32> to memref<8xf32>
  return
}
"""


def test_nothing_is_assumed_of_an_undeclared_op():
    (op,) = ir.walk(parse(UNDECLARED), "builtin.unrealized_conversion_cast")
    assert not effects.only_reads(op)
    assert effects.may_fail(op)
    assert effects.escapes(op.operands[0])
    assert ir.is_a(op, Aliasing.UNKNOWN)


@pytest.mark.parametrize("backend", ["interp", "c"])
def test_an_undeclared_op_is_refused_by_name(backend):
    with pytest.raises(gemmc.Error, match=r"cannot run builtin\.unrealized_conversion_cast"):
        gemmc.compile(UNDECLARED, backend=backend)["f"](np.zeros(4, np.float32))


def test_the_guard_pass_checks_vector_loads():
    module = parse("""
    func.func @f(%m: memref<?xf32>, %i: index) -> vector<4xf32> {
      %0 = vector.load %m[%i] : memref<?xf32>, vector<4xf32>
      return %0 : vector<4xf32>
    }""")
    guard.GuardPass().run(module)
    assert ir.walk(module, "cf.assert")
