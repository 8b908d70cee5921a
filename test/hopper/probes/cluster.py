"""Cluster ranks, peer addresses, remote arrivals and multicast."""

from collections.abc import Iterator

import numpy as np

from probes.card import Card, map_spec, noise, poison


def addresses(card: Card) -> Iterator[dict]:
    (out,) = card.run("addresses", 1, np.zeros((4, 4, 6), np.uint32), grid=(4, 4))
    yield {"cluster": [2, 2], "rank": out[..., 0], "own": out[..., 1], "mapped": out[..., 2:]}


def remote_arrive(card: Card) -> Iterator[dict]:
    for count, masks in (
        (1, [2, 0, 0, 0]),
        (2, [9, 8, 3, 0]),
        (3, [7, 11, 13, 14]),
        (4, [7, 3, 5, 7]),
        (1, [3, 2, 0, 4]),
    ):
        _, passes = card.run("remote_arrive", 1, count, np.int32(masks), np.full(4, -1, np.int32), grid=(2, 2))
        yield {"count": count, "masks": masks, "passes": passes.tolist()}


def multicast(card: Card) -> Iterator[dict]:
    memory, spec = noise(2048), map_spec("f16", [64, 14], [128], [64, 4], swizzle=128)  # rank 3's box overhangs
    tensor = card.tensor_map(spec, card.upload(memory))
    for masks in ([15, 0, 0, 0], [0, 12, 0, 0], [3, 3, 12, 12], [15, 15, 15, 15], [1, 5, 7, 9]):
        outputs = poison(4 * 2048).reshape(4, -1), np.full(4, -1, np.int32)
        _, tiles, credited = card.run("multicast", 1, tensor, np.int32(masks), *outputs, grid=(2, 2))
        yield {"map": spec, "memory": memory, "masks": masks, "tiles": tiles, "credited": credited.tolist()}


PROBES = [addresses, remote_arrive, multicast]
