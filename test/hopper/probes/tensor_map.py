"""Which arguments cuTensorMapEncodeTiled takes: each rule from both sides of its limit."""

from collections.abc import Iterator

from probes.card import TYPES, Card, map_spec, outcome, poison


def variations() -> Iterator[dict]:
    for rank in range(7):
        yield {
            "sizes": [8] * rank,
            "strides": [16 * 8**i for i in range(rank - 1)],
            "box": [8] + [1] * (rank - 1),
            "element_strides": [1] * rank,
        }
    yield from ({"sizes": [n, 64]} for n in (0, 1, 7, 2**31, 2**32, 2**32 + 1))
    yield from ({"sizes": [64, n]} for n in (0, 1, 2**32, 2**32 + 1))
    yield from ({"strides": [n]} for n in (0, 8, 16, 136, 144, 2**40 - 16, 2**40))
    yield from ({"box": [n, 8]} for n in (0, 4, 8, 12, 24, 256, 264))
    yield from ({"box": [8, n]} for n in (0, 1, 256, 257))
    yield from ({"element_strides": pair} for n in (0, 2, 8, 9) for pair in ([n, 1], [1, n]))
    for width in (32, 64, 128):
        yield from ({"swizzle": width, "box": [n, 8]} for n in (8, width // 2, width // 2 + 8))
    for dtype, (_, size) in TYPES.items():
        yield {"dtype": dtype, "nan_fill": 1}
        yield from ({"dtype": dtype, "box": [n // size, 8]} for n in (8, 16))
    yield from ({"dtype": "f32", "box": [256, kib]} for kib in (226, 227, 228, 229, 256))


def encode(card: Card) -> Iterator[dict]:
    pointer, base = card.upload(poison(1024)), map_spec("f16", [64, 64], [128], [16, 8])
    cases = [(base | change, 0) for change in variations()]
    cases += [(base | {"swizzle": width}, offset) for width in (0, 128) for offset in (2, 8, 16, 64)]
    for spec, offset in cases:
        yield {"map": spec, "offset": offset, "result": outcome(card.tensor_map, spec, pointer, offset)}


PROBES = [encode]
