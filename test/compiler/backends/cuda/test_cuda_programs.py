"""Programs written in GPU ops, on the simulator, or with GEMMC_TEST_BACKEND=cuda on a card."""

import os
import shutil
import subprocess
from contextlib import nullcontext
from importlib.util import find_spec
from math import erf
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import test_c_arithmetic as cases
from command import Cli
from differential import assert_same, numbers, outcome

import gemmc
from gemmc.compiler.backends.cuda.build import emit_cuda
from gemmc.errors import Source
from gemmc.runtime.cuda.card import nvrtc
from gemmc.runtime.dtypes import dtype

BACKEND = os.environ.get("GEMMC_TEST_BACKEND", "cuda-sim")
BARRIER = "!nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>>"
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8, 16, 32, 64, 128))
FENCE = "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}"


def launch(body: str, threads: int = 1, clauses: str = "") -> str:
    return f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%t, %ty, %tz) in (%nx = %c{threads}, %ny = %c1, %nz = %c1) {clauses} {{
      {body}
      gpu.terminator
    }}"""


def function(name: str, parameters: str, *lines: str, marks: str = "attributes {gemmc.on_device}") -> str:
    return "\n".join([f"func.func @{name}({parameters}) {marks} {{", CONSTANTS, *lines, "return", "}\n"])


def tensor_map(tile: str, swizzle: int) -> str:
    mode = f"swizzle_{swizzle}b" if swizzle else "none"
    return (
        f"!nvgpu.tensormap.descriptor<tensor = {tile}, swizzle = {mode}, l2promo = none, oob = zero, interleave = none>"
    )


def describe(name: str, whole: str, box: str, map: str) -> str:
    return f"""%{name}_any = memref.cast %{name} : {whole} to memref<*xf16>
      %{name}_map = nvgpu.tma.create.descriptor %{name}_any box[{box}] : memref<*xf16> -> {map}"""


def loading(size: int, *loads: str) -> str:
    """Thread 0 starts these loads, and every thread waits for them."""
    return f"""%full = nvgpu.mbarrier.create -> {BARRIER}
      %first = arith.cmpi eq, %t, %c0 : index
      %even = arith.constant false
      %bytes = arith.constant {size} : index
      nvgpu.mbarrier.init %full[%c0], %c1, predicate = %first : {BARRIER}
      {FENCE}
      gpu.barrier
      scf.if %first {{
        nvgpu.mbarrier.arrive.expect_tx %full[%c0], %bytes : {BARRIER}
        {" ".join(loads)}
      }}
      nvgpu.mbarrier.try_wait.parity %full[%c0], %even, %c128 : {BARRIER}"""


def swizzled(swizzle: int) -> str:
    """Loads a box that overhangs its source, shows it as shared memory holds it, and stores it through a map again."""
    width = swizzle // 2 or 8
    whole, tile, dump = "memref<?x72xf16>", f"memref<16x{width}xf16, 3>", f"memref<16x{width}xf16>"
    map = tensor_map(tile, swizzle)
    body = f"""%tile = memref.get_global @tile{swizzle} : {tile}
      {loading(32 * width, f"nvgpu.tma.async.load %a_map[%c8, %c2], %full[%c0] to %tile : {map}, {BARRIER} -> {tile}")}
      scf.if %first {{
        memref.copy %tile, %dump : {tile} to {dump}
        nvgpu.tma.async.store %tile to %b_map[%c0, %c1] : {tile} -> {map}
        nvvm.cp.async.bulk.commit.group
        nvvm.cp.async.bulk.wait_group 0
      }}"""
    maps = (describe(name, whole, f"%c16, %c{width}", map) for name in "ab")
    text = function(f"swizzle{swizzle}", f"%a: {whole}, %b: {whole}, %dump: {dump}", *maps, launch(body, 32))
    return f'memref.global "private" @tile{swizzle} : {tile} = uninitialized {{alignment = 1024}}\n{text}'


def warpgroup(name: str, flags: str) -> str:
    """Adds the product of 128x64 and 64x64 twice, in a loop that carries the accumulator."""
    tiles = {"a": "memref<128x64xf16, 3>", "b": "memref<64x64xf16, 3>"}
    maps = {x: tensor_map(tile, 128) for x, tile in tiles.items()}
    a, b = (f"!nvgpu.warpgroup.descriptor<tensor = {tile}>" for tile in tiles.values())
    sums = "!nvgpu.warpgroup.accumulator<fragmented = vector<128x64xf32>>"
    loads = (
        f"nvgpu.tma.async.load %{x}_map[%c0, %c0], %full[%c0] to %{x}_tile : {maps[x]}, {BARRIER} -> {tiles[x]}"
        for x in "ab"
    )
    body = f"""%a_tile = memref.get_global @left : {tiles["a"]}
      %b_tile = memref.get_global @right : {tiles["b"]}
      {loading(3 * 8192, *loads)}
      %left = nvgpu.warpgroup.generate.descriptor %a_tile, %a_map : {tiles["a"]}, {maps["a"]} -> {a}
      %right = nvgpu.warpgroup.generate.descriptor %b_tile, %b_map : {tiles["b"]}, {maps["b"]} -> {b}
      %zeros = nvgpu.warpgroup.mma.init.accumulator -> {sums}
      %total = scf.for %i = %c0 to %c2 step %c1 iter_args(%before = %zeros) -> {sums} {{
        %after = nvgpu.warpgroup.mma %left, %right, %before {{{flags}}} : {a}, {b}, {sums} -> {sums}
        scf.yield %after : {sums}
      }}
      nvgpu.warpgroup.mma.store %total, %c : {sums} to memref<128x64xf32>"""
    return function(
        name,
        "%a: memref<128x64xf16>, %b: memref<64x64xf16>, %c: memref<128x64xf32>",
        describe("a", "memref<128x64xf16>", "%c128, %c64", maps["a"]),
        describe("b", "memref<64x64xf16>", "%c64, %c64", maps["b"]),
        launch(body, 128),
    )


TILES = """
memref.global "private" @left : memref<128x64xf16, 3> = uninitialized {alignment = 1024}
memref.global "private" @right : memref<64x64xf16, 3> = uninitialized {alignment = 1024}
"""
SQUARE = "memref<16x16xf16, 3>"
WARP = function(
    "warp",
    "%a: memref<16x16xf16>, %c: memref<16x8xf32>, %copy: memref<16x16xf16>",
    launch(
        f"""%lane = gpu.lane_id
      %row = arith.remui %lane, %c16 : index
      %column = affine.apply affine_map<(i) -> (i floordiv 16 * 8)>(%lane)
      %copied = nvgpu.device_async_copy %a[%row, %column], %tile[%row, %column], 8 : memref<16x16xf16> to {SQUARE}
      %group = nvgpu.device_async_create_group %copied
      nvgpu.device_async_wait %group
      gpu.barrier
      %x = nvgpu.ldmatrix %tile[%row, %column] {{numTiles = 4 : i32, transpose = false}} : {SQUARE} -> vector<4x2xf16>
      %y = nvgpu.ldmatrix %tile[%row, %c8] {{numTiles = 2 : i32, transpose = true}} : {SQUARE} -> vector<2x2xf16>
      %ones = arith.constant dense<1.0> : vector<2x2xf32>
      %d = nvgpu.mma.sync(%x, %y, %ones) {{mmaShape = [16, 8, 16]}}
        : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
      affine.for %half = 0 to 2 {{
        %i = affine.apply affine_map<(i, half) -> (i floordiv 4 + 8 * half)>(%lane, %half)
        %j = affine.apply affine_map<(i) -> (i mod 4 * 2)>(%lane)
        %pair = vector.extract %d[%half] : vector<2xf32> from vector<2x2xf32>
        vector.store %pair, %c[%i, %j] {{alignment = 8}} : memref<16x8xf32>, vector<2xf32>
      }}
      %negated = arith.negf %x : vector<4x2xf16>
      "gemmc.stmatrix"(%negated, %other, %row, %column) : (vector<4x2xf16>, {SQUARE}, index, index) -> ()
      nvvm.barrier
      %eight = vector.load %other[%row, %column] {{alignment = 16}} : {SQUARE}, vector<8xf16>
      vector.store %eight, %copy[%row, %column] {{alignment = 16}} : memref<16x16xf16>, vector<8xf16>""",
        32,
        f"workgroup(%tile : {SQUARE}, %other : {SQUARE})",
    ),
)
BYTES = "memref<?xi8, #gpu.address_space<workgroup>>"
FLOATS = "memref<32xf32, #gpu.address_space<workgroup>>"
EXCHANGE = function(
    "exchange",
    "%a: memref<?xf32>, %size: i32, %edge: memref<?x?xi8>",
    launch(
        f"""%bytes = gpu.dynamic_shared_memory : {BYTES}
      %floats = memref.view %bytes[%c16][] : {BYTES} to {FLOATS}
      %mine = memref.load %a[%t] : memref<?xf32>
      %one = arith.constant 1 : i32
      %all = arith.constant 32 : i32
      %next, %valid = gpu.shuffle down %mine, %one, %all : f32
      memref.store %next, %floats[%t] : {FLOATS}
      gpu.barrier
      %mirror = affine.apply affine_map<(i) -> (31 - i)>(%t)
      %theirs = memref.load %floats[%mirror] : {FLOATS}
      memref.store %theirs, %a[%t] : memref<?xf32>
      %elected = nvvm.elect.sync -> i1
      scf.if %elected {{
        %pad = arith.constant 9 : i8
        %block = vector.transfer_read %edge[%c1, %c1], %pad : memref<?x?xi8>, vector<3x3xi8>
        vector.transfer_write %block, %edge[%c0, %c0] : vector<3x3xi8>, memref<?x?xi8>
      }}""",
        32,
        "dynamic_shared_memory_size %size",
    ),
)
PROGRAMS = "".join(
    [
        *map(swizzled, (0, 32, 64, 128)),
        *(TILES, warpgroup("rows", "transposeB, waitGroup = 0"), warpgroup("columns", "waitGroup = 0")),
        *(warpgroup("unfinished", "transposeB"), WARP, EXCHANGE),
    ]
)
simulator_only = pytest.mark.skipif(BACKEND != "cuda-sim", reason="a fault on a card ends its context")


@pytest.fixture(scope="module")
def programs() -> Any:
    return gemmc.compile(PROGRAMS, backend=BACKEND)


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_tma_swizzles_and_clips(programs: Any, swizzle: int) -> None:
    width = swizzle // 2 or 8
    a, b = np.arange(12 * 72, dtype=np.float16).reshape(12, 72), np.full((14, 72), -1, np.float16)
    programs[f"swizzle{swizzle}"](a, b, dump := np.zeros((16, width), np.float16))
    box, addresses = np.pad(a, (0, 8))[2:18, 8 : 8 + width], 2 * np.arange(16 * width)
    moved = addresses ^ (addresses >> 3 & max(0, swizzle - 16))
    np.testing.assert_array_equal(dump.ravel()[moved // 2], box.ravel())
    np.testing.assert_array_equal(b, np.pad(box[:13], ((1, 0), (0, 72 - width)), constant_values=-1))


@pytest.mark.parametrize("name", ["rows", "columns"])
def test_warpgroup_mma(programs: Any, name: str) -> None:
    a, b = numbers(128, 64, element="f16"), numbers(64, 64, element="f16")
    programs[name](a, b, c := np.zeros((128, 64), np.float32))
    np.testing.assert_array_equal(c, 2 * a @ (b if name == "rows" else b.T))


def test_mma_sync_and_matrix_moves(programs: Any) -> None:
    a = numbers(16, 16, element="f16")
    programs["warp"](a, c := np.zeros((16, 8), np.float32), copy := np.zeros_like(a))
    np.testing.assert_array_equal(c, a @ a[:, 8:] + 1)
    np.testing.assert_array_equal(copy, -a)


def test_shuffles_dynamic_shared_memory_and_padded_transfers(programs: Any) -> None:
    a, edge = np.arange(32, dtype=np.float32), np.int8([[1, 2, 3], [4, 5, 6]])
    programs["exchange"](a, 144, edge)
    assert a.tolist() == [31, *range(31, 0, -1)]
    assert edge.tolist() == [[5, 6, 9], [9, 9, 9]]


@simulator_only
def test_faults_name_their_op(programs: Any) -> None:
    edge, halves = np.zeros((2, 2), np.int8), (numbers(rows, 64, element="f16") for rows in (128, 64))
    for words, line, name, *arguments in (
        ("memref.load is out of bounds", "%mine =", "exchange", numbers(31), 144, edge),
        ("memref.view is out of bounds", "%floats =", "exchange", numbers(32), 143, edge),
        ("wait", "mma.store", "unfinished", *halves, numbers(128, 64)),
    ):
        with pytest.raises(gemmc.Error, match=words) as caught:
            programs[name](*arguments)
        assert line in PROGRAMS.splitlines()[caught.value.place.line - 1]


def test_nvrtc_builds_the_programs() -> None:
    pytest.importorskip("cuda.bindings")
    assert "warning" not in nvrtc.build(emit_cuda(Source(PROGRAMS), "sm_90a").device, "sm_90a").log


@pytest.mark.skipif(not shutil.which("nvcc"), reason="it needs nvcc")
def test_nvcc_builds_the_emitted_file_alone(cli: Cli, tmp_path: Path) -> None:
    assert cli("emit", "-", "--target=cuda", "-o", tmp_path / "FILE.cu", stdin=swizzled(128)).status == 0
    command = (tmp_path / "FILE.cu").read_text().splitlines()[0].partition("Build with: ")[2].split()
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_the_host_converts_every_half() -> None:
    text = """func.func @HALF_(%a: memref<?xHALF>, %b: memref<?xf32>, %c: memref<?xf32>) {
      %c0 = arith.constant 0 : index
      %n = memref.dim %a, %c0 : memref<?xHALF>
      affine.for %i = 0 to %n {
        %half = affine.load %a[%i] : memref<?xHALF>
        %wide = arith.extf %half : HALF to f32
        affine.store %wide, %b[%i] : memref<?xf32>
        %float = affine.load %c[%i] : memref<?xf32>
        %narrow = arith.truncf %float : f32 to HALF
        affine.store %narrow, %a[%i] : memref<?xHALF>
      }
      return
    }"""
    module = gemmc.compile(text.replace("HALF", "f16") + text.replace("HALF", "bf16"), backend=BACKEND)
    for element in ("f16", "bf16"):
        halves = np.arange(1 << 16, dtype=np.uint16).view(dtype(element))
        with np.errstate(all="ignore"):
            wide = halves.astype(np.float32)
            ties = wide / 2 + np.roll(wide, 1) / 2
            wanted = [ties.astype(halves.dtype), wide, ties]
        assert_same(outcome(module[f"{element}_"], halves, np.zeros_like(wide), ties), wanted, element)


def test_printing_keeps_its_order_and_its_text(cli: Cli) -> None:
    body = """%half = arith.constant 1.5 : f16
      %yes = arith.constant true
      gpu.printf "%d %llx %.2f %u 100%% __builtin_nan x_0\\0A", %c3, %c128, %half, %yes : index, index, f16, i1
      vector.print %x : f32"""
    lines = "%x = math.exp %y : f32", 'gpu.printf "before\\0A"', launch(body), "vector.print %c2 : index"
    text = function("main", "%y: f32", *lines, marks="")
    finished = cli("run", "-", "--input=0", f"--backend={BACKEND}", stdin=text)
    assert finished == (0, "before\n3 80 1.50 1 100% __builtin_nan x_0\n1\n2\n", "")


@pytest.mark.parametrize("element", ["f16", "i8"])
def test_every_scalar_op_in_a_kernel(element: str) -> None:
    listed = [
        *(cases.float_cases if element in cases.FLOATS else cases.integer_cases)(element),
        *cases.cast_cases(element),
    ]

    def text(on_gpu: bool) -> str:
        functions = []
        for at, case in enumerate(listed):
            arrays = [*(f"%a{n}: memref<?x{e}>" for n, e in enumerate(case.inputs))]
            arrays += (f"%s{n}: memref<?x{e}>" for n, e in enumerate(case.results))
            loop, size = case._loop("s", 1), f"%n = memref.dim %a0, %c0 : memref<?x{case.inputs[0]}>"
            functions.append(function(f"f{at}", ", ".join(arrays), size, launch(loop) if on_gpu else loop))
        return "".join(functions)

    ours, reference = gemmc.compile(text(True), backend=BACKEND), gemmc.compile(text(False), backend="interp")
    for at, case in enumerate(listed):
        inputs = case.arguments()
        arguments = [*inputs, *(np.zeros(len(inputs[0]), dtype(result)) for result in case.results)]
        found, wanted = (outcome(module[f"f{at}"], *arguments) for module in (ours, reference))
        assert_same(found, wanted, case.line, 2 * case.tolerance)
    if find_spec("cuda"):
        assert "warning" not in nvrtc.build(emit_cuda(Source(text(True)), "sm_80").device, "sm_80").log


def test_erf_is_within_two_ulp() -> None:
    text = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %r = linalg.erf ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    x = np.float32([*np.linspace(-5, 5, 20001), *np.geomspace(1e-30, 1, 999), np.inf, -np.inf, np.nan, -0.0])
    wanted, found = np.array([erf(number) for number in x.tolist()]), gemmc.compile(text, backend=BACKEND)["f"](x)
    assert_same([found[-4:]], [np.float32(wanted[-4:])], "erf")
    assert (abs(found - wanted)[:-4] <= 2 * np.spacing(np.float32(abs(wanted[:-4])))).all()


DEVICE_ARRAY = "%m = gpu.alloc () : memref<4xf32>"
LOAD = "%x = memref.load %m[%c0] : memref<4xf32>\nvector.print %x : f32"
HUGE = 'memref.global "private" @huge : memref<60000xf32, 3>\n'
REFUSED = {
    "memref.load needs host memory": [DEVICE_ARRAY, LOAD],
    "gpu.barrier runs in a kernel": ["gpu.barrier"],
    "func.call is not supported in a kernel": [launch("func.call @f() : () -> ()")],
    "1 code.s. and 0 value": [launch('gpu.printf "%d"')],
    "cannot print index with '%s'": [launch('gpu.printf "%s", %c0 : index')],
    "cannot print index with '%n'": [launch('gpu.printf "%n", %c0 : index')],
    "a block has 1 to 1024 threads": [launch("gpu.barrier", 0)],
    "drop its layout and host_shared": ["%m = gpu.alloc host_shared () : memref<4xf32>"],
    "a kernel cannot allocate": [launch("%m = memref.alloca(%t) : memref<?xf32>\n" + LOAD.replace("<4", "<?"))],
    "needs 240000 bytes of shared memory": [
        launch("%m = memref.get_global @huge : memref<4xf32>\n" + LOAD).replace("<4xf32>", "<60000xf32, 3>")
    ],
    "names barrier 1 of a group of 1": [
        launch(f"%b = nvgpu.mbarrier.create -> {BARRIER}\nnvgpu.mbarrier.init %b[%c1], %c1 : {BARRIER}")
    ],
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals(words: str) -> None:
    with pytest.raises(gemmc.Error, match=words) as caught:
        emit_cuda(Source(HUGE + function("f", "", *REFUSED[words], marks="")), "sm_90a")
    assert caught.value.place is not None


def test_hopper_s_ops_are_refused_for_an_older_card(cli: Cli) -> None:
    status, _, error = cli("emit", "-", "--target=cuda", "--arch=sm_80", stdin=swizzled(128))
    assert status == 1 and "nvgpu.tma.create.descriptor needs sm_90a" in error


@pytest.mark.skipif(BACKEND != "cuda-sim", reason="a card does not report races")
@pytest.mark.parametrize("barrier", ["", "gpu.barrier"])
def test_a_race_in_global_memory_is_named(barrier: str) -> None:
    body = f"""%other = arith.xori %t, %c1 : index
      %x = memref.load %a[%other] : memref<2xf32>
      {barrier}
      memref.store %x, %a[%t] : memref<2xf32>"""
    swap = gemmc.compile(function("swap", "%a: memref<2xf32>", launch(body, 2)), BACKEND)["swap"]
    array = np.array([1, 2], np.float32)
    with nullcontext() if barrier else pytest.raises(gemmc.Error, match="race in global memory"):
        swap(array)
        assert array.tolist() == [2, 1]


def test_a_gpu_module_s_kernel_runs_on_the_host_s_arrays() -> None:
    text = """module attributes {gpu.container_module} {
      gpu.module @kernels {
        gpu.func @scale(%a: memref<3xf32>, %by: f32) kernel {
          %i = gpu.block_id x
          %x = memref.load %a[%i] : memref<3xf32>
          %y = arith.mulf %x, %by : f32
          memref.store %y, %a[%i] : memref<3xf32>
          gpu.return
        }
      }
      FUNCTION
    }"""
    call = "gpu.launch_func @kernels::@scale blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)"
    lines = "%by = memref.load %a[%c2] : memref<3xf32>", f"{call} args(%a : memref<3xf32>, %by : f32)"
    scale = gemmc.compile(text.replace("FUNCTION", function("f", "%a: memref<3xf32>", *lines, marks="")), BACKEND)["f"]
    scale(array := np.array([1, 2, 3], np.float32))
    assert array.tolist() == [3, 6, 9]
