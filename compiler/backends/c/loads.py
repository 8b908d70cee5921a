"""The C that loads one register: from adjacent elements, or from evenly spaced ones."""

from __future__ import annotations

from gemmc.compiler.backends.c.emitter import Emitter
from gemmc.compiler.backends.c.types import Type
from gemmc.compiler.backends.c.values import Integer, Lane, bare, lanes_of


def load(e: Emitter, type: Type, address: str, count: Integer) -> str:
    """The first `count` lanes from adjacent elements, and zeros after them."""
    if count == type.width:
        body = f"{type} v; __builtin_memcpy(&v, from, sizeof v); return v;"
        return f"{e.shared.helper(f'load_{type}', type, f'const {type.lane} *from', body)}({address})"
    body = f"{type} v; gemmc_load_part(&v, sizeof v, from, count, sizeof *from); return v;"
    name = e.shared.helper(f"load_part_{type}", type, f"const {type.lane} *from, int64_t count", body)
    return f"{name}({address}, {bare(count)})"


def pick(e: Emitter, type: Type, address: str, stride: int, count: Integer) -> str:
    """Loads all that lies from the first element to the last, and shuffles. Lanes from `count` on are zero."""
    width, lanes = type.width, list[Lane]()
    span = (count - 1) * stride + 1 if isinstance(count, int) else e.index(f"({count} - 1) * {stride} + 1", "span")
    starts = [*range(0, stride * width, width)]
    if count == width:  # The last load ends with the last element, and so needs no mask.
        starts[-1] -= stride - 1
    for start in starts:
        left = min(width, span - start) if isinstance(span, int) else f"{span} - {start}"
        is_empty = isinstance(left, int) and left <= 0
        loaded = e.load(type, "{0}" if is_empty else load(e, type, f"{address} + {start}", left))
        lanes += [Lane(loaded, at, width) for at in range(len(lanes) * stride - start, width, stride)]
    return e.pack(lanes_of(lanes, [width]), type)


def gather(e: Emitter, type: Type, address: str, stride: Integer, count: Integer) -> str:
    """Loads the first `count` lanes one by one, and zeros after them."""
    whole = ", ".join(f"from[{at} * stride]" for at in range(type.width))
    body = (
        f"if (count >= {type.width}) return ({type}){{{whole}}};\n"
        f"{type} v = {{0}};\nfor (int at = 0; at < count; at++) v[at] = from[at * stride];\nreturn v;"
    )
    name = e.shared.helper(f"gather_{type}", type, f"const {type.lane} *from, int64_t stride, int64_t count", body)
    return f"{name}({address}, {bare(stride)}, {bare(count)})"
