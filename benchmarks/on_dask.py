"""Times `gemmc.matmul` beside `dask.array.matmul`, on Dask's threads and on a local cluster."""

import os
from contextlib import nullcontext
from timeit import timeit
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client

import gemmc

CASES = [(4000, 4000, 4000, (1000, 1000)), (3000, 3000, 3000, (500, -1)), (400_000, 64, 256, (50_000, -1))]


def ratio(m: int, n: int, k: int, chunks: Any) -> float:
    random = da.random.default_rng(0).random
    a, b = (
        random((m, k), np.float32, chunks=chunks).persist(),
        random((k, n), np.float32, chunks=chunks[::-1]).persist(),
    )
    # The corner of each block, so that gathering the result is not timed.
    corners = [call(a, b).map_blocks(lambda x: x[:1, :1].copy(), chunks=(1, 1)) for call in (da.matmul, gemmc.matmul)]
    np.testing.assert_allclose(*(each.compute() for each in corners), rtol=1e-4)
    theirs, ours = np.min([[timeit(each.compute, number=1) for each in corners] for _ in range(9)], axis=0)
    return float(theirs / ours)


def main() -> None:
    for name in ("threads", "cluster"):
        options = {"n_workers": len(os.sched_getaffinity(0)), "host": "127.0.0.1", "dashboard_address": None}
        with Client(**options) if name == "cluster" else nullcontext():
            for case in CASES:
                print(f"{name}: {'x'.join(map(str, case[:3]))} in blocks of {case[3]}: {ratio(*case):.2f}x")


if __name__ == "__main__":
    main()
