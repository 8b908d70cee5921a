"""Each contender turns a case into a call that returns the result, or into None if it has no way to compute it.

Run as a program, this times one contender on the cases of some families and prints the seconds as JSON.
"""

from __future__ import annotations

import ctypes
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from cases import CASES, Case

from gemmc.compiler.tools.machine import bandwidth, peak, seconds

Call = Callable[[], Any] | None


def compiled(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    import gemmc

    function = gemmc.compile(case.text(), threads=threads)["f"]
    if case.is_layer:
        return partial(function.bind(dict(enumerate(operands[1:], 1))), operands[0], out=out)
    return partial(function, *operands, out=out)


def dynamic(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    import gemmc

    if case.is_layer:
        return partial(gemmc.gemm, *operands, activation="relu", out=out)
    return partial(gemmc.matmul, *operands, out, out.dtype if case.family == "narrow" else None)


def numpy(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    a, b = operands[:2]
    if case.is_layer:
        return lambda: np.maximum(np.add(a.dot(b, out), operands[2], out), 0, out=out)
    if case.family == "narrow":
        wide = np.float64 if case.element == "i8" else np.float32
        return lambda: a.astype(wide) @ b.astype(wide)
    return partial(np.matmul, a, b, out) if a.ndim > 2 else partial(a.dot, b, out)


def torch(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    import torch

    torch.set_num_threads(threads)
    halves = {"f16": torch.float16, "bf16": torch.bfloat16}
    a, b, *bias = (
        torch.from_numpy(x.astype(np.float32)).to(halves[case.element])
        if case.element in halves
        else torch.from_numpy(x)
        for x in operands
    )
    if case.is_layer:  # oneDNN, with its weights packed and its relu fused.
        weights = torch.ops.mkldnn._reorder_linear_weight(b.T.contiguous(), a.shape[0])
        return partial(torch.ops.mkldnn._linear_pointwise.default, a, weights, *bias, "relu", [], "")
    if case.element in halves:
        return lambda: a.float() @ b.float()
    return partial(torch._int_mm if case.element == "i8" else torch.matmul, a, b, out=torch.from_numpy(out))


@cache
def _xsmm() -> ctypes.CDLL:
    """Debian has it as a static library."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("xsmm.c"), Path(folder, "xsmm.so")
        libraries = ["-lxsmm", "-lxsmmnoblas", "-lm"]
        subprocess.run(["cc", "-O2", "-fopenmp", "-fPIC", "-shared", source, "-o", built, *libraries], check=True)
        return ctypes.CDLL(built)


def libxsmm(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    if case.family != "batched":
        return None
    pointers, (count, *sizes) = [ctypes.c_void_p(array.ctypes.data) for array in (*operands, out)], case.sizes
    call = partial(_xsmm()[case.element], *pointers, ctypes.c_long(count), *sizes, threads)
    return (lambda: call() and out) if call() else None


def onnxruntime(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    import onnx
    import onnxruntime

    if case.element in ("f16", "bf16"):
        return None
    named = dict(zip("abc", operands, strict=False))
    fed = {name: named.pop(name) for name in ("a" if case.is_layer else "ab")}
    steps = [("Gemm", "abc", "t"), ("Relu", "t", "y")] if case.is_layer else [("MatMul", "ab", "y")]
    nodes = [onnx.helper.make_node(op + "Integer" * (case.element == "i8"), [*i], [o]) for op, i, o in steps]
    *inputs, output = (
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in (fed | {"y": out}).items()
    )
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in named.items()]
    graph = onnx.helper.make_graph(nodes, "product", inputs, [output], constants)
    model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", 20)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for name, array in fed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(out))
    return lambda: session.run_with_iobinding(binding) or out


IREE_FLAGS = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-input-demote-f64-to-f32=false"]


def iree(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> Call:
    from iree import compiler, runtime

    if case.element == "bf16":
        return None
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    driver, calls = "local-task" if threads > 1 else "local-sync", []
    arrays = [runtime.asdevicearray(runtime.get_device(driver), operand) for operand in operands]
    for tiling in ("true", "false"):
        flags = [*IREE_FLAGS, f"--iree-opt-data-tiling={tiling}"]
        binary = compiler.compile_str(case.text(), target_backends=["llvm-cpu"], extra_args=flags)
        calls.append(partial(runtime.load_vm_flatbuffer(binary, driver=driver)["f"], *arrays))
    return min(calls, key=seconds)


def limit(case: Case, operands: list[np.ndarray], out: np.ndarray, threads: int) -> float:
    """The longer of two times: of the multiply-adds alone, in registers, and of reading as many bytes as it touches."""
    footprint = sum(array.nbytes for array in (*operands, out))
    speed = bandwidth(footprint, threads)
    return max(case.operations / peak(case.element, threads), footprint / speed if speed else 0)


def measure(name: str, case: Case, threads: int) -> float | None:
    operands, out = case.arrays()
    if name == "limit":
        return limit(case, operands, out, threads)
    call = globals()[name](case, operands, out, threads)
    if call and not case.is_right(operands, np.asarray(call())):
        print(f"{name} is wrong on {case}, so it is not timed", file=sys.stderr)
        return None
    return call and seconds(call)


if __name__ == "__main__":
    _, contender, count, *families = sys.argv
    print(json.dumps([measure(contender, case, int(count)) for case in CASES if case.family in families]))
