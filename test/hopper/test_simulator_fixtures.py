"""The simulator does what a card did, bit for bit, and refuses what the card refused."""

import shutil
import subprocess
from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
from simulated import aligned, run, simulator, source
from test_hopper_fixtures import assert_same_bits, load, poisoned

from gemmc.errors import Error, collecting
from gemmc.runtime.cuda.headers import wgmma

ELEMENTS = {"u8": "i8", "s8": "i8", "s32": "i32"}
TENSOR_CORE_TYPES = ("f16", "bf16", "s8")


def cases(group, *probes, keep=lambda case: True):
    kept = [case for case in load(group) if case["probe"] in probes and keep(case)]
    assert kept
    return kept


def each(*arguments, **options):
    return pytest.mark.parametrize("case", cases(*arguments, **options), ids=lambda case: case.get("name"))


def is_offered(case):
    return case["dtype"] in TENSOR_CORE_TYPES and not {"nega", "sat"} & set(case.get("flags", ()))


def instruction(case):
    flags = (flag in case["flags"] for flag in ("ta", "tb", "ra"))
    return wgmma(ELEMENTS.get(case["dtype"], case["dtype"]), 2 * case["c"].shape[1], *flags)


WGMMAS = dict(map(instruction, cases("wgmma", "layouts", "arithmetic", keep=is_offered)))
TEXT = source("replay.cu", "\n".join(WGMMAS.values()), "\n".join(f"CHAIN({name})" for name in WGMMAS))


@pytest.fixture(scope="module")
def sim():
    return simulator("replay.cu", TEXT)


def as_recorded(case, words):
    return nullcontext() if case["result"] == "CUDA_SUCCESS" else pytest.raises(Error, match=words)


def tensor_map(sim, spec, address):
    element = ELEMENTS.get(spec["dtype"], spec["dtype"])
    return sim.tensor_map(address, element, *(spec[key] for key in ("sizes", "strides", "box", "swizzle", "nan_fill")))


def move_box(sim, case, memory, tile, credit):
    with sim.lending(memory):
        map, at = tensor_map(sim, case["map"], memory.ctypes.data), np.int32(case["at"])
        run(sim, "move_box", 32, map, len(at), at, case["offset"], credit, tile, shared=4104)


@each("tensor_map", "encode", keep=lambda case: set(case["map"]["element_strides"]) <= {1})
def test_tensor_map_rules(sim, case):
    with as_recorded(case, "bad tensor map"):
        assert len(tensor_map(sim, case["map"], 4096 + case["offset"])) == 128


@each("tma", "load")
def test_tma_load(sim, case):
    move_box(sim, case, aligned(case["memory"]), tile := poisoned(case["tile"]), case["credited"])
    assert_same_bits(case["tile"], tile)


@each("tma", "store")
def test_tma_store_and_its_overrun_of_ragged_rows(sim, case):
    move_box(sim, case, memory := aligned(case["before"]), case["tile"].copy(), 0)
    assert_same_bits(case["after"], memory)


@each("tma", "faults")
def test_tma_faults(sim, case):
    words = "misaligned address" if "MISALIGNED" in case["result"] else "coordinate|above 2\\^31"
    memory, tile = aligned(np.zeros(8192, np.uint8)), np.ones(4096, np.uint8)
    with as_recorded(case, words):
        move_box(sim, case, memory, tile, 0 if case["store"] else 640)
        assert memory.any() if case["store"] else not tile.all()


@each("mbarrier", "script", keep=lambda case: all(op != "expect" for op, _ in case["steps"]))
def test_mbarrier_phases(sim, case):
    steps = np.int32([-size if op == "load" else size for op, size in case["steps"]])
    memory, passes = aligned(np.zeros(16, np.uint8)), np.zeros((len(steps) + 1, 2), np.int32)
    faulty = "too small" in case["name"] or case["name"] == "arrival without expect"
    with sim.lending(memory), pytest.raises(Error, match=r"byte count|missing wait") if faulty else nullcontext():
        map = sim.tensor_map(memory.ctypes.data, "i8", [16], [], [16])
        run(sim, "script", 1, map, case["count"], len(steps), steps, passes, shared=16384)
        assert passes.tolist() == case["passes"]


@each("wgmma", "layouts", "arithmetic", keep=is_offered)
def test_wgmma(sim, case):
    tile, steps, d = case["tile"], np.uint64(case["steps"]), case["c"].copy()
    kernel = f"run_{instruction(case)[0]}"
    run(sim, kernel, 128, tile, tile.nbytes, steps, len(steps), case.get("a", 0), d, shared=tile.nbytes)
    assert_same_bits(case["d"], d)


