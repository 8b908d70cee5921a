"""Every row of the table of named ops, against upstream's meaning and on both back ends."""

import shutil
import subprocess

import numpy as np
import pytest
from differential import assert_same, native, numbers

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.dialects.core.named_ops import NAMED_OPS, named_maps
from gemmc.errors import Source


def example(name):
    """A function of this one op, with strides and dilations, and arguments for it."""
    row = NAMED_OPS[name]
    strides, dilations = (2, 1, 3)[: len(row.windows)], (1, 2, 2)[: len(row.windows)]
    has_options = row.windows and name not in ("linalg.conv_1d", "linalg.conv_2d", "linalg.conv_3d")
    maps = named_maps(name, strides, dilations) if has_options else named_maps(name)
    last = [1 + (loop in "hcf") for loop in row.loops]
    shapes = [[index + 1 for index in each.eval(last, [])] for each in maps]
    elements = {"quantized": "i8 i8 i32 i32 i32", "random": "f64 f64 i32 f32"}.get(row.body, "f32 f32 f32")
    elements = ("i8 i8 i32" if "unsigned" in name else elements).split()
    arguments, types = [], []
    for at, (shape, element) in enumerate(zip(shapes, elements, strict=True)):
        is_scalar = not shape and at < len(shapes) - 1
        arguments.append(numbers(element=element).dtype.type(at + 1) if is_scalar else numbers(*shape, element=element))
        types.append(element if is_scalar else f"tensor<{''.join(f'{size}x' for size in shape)}{element}>")
    names, kind = [f"%a{at}" for at in range(len(types))], f"tensor<{len(strides)}xi64>"
    options = f"{{strides = dense<{[*strides]}> : {kind}, dilations = dense<{[*dilations]}> : {kind}}}"
    signature = ", ".join(map("{}: {}".format, names, types))
    text = f"""func.func @{name.removeprefix("linalg.")}({signature}) -> {types[-1]} {{
      %r = {name} {options if has_options else ""} ins({", ".join(names[:-1])} : {", ".join(types[:-1])})
        outs({names[-1]} : {types[-1]}) -> {types[-1]}
      return %r : {types[-1]}
    }}
    """
    return text, arguments


EXAMPLES = {name.removeprefix("linalg."): example(name) for name in NAMED_OPS}
TEXT = "".join(text for text, _ in EXAMPLES.values())


def results(module, names=EXAMPLES):
    return [module[name](*EXAMPLES[name][1]) for name in names]


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs MLIR 22")
def test_each_op_means_what_upstream_generalizes_it_to():
    printed = to_text(parse(Source(TEXT)))
    generic = subprocess.check_output(["mlir-opt-22", "--linalg-generalize-named-ops"], input=printed, text=True)
    assert generic.count("linalg.generic") == len(EXAMPLES)
    ours, theirs = (results(gemmc.compile(text, backend="interp")) for text in (TEXT, generic))
    for name, found, wanted in zip(EXAMPLES, ours, theirs, strict=True):
        assert_same([found], [wanted], name)


def test_each_op_as_c():
    names = [name for name in EXAMPLES if "conv" in name or "pool" in name or "quantized" in name or "rng" in name]
    text = "".join(EXAMPLES[name][0] for name in names)
    ours, theirs = results(native(text), names), results(gemmc.compile(text, backend="interp"), names)
    for name, found, wanted in zip(names, ours, theirs, strict=True):
        assert np.any(wanted != EXAMPLES[name][1][-1])
        assert_same([found], [wanted], name, tolerance=1e-6, zero_signs=False)
