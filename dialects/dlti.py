"""Attributes that describe a target. They are kept, and mean nothing to gemmc."""

from __future__ import annotations

from xdsl.dialects import dlti
from xdsl.dialects.builtin import ArrayAttr
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser

from gemmc.dialects.core.declare import Declarations


def _parse_entry(parser: AttrParser) -> dlti.DataLayoutEntryAttr:
    """`key = value`, or `#dlti.dl_entry<key, value>`, which xDSL does not take in a list."""
    first = parser.parse_attribute()
    if isinstance(first, dlti.DataLayoutEntryAttr):
        return first
    parser.parse_punctuation("=")
    return dlti.DataLayoutEntryAttr.new((first, parser.parse_attribute()))


class _Entries(dlti.DLTIEntryMap):
    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> tuple[ArrayAttr[dlti.DataLayoutEntryAttr]]:
        return (ArrayAttr(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, lambda: _parse_entry(parser))),)


_LISTS = [
    irdl_attr_definition(type(stock.__name__, (_Entries,), {"name": stock.name}))
    for stock in dlti.DLTI.attributes
    if issubclass(stock, dlti.DLTIEntryMap)
]
DIALECT = Declarations("dlti", _LISTS)
