"""The simulator passes sound kernels under any seed, and names the line of each fault planted in them."""

import ctypes
import re

import ml_dtypes
import numpy as np
import pytest
from simulated import KERNELS, aligned, run, simulator, source

from gemmc.errors import Error, collecting
from gemmc.runtime.cuda.headers import wgmma

# Each fault, with a pattern for its message and one for the line that is blamed.
PRODUCT_FAULTS = {
    "INIT_TWICE": ("initialises the mbarrier .* again", "mbarrier_init"),
    "NO_INIT_BARRIER": ("before its initialisation is visible", "mbarrier_wait|tma_multicast"),
    "NO_CLUSTER_BARRIER": ("initialisation is visible; put a cluster barrier", "tma_multicast"),
    "HIGH_COUNT": ("deadlock: .* 4 of the 5 arrivals", "mbarrier_wait"),
    "LOW_COUNT": ("in flight|one arrival too many|deadlock", "tma_|mbarrier_"),
    "KEEP_REGISTERS": ("deadlock: .* registers", "setmaxnreg_inc"),
    "FEW_BYTES": ("expects 32752 bytes, but its loads deliver 32768", "expect_tx"),
    "MANY_BYTES": ("deadlock .* expects 32784 bytes, but its loads deliver 32768", "mbarrier_wait"),
    "NO_EMPTY_WAIT": ("in flight|one arrival too many|byte count", "tma_|expect_tx"),
    "NO_FULL_WAIT": ("in flight: .*(wgmma .* TMA load|TMA load .* wgmma)", "wgmma_n128|tma_"),
    "EARLY_RELEASE": ("in flight: the TMA load .* the wgmma", "tma_"),
    "ODD_TILE": ("misaligned .* multiple of 128 bytes, and is 64 past", "tma_load"),
    "WILD_STRIDE": ("out of bounds: the wgmma .* of 163888 bytes of shared memory", "wgmma_n128"),
    "UNEQUAL_DESCRIPTORS": ("other descriptors", "wgmma_n128"),
    "NO_WGMMA_FENCE": ("missing fence: .* wgmma fence", "wgmma_n128"),
    "NO_WGMMA_WAIT": ("missing wait: .* accumulator in flight", "wgmma_result"),
    "NO_PROXY_FENCE": ("missing fence: the TMA store .* proxy fence", "tma_store"),
    "NO_STORE_BARRIER": ("race|in flight", r"store\("),
    "EARLY_REUSE": ("in flight: the store .* the TMA store", "EARLY_REUSE"),
    "NO_STORE_WAIT": ("missing wait: .* TMA store", "tma_store"),
    "EARLY_EXIT": ("exit", "arrive_remote"),
}
REVERSE_FAULTS = {
    "ON_AN_MBARRIER": ("part of an mbarrier", "cp_async<4>"),
    "NO_COPY_WAIT": ("in flight: the load .* the cp.async", "value = load"),
    "NO_READ_BARRIER": ("race on shared byte|in flight", "value = load|cp_async<4>"),
    "NO_WRITE_BARRIER": ("race on shared byte|in flight", "value = load|cp_async<4>"),
    "SHORT_BARRIER": ("deadlock: .* barrier .* stuck: 64", "SHORT_BARRIER"),
    "PAST_SHARED": ("out of bounds: .* thread 0 .* offset 256 of 256 bytes of shared", "PAST_SHARED"),
    "PAST_GLOBAL": ("out of bounds: .* thread 63 .* offset 512 of an allocation of 512", "PAST_GLOBAL"),
    "ODD_PACK": ("misaligned .* multiple of 16 bytes, and is 4 past", "ODD_PACK"),
    "HOST_POINTER": ("not device memory", "HOST_POINTER"),
    "LONE_LANE": ("deadlock: thread 3 .* other lanes", "LONE_LANE"),
    "TRAP": ("traps", "TRAP"),
}
FAULTS = ["SOUND", *PRODUCT_FAULTS, *REVERSE_FAULTS]
TEXT = source("faults.cu", f"enum {{ {', '.join(FAULTS)} }};\n{wgmma('bf16', 128)[1]}")
LINES = ["", *(KERNELS / "faults.cu").read_text().splitlines()]
REVERSED = np.arange(128).reshape(2, 64)[:, ::-1].ravel().tolist()


