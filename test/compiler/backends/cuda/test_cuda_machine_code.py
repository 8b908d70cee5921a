"""NVRTC builds each kind of kernel, and its machine code uses the units that it should, with nothing spilled."""

import re
import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest

from gemmc.compiler.backends.cuda.build import emit_cuda
from gemmc.errors import Source
from gemmc.runtime.cuda.card import nvrtc

pytest.importorskip("cuda.bindings")
HOPPER = ["HGMMA", "UTMALDG", "SYNCS"]
AMPERE = ["HMMA", "LDSM", "LDGSTS"]
GELU = """
  %empty = tensor.empty() : tensor<4096x4096xbf16>
  %y = linalg.map ins(%r : tensor<4096x4096xf32>) outs(%empty : tensor<4096x4096xbf16>) (%x: f32, %old: bf16) {
    %gate = math.erf %x : f32
    %gated = arith.mulf %x, %gate : f32
    %narrow = arith.truncf %gated : f32 to bf16
    linalg.yield %narrow : bf16
  }
  return %y : tensor<4096x4096xbf16>
"""


def product(m: object, n: object, k: object, element: str, sums: str, epilogue: str = "") -> str:
    a, b, c = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>", f"tensor<{m}x{n}x{sums}>"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {epilogue.split()[-1] if epilogue else c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      {epilogue or f"return %r : {c}"}
    }}"""


def disassemble(cubin: Path) -> str:
    (tool,) = (file.locate() for file in files("nvidia-cuda-nvdisasm") or () if file.name == "nvdisasm")
    return subprocess.run([tool, "--print-code", cubin], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("arch", "text", "instructions"),
    [
        pytest.param("sm_90a", product(4096, 4096, 4096, "f16", "f32"), [*HOPPER, "USETMAXREG"], id="large"),
        pytest.param("sm_90a", product(4096, 4096, 4096, "bf16", "f32", GELU), [*HOPPER, "UTMASTG"], id="layer"),
        pytest.param("sm_90a", product(16, 8192, 8192, "bf16", "f32"), HOPPER, id="thin"),
        pytest.param("sm_90a", product("?", "?", "?", "f16", "f32"), HOPPER, id="dynamic"),
        pytest.param("sm_90a", product(4096, 4096, 4096, "i8", "i32"), ["IGMMA", "UTMALDG"], id="i8"),
        pytest.param("sm_90a", product(4096, 4096, 4096, "f32", "f32"), ["FFMA", "LDS.128"], id="f32"),
        pytest.param("sm_90a", product(1024, 1024, 1024, "f64", "f64"), ["DMMA", "LDGSTS"], id="f64"),
        pytest.param("sm_90a", product(24, 40, 100000, "f32", "f32"), ["FFMA", "FADD", "LDGSTS"], id="deep"),
        pytest.param("sm_90a", product(5000, 1, 5000, "f32", "f32"), ["FFMA", "BAR.SYNC"], id="lanes"),
        pytest.param("sm_80", product(1024, 1024, 1024, "f64", "f64"), ["DMMA"], id="sm_80 f64"),
        pytest.param("sm_75", product(4096, 4096, 4096, "f16", "f32"), ["HMMA.1688", "LDSM"], id="sm_75"),
        pytest.param("sm_120", product(4096, 4096, 4096, "bf16", "f32"), AMPERE, id="sm_120"),
        pytest.param("sm_80", product(4096, 4096, 4096, "f16", "f32"), AMPERE, id="sm_80"),
        pytest.param("sm_80", product(4096, 4096, 4096, "i8", "i32"), ["IMMA", *AMPERE[1:]], id="sm_80 i8"),
    ],
)
def test_machine_code(arch: str, text: str, instructions: list[str], tmp_path: Path) -> None:
    built = nvrtc.build(emit_cuda(Source(text), arch).device, arch)
    (cubin := tmp_path / "kernels.cubin").write_bytes(built.cubin)
    code = disassemble(cubin)
    assert [instruction for instruction in instructions if instruction not in code] == []
    assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", built.log)) == {"0"}, built.log
    assert not re.search(r"C75\d\d|warning", built.log), built.log  # ptxas's notes on a serialised wgmma
    assert not re.search(r"\b(?:LDL|STL)\b", code)
