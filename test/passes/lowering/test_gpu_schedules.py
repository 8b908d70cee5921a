"""Schedules that a user writes for a GPU: random ones keep the result, and wrong ones are refused."""

from random import Random

import numpy as np
import pytest
from differential import numbers
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from random_gpu_schedules import random_steps, schedule
from random_networks import Network
from sampling import sample
from test_gpu_lowering import BACKEND, check_layer, layer

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.schedule.gpu import lower_to_gpu
from gemmc.passes.transform_dialect import apply_own_schedule

CASE, SIZES = ("mk,kn->mn", "f16", "f16"), {"m": 70, "n": 136, "k": 200}
FIND = ["%placed = gemmc-place-on-gpu %root", '%op = structured.match ops{["linalg.contract"]} in %placed']
MAPPING = "(mapping = [#gpu.block<y>, #gpu.block<x>])"
BLOCKS = [*FIND, f"%part, %blocks = structured.tile_using_forall %op tile_sizes [64, 64] {MAPPING}"]
STEPS = [*BLOCKS, "%step, %k = structured.tile_using_for %part tile_sizes [0, 0, 64]"]
PROMOTED = [*STEPS, "%product = gemmc-promote-tile %step {swizzle = true}"]
PROMOTED += ["%copies = structured.match attributes {gemmc.copy} in %k"]
PIPELINE = "%ring = nvgpu.pipeline_shared_memory_copies failures(propagate) %k {depth = 2}"
RING = [*PROMOTED, "nvgpu.rewrite_copy_as_tma %copies", "%fitted = gemmc-fit-wgmma %product", PIPELINE]
LAUNCH = "%launch = gpu.map_forall_to_blocks %blocks generate_gpu_launch"


def applied(text):
    apply_own_schedule(module := parse(Source(text)))
    return to_text(module)


def launches(text, arch="sm_90a"):
    lower_to_gpu(module := parse(Source(text)), arch)
    return len(ir.walk(module, "gpu.launch"))


