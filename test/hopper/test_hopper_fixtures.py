"""The model predicts what a card did, and its data bit for bit. No test here needs a GPU."""

import functools
from fractions import Fraction

import arithmetic
import model
import numpy as np
import pytest
import recordings

POISON = 0xEE
load = functools.cache(functools.partial(recordings.load, recordings.FIXTURES))


def each(group, *probes):
    cases = [case for case in load(group) if case["probe"] in probes]
    assert {case["probe"] for case in cases} == set(probes)
    return pytest.mark.parametrize("case", cases, ids=[case.get("name", str(i)) for i, case in enumerate(cases)])


def assert_same_bits(recorded, predicted):
    assert recorded.dtype == predicted.dtype
    unsigned = f"u{recorded.itemsize}"
    np.testing.assert_array_equal(recorded.view(unsigned), predicted.view(unsigned), strict=True)


def poisoned(like):
    return np.full_like(like, POISON)


def accumulator_matrix(registers, m):
    n = 2 * registers.shape[1]
    matrix = np.zeros((m, n), registers.dtype)
    matrix[model.accumulator_layout(m, n)] = registers
    return matrix


@each("tensor_map", "encode")
def test_tensor_map_rules(case):
    valid = model.map_is_valid(case["map"], case["offset"])
    assert case["result"] == ("CUDA_SUCCESS" if valid else "CUDA_ERROR_INVALID_VALUE")


@each("tma", "load")
def test_tma_load(case):
    tile = model.tma_load(poisoned(case["tile"]), case["memory"], case["map"], case["at"], case["offset"])
    assert_same_bits(case["tile"], tile)
    assert case["credited"] == model.box_bytes(case["map"])


@each("tma", "store", "reduce_add")
def test_tma_store(case):
    add = case["probe"] == "reduce_add"
    after = model.tma_store(case["before"], case["tile"], case["map"], case["at"], case["offset"], add)
    assert_same_bits(case["after"], after)


@each("tma", "faults")
def test_tma_faults(case):
    assert case["result"] == model.tma_result(case["map"], case["at"], case["offset"], case["store"])


@each("mbarrier", "script")
def test_mbarrier_phases(case):
    barrier = model.Mbarrier(case["count"])
    passes = [[barrier.passes(0), barrier.passes(1)]]
    for op, size in case["steps"]:
        barrier.update(arrivals=int("arrive" in op), tx=-size if op == "load" else size)
        passes.append([barrier.passes(0), barrier.passes(1)])
    assert case["passes"] == passes


@each("mbarrier", "short_count")
def test_only_the_exact_byte_count_is_safe(case):
    total = model.box_bytes(case["map"])
    if case["expected"] == total:
        assert (case["released"], case["early"]) == (case["trials"], 0)
    elif case["expected"] > total or case["expected"] % 64:
        assert case["released"] == 0
    else:
        assert case["released"] < case["trials"] or case["early"] > 0


@each("wgmma", "layouts", "arithmetic")
def test_wgmma(case):
    dtype, flags, tile = case["dtype"], case["flags"], case["tile"]
    size, d = model.SIZES[dtype], accumulator_matrix(case["c"], 64)
    for a_descriptor, b_descriptor, scale_d in case["steps"]:
        if "ra" in flags:
            a = model.from_fragments(case["a"], 64)
        else:
            a = model.wgmma_operand(tile, a_descriptor, 64, size, "ta" in flags)
        b = model.wgmma_operand(tile, b_descriptor, d.shape[1], size, "tb" in flags)
        a, b = arithmetic.decode(a, dtype) * (-1 if "nega" in flags else 1), arithmetic.decode(b, dtype)
        d = arithmetic.multiply_add(a, b, d if scale_d else np.zeros_like(d), dtype, "sat" in flags)
    assert_same_bits(accumulator_matrix(case["d"], 64), d)


@each("wgmma", "straggle")
def test_one_warp_s_wait_covers_the_warpgroup(case):
    assert case["seen"] == [16] * 4
    if case["pause"]:
        assert (case["cycles"] > case["pause"]) == (case["before"] == "fence")


@each("warp", "ldmatrix")
def test_ldmatrix(case):
    for count in (2, 4):
        addresses = model.matrix_addresses(case["rows"], count, case["trans"])
        assert_same_bits(case[f"x{count}"].view(np.uint8), case["tile"][addresses])


@each("warp", "stmatrix")
def test_stmatrix(case):
    tile = poisoned(case["tile"])
    tile[model.matrix_addresses(case["rows"], 4, case["trans"])] = case["x4"].view(np.uint8)
    assert_same_bits(case["tile"], tile)


