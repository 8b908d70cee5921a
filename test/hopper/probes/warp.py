"""ldmatrix, stmatrix, mma.sync, narrowing and cp.async."""

from collections.abc import Iterator

import numpy as np

from probes.card import Card, noise, poison
from probes.values import reals

LANES = np.arange(32, dtype=np.int32)
ROWS = 16 * np.random.default_rng(0).permutation(64)[:32].astype(np.int32)


def ldmatrix(card: Card) -> Iterator[dict]:
    for trans in (0, 1):
        outputs = np.zeros((32, 4), np.uint16), np.zeros((32, 8), np.uint16)
        tile, _, x2, x4 = card.run("load_matrices", 32, noise(1024), ROWS, trans, *outputs)
        yield {"tile": tile, "rows": ROWS, "trans": trans, "x2": x2, "x4": x4}


def stmatrix(card: Card) -> Iterator[dict]:
    for trans in (0, 1):
        x4, _, tile = card.run("store_matrices", 32, noise(512).view("u2").reshape(32, 8), ROWS, trans, poison(1024))
        yield {"x4": x4, "rows": ROWS, "trans": trans, "tile": tile}


def mma(card: Card) -> Iterator[dict]:
    """The tile holds A[16, K], then at byte 512 B[8, K] or, with `trans_b`, B[K, 8]."""
    a_rows = LANES % 16 * 32 + LANES // 16 * 16
    for seed, (dtype, trans_b) in enumerate((("f16", 0), ("f16", 1), ("bf16", 0), ("bf16", 1), ("s8", 0), ("tf32", 0))):
        b_rows = 512 + (LANES % 16 * 16 if trans_b else LANES % 8 * 32 + LANES // 8 % 2 * 16)
        c = (np.random.default_rng(seed).standard_normal((32, 4)) * 20).astype("i4" if dtype == "s8" else "f4")
        tile = reals(dtype, 1024, seed=seed)
        tile[512:544] = tile[:32]  # for s8, -128 meets -128
        *_, d = card.run(dtype, 32, tile, a_rows, b_rows, trans_b, c)
        yield {"dtype": dtype, "tile": tile, "a_rows": a_rows, "b_rows": b_rows, "trans_b": trans_b, "c": c, "d": d}


def mma_f64(card: Card) -> Iterator[dict]:
    rng = np.random.default_rng(0)
    c = rng.standard_normal((32, 2))
    a, b, d = card.run("f64", 32, rng.standard_normal(32), rng.standard_normal(32), c)
    yield {"a": a, "b": b, "c": c, "d": d}


def pack(card: Card) -> Iterator[dict]:
    ties = [1 + odd * 2.0**-bits for bits in (8, 11) for odd in (1, 3)]
    edges = [0, np.nan, np.inf, 65519, 65520, 3.4e38, 2.0**-25, 3 * 2.0**-25, 1e-6, 1e-39, 1e-45, np.pi]
    values = np.float32(ties + edges)
    values, f16, bf16 = card.run("pack", 16, np.concatenate([values, -values]), *np.zeros((2, 32), np.uint16))
    yield {"values": values, "f16": f16, "bf16": bf16}


def cp_async(card: Card) -> Iterator[dict]:
    for size in (4, 8, 16):
        memory, valid, tile = card.run("async_copy", 32, noise(512), size, LANES % (size + 1), poison(512))
        yield {"size": size, "memory": memory, "valid": valid, "tile": tile}


PROBES = [ldmatrix, stmatrix, mma, mma_f64, pack, cp_async]
