"""Baseline speeds of cuBLAS through PyTorch, on random data."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata

import numpy as np

from probes.card import Card

ROUNDS, SAMPLES = 3, 15
ROTATED_BYTES = 200 * 2**20  # four times the L2 cache
SUSTAINED_SECONDS = 2


def cubes(*sizes: int) -> list[tuple]:
    return [(1, n, n, n) for n in sizes]


# (batch, m, n, k)
THIN = [(1, m, 8192, 8192) for m in (1, 16, 32, 64, 128)]
MIXED = [(1, 8192, 8192, 512), (1, 256, 256, 65536), (1, 4096, 14336, 4096), (64, 512, 512, 512), (512, 128, 128, 64)]
LAYERS = [*cubes(4096, 8192), (1, 8192, 4096, 1024)]
PLAIN = ("a @ b", "a @ b.T")
CASES = [
    ("bfloat16", PLAIN, cubes(512, 1024, 2048, 4096, 8192, 4104, 4095) + THIN + MIXED),
    ("float16", PLAIN, cubes(1024, 4096, 8192)),
    ("int8", PLAIN, [*cubes(1024, 4096, 8192), THIN[-1]]),
    ("float32", PLAIN, cubes(1024, 4096)),
    ("float64", PLAIN, cubes(1024, 4096)),
    ("bfloat16", ("a @ b",), LAYERS[2:]),
    ("bfloat16", ("gelu(a @ b + bias)", "gelu(addmm(bias, a, b))", "fused gelu"), LAYERS),
]


def capture(calls: list[Callable]) -> Callable:
    """A graph of all the calls, which keeps launch gaps out."""
    import torch

    for call in calls:
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    return graph.replay


def median_time(replay: Callable) -> float:
    """Microseconds a replay, by CUDA events, after three replays that are not timed."""
    import torch

    events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 3)]
    for event in events:
        replay()
        event.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(events[i].elapsed_time(events[i + 1]) for i in range(2, SAMPLES + 2))


def measure(calls: list[Callable], sustained: bool = False) -> list[float]:
    """Microseconds a call, once for each round. A round follows a rest or, if `sustained`, a long load."""
    replay, times = capture(calls), []
    for _ in range(ROUNDS):
        if sustained:
            for _ in range(int(SUSTAINED_SECONDS * 1e6 / median_time(replay))):
                replay()
        else:
            time.sleep(0.25)
        times.append(round(median_time(replay) / len(calls), 2))
    return times


def products(dtype: str, op: str, shape: tuple) -> list[Callable]:
    """Calls on enough different operands that none is still cached when its turn comes again."""
    import torch

    def random(*sizes: int) -> torch.Tensor:
        if dtype == "int8":
            return torch.randint(-128, 128, sizes, device="cuda", dtype=torch.int8)
        return torch.randn(sizes, device="cuda", dtype=getattr(torch, dtype))

    batch, m, n, k = shape
    gelu, multiply = torch.nn.functional.gelu, torch._int_mm if dtype == "int8" else torch.matmul
    form = {
        "a @ b": lambda a, b, _: multiply(a, b),
        "a @ b.T": lambda a, b, _: multiply(a, b.mT),
        "gelu(a @ b + bias)": lambda a, b, bias: gelu(a @ b + bias),
        "gelu(addmm(bias, a, b))": lambda a, b, bias: gelu(torch.addmm(bias, a, b)),
        "fused gelu": lambda a, b, bias: torch._addmm_activation(bias, a, b, use_gelu=True),
    }[op]
    lead, b_sizes = [batch] if batch > 1 else [], (n, k) if op == "a @ b.T" else (k, n)
    count = max(2, int(np.ceil(ROTATED_BYTES / (batch * (m + n) * k * getattr(torch, dtype).itemsize))))
    return [partial(form, random(*lead, m, k), random(*lead, *b_sizes), random(n)) for _ in range(count)]


def baseline(_card: Card) -> Iterator[dict]:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    for dtype, ops, shapes in CASES:
        for shape in shapes:
            for op in ops:
                yield {"dtype": dtype, "op": op, "shape": shape, "microseconds": measure(products(dtype, op, shape))}


def sustained(_card: Card) -> Iterator[dict]:
    for shape in cubes(4096, 8192):
        times = measure(products("bfloat16", "a @ b", shape), sustained=True)
        yield {"dtype": "bfloat16", "op": "a @ b", "shape": shape, "microseconds": times}


def bandwidth(_card: Card) -> Iterator[dict]:
    """Negation stands in for a copy, which is far slower inside a graph than a kernel is."""
    import torch

    source, target = torch.randn(2, 2**29, device="cuda")
    for op, passes, call in (("sum", 1, source.sum), ("negate", 2, partial(torch.neg, source, out=target))):
        yield {"op": op, "bytes_moved": passes * source.nbytes, "microseconds": measure([call])}


def versions(_card: Card) -> Iterator[dict]:
    names = (package.name for package in metadata.distributions())
    yield {name: metadata.version(name) for name in sorted(names) if name == "torch" or "cublas" in name}


PROBES = [versions, baseline, sustained, bandwidth]
