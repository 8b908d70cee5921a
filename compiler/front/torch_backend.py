"""`torch.compile(model, backend="gemmc")`, for inference on the CPU and on NVIDIA GPUs.

PyTorch traces the model, torch-mlir turns the trace into linalg, and gemmc compiles that with the weights bound. The
ops that either of them cannot take stay in PyTorch, between compiled parts.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from gemmc.compiler.front.torch_export import decompositions, exported
from gemmc.compiler.front.torch_parts import CpuPart, GpuPart, tensors_in
from gemmc.errors import Error

_SIZE_OPS = (operator.getitem, operator.add, operator.sub, operator.mul, operator.floordiv)
_UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)
_UNSIGNED_OPS = ("convert_element_type", "_to_copy", "clone", "cat", "bitwise_and", "bitwise_right_shift", "__rshift__")
"""Those that unpack weights. In some others, torch-mlir takes unsigned numbers for signed ones."""


def backend(module: GraphModule, examples: Sequence[object]) -> Any:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_in(examples)):
        _say_once("gemmc compiles inference only, so this call runs in PyTorch; make it under torch.no_grad()")
        return module.forward
    return aot_autograd(fw_compiler=_compile, decompositions=decompositions())(module, examples)


@cache
def _say_once(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _compile(module: GraphModule, examples: Sequence[object]) -> Any:
    """Takes a graph of ATen ops that changes no tensor."""
    inputs, facts = module.graph.find_nodes(op="placeholder"), TracingContext.get().fw_metadata
    weights = {inputs[at].target for at in facts.static_input_indices if not facts.input_info[at].mutates_data}
    try:
        whole = _with_parts(module, weights, _may_compile)
    except Error:  # Only now is each op tried by itself, which takes longer.
        verdicts: dict[Hashable, bool] = {}
        whole = _with_parts(module, weights, lambda node: _may_compile(node) and _compiles_alone(node, verdicts), True)
    return make_boxed_func(whole.forward)


def _with_parts(
    module: GraphModule, weights: set[str], is_taken: Callable[[Node], bool], is_last_try: bool = False
) -> GraphModule:
    """A copy in which each largest group of such ops is one `Part`."""
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    whole = GraphModule(module, graph)
    for device in {device for node in graph.nodes for device in _devices(node)}:
        _fuse(whole, weights, device, is_taken, is_last_try)
    whole.recompile()
    return whole


def _fuse(
    whole: GraphModule, weights: set[str], device: Any, is_taken: Callable[[Node], bool], is_last_try: bool
) -> None:
    """Make parts of the ops whose tensors are all on this device."""
    support = create_op_support(lambda _, node: _devices(node) <= {device} and is_taken(node))
    earlier = set(whole.graph.nodes)
    CapabilityBasedPartitioner(whole, support, allows_single_node_partition=True).partition_and_fuse()
    for node in list(whole.graph.nodes):
        if node.op == "call_module" and node not in earlier:
            fixed = [at for at, each in enumerate(node.args) if each.op == "placeholder" and each.target in weights]
            try:
                inner = whole.get_submodule(node.target)
                part = GpuPart(inner, device) if _is_gpu(device) else CpuPart(inner, fixed)
            except Error:
                if not is_last_try:
                    raise
            else:
                node.op, node.target = "call_function", part.run
    whole.delete_all_unused_submodules()


def _devices(node: Node) -> set[Any]:
    return {tensor.device for tensor in tensors_in([each.meta.get("val") for each in (node, *node.all_input_nodes)])}


def _is_gpu(device: Any) -> bool:
    return bool(device.type == "cuda" and torch.version.cuda)


def _may_compile(node: Node) -> bool:
    """Random numbers and effects are left to PyTorch, and so are the views that a caller gets."""
    if node.op != "call_function" or "val" not in node.meta or _is_returned_view(node):
        return False
    values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
    if any(tensor.layout != torch.strided for tensor in tensors_in(values)):
        return False
    if not all(device.type == "cpu" or _is_gpu(device) for device in _devices(node)):
        return False
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.target in _SIZE_OPS and (
            node.target is not operator.getitem or _may_compile(node.all_input_nodes[0])
        )
    is_unsigned = any(tensor.dtype in _UNSIGNED for tensor in tensors_in(values[1:]))
    if is_unsigned and not (node.target.is_view or node.target._opname in _UNSIGNED_OPS):
        return False
    unusual = {torch.Tag.nondeterministic_seeded, torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
    return unusual.isdisjoint(node.target.tags) and not node.target._schema.is_mutable


def _is_returned_view(node: Node) -> bool:
    is_view = getattr(node.target, "is_view", False) or (
        node.target is operator.getitem and getattr(node.all_input_nodes[0].target, "is_view", False)
    )
    return is_view and any(user.op == "output" or _is_returned_view(user) for user in node.users)


def _compiles_alone(node: Node, verdicts: dict[Hashable, bool]) -> bool:
    if node.target is operator.getitem:
        return _compiles_alone(node.all_input_nodes[0], verdicts)
    if not isinstance(node.target, torch._ops.OpOverload):
        return True
    key = node.target, str(torch.fx.map_arg((node.args, node.kwargs), lambda each: repr(each.meta.get("val"))))
    if key not in verdicts:
        graph = Graph()
        copies: dict[Node, Node] = {each: graph.placeholder(each.name) for each in node.all_input_nodes}
        for original, copy in copies.items():
            copy.meta = dict(original.meta)
        results = [user for user in node.users if user.target is operator.getitem] or [node]
        for each in dict.fromkeys((node, *results)):
            copies[each] = graph.node_copy(each, copies.__getitem__)
        graph.output(tuple(copies[each] for each in results))
        try:
            verdicts[key] = bool(exported(GraphModule(torch.nn.Module(), graph)))
        except Error:
            verdicts[key] = False
    return verdicts[key]
