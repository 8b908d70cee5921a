"""The gpu dialect: launches, ids, barriers, printing and device memory."""

from __future__ import annotations

from xdsl.dialects.builtin import FunctionType, StringAttr, SymbolRefAttr

from gemmc.dialects.core.classes import FLAG, INDEX, Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, UNKNOWN, Aliasing, Record, Rule, Trait
from gemmc.dialects.gpu import modules, rules
from gemmc.dialects.gpu import syntax as forms
from gemmc.dialects.gpu.types import AXES, MAPPINGS, TOKEN, AddressSpace, AsyncToken, ShuffleMode, dimension

_ID = ACTS.but(Trait.COUNT)
_BOUNDED = "(`upper_bound` $upper_bound^)? attr-dict"
_GRID = " ".join(f"{unit}_{axis}:index" for unit in ("grid", "block") for axis in AXES)
_CLUSTER = " ".join(f"cluster_{axis}:index?" for axis in AXES)


def _on_stream(name: str, *more: Rule, operands: str = "") -> None:
    signature = f"after:token* {operands} -> done:token?"
    DIALECT.declare(name, ACTS, rules.on_host, *more, signature=signature, syntax=forms.AsyncSyntax)


def _id(names: str, record: Record) -> None:
    properties = {"dimension": dimension, "upper_bound": Optional(INDEX)}
    DIALECT.declare(names, record, signature="-> id:index", syntax=f"$dimension {_BOUNDED}", properties=properties)


DIALECT = Declarations("gpu", [AsyncToken, AddressSpace, dimension, ShuffleMode, *MAPPINGS], {"token": TOKEN})
DIALECT.declare(
    "launch",
    ACTS,
    rules.on_host,
    rules.verify_launch,
    signature=f"after:token* {_GRID} {_CLUSTER} shared:i32? body:region -> done:token?",
    syntax=forms.LaunchSyntax,
)
DIALECT.declare(
    "module",
    UNKNOWN.but(Trait.ISOLATED, Trait.TOP_LEVEL, Trait.HOLDS_NO_CODE),
    signature="body:region",
    syntax=modules.ModuleSyntax,
    properties={"sym_name": StringAttr},
    xdsl_checks="counts",
)
DIALECT.declare(
    "func",
    UNKNOWN.but(Trait.ISOLATED, Trait.TOP_LEVEL),
    modules.verify_function,
    signature="body:region",
    syntax=modules.FunctionSyntax,
    properties={"function_type": FunctionType},
)
DIALECT.declare("return", ACTS.but(Trait.TERMINATOR), syntax="attr-dict")
DIALECT.declare(
    "launch_func",
    ACTS,
    rules.on_host,
    modules.verify_launch_function,
    signature=f"after:token* {_GRID} {_CLUSTER} shared:i32? arguments:any* stream:any? -> done:token?",
    syntax=modules.LaunchFunctionSyntax,
    properties={"kernel": SymbolRefAttr},
)
DIALECT.declare(
    "host_register host_unregister",
    ACTS,
    rules.on_host,
    signature="buffer:unranked",
    syntax="$buffer attr-dict `:` type($buffer)",
)
DIALECT.declare("terminator", ACTS.but(Trait.TERMINATOR), rules.verify_terminator, syntax="attr-dict")
DIALECT.declare(
    "alloc",
    ACTS,
    rules.on_host,
    rules.verify_alloc,
    signature="after:token* sizes:index* symbols:index* -> buffer:memref done:token?",
    syntax=forms.AllocSyntax,
    properties={"hostShared": FLAG},
)
_on_stream("wait")
_on_stream("dealloc", operands="buffer:memref")
_on_stream("memcpy", rules.verify_memcpy, operands="dst:memref src:memref")

_id("thread_id block_id block_dim grid_dim global_id", _ID)
_id("cluster_id cluster_dim cluster_block_id cluster_dim_blocks", _ID.but(Trait.NEEDS_HOPPER))
DIALECT.declare("lane_id", _ID, signature="-> id:index", syntax=_BOUNDED, properties={"upper_bound": Optional(INDEX)})
DIALECT.declare("barrier", ACTS, syntax="attr-dict")
DIALECT.declare(
    "printf",
    ACTS,
    rules.verify_printf,
    signature="values:any*",
    syntax=forms.PrintfSyntax,
    properties={"format": StringAttr},
)
DIALECT.declare(
    "shuffle",
    ACTS,
    rules.verify_shuffle,
    signature="value:any offset:i32 width:i32 -> got:any valid:i1",
    syntax=forms.ShuffleSyntax,
    properties={"mode": ShuffleMode},
)
DIALECT.declare(
    "dynamic_shared_memory",
    ACTS.but(aliasing=Aliasing.UNKNOWN),
    rules.verify_dynamic_shared_memory,
    signature="-> bytes:memref",
    syntax="attr-dict `:` type($bytes)",
)
