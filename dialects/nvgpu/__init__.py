"""The nvgpu dialect: mbarriers, tensor maps and TMA, asynchronous copies, and the tensor cores."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr

from gemmc.dialects.core.classes import FLAG, I1, I32, I64, INDEX, Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, Trait, acts_on
from gemmc.dialects.core.rules import within
from gemmc.dialects.gpu.rules import on_host
from gemmc.dialects.nvgpu import rules, types

_IF = "(`,` `predicate` `=` $predicate^)? attr-dict"


_BARRIER = "$barriers `[` $id `]`"
_ON_HOPPER = ACTS.but(Trait.NEEDS_HOPPER)
_TYPES = types.Barriers, types.TensorMap, types.MatrixDescriptor, types.Accumulator, types.BarrierToken, types.CopyToken

DIALECT = Declarations("nvgpu", _TYPES, types.NVGPU_KINDS)
DIALECT.declare(
    "mbarrier.create",
    _ON_HOPPER,
    rules.verify_barriers,
    signature="-> barriers:barriers",
    syntax="attr-dict `->` type($barriers)",
)
DIALECT.declare(
    "mbarrier.init mbarrier.arrive.expect_tx",
    _ON_HOPPER,
    signature="barriers:barriers count:index id:index predicate:i1?",
    syntax=f"{_BARRIER} `,` $count {_IF} `:` type($barriers)",
)
DIALECT.declare(
    "mbarrier.arrive",
    _ON_HOPPER,
    signature="barriers:barriers id:index -> token:phase",
    syntax=f"{_BARRIER} attr-dict `:` type($barriers) `->` type($token)",
)
DIALECT.declare(
    "mbarrier.try_wait.parity",
    _ON_HOPPER,
    signature="barriers:barriers parity:i1 ticks:index id:index",
    syntax=f"{_BARRIER} `,` $parity `,` $ticks attr-dict `:` type($barriers)",
)
DIALECT.declare(
    "tma.create.descriptor",
    _ON_HOPPER,
    on_host,
    rules.verify_create_map,
    signature="tensor:unranked box:index* -> map:map",
    syntax="$tensor `box` `[` $box `]` attr-dict `:` type($tensor) `->` type($map)",
)
DIALECT.declare(
    "tma.prefetch.descriptor", _ON_HOPPER, signature="map:map predicate:i1?", syntax=f"$map {_IF} `:` type($map)"
)
DIALECT.declare(
    "tma.async.load",
    _ON_HOPPER,
    rules.verify_tma,
    signature="tile:memref barriers:barriers map:map coordinates:index* id:index mask:i16? predicate:i1?",
    syntax=f"$map `[` $coordinates `]` `,` {_BARRIER} `to` $tile (`multicast_mask` `=` $mask^)? {_IF}"
    " `:` type($map) `,` type($barriers) `->` type($tile)",
)
DIALECT.declare(
    "tma.async.store",
    _ON_HOPPER.but(effects=acts_on()),
    rules.verify_tma,
    signature="tile:memref map:map coordinates:index* predicate:i1?",
    syntax=f"$tile `to` $map `[` $coordinates `]` {_IF} `:` type($tile) `->` type($map)",
)
DIALECT.declare(
    "device_async_copy",
    ACTS.but(effects=acts_on(0)),
    rules.verify_copy,
    signature="dst:memref to:index* src:memref at:index* present:index? -> token:copy",
    syntax="$src `[` $at `]` `,` $dst `[` $to `]` `,` $dstElements (`,` $present^)? attr-dict"
    " `:` type($src) `to` type($dst)",
    properties={"dstElements": INDEX, "bypassL1": FLAG},
)
DIALECT.declare("device_async_create_group", ACTS, signature="copies:copy* -> token:copy", syntax="$copies attr-dict")
DIALECT.declare(
    "device_async_wait",
    ACTS,
    within("numGroups", range(64)),
    signature="token:copy",
    syntax="$token attr-dict",
    properties={"numGroups": Optional(I32)},
)
DIALECT.declare(
    "ldmatrix",
    ACTS.but(effects=acts_on()),
    rules.verify_matrices,
    signature="tile:memref indices:index* -> fragments:vector",
    syntax="$tile `[` $indices `]` attr-dict `:` type($tile) `->` type($fragments)",
    properties={"transpose": I1, "numTiles": I32},
)
DIALECT.declare(
    "mma.sync",
    ACTS,
    rules.verify_mma,
    signature="a:vector b:vector c:vector -> d:vector",
    syntax="`(` $a `,` $b `,` $c `)` attr-dict `:` `(` type($a) `,` type($b) `,` type($c) `)` `->` type($d)",
    properties={"mmaShape": ArrayAttr, "tf32Enabled": FLAG},
)
DIALECT.declare(
    "warpgroup.generate.descriptor",
    _ON_HOPPER,
    rules.verify_generate_descriptor,
    signature="tile:memref map:map -> descriptor:matrix",
    syntax="$tile `,` $map attr-dict `:` type($tile) `,` type($map) `->` type($descriptor)",
)
DIALECT.declare(
    "warpgroup.mma.init.accumulator",
    _ON_HOPPER,
    rules.verify_accumulator,
    signature="-> d:accumulator",
    syntax="attr-dict `->` type($d)",
)
DIALECT.declare(
    "warpgroup.mma",
    _ON_HOPPER,
    rules.verify_warpgroup_mma,
    signature="a:matrix b:matrix c:accumulator -> d:accumulator",
    syntax="$a `,` $b `,` $c attr-dict `:` type($a) `,` type($b) `,` type($c) `->` type($d)",
    properties={"waitGroup": Optional(I64), "transposeA": FLAG, "transposeB": FLAG},
)
DIALECT.declare(
    "warpgroup.mma.store",
    _ON_HOPPER,
    rules.verify_warpgroup_store,
    signature="d:accumulator dst:memref",
    syntax="$d `,` $dst attr-dict `:` type($d) `to` type($dst)",
)
