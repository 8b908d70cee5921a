"""TMA loads, stores and reductions, and the operands on which they fault."""

from collections.abc import Callable, Iterator

import numpy as np

from probes.card import TYPES, Card, map_spec, noise, outcome, poison

TILE = 4096
MEMORY = noise(8192)


def matrix(dtype: str, row_bytes: int, swizzle: int = 0, rows: int = 10, columns: int = 0, **rest: object) -> dict:
    """A map of 24 rows, 208 bytes apart; unless `columns` is given, each has 192 bytes."""
    size = TYPES[dtype][1]
    return map_spec(dtype, [columns or 192 // size, 24], [208], [row_bytes // size, rows], swizzle=swizzle, **rest)


def cube(swizzle: int) -> dict:
    return map_spec("f16", [40, 6, 5], [96, 640], [32, 3, 4], swizzle=swizzle)


def load_one(card: Card, spec: dict, at: list[int], offset: int = 0) -> dict:
    tensor = card.tensor_map(spec, card.upload(MEMORY))
    _, tile, credited = card.run("load", 128, tensor, len(at), np.int32(at), offset, poison(TILE), np.int32([-1]))
    return {"map": spec, "at": at, "offset": offset, "memory": MEMORY, "tile": tile, "credited": int(credited[0])}


def store_one(card: Card, spec: dict, at: list[int], offset: int = 0, data: tuple = ()) -> dict:
    """Store noise over poison or, given `data`, add its tile to its memory."""
    tile, before = data or (MEMORY[:TILE], poison(5120))
    pointer = card.upload(before)
    card.run("store", 128, card.tensor_map(spec, pointer), len(at), np.int32(at), offset, tile, int(bool(data)))
    after = card.download(pointer, before)
    return {"map": spec, "at": at, "offset": offset, "tile": tile, "before": before, "after": after}


def load(card: Card) -> Iterator[dict]:
    for swizzle in (0, 32, 64, 128):
        for dtype in ("u8", "f16", "f32"):
            yield load_one(card, matrix(dtype, swizzle or 48, swizzle), [16 // TYPES[dtype][1], 3])
        for at in ([-8, -3], [88, 19]):
            yield load_one(card, matrix("f16", swizzle or 48, swizzle, columns=93), at)
        for offset in (128, 384):
            yield load_one(card, matrix("f16", swizzle or 48, swizzle), [0, 0], offset)
    for at in ([96, 0], [0, 24], [-64, -100]):
        yield load_one(card, matrix("f16", 128, 128), at)
    for dtype in ("f16", "bf16", "f32"):
        yield load_one(card, matrix(dtype, 64, columns=13, nan_fill=1), [0, 19])
    for swizzle, row_bytes in ((32, 16), (64, 16), (64, 32), (64, 48), (128, 16), (128, 32), (128, 64), (128, 96)):
        yield load_one(card, matrix("f16", row_bytes, swizzle), [8, 1])
    for swizzle in (0, 64):
        for at in ([0, 1, 1], [16, 4, -1], [-8, -1, 3]):
            yield load_one(card, cube(swizzle), at)
    yield load_one(card, map_spec("f32", [37], [], [64]), [8])
    yield load_one(card, map_spec("f16", [40, 6, 3, 2], [96, 640, 2048], [32, 3, 2, 2], swizzle=64), [16, 4, 1, 0])
    yield load_one(card, cube(64) | {"strides": [640, 96]}, [0, 1, 1])  # the outermost stride is not the largest
    for stride in (0, 16):  # rows that overlap
        yield load_one(card, matrix("f16", 64) | {"strides": [stride]}, [0, 2])


def store(card: Card) -> Iterator[dict]:
    for swizzle in (0, 32, 64, 128):
        yield store_one(card, matrix("f16", swizzle or 48, swizzle), [8, 3])
        yield store_one(card, matrix("f16", swizzle or 48, swizzle), [88, 19], 384)
    for dtype, columns in (("u8", 37), ("f16", 19), ("f32", 9)):  # rows that end inside a 16-byte unit
        for swizzle in (0, 64):
            yield store_one(card, matrix(dtype, 64, swizzle, columns=columns), [0, 19])
    yield store_one(card, matrix("f16", 64, 128), [8, 1])
    yield store_one(card, matrix("f16", 64), [96, 24])
    yield store_one(card, cube(64), [16, 4, 3])


def reduce_add(card: Card) -> Iterator[dict]:
    rng = np.random.default_rng(1)
    for dtype, numpy_type, scale in (("f32", "f4", 1), ("f32", "f4", 1e-39), ("f16", "f2", 1), ("s32", "i4", 4e8)):
        values = (rng.standard_normal(2 * TILE) * scale).astype(numpy_type).view(np.uint8)
        spec = matrix(dtype, 64, 64, columns=13) | {"sizes": [13, 8]}
        yield store_one(card, spec, [0, 1], data=(np.resize(values[:640], TILE), values[TILE : TILE + 2048]))


def fault(operation: Callable, at: list[int], offset: int = 0, sizes: tuple[int, int] = (96, 24)) -> Callable:
    """A probe of its own for each case, because a fault ends the context."""

    def faults(card: Card) -> Iterator[dict]:
        spec = matrix("f16", 64) | {"sizes": sizes}
        result = outcome(operation, card, spec, at, offset)
        yield {"store": operation is store_one, "map": spec, "at": at, "offset": offset, "result": result}

    return faults


PROBES = [load, store, reduce_add]
PROBES += [
    fault(operation, at, offset)
    for operation in (load_one, store_one)
    for at, offset in (([8, 1], 128), ([4, 0], 0), ([0, 0], 64), ([-8, 0], 0), ([0, -1], 0))
]
PROBES += [fault(load_one, [0, 0], sizes=sizes) for n in (2**31, 2**31 + 1) for sizes in ((n, 24), (96, n))]
