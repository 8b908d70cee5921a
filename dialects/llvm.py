"""Of the llvm dialect, only llvm.func, with which GPU programs declare printf."""

from xdsl.dialects import llvm as stock

OPS = [stock.FuncOp]
ATTRIBUTES = list(stock.LLVM.attributes)
