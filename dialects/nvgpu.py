"""The nvgpu dialect: mbarriers, tensor maps and TMA, asynchronous copies, and the tensor cores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import ArrayAttr, IntAttr, MemRefType, StringAttr, VectorType
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gemmc.dialects.core.syntax import write
from gemmc.dialects.core.tabled import FLAG, I1, I32, I64, INDEX, KINDS, Optional, define
from gemmc.dialects.gpu import WORKGROUP

SWIZZLES = {"none": 0, "swizzle_32b": 32, "swizzle_64b": 64, "swizzle_128b": 128}
PROMOTIONS = {"none": 0, "l2promo_64b": 64, "l2promo_128b": 128, "l2promo_256b": 256}


class _Struct(ParametrizedAttribute, TypeAttribute):
    """`<key = value, ...>`, where a value is an attribute, one of a few words, or a number that defaults to 1."""

    WORDS: ClassVar[Mapping[str, Sequence[str]]] = {}
    NUMBERS: ClassVar[Sequence[str]] = ()

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        keys = [key for key, _ in cls.get_irdl_definition().parameters]

        def entry() -> tuple[str, Attribute]:
            key = parser.parse_keyword_in(keys)
            parser.parse_punctuation("=")
            if key in cls.WORDS:
                return key, StringAttr(parser.parse_keyword_in(cls.WORDS[key]))
            return key, IntAttr(parser.parse_integer(False, False)) if key in cls.NUMBERS else parser.parse_attribute()

        entries = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, entry)
        found: dict[str, Attribute] = {**dict.fromkeys(cls.NUMBERS, IntAttr(1)), **dict(entries)}
        if missing := [key for key in keys if key not in found]:
            parser.raise_error(f"!{cls.name} needs '{missing[0]}'")
        return [found[key] for key in keys]

    def print_parameters(self, printer: Printer) -> None:
        def entry(key: str) -> None:
            value = getattr(self, key)
            write(printer, f"{key} = ", value.data if key in self.WORDS or key in self.NUMBERS else value)

        keys = (key for key, _ in self.get_irdl_definition().parameters)
        with printer.in_angle_brackets():
            printer.print_list((key for key in keys if getattr(self, key) != IntAttr(1)), entry)


@irdl_attr_definition
class Barriers(_Struct):
    name = "nvgpu.mbarrier.group"
    NUMBERS: ClassVar[Sequence[str]] = ("num_barriers",)
    memorySpace: Attribute
    num_barriers: IntAttr


@irdl_attr_definition
class TensorMap(_Struct):
    name = "nvgpu.tensormap.descriptor"
    WORDS: ClassVar[Mapping[str, Sequence[str]]] = {
        "swizzle": tuple(SWIZZLES),
        "l2promo": tuple(PROMOTIONS),
        "oob": ("zero", "nan"),
        "interleave": ("none", "interleave_16b", "interleave_32b"),
    }
    tensor: MemRefType
    swizzle: StringAttr
    l2promo: StringAttr
    oob: StringAttr
    interleave: StringAttr


@irdl_attr_definition
class MatrixDescriptor(_Struct):
    name = "nvgpu.warpgroup.descriptor"
    tensor: MemRefType


@irdl_attr_definition
class Accumulator(_Struct):
    name = "nvgpu.warpgroup.accumulator"
    fragmented: VectorType


@irdl_attr_definition
class BarrierToken(ParametrizedAttribute, TypeAttribute):
    name = "nvgpu.mbarrier.token"


@irdl_attr_definition
class CopyToken(ParametrizedAttribute, TypeAttribute):
    name = "nvgpu.device.async.token"


def parse_unnamed_type(parser: AttrParser, ahead: str) -> Attribute:
    """`<key = value, ...>`, which upstream prints where an op allows one type alone. `ahead` is its text."""
    kinds: dict[str, type[_Struct]] = {"memorySpace": Barriers, "fragmented": Accumulator, "swizzle": TensorMap}
    kind = next((kind for key, kind in kinds.items() if key in ahead), MatrixDescriptor)
    return kind.new(kind.parse_parameters(parser))


BARRIER_TOKEN, COPY_TOKEN = BarrierToken(), CopyToken()


def barriers_type(count: int = 1) -> Attribute:
    return Barriers(WORKGROUP, IntAttr(count))


def tensor_map_type(tile: Attribute, swizzle: int = 0, l2promo: int = 0) -> Attribute:
    """Of a map that fills with zeros. The widths are in bytes."""
    assert isinstance(tile, MemRefType)
    (mode,) = (word for word, width in SWIZZLES.items() if width == swizzle)
    (promotion,) = (word for word, width in PROMOTIONS.items() if width == l2promo)
    return TensorMap(tile, *map(StringAttr, (mode, promotion, "zero", "none")))


NVGPU_KINDS = KINDS | {
    **{"barriers": Barriers, "map": TensorMap, "matrix": MatrixDescriptor, "accumulator": Accumulator},
    **{"phase": BARRIER_TOKEN, "copy": COPY_TOKEN},
}
_IF = "(`,` `predicate` `=` $predicate^)? attr-dict"
_BARRIER = "$barriers `[` $id `]`"


def _op(name: str, signature: str, syntax: str, **properties: Any) -> type[Operation]:
    return define(f"nvgpu.{name}", signature, syntax, NVGPU_KINDS, **properties)


OPS = [
    _op("mbarrier.create", "-> barriers:barriers", "attr-dict `->` type($barriers)"),
    *(
        _op(
            name,
            "barriers:barriers count:index id:index predicate:i1?",
            f"{_BARRIER} `,` $count {_IF} `:` type($barriers)",
        )
        for name in ("mbarrier.init", "mbarrier.arrive.expect_tx")
    ),
    _op(
        "mbarrier.arrive",
        "barriers:barriers id:index -> token:phase",
        f"{_BARRIER} attr-dict `:` type($barriers) `->` type($token)",
    ),
    _op(
        "mbarrier.try_wait.parity",
        "barriers:barriers parity:i1 ticks:index id:index",
        f"{_BARRIER} `,` $parity `,` $ticks attr-dict `:` type($barriers)",
    ),
    _op(
        "tma.create.descriptor",
        "tensor:unranked box:index* -> map:map",
        "$tensor `box` `[` $box `]` attr-dict `:` type($tensor) `->` type($map)",
    ),
    _op("tma.prefetch.descriptor", "map:map predicate:i1?", f"$map {_IF} `:` type($map)"),
    _op(
        "tma.async.load",
        "tile:memref barriers:barriers map:map coordinates:index* id:index mask:i16? predicate:i1?",
        f"$map `[` $coordinates `]` `,` {_BARRIER} `to` $tile (`multicast_mask` `=` $mask^)? {_IF}"
        " `:` type($map) `,` type($barriers) `->` type($tile)",
    ),
    _op(
        "tma.async.store",
        "tile:memref map:map coordinates:index* predicate:i1?",
        f"$tile `to` $map `[` $coordinates `]` {_IF} `:` type($tile) `->` type($map)",
    ),
    _op(
        "device_async_copy",
        "dst:memref to:index* src:memref at:index* present:index? -> token:copy",
        "$src `[` $at `]` `,` $dst `[` $to `]` `,` $dstElements (`,` $present^)? attr-dict"
        " `:` type($src) `to` type($dst)",
        dstElements=INDEX,
        bypassL1=FLAG,
    ),
    _op("device_async_create_group", "copies:copy* -> token:copy", "$copies attr-dict"),
    _op("device_async_wait", "token:copy", "$token attr-dict", numGroups=Optional(I32)),
    _op(
        "ldmatrix",
        "tile:memref indices:index* -> fragments:vector",
        "$tile `[` $indices `]` attr-dict `:` type($tile) `->` type($fragments)",
        transpose=I1,
        numTiles=I32,
    ),
    _op(
        "mma.sync",
        "a:vector b:vector c:vector -> d:vector",
        "`(` $a `,` $b `,` $c `)` attr-dict `:` `(` type($a) `,` type($b) `,` type($c) `)` `->` type($d)",
        mmaShape=ArrayAttr,
        tf32Enabled=FLAG,
    ),
    _op(
        "warpgroup.generate.descriptor",
        "tile:memref map:map -> descriptor:matrix",
        "$tile `,` $map attr-dict `:` type($tile) `,` type($map) `->` type($descriptor)",
    ),
    _op("warpgroup.mma.init.accumulator", "-> d:accumulator", "attr-dict `->` type($d)"),
    _op(
        "warpgroup.mma",
        "a:matrix b:matrix c:accumulator -> d:accumulator",
        "$a `,` $b `,` $c attr-dict `:` type($a) `,` type($b) `,` type($c) `->` type($d)",
        waitGroup=Optional(I64),
        transposeA=FLAG,
        transposeB=FLAG,
    ),
    _op("warpgroup.mma.store", "d:accumulator dst:memref", "$d `,` $dst attr-dict `:` type($d) `to` type($dst)"),
]
ATTRIBUTES = [Barriers, TensorMap, MatrixDescriptor, Accumulator, BarrierToken, CopyToken]
