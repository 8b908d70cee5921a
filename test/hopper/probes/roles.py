"""setmaxnreg, and a producer-consumer ring that uses the primitives together."""

from collections.abc import Iterator

import numpy as np

from probes.card import Card, map_spec
from probes.values import small_integers


def entry_registers(card: Card, kernel: str, low: int, high: int) -> int:
    """setmaxnreg has no timeout, so refuse a kernel whose pool cannot cover its requests."""
    entry = card.registers(kernel)
    if not low <= entry <= high or low + 2 * high > 3 * entry:
        raise RuntimeError(f"{kernel} starts with {entry} registers and cannot trade them for {low}/{high}/{high}")
    return entry


def setmaxnreg(card: Card) -> Iterator[dict]:
    for low, high in ((40, 232), (24, 240), (40, 168)):
        kernel = f"trade_{low}_{high}"
        entry = entry_registers(card, kernel, low, high)
        (waited,) = card.run(kernel, 384, np.full(8, -1, np.int32))
        yield {"entry": entry, "low": low, "high": high, "waited": waited.tolist()}


def ring(card: Card) -> Iterator[dict]:
    entry_registers(card, "ring", 40, 232)
    k = 296  # five steps of 64, the last one ragged
    a, b = (small_integers("bf16", 2 * rows * k, rows).reshape(rows, -1) for rows in (128, 32))
    specs = [map_spec("bf16", [k, len(x)], [2 * k], [64, len(x)], swizzle=128) for x in (a, b)]
    maps = [card.tensor_map(spec, card.upload(x)) for spec, x in zip(specs, (a, b), strict=True)]
    d, timeouts = card.run("ring", 384, *maps, 5, np.full((2, 128, 16), np.nan, np.float32), np.int32([0]))
    yield {"a": a, "b": b, "d": d, "timeouts": int(timeouts[0])}


PROBES = [setmaxnreg, ring]
