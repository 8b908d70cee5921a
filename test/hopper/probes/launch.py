"""The card's resources, and which launches the driver refuses."""

import ctypes
from collections.abc import Iterator

import numpy as np

from probes.card import Card, launch_config, outcome

# Name: CUdevice_attribute.
ATTRIBUTES = {"multiprocessors": 16, "l2_bytes": 38, "shared_per_multiprocessor": 81, "shared_per_block": 97}
STATIC_BYTES = {"dynamic_only": 0, "after_barrier": 16}


def resources(card: Card) -> Iterator[dict]:
    """`clusters` maps a size to the clusters that run at once, when a block fills a multiprocessor."""
    found, value = {"clusters": {}}, ctypes.c_int()
    for name, attribute in ATTRIBUTES.items():
        card.call("cuDeviceGetAttribute", ctypes.byref(value), attribute, 0)
        found[name] = value.value
    card.allow_shared("dynamic_only", 200_000)
    for size in (1, 2, 4, 8):
        config = ctypes.byref(launch_config(384, (1024, 1), 200_000, size))
        card.call("cuOccupancyMaxActiveClusters", ctypes.byref(value), card.kernel("dynamic_only"), config)
        found["clusters"][size] = value.value
    yield found


def dynamic_start(card: Card) -> Iterator[dict]:
    for kernel, static in STATIC_BYTES.items():
        (start,) = card.run(kernel, 1, np.uint32([0]), shared=4096)
        yield {"static": static, "start": int(start[0])}


def refusals(card: Card) -> Iterator[dict]:
    """`allowed` is the dynamic shared memory that the kernel opts in to."""

    def attempt(kernel: str = "dynamic_only", allowed: int = 1024, threads: int = 32, **changes: object) -> dict:
        launch = {"grid": (1, 1), "shared": 0, "cluster": 0} | changes
        result = outcome(card.allow_shared, kernel, allowed) if allowed else "CUDA_SUCCESS"
        if result == "CUDA_SUCCESS":
            result = outcome(card.run, kernel, threads, np.uint32([0]), **launch)
        return {"static": STATIC_BYTES[kernel], "allowed": allowed, "threads": threads, **launch, "result": result}

    for kernel, static in STATIC_BYTES.items():  # first, as an opt-in lasts
        yield from (attempt(kernel, 0, shared=49152 - static + extra) for extra in (0, 1))
    for kernel, static in STATIC_BYTES.items():
        yield from (attempt(kernel, size, shared=size) for size in (232448 - static, 232449 - static))
    yield from (attempt(shared=size) for size in (1024, 1025))
    yield from (attempt(threads=count) for count in (0, 1024, 1025))
    yield from (attempt(grid=grid) for grid in ((0, 1), (65536, 1), (1, 65535), (1, 65536)))
    yield from (attempt(grid=(x, 1), cluster=size) for x, size in ((4, 2), (5, 2), (6, 3), (8, 8), (9, 9), (16, 16)))


PROBES = [resources, dynamic_start, refusals]
