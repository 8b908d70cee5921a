"""Values as text and as .npy files."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmc import Error
from gemmc.runtime import dtypes
from gemmc.runtime.dtypes import ELEMENTS, dtype
from gemmc.runtime.values import format_value, parse_value, save_value

pytestmark = pytest.mark.filterwarnings("error")
MATRIX = "2x3xf32=[1 2 3][4 5 6]"


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        (MATRIX, MATRIX),
        ("2x3xf32=1 2 3 4 5 6", MATRIX),
        ("2x3xf32=1,2,3, 4.0,+5,6e0", MATRIX),
        (" 2x3xf32 = [[1, 2, 3],\r\n [4., 5., 6.]]\n", MATRIX),
        ("2x2xf64=.5", "2x2xf64=[0.5 0.5][0.5 0.5]"),
        ("3xi8=[-128 127 1e1]", "3xi8=-128 127 10"),
        ("1x2xi32=[1 2]", "1x2xi32=[1 2]"),
        ("1x2xi32=[[1 2]]", "1x2xi32=[1 2]"),
        ("2x1x2xi16=1 2 3 4", "2x1x2xi16=[[1 2]][[3 4]]"),
        ("index=9223372036854775807", "i64=9223372036854775807"),
        ("3xi1=true False 1", "3xi1=1 0 1"),
        ("5xf32=inf -Infinity NaN -0 1e30", "5xf32=inf -inf nan -0 1e+30"),
        ("3xbf16=0.1 3.14159 1e-40", "3xbf16=0.1 3.14 9e-41"),
        ("f16=0.1", "f16=0.1"),
        ("7", "f32=7"),
        ("0x3xf32=", "0x3xf32="),
        ("0x3xf32=[]", "0x3xf32="),
        ("0xf32=1", "0xf32="),
        ("2x0xf32=[][]", "2x0xf32="),
        ("1x0xf32=[]", "1x0xf32="),
        # Each lies just off a tie, and would go the wrong way if it were rounded to a wider type first.
        ("f32=7.038531e-26", "f32=7.038531e-26"),
        ("bf16=1.00390625000000000001", "bf16=1.01"),
    ],
)
def test_spellings(text, printed):
    assert format_value(parse_value(text, "f32")) == printed


def test_a_bare_scalar_takes_the_expected_type():
    value = parse_value("7", "i16")
    assert (type(value), value.shape, value.dtype, value) == (np.ndarray, (), np.int16, 7)


@st.composite
def arrays(draw):
    type, shape = dtype(draw(st.sampled_from(ELEMENTS))), draw(st.lists(st.integers(0, 3), max_size=3))
    size = int(np.prod(shape)) * type.itemsize
    bits = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8)
    return (bits % 2 if type.kind == "b" else bits).view(type).reshape(shape)


@given(arrays())
@settings(max_examples=300, derandomize=True, database=None, deadline=None)
def test_text_reads_back_to_the_same_bits(array):
    back = parse_value(format_value(array))
    assert (back.shape, back.dtype) == (array.shape, array.dtype)
    with np.errstate(invalid="ignore"):
        numbers = array == array
        assert back[numbers].tobytes() == array[numbers].tobytes() and np.isnan(back[~numbers]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("1 2", "only a single number"),
        ("7", "type is unknown"),
        ("2x3xf32=[1 2][3 4][5 6]", "it has 3 row.*dimension 0 of its shape is 2"),
        ("2x3xf32=[1 2 3][4 5]", "row at column 16 has 2 number.*dimension 1 of its shape is 3"),
        ("2x2xf32=[1 2] 3 4", "'3' at column 15 stands where its shape needs a row"),
        ("2xf32=[1][2]", "column 7 stands where its shape needs a number"),
        ("2x3xf32=1 2 3", "3 numbers, but its shape needs 6"),
        ("2xui8=1 256", "ui8 holds 0 to 255"),
        ("i4=8", "i4 holds -8 to 7"),
        ("f8E4M3FN=500", "out of range for f8E4M3FN"),
        ("f8E4M3FN=inf", "out of range for f8E4M3FN"),
        ("2xf32=[1 2", "']' is missing at column 11"),
        ("2xf32=1 2]", "unexpected ']' at column 10"),
        ("2xf32=1,,2", "unexpected ',' at column 9"),
        ("2xf32=1.5.5", "unexpected '1.5.5' at column 7"),
        ("2xf32=1-2", "unexpected '1-2' at column 7"),
        ("2xf32 1 2", "unexpected '2xf32' at column 1"),
        ("2xi8=1 128", "128 at column 8 is out of range: i8 holds -128 to 127"),
        ("i1=2", "i1 holds 0 to 1"),
        ("i64=1e999999999", "out of range"),
        ("f32=1e99999999999999999999", "exponent"),
        ("i32=1.5", "1.5 at column 5 is not a whole number"),
        ("i32=nan", "not a whole number"),
        ("f16=70000", "out of range for f16"),
        ("2xf33=1", "cannot compute with f33"),
        ("?x2xf32=1", "not a shape and a type"),
        ("-1xf32=1", "not a shape and a type"),
        ("99999x99999xf32=1", "too large"),
        pytest.param("0x" + "9" * 5000 + "xf32=", "too large", id="endless size"),
        pytest.param("1xf32=" + "[" * 3000 + "1" + "]" * 3000, "needs a number", id="deep brackets"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(Error, match=message):
        parse_value(text)


@pytest.mark.parametrize("element", ELEMENTS)
def test_files_read_back(element, tmp_path):
    array = np.asfortranarray(parse_value(f"2x2x{element}=[1 0][1 1]"))
    save_value(array, path := tmp_path / "no suffix")
    back = parse_value(f"@{path}", element)
    assert back.dtype == array.dtype and back.tolist() == array.tolist()


def test_a_big_endian_file_keeps_its_values(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([1.5, 2], ">f4"))
    assert parse_value(f"@{path}").tobytes() == np.array([1.5, 2], np.float32).tobytes()


def test_bad_files_are_refused(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    np.save(tmp_path / "complex.npy", np.array([1j]))
    np.save(tmp_path / "short.npy", np.ones(100))
    np.savez(tmp_path / "zip.npz", np.ones(1))
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:200])
    (tmp_path / "empty.npy").touch()
    causes = {"missing.npy": "No such file", "complex.npy": "complex128 elements", "pickle.npy": "Object arrays"}
    for name in (*causes, "short.npy", "empty.npy", "zip.npz"):
        with pytest.raises(Error, match=causes.get(name, "as a .npy file")):
            parse_value(f"@{tmp_path / name}")
    with pytest.raises(Error, match="cannot write"):
        save_value(np.ones(1), tmp_path / "missing" / "a.npy")


def test_importing_loads_neither_parser():
    code = "import sys, gemmc.runtime.values; print(sorted({'lark', 'xdsl'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("2x2xf32=", "2x2xf32=0"),
        ("2x2xf32", "2x2xf32=0"),
        ("2xsi32=-1 7", "2xi32=-1 7"),
        ("2xui8=255 7", "2xi8=-1 7"),
        ("ui64=18446744073709551615", "i64=-1"),
        ("2xui4=15 7", "2xi4=-1 7"),
    ],
)
def test_irees_spellings(text, same):
    assert format_value(parse_value(text)) == format_value(parse_value(same))


@pytest.mark.parametrize("element", dtypes.NARROW)
def test_every_narrow_value_reads_back(element, tmp_path):
    every = np.arange(16 if element == "i4" else 256, dtype=np.uint8).view(dtypes.dtype(element))
    every = every[~np.isnan(every.astype(np.float32))]
    assert parse_value(format_value(every)).tobytes() == every.tobytes()
    save_value(every, tmp_path / "a.npy")
    loaded = parse_value(f"@{tmp_path / 'a.npy'}", element)
    assert (loaded.dtype, loaded.tobytes()) == (every.dtype, every.tobytes())