def product_is_right(fault="SOUND", m=256, n=128, k=512, **options):
    sim, rng = simulator("faults.cu", TEXT, **options), np.random.default_rng(0)
    a, b = (aligned(rng.integers(-4, 5, (rows, k)).astype(ml_dtypes.bfloat16)) for rows in (m, n))
    c = aligned(np.zeros((m, n), np.float32))
    maps = [
        sim.tensor_map(array.ctypes.data, element, array.shape[::-1], array.strides[:1], box, swizzle)
        for array, element, box, swizzle in (
            (a, "bf16", [64, 128], 128),
            (b, "bf16", [64, 64], 128),
            (c, "f32", [128, 64], 0),
        )
    ]
    shape = {"shared": 160 * 1024 + 48, "grid": [-(-m // 256) * 2, -(-n // 128)], "cluster": [2]}
    with sim.lending(a, b, c):
        run(sim, "product", 384, FAULTS.index(fault), *maps, -(-k // 64), **shape)
    return np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


def reverse_is_right(fault="SOUND", **options):
    values = np.arange(128, dtype=np.int32)
    run(simulator("faults.cu", TEXT, **options), "reverse", 64, FAULTS.index(fault), values, shared=256)
    return values.tolist() == REVERSED


@pytest.mark.parametrize(("seed", "m", "n", "k"), [(0, 512, 512, 512), (1, 130, 264, 200), (2, 1, 4, 8)])
def test_sound_kernels_pass(seed, m, n, k):
    assert product_is_right(m=m, n=n, k=k, seed=seed)
    assert reverse_is_right(seed=seed)


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_a_planted_fault_is_named_under_every_seed(fault):
    words, line = (PRODUCT_FAULTS | REVERSE_FAULTS)[fault]
    for seed in range(3):
        with pytest.raises(Error, match=words) as caught:
            (product_is_right if fault in PRODUCT_FAULTS else reverse_is_right)(fault, seed=seed)
        assert re.search(line, LINES[caught.value.place.line])


def test_bank_conflicts_are_remarked_on_request(monkeypatch):
    monkeypatch.setenv("GEMMC_SIM_BANKS", "1")
    with collecting() as found:
        assert product_is_right(k=64)
    # A warp's store covers 8 rows that share their banks, and 16 warps each store 64 times.
    assert [(one.severity, "corner + j" in LINES[one.place.line]) for one in found] == [("remark", True)]
    assert f"take {7 * 16 * 64} of this op's {8 * 16 * 64} cycles" in found[0].message


def test_a_race_shows_both_ops():
    with pytest.raises(Error) as caught:
        product_is_right("EARLY_REUSE")
    assert ["tma_store" in LINES[note.place.line] for note in caught.value.notes] == [True]


@pytest.mark.parametrize("fault", ["SOUND", "INIT_TWICE", "FEW_BYTES", "NO_WGMMA_WAIT", "NO_PROXY_FENCE"])
def test_warn_mode_reports_each_site_once_and_carries_on(fault):
    with collecting() as found:
        assert product_is_right(fault, k=128, hazards="warn")
    warnings = [one for one in found if one.severity == "warning"]
    assert len({one.place for one in warnings}) == len(warnings)
    assert re.search(PRODUCT_FAULTS[fault][0], warnings[0].message) if fault != "SOUND" else not found


@pytest.mark.parametrize("fault", ["SHORT_BARRIER", "PAST_GLOBAL"])
def test_warn_mode_still_stops_where_it_cannot_go_on(fault):
    with pytest.raises(Error, match=REVERSE_FAULTS[fault][0]):
        reverse_is_right(fault, hazards="warn")


def test_neighbouring_bytes_do_not_race_and_unwritten_ones_are_poison():
    words = np.zeros(32, np.uint32)
    run(simulator("faults.cu", TEXT), "bytes", 32, words, shared=36)
    assert words[::-1][:9].tobytes() == bytes(range(32)) + b"\xff" * 4


def test_the_seed_decides_the_order_of_threads(monkeypatch):
    def order(**options):
        taken = np.zeros(128, np.int32)
        run(simulator("faults.cu", TEXT, **options), "tickets", 64, np.int32([0]), taken, grid=[2])
        return taken.tolist()

    monkeypatch.setenv("GEMMC_SIM_SEED", "1")
    assert order() == order(seed=1) != order(seed=2)
    assert sorted(order()) == order(hazards="warn") == list(range(128))
    monkeypatch.setenv("GEMMC_SIM_SEED", "soon")
    with pytest.raises(Error, match="GEMMC_SIM_SEED"):
        order()


def test_a_host_launcher_runs_and_its_copies_are_checked():
    sim, values = simulator("faults.cu", TEXT), np.arange(128, dtype=np.int32)
    assert sim.call("reverse_on_device", ctypes.c_void_p(values.ctypes.data), ctypes.c_int64(512)) == 0
    assert values.tolist() == REVERSED
    with pytest.raises(Error, match="a copy of 516 bytes at offset 0 of an allocation of 512"):
        sim.call("reverse_on_device", ctypes.c_void_p(values.ctypes.data), ctypes.c_int64(516))


def test_device_memory_is_poisoned_and_gone_once_released():
    sim, values = simulator("faults.cu", TEXT), np.zeros(128, np.int32)
    device = sim.allocate(512)
    sim.copy(values.ctypes.data, device, 512)
    assert (values == -1).all()
    sim.release(device)
    with pytest.raises(Error, match="out of bounds"):
        run(sim, "reverse", 64, 0, device, shared=256)
    with pytest.raises(Error, match="not yet freed"):
        sim.release(device)


def test_a_read_only_array_is_never_written():
    values = np.frombuffer(bytes(512), np.int32)
    with pytest.raises(Error, match="read-only"):
        run(simulator("faults.cu", TEXT), "reverse", 64, 0, values, shared=256)
