"""Where Hopper's primitives put their data, what they refuse and what they cost. Memory is an array of bytes."""

from dataclasses import dataclass

import numpy as np

SIZES = {"u8": 1, "s8": 1, "e4m3": 1, "f16": 2, "bf16": 2, "f32": 4, "tf32": 4, "s32": 4}
NAN_FILL = np.uint8([0xF7, 0x7F])
SHARED_PER_MULTIPROCESSOR = 228 * 1024
SHARED_RESERVED = 1024  # the first addresses of each block


def swizzle(address: np.ndarray, width: int, base_offset: int = 0) -> np.ndarray:
    """The 128-byte line of an absolute shared address permutes the 16-byte units within `width` bytes."""
    return address ^ (address // 128 - base_offset) % max(width // 16, 1) * 16


def byte_range(address: np.ndarray, size: int) -> np.ndarray:
    """Each address in the last axis, expanded to `size` consecutive ones."""
    return (address[..., None] + np.arange(size)).reshape(*address.shape[:-1], -1)


# Tensor maps and TMA


def map_is_valid(spec: dict, address: int) -> bool:
    size = SIZES[spec["dtype"]]
    row = spec["box"][0] * size
    return (
        1 <= len(spec["sizes"]) <= 5
        and address % 16 == 0
        and all(1 <= n <= 2**32 for n in spec["sizes"])
        and all(n % 16 == 0 and n < 2**40 for n in spec["strides"])
        and all(1 <= n <= 256 for n in spec["box"])
        and all(1 <= n <= 8 for n in spec["element_strides"])
        and row % 16 == 0
        and row <= (spec["swizzle"] or row)
        and box_bytes(spec) <= SHARED_PER_MULTIPROCESSOR
        and not (spec["nan_fill"] and spec["dtype"] in ("u8", "s32"))
    )


def box_bytes(spec: dict) -> int:
    """What a load credits, however much of the box lies outside the tensor."""
    return int(np.prod(spec["box"])) * SIZES[spec["dtype"]]


def box_addresses(spec: dict, at: list[int], offset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each byte of a box: its shared address, its global offset, and whether it lies inside the tensor."""
    size = SIZES[spec["dtype"]]
    scale = np.array([size] + [1] * (len(at) - 1))  # count dimension 0 in bytes
    extents = spec["box"] * scale
    index = np.indices(extents[::-1]).reshape(len(at), -1)[::-1].T
    row = np.arange(len(index)) // extents[0]
    shared = swizzle(offset + row * (spec["swizzle"] or extents[0]) + index[:, 0], spec["swizzle"])
    position = index + at * scale
    inside = ((position >= 0) & (position < spec["sizes"] * scale)).all(axis=1)
    return shared, position @ [1, *spec["strides"]], inside


def tma_load(tile: np.ndarray, memory: np.ndarray, spec: dict, at: list[int], offset: int) -> np.ndarray:
    shared, source, inside = box_addresses(spec, at, offset)
    tile = tile.copy()
    tile[shared] = NAN_FILL[shared % 2] if spec["nan_fill"] else 0
    tile[shared[inside]] = memory[source[inside]]
    return tile


def tma_store(
    memory: np.ndarray, tile: np.ndarray, spec: dict, at: list[int], offset: int, add: bool = False
) -> np.ndarray:
    """Stores clip rows at whole 16-byte units, so they can write up to 15 bytes past the end of each row."""
    columns, *rest = spec["sizes"]
    columns += -columns % (16 // SIZES[spec["dtype"]])
    shared, target, inside = box_addresses(spec | {"sizes": [columns, *rest]}, at, offset)
    memory, data = memory.copy(), tile[shared[inside]]
    if add:
        dtype = {"f16": np.float16, "f32": np.float32, "s32": np.int32}[spec["dtype"]]
        data = (data.view(dtype) + memory[target[inside]].view(dtype)).view(np.uint8)
    memory[target[inside]] = data
    return memory


def tma_result(spec: dict, at: list[int], offset: int, store: bool) -> str:
    if offset % 128:
        return "CUDA_ERROR_MISALIGNED_ADDRESS"
    if at[0] * SIZES[spec["dtype"]] % 16 or (store and min(at) < 0) or max(spec["sizes"]) > 2**31:
        return "CUDA_ERROR_ILLEGAL_INSTRUCTION"
    return "CUDA_SUCCESS"


# mbarrier


@dataclass
class Mbarrier:
    count: int
    arrived: int = 0
    tx: int = 0
    phase: int = 0

    def update(self, arrivals: int = 0, tx: int = 0) -> None:
        """Expected bytes add to `tx`, and delivered ones subtract."""
        self.arrived += arrivals
        self.tx += tx
        if self.arrived == self.count and self.tx == 0:
            self.arrived = 0
            self.phase += 1

    def passes(self, parity: int) -> bool:
        return self.phase % 2 != parity


# wgmma


def wgmma_operand(tile: np.ndarray, descriptor: int, rows: int, size: int, mn_major: bool) -> np.ndarray:
    """The bytes [rows, 32] of the operand that a descriptor names; a row is one index of M or N."""
    start, lbo, sbo = ((descriptor >> shift & 0x3FFF) * 16 for shift in (0, 16, 32))
    width = (0, 128, 64, 32)[descriptor >> 62]
    i, k = np.indices((rows, 32 // size))
    if mn_major and width:
        offset = i * size // width * lbo + i * size % width + k // 8 * sbo + k % 8 * width
    elif mn_major:
        offset = i * size // 16 * sbo + i * size % 16 + k // 8 * lbo + k % 8 * 16
    elif width:
        offset = i // 8 * sbo + i % 8 * width + k * size
    else:
        offset = i // 8 * sbo + i % 8 * 16 + k * size // 16 * lbo + k * size % 16
    return tile[byte_range(swizzle(start + offset, width, descriptor >> 49 & 7), size)]


def accumulator_layout(m: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Row and column of value j of thread t, as [t, j]. M is 64 for wgmma and 16 for mma.sync."""
    t, j = np.indices((2 * m, n // 2))
    return t // 32 * 16 + t % 32 // 4 + j // 2 % 2 * 8, j // 4 * 8 + t % 4 * 2 + j % 2


def from_fragments(registers: np.ndarray, m: int) -> np.ndarray:
    """The bytes [m, 32] of an A operand held as [thread, 16 bytes], for any element type."""
    t, r = np.indices((2 * m, 4))
    words = np.zeros((m, 8), np.uint32)
    words[t // 32 * 16 + t % 32 // 4 + r % 2 * 8, r // 2 * 4 + t % 4] = registers.view(np.uint32)
    return words.view(np.uint8)


# Warp-level primitives


def from_b_fragments(registers: np.ndarray) -> np.ndarray:
    """The bytes [8, 32] of mma.sync's B, one row for each n, held as [lane, 8 bytes]."""
    lane, r = np.indices((32, 2))
    words = np.zeros((8, 8), np.uint32)
    words[lane // 4, r * 4 + lane % 4] = registers.view(np.uint32)
    return words.view(np.uint8)


def matrix_addresses(rows: np.ndarray, count: int, trans: bool) -> np.ndarray:
    """For ldmatrix and stmatrix: the shared address of each register byte, as [lane, 4 * count]."""
    lane, j = np.indices((32, 2 * count))
    row, column = lane // 4, lane % 4 * 2 + j % 2
    if trans:
        row, column = column, row
    return byte_range(rows[j // 2 * 8 + row] + 2 * column, 2)


def cp_async(source: np.ndarray, size: int, valid: int) -> np.ndarray:
    return np.where(np.arange(size) < valid, source[:size], 0)


# Launches


def launch_result(threads: int, grid: list[int], cluster: int, static: int, shared: int, allowed: int) -> str:
    """`shared` is the dynamic shared memory asked for, and `allowed` the opt-in; 0 stands for none."""
    allowed = allowed or 48 * 1024 - static
    fits = shared <= allowed <= SHARED_PER_MULTIPROCESSOR - SHARED_RESERVED - static
    if not (fits and 1 <= threads <= 1024 and min(grid) >= 1 and grid[1] < 2**16):
        return "CUDA_ERROR_INVALID_VALUE"
    if cluster and (cluster > 8 or grid[0] % cluster):
        return "CUDA_ERROR_INVALID_CLUSTER_SIZE"
    return "CUDA_SUCCESS"


# Costs


def bank_cycles(addresses: np.ndarray, size: int, plain_load: bool) -> int:
    """Cycles for which a warp's access of `size` bytes a lane occupies shared memory.

    Consecutive lanes are served in groups of 128 bytes. A group takes as long as its busiest bank, which serves one
    distinct word a cycle. A plain load has groups twice as large if all its lanes pair off on equal addresses.
    """
    lanes = 128 // size
    if plain_load and any((addresses == addresses[np.arange(32) ^ partner]).all() for partner in (1, 2)):
        lanes = min(2 * lanes, 32)
    groups = byte_range(addresses.reshape(-1, lanes), size) // 4
    return sum(np.bincount(np.unique(words) % 32).max() for words in groups)


def wgmma_cycles(n: int) -> int:
    """The tensor cores' time, or that of reading both operands from shared memory at 128 bytes a cycle."""
    return max(n // 2, (64 + n) * 32 // 128)
