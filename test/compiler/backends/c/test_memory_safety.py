"""Kernels touch no memory but their own, and give it all back."""

import ctypes
import itertools
import mmap
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sampling import sample

import gemmc

LIBC = ctypes.CDLL(None)
SANITIZER = subprocess.getoutput("gcc -print-file-name=libasan.so")


def before_a_guard_page(array):
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    assert LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + room), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    placed = memory[room - array.nbytes : room].view(array.dtype).reshape(array.shape)
    placed[...] = array
    return placed


@pytest.mark.parametrize(("narrow", "wide"), [("f4", "f4"), ("f2", "f4"), ("i1", "i4")])
def test_operands_that_end_at_a_guard_page(narrow, wide):
    random = np.random.default_rng(0)
    for m, n, k in sample(itertools.product((1, 5, 31), (1, 3, 9, 17, 131), (1, 7, 203)), 4):
        a, b = (random.integers(-9, 9, shape).astype(narrow) for shape in ((m, k), (k, n)))
        out = before_a_guard_page(np.empty((m, n), wide))
        gemmc.matmul(before_a_guard_page(a), before_a_guard_page(b), out, wide)
        np.testing.assert_array_equal(out, a.astype(wide) @ b.astype(wide))


@pytest.mark.parametrize(("type", "step"), [("f4", 2), ("f8", 3), ("i4", 4)])
@pytest.mark.parametrize("sizes", [(1, 203, 5), (9, 37, 131), (31, 203, 1)], ids=str)
def test_operands_with_small_gaps_that_end_at_a_guard_page(type, step, sizes):
    def with_gaps(array):
        memory = before_a_guard_page(np.full((array.size - 1) * step + 1, np.nan if "f" in type else 99, type))
        memory[::step] = array.ravel()
        return memory[::step].reshape(array.shape)

    random, (m, k, n) = np.random.default_rng(0), sizes
    a, b = (random.integers(-9, 9, shape).astype(type) for shape in ((m, k), (k, n)))
    got = gemmc.matmul(with_gaps(a), b) if n == 1 else gemmc.matmul(a, with_gaps(b))
    np.testing.assert_array_equal(got, a @ b)


def test_many_calls_leak_nothing():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    def calls(count):
        for _ in range(count):
            gemmc.matmul(a, b)
        for _ in range(count // 100):
            gemmc.matmul(a.tolist()[:1], np.ones((100, 1)))

    a, b = np.ones((25, 100), "f4"), np.ones((100, 130), "f4")
    calls(1000)
    before, references = resident(), sys.getrefcount(a)
    calls(100_000)
    assert resident() - before < 1 << 20
    assert sys.getrefcount(a) == references


@pytest.mark.skipif(not os.path.isabs(SANITIZER), reason="needs GCC's sanitizers")
def test_random_programs_under_the_sanitizers(tmp_path):
    environment = {
        "CC": "gcc -O1 -fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": SANITIZER,
        "ASAN_OPTIONS": "detect_leaks=0",
        "GEMMC_TEST_PROFILE": os.environ.get("GEMMC_TEST_PROFILE", "few"),
        "GEMMC_CACHE_DIR": str(tmp_path),
    }
    tests = Path(__file__).parents[3] / "passes/schedule/test_scheduler.py"
    command = [sys.executable, "-m", "pytest", "-n0", "--capture=sys", "-q", tests, "-k", "exact_result"]
    subprocess.run(command, env=os.environ | environment, check=True)