@each("warp", "mma")
def test_mma_sync(case):
    dtype, tile = case["dtype"], case["tile"]
    a = model.from_fragments(tile[model.matrix_addresses(case["a_rows"], 4, False)], 16)
    b = model.from_b_fragments(tile[model.matrix_addresses(case["b_rows"], 2, case["trans_b"])])
    a, b, stored = (arithmetic.decode(x, dtype) for x in (a, b, tile[:768].reshape(24, 32)))
    np.testing.assert_array_equal(a, stored[:16])
    np.testing.assert_array_equal(b, stored[16:].reshape(-1, 8).T if case["trans_b"] else stored[16:])
    d = arithmetic.multiply_add(a, b, accumulator_matrix(case["c"], 16), dtype)
    assert_same_bits(accumulator_matrix(case["d"], 16), d)


@each("warp", "mma_f64")
def test_f64_mma_is_a_chain_of_fused_multiply_adds(case):
    a, b, d = case["a"].reshape(8, 4), case["b"].reshape(8, 4), case["c"].reshape(8, 8).copy()
    for i, j, k in np.ndindex(8, 8, 4):
        d[i, j] = Fraction(a[i, k]) * Fraction(b[j, k]) + Fraction(d[i, j])
    assert_same_bits(case["d"].reshape(8, 8), d)


@each("warp", "pack")
def test_narrowing_rounds_to_even(case):
    for dtype in ("f16", "bf16"):
        assert_same_bits(case[dtype], arithmetic.narrow(case["values"], dtype))


@each("warp", "cp_async")
def test_cp_async_fills_with_zeros(case):
    tile, size = poisoned(case["tile"]), case["size"]
    for lane, valid in enumerate(case["valid"]):
        tile[16 * lane :][:size] = model.cp_async(case["memory"][16 * lane :], size, valid)
    assert_same_bits(case["tile"], tile)


@each("cluster", "addresses")
def test_cluster_ranks_and_addresses(case):
    (width, height), (y, x) = case["cluster"], np.indices(case["rank"].shape)
    np.testing.assert_array_equal(case["rank"], x % width + y % height * width)
    offset = model.SHARED_RESERVED
    np.testing.assert_array_equal(case["own"], offset + (case["rank"] << 24))
    assert (case["mapped"] == offset + (np.arange(4) << 24)).all()


@each("cluster", "remote_arrive")
def test_remote_arrive(case):
    barriers = [model.Mbarrier(case["count"]) for _ in range(4)]
    for mask in case["masks"]:
        for rank, barrier in enumerate(barriers):
            barrier.update(arrivals=mask >> rank & 1)
    assert case["passes"] == [barrier.passes(0) for barrier in barriers]


@each("cluster", "multicast")
def test_multicast(case):
    for rank, recorded in enumerate(case["tiles"]):
        senders = [sender for sender, mask in enumerate(case["masks"]) if mask >> rank & 1]
        tile = poisoned(recorded)
        for sender in senders:
            tile = model.tma_load(tile, case["memory"], case["map"], [0, 4 * sender], 512 * sender)
        assert_same_bits(recorded, tile)
        assert case["credited"][rank] == len(senders) * model.box_bytes(case["map"])


@each("roles", "setmaxnreg")
def test_setmaxnreg_waits_for_the_pool(case):
    assert case["entry"] == 65536 // 384 // 8 * 8
    assert case["waited"] == [case["high"] > case["entry"]] * 8


@each("roles", "ring")
def test_ring_multiplies(case):
    a, b = (arithmetic.decode(case[name], "bf16") for name in "ab")
    assert case["timeouts"] == 0
    assert_same_bits(np.vstack([accumulator_matrix(d, 64) for d in case["d"]]), np.float32(a @ b.T))


@each("launch", "resources")
def test_shared_memory_size(case):
    assert case["shared_per_multiprocessor"] == model.SHARED_PER_MULTIPROCESSOR
    assert case["shared_per_block"] == model.SHARED_PER_MULTIPROCESSOR - model.SHARED_RESERVED


@each("launch", "dynamic_start")
def test_dynamic_shared_memory_follows_static(case):
    assert case["start"] == model.SHARED_RESERVED + case["static"]


@each("launch", "refusals")
def test_launch_rules(case):
    launch = {key: value for key, value in case.items() if key not in ("probe", "result")}
    assert case["result"] == model.launch_result(**launch)


@each("timing", "banks")
def test_bank_conflicts(case):
    plain_load = case["op"] == f"load{case['size']}"
    assert round(case["cycles"]) == model.bank_cycles(case["offsets"], case["size"], plain_load)


@each("timing", "wgmma_rate")
def test_wgmma_rate(case):
    assert round(case["cycles"]) == model.wgmma_cycles(case["n"])
