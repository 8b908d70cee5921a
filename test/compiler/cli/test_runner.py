"""Programs written for mlir-runner. The expected texts are what MLIR 22 prints, but for empty memrefs."""

import ctypes
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from command import EXAMPLES, Cli

import gemmc
from gemmc.runtime.toolchain import Compiler

BACKENDS = pytest.mark.parametrize("backend", ["interp", "c"])
PRINTS = [
    ("printMemrefF32", "f32", "2.5", "rank = 0 offset = 0 sizes = [] strides = []", "[2.5]"),
    ("print_memref_f64", "2xf64", "[1234567.0, -1.0e-7]", "", "[1.23457e+06,  -1e-07]"),
    ("printMemrefF16", "4xf16", "[0.1, 0xFE00, 0x0001, 0xFC00]", "", "[0.0999756,  -nan,  5.96046e-08,  -inf]"),
    ("print_memref_bf16", "2xbf16", "[0.1, -0.0]", "", "[0.100098,  -0]"),
    ("printMemrefI8", "2xi8", "[72, 105]", "", "[H,  i]"),
    ("printMemrefI16", "2x2xi16", "[[1, -2], [300, 65]]", "", "[[1,   -2], \n [300,   65]]"),
    ("printMemrefI32", "2x1x2xi32", "7", "sizes = [2, 1, 2] strides = [2, 2, 1]", "[[[7,    7]], \n [[7,    7]]]"),
    ("printMemrefI64", "1xi64", "-9007199254740993", "", "[-9007199254740993]"),
    ("printMemrefInd", "2xindex", "[-1, 1]", "", "[18446744073709551615,  1]"),
    ("printMemref2dF32", "1x2xf32", "1.5", "rank = 2 offset = 0 sizes = [1, 2] strides = [2, 1]", "[[1.5,   1.5]]"),
    ("print_memref_1d_f32", "1xf32", "1.5", "", "[1.5]"),
    ("print_memref_i32", "2x0xi32", "", "sizes = [2, 0] strides = [0, 1]", "[[], \n []]"),
]


def printing(name: str, type: str, contents: str, number: int = 0) -> tuple[str, str]:
    """A declaration, and ops that print a constant with it."""
    passed = f"tensor<{type if re.search('[0-9]d', name) else '*x' + re.sub('[0-9]+x', '', type)}>"
    ops = f"""%c{number} = arith.constant dense<{contents}> : tensor<{type}>
      %u{number} = tensor.cast %c{number} : tensor<{type}> to {passed}
      call @{name}(%u{number}) : ({passed}) -> ()"""
    return f"func.func private @{name}({passed})", ops


def program(*parts: tuple[str, str]) -> str:
    declarations, ops = ("\n".join(texts) for texts in zip(*parts, strict=True))
    return f"{declarations}\nfunc.func @main() {{\n{ops}\nreturn\n}}\n"


def without_addresses(text: str) -> str:
    return re.sub("0x[0-9a-f]+", "0x", text)


@BACKENDS
def test_the_example(cli: Cli, backend: str) -> None:
    status, out, err = cli("run", EXAMPLES / "runner.mlir", f"--backend={backend}")
    heading = "Unranked Memref base@ = 0x rank = 2 offset = 0 sizes = [2, 2] strides = [2, 1] data = \n"
    assert (status, without_addresses(out)) == (0, heading + "[[5,   1.5], \n [3.5,   0.5]]\n")
    assert re.fullmatch(r"(\d+\.\d{6}|inf) GFLOPS\n", err)


@BACKENDS
def test_every_element_and_spelling(cli: Cli, backend: str) -> None:
    text = program(*(printing(*case[:3], number) for number, case in enumerate(PRINTS)))
    printed = re.findall(
        r"(?s)((?:Unranked )?Memref) base@ = 0x\w+ (.*?) data = \n(.*?\])\n",
        cli("run", "-", f"--backend={backend}", stdin=text).out,
    )
    for (name, _, _, layout, data), (title, got_layout, got) in zip(PRINTS, printed, strict=True):
        assert got == data and got_layout.endswith(layout) and (title == "Memref") == bool(re.search("[0-9]d", name))


@BACKENDS
def test_a_view_shows_its_offset_and_strides(cli: Cli, backend: str) -> None:
    view = "memref<2x2xi32, strided<[3, -2], offset: 2>>"
    declarations = """func.func private @printMemrefI32(memref<*xi32>)
      memref.global "private" constant @g : memref<2x3xi32> = dense<[[1, 2, 3], [4, 5, 6]]>"""
    ops = f"""%g = memref.get_global @g : memref<2x3xi32>
      %v = memref.subview %g[0, 2] [2, 2] [1, -2] : memref<2x3xi32> to {view}
      %u = memref.cast %v : {view} to memref<*xi32>
      call @printMemrefI32(%u) : (memref<*xi32>) -> ()"""
    out = cli("run", "-", f"--backend={backend}", stdin=program((declarations, ops))).out
    assert out.endswith(" rank = 2 offset = 2 sizes = [2, 2] strides = [3, -2] data = \n[[3,   1], \n [6,   4]]\n")


