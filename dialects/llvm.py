"""Of the llvm dialect, only llvm.func, with which GPU programs declare printf."""

from xdsl.dialects import llvm as stock
from xdsl.ir import Operation

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import UNKNOWN, Trait
from gemmc.dialects.core.rules import require


def _declaration(op: Operation) -> None:
    require(op, not op.regions[0].first_block, "may only declare a function; define it with func.func")


DIALECT = Declarations("llvm", list(stock.LLVM.attributes))
DIALECT.declare("func", UNKNOWN.but(Trait.TOP_LEVEL), _declaration, op_class=stock.FuncOp)