@each("warp", "ldmatrix")
def test_ldmatrix(sim, case):
    x2, x4 = np.zeros_like(case["x2"]), np.zeros_like(case["x4"])
    run(sim, "load_matrices", 32, case["tile"], np.int32(case["rows"]), case["trans"], x2, x4, shared=1024)
    assert_same_bits(case["x2"], x2)
    assert_same_bits(case["x4"], x4)


@each("warp", "stmatrix")
def test_stmatrix(sim, case):
    tile = poisoned(case["tile"])
    run(sim, "store_matrices", 32, case["x4"], np.int32(case["rows"]), case["trans"], tile, shared=1024)
    assert_same_bits(case["tile"], tile)


@each("warp", "mma", keep=is_offered)
def test_mma_sync(sim, case):
    element, d = TENSOR_CORE_TYPES.index(case["dtype"]), case["c"].copy()
    rows = np.int32(case["a_rows"]), np.int32(case["b_rows"])
    run(sim, "warp_mma", 32, element, np.resize(case["tile"], 1024), *rows, case["trans_b"], d, shared=1024)
    assert_same_bits(case["d"], d)


@each("warp", "pack")
def test_narrowing(sim, case):
    f16, bf16 = np.zeros_like(case["f16"]), np.zeros_like(case["bf16"])
    run(sim, "narrow", 1, case["values"].size // 2, case["values"], f16, bf16)
    assert_same_bits(case["f16"], f16)
    assert_same_bits(case["bf16"], bf16)


def test_every_half_widens_as_in_numpy(sim):
    widened = np.zeros((2, 1 << 16), np.float32)
    run(sim, "widen", 1, *widened)
    for found, type in zip(widened, (np.float16, ml_dtypes.bfloat16), strict=True):
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(found, np.arange(1 << 16, dtype=np.uint16).view(type).astype(np.float32))


@each("warp", "cp_async")
def test_cp_async(sim, case):
    tile = poisoned(case["tile"])
    run(sim, "async_copy", 32, aligned(case["memory"]), case["size"], np.int32(case["valid"]), tile, shared=512)
    assert_same_bits(case["tile"], tile)


@each("cluster", "addresses")
def test_cluster_ranks_and_addresses(sim, case):
    ranks, own = np.zeros((2, *case["rank"].shape), np.uint32)
    run(sim, "addresses", 1, ranks, own, grid=ranks.shape[::-1], cluster=case["cluster"])
    np.testing.assert_array_equal([ranks, own], [case["rank"], case["own"]])


@each("cluster", "remote_arrive")
def test_remote_arrive(sim, case):
    passes = np.zeros(4, np.int32)
    run(sim, "remote_arrive", 1, case["count"], np.int32(case["masks"]), passes, shared=8, grid=[4], cluster=[4])
    assert passes.tolist() == case["passes"]


@each("cluster", "multicast")
def test_multicast(sim, case):
    memory, tiles = aligned(case["memory"]), poisoned(case["tiles"])
    with sim.lending(memory):
        inputs = tensor_map(sim, case["map"], memory.ctypes.data), np.int32(case["masks"]), np.int32(case["credited"])
        run(sim, "multicast", 1, *inputs, tiles, shared=2056, grid=[4], cluster=[4])
    assert_same_bits(case["tiles"], tiles)


@each("launch", "refusals", keep=lambda case: not case["static"] and case["allowed"] >= case["shared"] != 1025)
def test_launch_rules(sim, case):
    shape = {"shared": case["shared"], "grid": case["grid"], "cluster": [case["cluster"] or 1]}
    with as_recorded(case, "cannot launch"):
        run(sim, "narrow", case["threads"], 0, 0, 0, 0, **shape)


def test_bank_cycles():
    sim = simulator("replay.cu", TEXT, hazards="warn")  # Some patterns have several lanes store to one address.
    for case in cases("timing", "banks"):
        size, offsets = 0 if "matrices" in case["op"] else case["size"], np.int32(case["offsets"])
        sim.shared_cycles.clear()
        sim.bank_conflicts.clear()
        with collecting():
            run(sim, "banks", 32, case["op"].startswith("store"), size, offsets, shared=16384)
        assert sim.shared_cycles.total() == round(case["cycles"]), case["name"]
        if case["size"] == 4:
            assert sim.bank_conflicts.total() == round(case["cycles"]) - 1


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_same_text_assembles_for_the_card(tmp_path):
    (tmp_path / "replay.cu").write_text(TEXT)
    command = ["nvcc", "-std=c++17", "-gencode=arch=compute_90a,code=sm_90a", "-cubin", "replay.cu"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert finished.returncode == 0, finished.stderr
