"""A host compiler on stock xDSL that runs a pass of its own between two of gemmc's."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.scf import ForOp
from xdsl.parser import Parser
from xdsl.passes import ModulePass, PassPipeline

from gemmc.passes import CanonicalizePass, TilePass

SOURCE = """
func.func @layer(%a: tensor<10x6xf32>, %b: tensor<6x8xf32>, %c: tensor<10x8xf32>) -> tensor<10x8xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x6xf32>, tensor<6x8xf32>) outs(%c : tensor<10x8xf32>) -> tensor<10x8xf32>
  func.return %r : tensor<10x8xf32>
}
"""


@dataclass(frozen=True)
class MarkDepthPass(ModulePass):
    """The host's own pass: notes on each loop how many loops are around it."""

    name = "mark-depth"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        depths: dict[object, int] = {}
        for loop in op.walk():
            if isinstance(loop, ForOp):
                depths[loop] = depths.get(loop.parent_op(), -1) + 1
                loop.attributes["host.depth"] = IntegerAttr(depths[loop], i64)


def main() -> None:
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    module = Parser(context, SOURCE).parse_module()
    PassPipeline((TilePass(sizes=(4, 4)), MarkDepthPass(), CanonicalizePass())).apply(context, module)
    module.verify()
    print(module)


if __name__ == "__main__":
    main()
