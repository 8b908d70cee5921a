"""mbarrier phases, parity and byte counts."""

from collections.abc import Iterator

import numpy as np

from probes.card import Card, map_spec, poison

OPS = ["arrive", "expect", "arrive_expect", "load"]
# Name: (arrival count, steps). A load has landed before the next step runs.
SCRIPTS = {
    "one arrival": (1, "arrive, arrive, arrive, arrive"),
    "three arrivals": (3, "arrive, arrive, arrive, arrive, arrive, arrive, arrive"),
    "exact": (1, "arrive_expect 256, load 256, arrive_expect 512, load 512"),
    "no bytes": (1, "arrive_expect 0, arrive_expect 0"),
    "two loads": (1, "arrive_expect 768, load 512, load 256"),
    "two producers": (2, "arrive_expect 256, load 256, arrive_expect 512, load 512"),
    "bytes before the last arrival": (2, "arrive_expect 256, load 256, arrive"),
    "separate expect": (1, "expect 256, expect 128, arrive, load 128, load 256"),
    "too large": (1, "arrive_expect 272, load 256, load 16"),
    "too small": (1, "arrive_expect 256, load 256, load 256, arrive_expect 256, load 256, arrive_expect 512"),
    "late": (1, "load 256, arrive_expect 256, load 512, arrive_expect 512"),
    "late and too small": (1, "load 512, arrive_expect 256"),
    "late and too large": (1, "load 256, arrive_expect 512, load 256"),
    "expect after the arrival": (1, "load 256, arrive, expect 256"),
    "arrival without expect": (1, "arrive, load 256, arrive"),
}


def script(card: Card) -> Iterator[dict]:
    for name, (count, text) in SCRIPTS.items():
        steps = [(op, int(size or 0)) for op, _, size in (step.partition(" ") for step in text.split(", "))]
        ops = np.int32([(OPS.index(op), size) for op, size in steps])
        *_, passes = card.run("script", 1, count, len(steps), ops, poison(1024), np.full((len(steps) + 1, 2), -1, "i4"))
        yield {"name": name, "count": count, "steps": steps, "passes": passes.tolist()}


def short_count(card: Card) -> Iterator[dict]:
    spec, trials = map_spec("f16", [64, 128], [128], [64, 128], swizzle=128), 200
    tensor = card.tensor_map(spec, card.upload(poison(16384)))
    for expected in (16, 32, 64, 128, 256, 512, 1024, 4096, 8192, 8208, 8320, 16256, 16368, 16384, 16400):
        released, early = card.run("short_count", 1, tensor, expected, trials, np.int32([0]), np.int32([0]))
        yield {
            "map": spec,
            "expected": expected,
            "trials": trials,
            "released": int(released[0]),
            "early": int(early[0]),
        }


PROBES = [script, short_count]
