"""Each pass keeps what a program computes, on sizes that no tile divides."""

from collections.abc import Sequence

import numpy as np
import pytest
from differential import FLOATS, INTEGERS, Pair, assert_same, native, numbers, outcome
from random_programs import CONTRACTIONS

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.dialects.linalg.bodies import BINARY, UNARY
from gemmc.errors import Source
from gemmc.passes.registry import pass_class

LAYER = """
func.func @f(%a: tensor<MxKxf32>, %b: tensor<KxNxf32>, %c: tensor<MxNxf32>) -> tensor<MxNxf32> {
  %p = linalg.matmul ins(%a, %b : tensor<MxKxf32>, tensor<KxNxf32>) outs(%c : tensor<MxNxf32>) -> tensor<MxNxf32>
  %r = linalg.max ins(%p, %c : tensor<MxNxf32>, tensor<MxNxf32>) outs(%p : tensor<MxNxf32>) -> tensor<MxNxf32>
  return %r : tensor<MxNxf32>
}
"""
PIPELINES = [
    "tile",
    "tile=4,0,8",
    "tile=4,8,3 canonicalize",
    "tile=4,8,3 cse",
    "vectorize",
    "tile=4,8,3 vectorize canonicalize",
    "tile=4,8,3 bufferize",
    "bufferize convert-linalg-to-loops",
    "tile=4,8,3 lower-affine",
    "tile=4,8,3 guard",
]


def after(text: str, passes: Sequence[str]) -> str:
    module = parse(Source(text))
    for name, _, sizes in (flag.partition("=") for flag in passes):
        pass_class(name)(*([tuple(map(int, sizes.split(",")))] if sizes else [])).run(module)
    return to_text(module)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_ragged_layer(pipeline: str) -> None:
    static = LAYER.replace("M", "7").replace("N", "19").replace("K", "11")
    dynamic = LAYER.replace("M", "?").replace("N", "?").replace("K", "?").replace("@f", "@g")
    text = after(static + dynamic, pipeline.split())
    a, b, c = numbers(7, 11), numbers(11, 19), numbers(7, 19)
    for module in (gemmc.compile(text, backend="interp"), native(text)):
        for name in "fg":
            assert_same(outcome(module[name], a, b, c), [np.maximum(a @ b + c, c), a, b, c], name, zero_signs=False)


@pytest.mark.parametrize("element", [*FLOATS, *INTEGERS[1:-1]])
def test_named_ops_as_c(element: str) -> None:
    sizes = dict(zip("bmnkMNK", (2, 3, 5, 3, 2, 1, 2), strict=True))
    ops = {
        name: [[sizes[loop] for loop in word] for word in maps.split(" ")[1:]] for name, maps in CONTRACTIONS.items()
    }
    ops = dict(list(ops.items())[:: 1 if element == "f32" else 4])
    unary, binary = (UNARY, {*BINARY} - {"div_unsigned"}) if element in FLOATS else ((), {*BINARY} - {"powf"})
    ops |= {f"linalg.{name}": [[2, 3]] * 2 for name in (*unary, "copy")}
    ops |= {f"linalg.{name}": [[2, 3]] * 3 for name in sorted(binary)}
    ops |= {
        "linalg.transpose permutation = [1, 0]": [[3, 5], [5, 3]],
        "linalg.broadcast dimensions = [1]": [[3], [3, 5]],
        f"linalg.reduce {{ arith.add{'f' if element in FLOATS else 'i'} }} dimensions = [0]": [[3, 5], [5]],
        f"linalg.map {{ arith.sub{'f' if element in FLOATS else 'i'} }} ": [[3]] * 3,
    }
    functions = []
    for number, (op, shapes) in enumerate(ops.items()):
        *inputs, out = types = [f"memref<{''.join(f'{size}x' for size in shape)}{element}>" for shape in shapes]
        head, tail = (op.replace("} ", "}|") if "{" in op else op.replace(" ", "|", 1) + "|").split("|")[:2]
        names = [f"%a{at}" for at in range(len(types))]
        functions.append(f"""func.func @f{number}({", ".join(map("{}: {}".format, names, types))}) {{
            {head} ins({", ".join(names[:-1])} : {", ".join(inputs)}) outs({names[-1]} : {out}) {tail}
            return
        }}""")
    pair = Pair("\n".join(functions))
    for number, shapes in enumerate(ops.values()):
        arrays = [
            np.array(abs(numbers(*shape, seed=at)) + 1, numbers(element=element).dtype)
            for at, shape in enumerate(shapes)
        ]
        pair.agree(f"f{number}", *arrays, tolerance={"f16": 2e-3, "bf16": 2e-2}.get(element, 1e-6))
