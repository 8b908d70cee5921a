"""The nvvm ops that programs in gpu and nvgpu ops cannot do without: fences, waits, and barriers of other sizes."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.classes import FLAG, I32, I64, Optional, group
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, Trait
from gemmc.dialects.core.rules import require, within
from gemmc.dialects.core.syntax import BareKeyword, Keyword

ProxyKind = Keyword.define("nvvm.proxy_kind", ("async", "async.global", "async.shared"))
SharedSpace = Keyword.define("nvvm.shared_space", ("cta", "cluster"))
Action = BareKeyword.define("nvvm.action", ("decrease", "increase"))
ASYNC_SHARED: dict[str, Any] = {"kind": ProxyKind("async.shared"), "space": SharedSpace("cta")}
"""The properties of the nvvm.fence.proxy that shows a thread's shared stores to TMA and wgmma."""


def _barrier(op: Operation) -> None:
    require(op, not group(op, "reduced"), "cannot reduce a predicate")
    require(op, group(op, "id") or not group(op, "threads"), "needs an id beside its number of threads")


def _fence(op: Operation) -> None:
    require(op, ir.has(op, "space") == (ir.word(op, "kind") == "async.shared"), "takes a space with async.shared alone")


_ON_HOPPER = ACTS.but(Trait.NEEDS_HOPPER)
_GROUPS = within("group", range(64))

DIALECT = Declarations("nvvm", [ProxyKind, SharedSpace, Action])
DIALECT.declare(
    "barrier",
    ACTS,
    _barrier,
    signature="id:i32? threads:i32? reduced:i32?",
    syntax="(`id` `=` $id^)? (`number_of_threads` `=` $threads^)? (`reduce` $reduced^)? attr-dict",
)
DIALECT.declare("bar.warp.sync", ACTS, signature="mask:i32", syntax="$mask attr-dict `:` type($mask)")
DIALECT.declare(
    "elect.sync", ACTS, signature="mask:i32? -> elected:i1", syntax="($mask^)? attr-dict `->` type($elected)"
)
DIALECT.declare(
    "cluster.arrive cluster.arrive.relaxed cluster.wait", _ON_HOPPER, syntax="attr-dict", properties={"aligned": FLAG}
)
DIALECT.declare(
    "fence.proxy",
    _ON_HOPPER,
    _fence,
    syntax="attr-dict",
    properties={"kind": ProxyKind, "space": Optional(SharedSpace)},
)
DIALECT.declare("fence.mbarrier.init wgmma.fence.aligned", _ON_HOPPER, syntax="attr-dict")
DIALECT.declare("wgmma.commit.group.sync.aligned cp.async.bulk.commit.group", _ON_HOPPER, syntax="attr-dict")
DIALECT.declare(
    "wgmma.wait.group.sync.aligned", _ON_HOPPER, _GROUPS, syntax="attr-dict $group", properties={"group": I64}
)
DIALECT.declare(
    "cp.async.bulk.wait_group", _ON_HOPPER, _GROUPS, syntax="$group attr-dict", properties={"group": I32, "read": FLAG}
)
DIALECT.declare(
    "setmaxregister",
    _ON_HOPPER,
    within("regCount", range(24, 257, 8)),
    syntax="$action $regCount attr-dict",
    properties={"regCount": I32, "action": Action},
)
