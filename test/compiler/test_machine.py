"""gemmc in the processes and on the machines that users have: forks, threads, limits, other systems and compilers."""

import gc
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gemmc
from gemmc import host, target
from gemmc.runtime.toolchain import Compiler

SQUARE = "x = np.ones((9, 9)); square = lambda: gemmc.matmul(x, x)[0, 0]\n"
COUNTER = """memref.global @count : memref<i32> = dense<0>
func.func @next() -> i32 {
  %count = memref.get_global @count : memref<i32>
  %one = arith.constant 1 : i32
  %old = memref.load %count[] : memref<i32>
  %new = arith.addi %old, %one : i32
  memref.store %new, %count[] : memref<i32>
  return %new : i32
}
func.func @square(%a: memref<200x200xf32>, %c: memref<200x200xf32>) {
  linalg.matmul ins(%a, %a : memref<200x200xf32>, memref<200x200xf32>) outs(%c : memref<200x200xf32>)
  return
}"""


def python(code, **variables):
    command = [sys.executable, "-Wignore", "-c", f"import os, sys, threading, time\nimport numpy as np\n{code}"]
    finished = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=100)
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout.strip()


def test_a_first_call_in_a_thread_that_outlives_the_main_one(tmp_path):
    code = f"import gemmc\n{SQUARE}threading.Timer(0.2, lambda: print(square())).start()"
    assert python(code, GEMMC_CACHE_DIR=str(tmp_path)) == "9.0"


@pytest.mark.parametrize("module", ["gemmc.runtime.cpu.native", "xdsl.ir"])
def test_a_fork_while_another_thread_imports_for_its_first_call(module, tmp_path):
    code = f"""import gc, gemmc, signal
{SQUARE}
threading.Thread(target=square, daemon=True).start()
while {module!r} not in sys.modules:
    time.sleep(0.0001)
if not os.fork():
    signal.alarm(60)
    os._exit(square() != 9 or not gc.isenabled())
print(os.wait()[1])"""
    assert python(code, GEMMC_CACHE_DIR=str(tmp_path)) == "0"


@pytest.mark.parametrize(
    ("variables", "quota", "threads"),
    [
        ({}, 64, 8),
        ({}, 3, 3),
        ({"OMP_NUM_THREADS": "4,2"}, 64, 4),
        ({"OMP_NUM_THREADS": "40"}, 64, 8),
        ({"OMP_NUM_THREADS": "many"}, 64, 8),
        ({"OMP_NUM_THREADS": "1", "GEMMC_NUM_THREADS": "12"}, 3, 12),
    ],
)
def test_the_default_number_of_threads(variables, quota, threads, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.setattr("loky.cpu_count", lambda: quota)
    monkeypatch.setattr(os, "environ", variables)
    assert target.select().threads == threads


def test_a_full_disk_is_an_error(monkeypatch, tmp_path):
    def full(*_):
        raise OSError(28, os.strerror(28))

    monkeypatch.setenv("GEMMC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(gemmc.Error, match="No space left"):
        gemmc.compile(COUNTER)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(gemmc.Error, match="set TMPDIR"):
        gemmc.compile(COUNTER)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_module_with_globals_is_unloaded_with_its_last_function():
    def mappings():
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    kept, before = gemmc.compile(COUNTER)["next"], mappings()
    assert [gemmc.compile(COUNTER)["next"]() for _ in range(50)] == [1] * 50
    assert mappings() < before + 25
    assert [kept(), kept()] == [1, 2]


def test_a_module_that_has_started_the_pool_outlives_its_functions():
    code = f"""import gc, gemmc
for _ in range(3):
    gemmc.compile({COUNTER!r}, threads=2)["square"](np.ones((200, 200), "f4"), c := np.zeros((200, 200), "f4"))
    gc.collect()
    time.sleep(0.01)
print(c.min())"""
    assert python(code) == "200.0"


def test_zig_builds_for_the_target_and_not_for_this_machine():
    zig = Compiler(("/opt/zig", "cc"))
    assert zig._is_zig and not Compiler(("/usr/bin/cc",))._is_zig
    assert zig._for_zig(["-mavx2"]) == ["-mcpu=baseline", "-mavx2"]
    assert zig._for_zig(target.CPUS["neondot"].flags) == ["-mcpu=baseline+dotprod"]


def test_another_cpu_shares_no_entry_of_the_cache(monkeypatch):
    here = Compiler.find().identity
    monkeypatch.setattr(host, "features", lambda: frozenset(["sse2"]))
    assert Compiler.find().identity != here


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it pretends to be an Intel Mac")
def test_an_intel_mac_has_its_vector_instructions():
    facts = {"vendor": "GenuineIntel", "features": "SSE2 FMA AVX1.0 F16C", "leaf7_features": "AVX2 BMI2"}
    code = f"""import platform, archspec.cpu.detect as detect
platform.system = lambda: "Darwin"
detect._darwin_sysctl_data = lambda: {{f"machdep.cpu.{{key}}": value for key, value in {facts}.items()}}
from gemmc import target
print(target.select().name)"""
    assert python(code, GEMMC_CPU="") == "avx2"


def test_on_windows_all_but_compiled_code_works():
    code = f"""import ctypes, shutil, subprocess, tempfile, random, logging
libc, ctypes.CDLL = ctypes.CDLL(None), lambda name: {{"ucrtbase": libc}}[name]
for name in ("fork", "register_at_fork", "uname", "geteuid", "sched_getaffinity", "sysconf"):
    delattr(os, name)
sys.modules["resource"] = sys.modules["fcntl"] = None
sys.platform = "win32"
import gemmc, gemmc.compiler.cli, gemmc.compiler.cli.tune
{SQUARE}
assert gemmc.matmul(x, x, backend="interp")[0, 0] == 9
assert not gemmc.compiler.cli.main(["opt", "--tile=2", "examples/matmul.mlir", "-o", os.devnull])
try:
    square()
except gemmc.Error as error:
    print(error.message)"""
    assert "on Windows use WSL" in python(f"os.chdir({str(Path(__file__).parents[2])!r})\n{code}")


def test_a_cached_kernel_loads_without_the_compiler():
    np.testing.assert_array_equal(gemmc.matmul(np.ones((9, 9)), np.ones((9, 9))), 9)
    code = f"import gemmc\n{SQUARE}square()\nprint(*{{'xdsl', 'lark', 'rich', 'ml_dtypes'}} & set(sys.modules))"
    python(code)
    assert python(code) == ""
