"""wgmma: descriptors, register layouts and arithmetic."""

import itertools
from collections.abc import Iterator

import numpy as np

from probes.card import Card
from probes.values import encode, reals, small_integers

TILE = 40960
MODES = {0: 0, 128: 1, 64: 2, 32: 3}


def descriptor(start: int, swizzle: int, lbo: int, sbo: int, base_offset: int = 0) -> int:
    return start >> 4 | lbo >> 4 << 16 | sbo >> 4 << 32 | base_offset << 49 | MODES[swizzle] << 62


def k_major(start: int, swizzle: int = 32) -> int:
    return descriptor(start, swizzle, 16, 8 * swizzle)


def columns(kernel: str) -> int:
    """N is 32 unless the kernel's name ends in another."""
    last = kernel.rpartition("_n")[2]
    return int(last) if last.isdigit() else 32


def run(card: Card, name: str, kernel: str, tile: np.ndarray, steps: list, c: object = 0, a: object = None) -> dict:
    """`kernel` spells the instruction's type and flags. Each step is (A descriptor, B descriptor, scale-d)."""
    dtype, *flags = kernel.split("_")
    n = columns(kernel)
    c = np.resize(np.asarray(c, np.int32 if dtype == "s8" else np.float32), (128, n // 2))
    registers = np.zeros(2048, np.uint8) if a is None else a
    *_, d = card.run(kernel, 128, tile, tile.size, np.uint64(steps), len(steps), registers, c)
    case = {"name": name, "dtype": dtype, "flags": flags, "tile": tile, "steps": steps, "c": c, "d": d}
    return case if a is None else case | {"a": a.reshape(128, 16)}


def layouts(card: Card) -> Iterator[dict]:
    tile = small_integers("f16", TILE)

    def both(name: str, a: int, kernel: str = "f16", step: int = 0, count: int = 1) -> dict:
        """A at `a`, B alike 16 KiB further on, both advancing by `step` bytes."""
        steps = [(a + i * step // 16, a + 1024 + i * step // 16, 1) for i in range(count)]
        return run(card, name, kernel, tile, steps)

    yield both("k-major plain", descriptor(0, 0, 128, 256))
    yield both("k-major plain, gaps", descriptor(16, 0, 2064, 144), step=4128, count=2)
    for width in (32, 64, 128):
        yield both(f"k-major {width}, k steps", k_major(0, width), step=32, count=width // 32)
        yield both(f"k-major {width}, odd LBO, wide SBO", descriptor(0, width, 4000, 16 * width))
        yield both(f"k-major {width}, SBO off the pattern", descriptor(0, width, 16, 8 * width + 128))
        for base in (0, 1, 3):
            yield both(f"k-major {width}, start 384, base offset {base}", descriptor(384, width, 16, 8 * width, base))
    yield both("k-major 128, k crosses the row", k_major(112, 128))
    for width in (0, 32, 64, 128):
        mn = descriptor(0, width, 2048, 1024)
        yield run(card, f"mn-major A {width}", "f16_ta", tile, [(mn, k_major(16384), 1)])
        yield run(card, f"mn-major B {width}", "f16_tb", tile, [(k_major(16384), mn, 1)])
    yield both("mn-major 128, n128, k steps", descriptor(0, 128, 8192, 1024), "f16_ta_tb_n128", 2048, 4)
    for base in (0, 3):
        mn = descriptor(384, 128, 2048, 1024, base)
        yield run(card, f"mn-major A 128, start 384, base offset {base}", "f16_ta", tile, [(mn, k_major(16384), 1)])

    pair, ramp = (k_major(0), k_major(2048)), np.arange(2048)
    yield run(card, "accumulates", "f16", tile, [(*pair, 1)], ramp)
    yield run(card, "scale-d 0 drops NaN", "f16", tile, [(*pair, 0)], np.nan)
    yield run(card, "scale-d 0, then 1", "f16", tile, [(*pair, 0), (*pair, 1)], ramp)
    yield run(card, "negated A", "f16_nega", tile, [(*pair, 1)], 100)
    yield run(card, "f16 register A", "f16_ra", tile, [(*pair, 1)], a=small_integers("f16", 2048, 1))
    tile, b = small_integers("bf16", TILE), descriptor(8192, 128, 8192, 1024)
    steps = [(k_major(0, 128) + 2 * i, b + 128 * i, min(i, 1)) for i in range(4)]
    yield run(card, "64x256x64 with row-major A and B", "bf16_tb_n256", tile, steps)
    yield run(card, "n8", "bf16_n8", tile, [(k_major(0, 128), k_major(8192, 128), 1)])
    yield run(card, "bf16 register A", "bf16_ra_tb", tile, [(0, b, 1)], a=small_integers("bf16", 2048, 1))
    steps = [(k_major(0, 128) + 2 * i, k_major(8192, 128) + 2 * i, 1) for i in range(4)]
    for dtype, make in (("tf32", small_integers), ("s8", reals)):
        tile = make(dtype, 12288)
        yield run(card, f"{dtype} k steps", dtype, tile, steps)
        yield run(card, f"{dtype} register A", f"{dtype}_ra", tile, steps[:1], a=make(dtype, 2048, seed=1))


def arithmetic(card: Card) -> Iterator[dict]:
    step, rng = [(k_major(0), k_major(2048), 1)], np.random.default_rng(2)
    c = rng.standard_normal(127) * 2.0 ** rng.integers(-8, 9, 127)
    for dtype in ("f16", "bf16", "tf32", "e4m3"):
        yield run(card, f"{dtype} rounding", dtype, reals(dtype, 3072), step, c)
    yield run(card, "bf16 rounding, chained", "bf16", reals("bf16", 3072), step * 3, c)
    yield run(card, "f16 subnormal inputs", "f16", reals("f16", 3072, 2**-16), step)
    yield run(card, "bf16 subnormal sums", "bf16", reals("bf16", 3072, 2**-68), step, c * 2**-136)
    yield run(card, "bf16 overflow", "bf16", reals("bf16", 3072, 2**62), step)
    specials = rng.choice([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], 1536, p=[0.2, 0.2, 0.29, 0.28, 0.01, 0.01, 0.01])
    yield run(card, "f16 specials", "f16", encode("f16", specials), step, [0, -0.0, 1, np.inf, 0, -1, np.nan])
    yield run(card, "negative zeros", "f16", encode("f16", np.repeat([-0.0, 1], [1024, 512])), step, -0.0)
    yield run(card, "s8 all -128", "s8", np.full(3072, 0x80, np.uint8), step)
    for kernel in ("s8", "s8_sat"):
        yield run(card, f"{kernel} overflow", kernel, reals("s8", 3072), step, [2**31 - 9000, 9000 - 2**31])


def straggle(card: Card) -> Iterator[dict]:
    for before, leader, pause in itertools.product(("fence", "wait"), range(4), (0, 1_000_000)):
        seen, cycles = card.run(f"late_{before}", 128, leader, pause, np.full(4, -1, np.float32), np.int32([-1]))
        yield {"before": before, "leader": leader, "pause": pause, "seen": seen.tolist(), "cycles": int(cycles[0])}


PROBES = [layouts, arithmetic, straggle]