@settings(max_examples=settings().max_examples // 3, deadline=None)
@given(st.integers(0, 2**32))
def test_the_start_of_any_schedule_gives_ir_that_keeps_the_result(seed):
    element = (rng := Random(seed)).choice(["f32", "f16", "bf16", "i8", "f64"])
    case = rng.choice(["mk,kn->mn", "mk,nk->mn", "km,kn->mn"]), element, {"i8": "i32"}.get(element, element)
    sizes = {dim: rng.choice([rng.randint(1, 200), 64, 144]) for dim in "mnk"}
    payload = layer(*case, {dim: size for dim, size in sizes.items() if rng.random() < 0.7})
    steps = random_steps(rng, element)
    try:
        text = applied(payload + schedule(*steps[: rng.randint(3, 2 * len(steps))]))
    except gemmc.Error:
        reject()
    check_layer(gemmc.compile(text, BACKEND)["f"], *case, sizes)


@pytest.mark.parametrize(
    ("steps", "sizes"),
    [
        (BLOCKS, SIZES | {"k": 64}),
        ([*RING, "%pairs = gemmc-cluster %blocks {axis = 0}"], SIZES),
    ],
    ids=["one step of k", "a cluster with a block to spare"],
)
def test_printed_ir_is_finished_automatically(steps, sizes):
    check_layer(gemmc.compile(applied(layer(*CASE, sizes) + schedule(*steps)), BACKEND)["f"], *CASE, sizes)


REFUSALS = {
    "apply this step after tile_using_forall": [*FIND, "%x = gemmc-fuse-chain %op"],
    "is in no kernel": [*FIND, "%x = gemmc-promote-tile %op"],
    "of the reductions only one": [*FIND, "%x = gemmc-split-sum %op {tile = [64, 64, 0], blocks = 8}"],
    "applies to a linalg.copy or a tensor.pad": [
        *FIND,
        "%x, %y = structured.gpu.map_copy_to_threads %op total_num_threads = 32 desired_bit_alignment = 128",
    ],
    "no scf.forall here that is mapped": [*FIND, "%x = gpu.map_forall_to_blocks %placed generate_gpu_launch"],
    "too few blocks": [*BLOCKS, f"{LAUNCH} grid_dims = [2, 2, 1]"],
    "applies to a gpu.launch": [*BLOCKS, "%x = gpu.map_nested_forall_to_threads %blocks block_dims = [32, 1, 1]"],
    "a band has 1 to 65535": [*BLOCKS, "%x = gemmc-order-tiles %blocks {band = 0}"],
    "resident already": [*BLOCKS, "%x = gemmc-resident %blocks", "%y = gemmc-resident %x"],
    "lanes must be a power of two": [*BLOCKS, "%x = gemmc-distribute %part {threads = 96, lanes = 3}"],
    "either swizzled, or padded": [*STEPS, "%x = gemmc-promote-tile %step {swizzle = true, padding = 16}"],
    "a copy that converts nothing": [*STEPS, "%x = gemmc-copy-async %step {threads = 32}"],
    "a copy that converts nothing, and not": [*STEPS, "nvgpu.rewrite_copy_as_tma %step"],
    "from a swizzled tile": [*STEPS, "%x = gemmc-fit-wgmma %step"],
    "a thread can hold 192 totals": [*STEPS, "%x = gemmc-fit-fma %step {threads = [2, 2]}"],
    "mma.sync on f16 has the shapes": [*STEPS, "%x = gemmc-fit-mma %step {warps = [1, 1], shape = [8, 8, 8]}"],
    "apply gemmc-copy-async or": [*PROMOTED, PIPELINE],
    "a cluster shares loads by TMA": [*PROMOTED, "%x = gemmc-cluster %blocks {axis = 0}"],
    "a producer fills a ring": [*BLOCKS, LAUNCH, "%x = gemmc-specialize-warps %launch"],
    "teams need resident blocks": [*RING, LAUNCH, "%x = gemmc-specialize-warps %launch {teams = 2}"],
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusals(words):
    with pytest.raises(gemmc.Error, match=words):
        applied(layer(*CASE, SIZES) + schedule(*REFUSALS[words]))


def test_hopper_s_steps_are_refused_for_another_card(cli):
    status, _, err = cli("emit", "-", "--target=cuda", "--arch=sm_89", stdin=layer(*CASE, SIZES) + schedule(*RING))
    assert status == 1 and "needs sm_90a, but the architecture is sm_89" in err


@pytest.mark.parametrize(("arch", "element"), sample([("sm_75", "f16"), ("sm_75", "i8"), ("sm_86", "f64")], 2))
def test_each_card_s_own_shape_of_mma(arch, element, monkeypatch):
    monkeypatch.setenv("GEMMC_ARCH", arch)
    case = "mk,nk->mn", element, {"i8": "i32"}.get(element, element)
    text = layer(*case, sizes := {"m": 300, "n": 290, "k": 75})
    lower_to_gpu(module := parse(Source(text)), arch)
    assert ir.walk(module, "nvgpu.mma.sync")
    check_layer(gemmc.compile(text, "cuda-sim")["f"], *case, sizes)


def test_continuous_tiling_gives_a_launch_for_each_tile_size(cli):
    text = """func.func @f(%a: memref<25x32xf32>, %b: memref<32x24xf32>, %c: memref<25x24xf32>) {
      linalg.matmul ins(%a, %b : memref<25x32xf32>, memref<32x24xf32>) outs(%c : memref<25x24xf32>)
      return
    }"""
    tiled = cli("opt", "--continuous-tile=0,9", stdin=text).out
    assert launches(tiled) == 4
    a, b, c = numbers(25, 32), numbers(32, 24), numbers(25, 24)
    wanted = c + a @ b
    gemmc.compile(tiled, BACKEND)["f"](a, b, c)
    np.testing.assert_array_equal(c, wanted)


@settings(max_examples=settings().max_examples // 6, deadline=None)
@given(st.integers(0, 2**32))
def test_networks_run_with_their_weights_on_the_device(seed):
    network = Network(Random(seed))
    arrays, function = [*network.arguments.values()], gemmc.compile(network.text(), BACKEND)["f"]
    assert function.backend.on_device
    found = function.bind({at: arrays[at] for at in network.weights})(
        *(array for at, array in enumerate(arrays) if at not in network.weights)
    )
    wanted = gemmc.compile(network.text(), "interp")["f"](*arrays)
    for got, want in zip(*(each if type(each) is tuple else [each] for each in (found, wanted)), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-4 * max(1e-2, abs(want).max()), rtol=0)


def test_a_reshaped_result_is_computed_in_place():
    text = """func.func @f(%x: tensor<?x6xf32>) -> tensor<?xf32> {
      %y = linalg.square ins(%x : tensor<?x6xf32>) outs(%x : tensor<?x6xf32>) -> tensor<?x6xf32>
      %r = tensor.collapse_shape %y [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    assert launches(text) == 1
    np.testing.assert_array_equal(gemmc.compile(text, BACKEND)["f"](x := numbers(5, 6)), (x * x).ravel())


@pytest.mark.parametrize("heads", sample([3, 540], 2))
def test_attention(heads):
    """The simulator has 528 resident blocks, so with more heads some take two."""
    attention = """s[h, i, j] = sum[d](f32(q[h, i, d]) * f32(k[h, j, d]))
        e[h, i, j] = exp(s[h, i, j] - max[l](s[h, i, l]))
        o[h, i, d] = sum[j](f32(f16(e[h, i, j])) * f32(v[h, j, d])) / sum[j](e[h, i, j])"""
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((heads, rows, 8)).astype(np.float16) for rows in (3, 9, 9))
    e = np.exp(q.astype(float) @ k.astype(float).swapaxes(1, 2))
    found = gemmc.kernel(attention, BACKEND)(q=q, k=k, v=v)
    np.testing.assert_allclose(found, e @ v / e.sum(-1, keepdims=True), atol=3e-3)
