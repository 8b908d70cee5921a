"""Bank conflicts, the rate of wgmma and the latency of TMA, in cycles."""

from collections.abc import Iterator

import numpy as np

from probes.card import Card, map_spec, noise, poison
from probes.wgmma import columns, descriptor, k_major

REPEATS = 1024
LANES = np.arange(32)
ACCESSES = {f"{op}{size}": size for op in ("load", "store") for size in (4, 8, 16)}
ACCESSES |= {"load_matrices": 16, "store_matrices": 16}


def patterns(size: int) -> Iterator[tuple[str, np.ndarray]]:
    """Byte offsets, one for each lane."""
    for stride in (0, 1, 2, 3, 4, 8, 32):
        yield f"stride {stride}", LANES * stride * size
    for group in (2, 4, 8):
        yield f"{group} neighbours share", LANES // group * size
    for period in (2, 4, 8, 16):
        yield f"period {period}", LANES % period * size
    yield "lanes two apart share", (LANES // 4 * 2 + LANES % 2) * size
    yield "pairs share, stride 2", LANES // 2 * 2 * size
    yield "pairs share but one", np.where(LANES == 31, 16, LANES // 2) * size
    yield "swizzled column", LANES * 128 + LANES % 8 * 16
    yield "conflicts within quarters only", LANES % 8 * 128 + LANES // 8 * size
    yield "conflicts across quarters only", LANES // 8 * 128 + LANES % 8 * size
    for seed in range(2):
        offsets = np.random.default_rng(seed).integers(0, 128, 32) * size
        yield f"random {seed}", offsets
        for partner in (1, 2, 4):
            yield f"random {seed}, lanes {partner} apart share", offsets[LANES & ~partner]
    yield "halves pair off differently", np.where(LANES < 16, LANES // 2, LANES // 4 * 2 + LANES % 2) * size
    yield "opposites in a quad share", (LANES // 4 * 2 + (LANES ^ LANES // 2) % 2) * size


def banks(card: Card) -> Iterator[dict]:
    """Cycles for one warp's access, while 32 warps keep shared memory busy."""
    for kernel, size in ACCESSES.items():
        for name, offsets in patterns(size):
            _, total, _ = card.run(kernel, 1024, np.int32(offsets), 0, np.int32([0]), np.uint32([0]))
            cycles = round(int(total[0]) / REPEATS / 32, 2)
            yield {"name": f"{kernel}, {name}", "op": kernel, "size": size, "offsets": offsets, "cycles": cycles}


def wgmma_rate(card: Card) -> Iterator[dict]:
    """Cycles for one wgmma, with both operands in shared memory."""
    cases = [(kernel, 128) for kernel in ("bf16_n8", "bf16", "bf16_n64", "bf16_n128", "bf16_n256", "s8_n256")]
    cases += [("bf16_tb_n256", 128)] + [(f"bf16_n{n}", width) for n in (64, 256) for width in (0, 32, 64)]
    for kernel, swizzle in cases:
        layout = k_major(0, swizzle) if swizzle else descriptor(0, 0, 128, 256)
        if "tb" in kernel:
            layout = descriptor(0, 128, 8192, 1024)
        for groups in (1, 2):
            _, total, _ = card.run(kernel, 128 * groups, np.uint64([layout]), np.int32([0]), poison(2**17))
            cycles = round(int(total[0]) / REPEATS / 4 / groups, 1)
            yield {"kernel": kernel, "n": columns(kernel), "swizzle": swizzle, "warpgroups": groups, "cycles": cycles}


def tma_latency(card: Card) -> Iterator[dict]:
    """Cycles from issuing a load of 128-byte rows to passing its wait."""
    pointer = card.upload(noise(256 * 512))
    for rows in (1, 64, 128, 256):
        for pitch in (256, 272):
            tensor = card.tensor_map(map_spec("f16", [64, 256], [pitch], [64, rows], swizzle=128), pointer)
            total, timeouts = card.run("tma_round_trip", 1, tensor, 128 * rows, np.int32([0]), np.int32([1]))
            yield {"rows": rows, "pitch": pitch, "cycles": int(total[0]) // REPEATS, "timeouts": int(timeouts[0])}


PROBES = [banks, wgmma_rate, tma_latency]
