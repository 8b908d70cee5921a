"""The nvvm ops that programs in gpu and nvgpu ops cannot do without: fences, waits, and barriers of other sizes."""

from __future__ import annotations

from typing import Any

from gemmc.dialects.core.syntax import BareKeyword, Keyword
from gemmc.dialects.core.tabled import FLAG, I32, I64, Optional, define

ProxyKind = Keyword.define("nvvm.proxy_kind", ("async", "async.global", "async.shared"))
SharedSpace = Keyword.define("nvvm.shared_space", ("cta", "cluster"))
Action = BareKeyword.define("nvvm.action", ("decrease", "increase"))
ASYNC_SHARED: dict[str, Any] = {"kind": ProxyKind("async.shared"), "space": SharedSpace("cta")}
"""The properties of the nvvm.fence.proxy that shows a thread's shared stores to TMA and wgmma."""

OPS = [
    define("nvvm.fence.proxy", kind=ProxyKind, space=Optional(SharedSpace)),
    define("nvvm.fence.mbarrier.init"),
    define(
        "nvvm.barrier",
        "id:i32? threads:i32? reduced:i32?",
        "(`id` `=` $id^)? (`number_of_threads` `=` $threads^)? (`reduce` $reduced^)? attr-dict",
    ),
    define("nvvm.bar.warp.sync", "mask:i32", "$mask attr-dict `:` type($mask)"),
    *(define(f"nvvm.cluster.{step}", aligned=FLAG) for step in ("arrive", "arrive.relaxed", "wait")),
    define("nvvm.elect.sync", "mask:i32? -> elected:i1", "($mask^)? attr-dict `->` type($elected)"),
    define("nvvm.setmaxregister", "", "$action $regCount attr-dict", regCount=I32, action=Action),
    define("nvvm.wgmma.fence.aligned"),
    define("nvvm.wgmma.commit.group.sync.aligned"),
    define("nvvm.wgmma.wait.group.sync.aligned", "", "attr-dict $group", group=I64),
    define("nvvm.cp.async.bulk.commit.group"),
    define("nvvm.cp.async.bulk.wait_group", "", "$group attr-dict", group=I32, read=FLAG),
]
ATTRIBUTES = [ProxyKind, SharedSpace, Action]
