"""i4 and the f8 types, which are emulated, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import gemmc
from gemmc.runtime import dtypes

FLOATS = [element for element in dtypes.NARROW if element != "i4"]


def elementwise(name, op, inputs, output):
    arguments = ", ".join(f"%a{at}: tensor<?x{element}>" for at, element in enumerate(inputs))
    names = ", ".join(f"%a{at}" for at in range(len(inputs)))
    types = f"tensor<?x{inputs[0]}>" + (f" to tensor<?x{output}>" if output != inputs[0] else "")
    return f"""func.func @{name}({arguments}) -> tensor<?x{output}> {{
      %r = arith.{op} {names} : {types}
      return %r : tensor<?x{output}>
    }}
    """


def assert_same_floats(found, wanted):
    assert found.dtype == wanted.dtype
    found, wanted = found.astype(np.float32), wanted.astype(np.float32)
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize(("element", "backend"), [*((element, "c") for element in FLOATS), (FLOATS[0], "interp")])
def test_small_floats(element, backend):
    text = elementwise("widen", "extf", [element], "f32") + elementwise("narrow", "truncf", ["f32"], element)
    module = gemmc.compile(text + elementwise("times", "mulf", [element] * 2, element), backend=backend)
    dtype = dtypes.dtype(element)
    every = np.arange(256, dtype=np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = (np.sort(wide)[1:] + np.sort(wide)[:-1]) / 2
        near = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), wide * 1.2])
        assert_same_floats(module["widen"](every), wide)
        assert_same_floats(module["narrow"](near), near.astype(dtype))
        assert_same_floats(module["times"](every, np.roll(every, 77)), every * np.roll(every, 77))


@pytest.mark.parametrize("backend", ["interp", "c"])
def test_four_bits(backend):
    text = elementwise("signed", "extsi", ["i4"], "i32") + elementwise("unsigned", "extui", ["i4"], "i32")
    text += elementwise("narrow", "trunci", ["i32"], "i4")
    text += "".join(elementwise(op, op, ["i4"] * 2, "i4") for op in ("muli", "maxsi", "maxui"))
    module = gemmc.compile(text, backend=backend)
    x, y = np.arange(256, dtype=np.int32) // 16 - 8, np.arange(256, dtype=np.int32) % 16 - 8
    a, b = x.astype(ml_dtypes.int4), y.astype(ml_dtypes.int4)
    np.testing.assert_array_equal(module["signed"](a), x)
    np.testing.assert_array_equal(module["unsigned"](a), x & 15)
    for found, wanted in [
        (module["narrow"](x * 7), x * 7),
        (module["muli"](a, b), x * y),
        (module["maxsi"](a, b), np.maximum(x, y)),
        (module["maxui"](a, b), np.maximum(x & 15, y & 15)),
    ]:
        assert (found.dtype, found.tobytes()) == (a.dtype, wanted.astype(a.dtype).tobytes())
    np.testing.assert_array_equal(module["maxsi"].bind({1: b})(a).astype(int), np.maximum(x, y))
