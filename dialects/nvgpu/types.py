"""The types of nvgpu."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, MemRefType, StringAttr, VectorType
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gemmc.dialects.core.syntax import write
from gemmc.dialects.gpu.types import WORKGROUP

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


NVGPU_KINDS = {
    "barriers": Barriers,
    "map": TensorMap,
    "matrix": MatrixDescriptor,
    "accumulator": Accumulator,
    "phase": BARRIER_TOKEN,
    "copy": COPY_TOKEN,
}
"""Their names in signatures."""
