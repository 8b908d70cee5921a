"""What lit cannot say about reading: generated inputs, Python's interface and a host's context."""

from pathlib import Path

import pytest
from xdsl.context import Context
from xdsl.dialects import get_all_dialects, scf
from xdsl.parser import Parser

from gemmc.dialects import parse, register, to_text, verify
from gemmc.errors import Error, Source

LOOP = """func.func @f(%n: index, %a: tensor<4xf32>, %s: tensor<f32>) {
  scf.for %i = %n to %n step %n {
    %r = linalg.dot ins(%a, %a : tensor<4xf32>, tensor<4xf32>) outs(%s : tensor<f32>) -> tensor<f32>
  }
  return
}"""


def test_every_truncation_is_a_located_refusal() -> None:
    for end in range(1, len(LOOP)):
        with pytest.raises(Error, match=r"^cut\.mlir:\d+:\d+: error: "):
            parse(Source(LOOP[:end], "cut.mlir"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module {" * 1000 + "}" * 1000, "nested more than 64 deep"),
        ("#m = affine_map<(i) -> (" + "(" * 5000 + "i" + ")" * 5000 + ")>", "nested too deeply"),
        ("#c = dense<0> : tensor<100000x100000xi8>", "use linalg.fill"),
        ('#s = "' + "never closed " * 20, 'needs a closing "'),
        ('#s = "' + "a folder " * 20 + r'\windows"', "its escapes are"),
        (f"scf.forall (%i) in ({-(2**63)})", "stands for a dynamic entry"),
        (f"%t = tensor.empty() : tensor<{'1x' * 33}f32>", "more than 32 dimensions"),
    ],
    ids=["regions", "expression", "constant", "open string", "escape", "size", "rank"],
)
def test_limits(text: str, message: str) -> None:
    with pytest.raises(Error, match=message):
        parse(text)


def test_an_endless_file_is_refused() -> None:
    with pytest.raises(Error, match="larger than 512 MiB"):
        Source.read(Path("/dev/zero"))


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_any_line_ending_ends_a_comment(newline: str) -> None:
    assert to_text(parse(f"// A loop.\n{LOOP}".replace("\n", newline))) == to_text(parse(LOOP))


def test_a_long_constant_survives_its_hexadecimal_form() -> None:
    module = parse(f"%c = arith.constant dense<{list(range(-100, 100))}> : tensor<200xi16>")
    assert 'dense<"0x9CFF9DFF' in to_text(module)
    assert parse(to_text(module)).is_structurally_equivalent(module)


def test_repaired_ops_are_still_instances_of_xdsl_classes() -> None:
    assert sum(isinstance(op, scf.ForOp) for op in parse(LOOP).walk()) == 1


def test_a_host_context_learns_the_missing_ops() -> None:
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    register(context)
    register(context)
    module = Parser(context, LOOP).parse_module()
    module.verify()
    verify(module)
    assert context.get_op("scf.for") is scf.ForOp
    assert to_text(module) == to_text(parse(LOOP))
