"""Products of Dask arrays are lazy, and equal those of the whole arrays."""

import os
import signal
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sampling import sample

import gemmc
from gemmc.runtime.dtypes import dtype


def numbers(shape, type="f4"):
    return np.random.default_rng(shape).integers(0, 9, shape).astype(type)


@pytest.mark.parametrize("chunks", [(3, 4), (-1, -1), (-1, 2)])
@pytest.mark.parametrize("type", ["f8", "u1", "?", "f2"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7, 11), (11, 5)),
        ((11,), (11, 5)),
        ((7, 11), (11,)),
        ((11,), (11,)),
        ((4, 1, 2, 11), (5, 11, 3)),
        ((2, 0), (0, 3)),
    ],
)
def test_matmul(left, right, type, chunks):
    a, b = numbers(left, type), numbers(right, type)
    lazy = gemmc.matmul(da.from_array(a, chunks[0]), da.from_array(b, chunks[1]), backend="interp")
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == ((a @ b).shape, type)
    np.testing.assert_array_equal(lazy.compute(), a @ b, strict=True)


@pytest.mark.parametrize("k_chunk", [4, -1])
@pytest.mark.parametrize("c", sample([numbers(5), None, 3, da.from_array(numbers((7, 5)), 2), numbers((7, 1))], 3))
def test_gemm_applies_its_epilogue_to_the_whole_sum(c, k_chunk):
    a, b = numbers((11, 7)) - 4, numbers((11, 5))
    lazy = gemmc.gemm(da.from_array(a, (k_chunk, 3)), b, c, 0.5, -2, a_transpose=True, activation="relu")
    want = np.maximum(0.5 * a.T @ b - 2 * np.asarray(0 if c is None else c, "f4"), 0)
    np.testing.assert_array_equal(lazy.compute(), want, strict=True)


@pytest.mark.parametrize("k_chunk", [4, -1])
def test_a_beta_of_zero_keeps_c_out_of_the_result(k_chunk):
    a, b = numbers((7, 11)), numbers((11, 5))
    lazy = gemmc.gemm(da.from_array(a, (3, k_chunk)), b, np.full(5, np.nan, "f4"), beta=0, backend="interp")
    np.testing.assert_array_equal(lazy.compute(), a @ b, strict=True)


def test_sums_of_halves_stay_wide_between_blocks():
    a = np.array([[256, 1, 1, 1, 1, -256]], dtype("bf16"))
    assert gemmc.matmul(da.from_array(a, 1), np.ones((6, 1), a.dtype), backend="interp").compute() == 4


def test_refusals_come_before_anything_is_computed():
    a = da.ones((4, 3), chunks=2)
    with pytest.raises(gemmc.Error, match="k is 3 in a but 4 in b"):
        gemmc.matmul(a, a)
    with pytest.raises(gemmc.Error, match="takes no out"):
        gemmc.matmul(a, a.T, out=np.empty((4, 4)))
    with pytest.raises(gemmc.Error, match="compute_chunk_sizes"):
        gemmc.matmul(a[a[:, 0] > 0], a.T)


def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    def die_once(block, block_id=None):
        if block_id == (2, 2) and not Path(tmp_path, "died").exists():
            Path(tmp_path, "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    a, b = numbers((300, 301)), numbers((301, 302))
    left = da.from_array(a, 110).map_blocks(die_once, meta=a[:0, :0])
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        np.testing.assert_array_equal(client.compute(gemmc.matmul(left, da.from_array(b, 110))).result(200), a @ b)
    assert (tmp_path / "died").exists()