@BACKENDS
def test_bytes_are_written_raw_and_in_order(backend: str) -> None:
    text = program(
        ("", 'vector.print str "a"'), printing("printMemrefI8", "2xi8", "[-1, 0]"), ("", 'vector.print str "z"')
    )
    command = [sys.executable, "-c", "from gemmc.compiler.cli import main; main()", "run", "-", f"--backend={backend}"]
    out = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    assert out.startswith(b"aUnranked") and out.endswith(b"[\xff,  \0]\nz")


@BACKENDS
def test_scalar_printers(cli: Cli, backend: str) -> None:
    calls = {
        "printOpen": "",
        "printF32": "f32",
        "printComma": "",
        "printU64": "i64",
        "printClose": "",
        "printNewline": "",
    }
    parts = [
        (f"func.func private @{name}({type})", f"call @{name}({'%' * bool(type)}{type}) : ({type}) -> ()")
        for name, type in calls.items()
    ]
    text = program(("", "%f32 = arith.constant 0.25 : f32\n%i64 = arith.constant -1 : i64"), *parts)
    assert cli("run", "-", f"--backend={backend}", stdin=text).out == "( 0.25, 18446744073709551615 )\n"


@BACKENDS
def test_rtclock_gives_the_date_in_seconds(backend: str) -> None:
    text = """func.func private @rtclock() -> f64
      func.func @now() -> f64 { %t = call @rtclock() : () -> f64 return %t : f64 }"""
    assert gemmc.compile(text, backend)["now"]() == pytest.approx(time.time(), abs=24 * 3600)


def test_emitted_c_offers_both_signatures(cli: Cli, capfd: pytest.CaptureFixture[str], tmp_path: Path) -> None:
    emitted = cli("emit", "-", "--cpu=generic", stdin=program(printing("printMemref1dF64", "1xf64", "0.0"))).out
    (path := tmp_path / "printers.so").write_bytes(Compiler.find().build(emitted))
    library, data = ctypes.CDLL(str(path)), np.arange(6.0)
    descriptor = (ctypes.c_int64 * 5)(0, data.ctypes.data, 1, 2, 3)
    unranked = (ctypes.c_int64 * 2)(1, ctypes.addressof(descriptor))
    library.printMemrefF64(ctypes.c_int64(1), descriptor)
    library.print_memref_f64(ctypes.c_int64(1), descriptor)
    library._mlir_ciface_printMemrefF64(unranked)
    library._mlir_ciface_printMemref1dF64(descriptor)
    ctypes.CDLL(None).fflush(None)
    text = f"Memref base@ = {data.ctypes.data:#x} rank = 1 offset = 1 sizes = [2] strides = [3] data = \n[1,  4]\n"
    assert capfd.readouterr().out == f"Unranked {text}" * 3 + text


@BACKENDS
@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (printing("printMemrefF64", "1xf32", "0.0"), "@printMemrefF64 takes one memref<*xf64>"),
        (printing("printMemref2dF32", "1xf32", "0.0"), "takes one memref<?x?xf32>"),
        (printing("printMemrefC32", "1xf32", "0.0"), "has no body and is no runner utility"),
        (("func.func private @rtclock()", "\n\ncall @rtclock() : () -> ()"), "has the type () -> f64, not () -> ()"),
    ],
)
def test_a_wrong_declaration_is_refused(cli: Cli, backend: str, part: tuple[str, str], cause: str) -> None:
    status, _, err = cli("run", "-", f"--backend={backend}", stdin=program(part))
    assert status == 1 and err.startswith("<stdin>:5:") and cause in err


ENTRIES = """func.func @main() { return }
func.func @half() -> f32 { %x = arith.constant 0.5 : f32 return %x : f32 }
func.func @count() -> i32 { %x = arith.constant -3 : i32 return %x : i32 }"""
LIBRARIES = "-shared-libs=lib/libmlir_runner_utils.so.22.1,libmlir_c_runner_utils.dylib"


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        (f"-O3 -e main -entry-point-result=void {LIBRARIES}", 0, ""),
        ("- -e=half --entry-point-result f32 --O0", 0, "5.000000e-01\n"),
        ("-e count -entry-point-result=i32", 0, "-3\n"),
        ("- -e count", 0, "i32=-3\n"),
        ("-e half -entry-point-result=void", 1, "@half gives f32, not void"),
        ("-shared-libs=libmine.so", 2, "cannot load libmine.so"),
        ("", 2, "required: FILE"),
    ],
)
def test_the_flags_of_mlir_runner(cli: Cli, flags: str, status: int, text: str) -> None:
    finished = cli("run", "--backend=interp", *flags.split(), stdin=ENTRIES)
    assert finished.status == status and (text in finished.err if status else text == finished.out)
