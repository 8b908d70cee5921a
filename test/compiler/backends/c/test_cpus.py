"""Each CPU's code gives exact results. NEON is cross-compiled and emulated where the tools are installed."""

import platform
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from sampling import sample

import gemmc
from gemmc import target
from gemmc.compiler.backends.c.build import emit_c
from gemmc.compiler.front.folding import folded
from gemmc.compiler.front.matmul import prepare_matmul
from gemmc.compiler.front.products import signless, source_of
from gemmc.errors import Source
from gemmc.instructions import Instruction
from gemmc.runtime.dtypes import dtype
from gemmc.runtime.toolchain import Compiler

M, N, K = 131, 75, 301
TYPES = [("f32", "f32"), ("f64", "f64"), ("f16", "f32"), ("bf16", "f32"), ("i8", "i32")]
CROSS, QEMU = shutil.which("aarch64-linux-gnu-gcc"), shutil.which("qemu-aarch64")
BFDOT = Instruction("bf16", "bf16", "__ARM_FEATURE_BF16_VECTOR_ARITHMETIC", "w", "bfdot %0.4s, %2.8h, %3.8h")
WITH_BF16 = replace(target.CPUS["neon"], dots=(BFDOT,))  # A new instruction needs no more than its description.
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


@pytest.mark.parametrize(("narrow", "wide"), sample(TYPES, 2))
@pytest.mark.parametrize("cpu", [name for name, cpu in target.CPUS.items() if target.runs_here(cpu)])
def test_each_cpu_that_runs_here(cpu, narrow, wide, monkeypatch):
    monkeypatch.setenv("GEMMC_CPU", cpu)
    text, a, b, want = problem(narrow, wide)
    np.testing.assert_array_equal(gemmc.compile(text, threads=2)["f"](a, b), want)


@pytest.mark.skipif(not (CROSS and QEMU), reason="needs aarch64-linux-gnu-gcc and qemu-aarch64")
@pytest.mark.parametrize(
    ("cpu", "narrow", "wide", "instruction"),
    [
        *(("neon", *types, "fmla" if types[0] != "i8" else "mla") for types in TYPES),
        ("neondot", "i8", "i32", "sdot"),
        ("neoni8mm", "i8", "i32", "smmla"),
        ("neonbf16", "bf16", "f32", "bfdot"),
    ],
)
def test_neon_under_emulation(cpu, narrow, wide, instruction, tmp_path):
    (text, a, b, want), arm = problem(narrow, wide), replace(target.CPUS.get(cpu, WITH_BF16), threads=2)
    (tmp_path / "k.c").write_text(emit_c(Source(text), arm).text + MAIN)
    flags = [
        "-O2",
        "-Wall",
        "-Werror",
        "-ffp-contract=off",
        "-static",
        "-pthread",
        "-save-temps",
        *(arm.flags if cpu in target.CPUS else ["-march=armv8.2-a+bf16"]),
    ]
    subprocess.run([CROSS, *flags, "k.c", "-o", "k"], cwd=tmp_path, check=True)
    assert f"{instruction}\tv" in (tmp_path / "k.s").read_text().replace(" v", "\tv")
    data = b"".join(array.tobytes().ljust(1 << 20, b"\0") for array in (a, b))
    result = subprocess.check_output([QEMU, "-cpu", "max", tmp_path / "k"], input=data, timeout=100)
    np.testing.assert_array_equal(np.frombuffer(result, dtype(wide), M * N).reshape(M, N), want)


@pytest.mark.parametrize("rows", sample([131, 2], 2))
@pytest.mark.parametrize(
    ("cpu", "a_type", "b_type", "helper"),
    [
        ("avx512bf16", "bf16", "bf16", "dot2_bf16bf16"),
        ("avx512vnni", "u1", "u1", "dot4_u8s8"),
        ("avx2vnni", "i1", "i1", "dot4_u8s8"),
        ("avx2", "u1", "i1", "dot2_s16s16"),
        ("neoni8mm", "i1", "u1", "dot8_s8s8"),
    ],
)
def test_each_instruction_as_plain_c_at_dynamic_sizes(cpu, a_type, b_type, helper, rows, monkeypatch):
    """Without its flags, a CPU's code runs anywhere."""
    a, b = (
        np.random.default_rng(size).integers(-128, 128, (size, K)).astype(dtype(type) if type == "bf16" else type)
        for size, type in ((rows, a_type), (N, b_type))
    )
    wide, texts, build = np.dtype("f4" if a_type == "bf16" else "i4"), [], Compiler.build
    monkeypatch.setattr(
        "gemmc.compiler.backends.c.build.select", lambda threads: replace(target.CPUS[cpu], features=())
    )
    monkeypatch.setattr(Compiler, "build", lambda self, text, flags: texts.extend(text) or build(self, text, flags))
    product, views, *_ = folded(prepare_matmul(wide, a, b.T.copy()))
    got = gemmc.compile(source_of(product))["product"](*map(signless, views))
    np.testing.assert_array_equal(got, a.astype(wide) @ b.T.astype(wide))
    assert rows == 2 or helper in "".join(texts)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
@pytest.mark.parametrize(("narrow", "wide", "instruction"), [("bf16", "f32", "vdpbf16ps"), ("i8", "i32", "vpdpbusd")])
def test_instructions_of_avx512_assemble(narrow, wide, instruction, tmp_path):
    cpu = target.select("avx512bf16", 1)
    (tmp_path / "k.c").write_text(emit_c(Source(problem(narrow, wide)[0]), cpu).text)
    subprocess.run(["cc", "-O2", "-c", "-save-temps", *cpu.flags, "k.c"], cwd=tmp_path, check=True)
    assert (tmp_path / "k.s").read_text().count(instruction) >= 16
