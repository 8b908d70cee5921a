"""gemmc: a small tiling compiler for matrix products. The public names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from gemmc.errors import Error
from gemmc.forks import delaying_forks

if TYPE_CHECKING:
    from gemmc.compiler.front.einsum import einsum
    from gemmc.compiler.front.gemm import gemm
    from gemmc.compiler.front.kernel import kernel
    from gemmc.compiler.front.matmul import matmul
    from gemmc.compiler.module import Function, Module, compile
    from gemmc.compiler.tools.benchmark import bench
    from gemmc.compiler.tools.explain import explain
    from gemmc.compiler.tools.tuner import tune
    from gemmc.compiler.tools.verify import verify

__all__ = [
    "Error",
    "Function",
    "Module",
    "bench",
    "compile",
    "einsum",
    "explain",
    "gemm",
    "kernel",
    "matmul",
    "tune",
    "verify",
]
_HOMES = {
    "Function": "module",
    "Module": "module",
    "compile": "module",
    "einsum": "front.einsum",
    "gemm": "front.gemm",
    "matmul": "front.matmul",
    "kernel": "front.kernel",
    "bench": "tools.benchmark",
    "tune": "tools.tuner",
    "verify": "tools.verify",
    "explain": "tools.explain",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        with delaying_forks():
            return globals().setdefault(name, getattr(import_module(f"gemmc.compiler.{_HOMES[name]}"), name))
    if name in ("dialects", "passes"):
        return import_module(f"gemmc.{name}")
    raise AttributeError(f"module 'gemmc' has no attribute {name!r}")
