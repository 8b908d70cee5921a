"""Each CPU's code gives exact results. NEON is cross-compiled and emulated where the tools are installed."""

import shutil
import subprocess

import numpy as np
import pytest

import gemmc
from gemmc import target
from gemmc.compiler.backends.c.build import emit_c
from gemmc.errors import Source
from gemmc.runtime.dtypes import dtype

M, N, K = 131, 75, 301
TYPES = [("f32", "f32"), ("f64", "f64"), ("f16", "f32"), ("i8", "i32")]
CROSS, QEMU = shutil.which("aarch64-linux-gnu-gcc"), shutil.which("qemu-aarch64")
MAIN = """
static _Alignas(8) char a[1 << 20], b[1 << 20], c[1 << 20];
int main(void) {
  if (!fread(a, 1, sizeof a, stdin) || !fread(b, 1, sizeof b, stdin)) return 2;
  return f((void *)a, (void *)b, (void *)c) || !fwrite(c, 1, sizeof c, stdout);
}
"""


def problem(narrow, wide):
    a, b, c = f"tensor<{M}x{K}x{narrow}>", f"tensor<{K}x{N}x{narrow}>", f"tensor<{M}x{N}x{wide}>"
    text = f"""func.func @f(%a: {a}, %b: {b}) -> {c} {{
      %zeros = arith.constant dense<{"0" if wide == "i32" else "0.0"}> : {c}
      %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
      return %c : {c}
    }}"""
    left, right = (np.random.default_rng(size).integers(-128, 128, (size, K)) for size in (M, N))
    return text, left.astype(dtype(narrow)), right.T.astype(dtype(narrow), order="C"), left @ right.T


@pytest.mark.parametrize(("narrow", "wide"), TYPES)
@pytest.mark.parametrize("cpu", [name for name, cpu in target.CPUS.items() if target.runs_here(cpu)])
def test_each_cpu_that_runs_here(cpu, narrow, wide, monkeypatch):
    monkeypatch.setenv("GEMMC_CPU", cpu)
    text, a, b, want = problem(narrow, wide)
    np.testing.assert_array_equal(gemmc.compile(text, threads=2)["f"](a, b), want)


@pytest.mark.skipif(not (CROSS and QEMU), reason="needs aarch64-linux-gnu-gcc and qemu-aarch64")
@pytest.mark.parametrize(
    ("cpu", "narrow", "wide", "instruction"),
    [*(("neon", *types, "fmla" if types[0] != "i8" else "mla") for types in TYPES), ("neondot", "i8", "i32", "sdot")],
)
def test_neon_under_emulation(cpu, narrow, wide, instruction, tmp_path):
    (text, a, b, want), arm = problem(narrow, wide), target.select(cpu, 2)
    (tmp_path / "k.c").write_text(emit_c(Source(text), arm).text + MAIN)
    flags = ["-O2", "-Wall", "-Werror", "-ffp-contract=off", "-static", "-pthread", "-save-temps", *arm.flags]
    subprocess.run([CROSS, *flags, "k.c", "-o", "k"], cwd=tmp_path, check=True)
    assert f"{instruction}\tv" in (tmp_path / "k.s").read_text().replace(" v", "\tv")
    data = b"".join(array.tobytes().ljust(1 << 20, b"\0") for array in (a, b))
    result = subprocess.check_output([QEMU, "-cpu", "max", tmp_path / "k"], input=data, timeout=100)
    np.testing.assert_array_equal(np.frombuffer(result, dtype(wide), M * N).reshape(M, N), want)
