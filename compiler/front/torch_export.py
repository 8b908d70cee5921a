"""Turns a graph of ATen ops into linalg, with torch-mlir."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from importlib.resources import files
from itertools import product
from math import prod
from typing import Any

import torch
from torch.fx import GraphModule
from torch.nn import functional
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.fx import stateless_fx_import

from gemmc.compiler.pipeline import require_runnable
from gemmc.dialects import parse
from gemmc.errors import Error, Source

_PIPELINE = (
    "builtin.module(func.func(torch-match-quantized-custom-ops),"
    " torchdynamo-export-to-torch-backend-pipeline{backend-legal-ops=aten.flatten.using_ints,aten.unflatten.int},"
    " torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def exported(module: GraphModule) -> Source:
    """Its linalg, once gemmc is known to take that. Some ops crash the lowering, so that has a process of its own."""
    _read_sizes_from_tensors(module)
    _spell_out_views(module)
    try:
        imported = str(stateless_fx_import(module))
    except Exception as error:  # The importer refuses with exceptions of many kinds.
        raise Error(f"torch-mlir cannot import this graph: {error}") from None
    command = [str(files("torch_mlir") / "_mlir_libs" / "torch-mlir-opt"), f"--pass-pipeline={_PIPELINE}"]
    lowering = subprocess.run(command, input=imported, capture_output=True, text=True)
    if lowering.returncode:
        raise Error(f"torch-mlir cannot lower this graph: {lowering.stderr}")
    source = Source.of(lowering.stdout, "<torch>")
    require_runnable(parse(source))
    return source


def _read_sizes_from_tensors(module: GraphModule) -> None:
    """A dynamic size is also passed as a number. Only as a tensor's size can it be seen to equal others."""
    graph = module.graph
    inputs = {node: node.meta.get("val") for node in graph.find_nodes(op="placeholder")}
    sizes = {
        _expression(size): (node, dim)
        for node, value in reversed(inputs.items())
        for dim, size in enumerate(getattr(value, "shape", ()))
    }
    for node, value in inputs.items():
        if isinstance(value, torch.SymInt) and _expression(value) in sizes:
            with graph.inserting_after([*inputs][-1]):
                size = graph.call_function(torch.ops.aten.sym_size.int, sizes[_expression(value)])
            size.meta["val"] = value
            node.replace_all_uses_with(size)


def _spell_out_views(module: GraphModule) -> None:
    """torch-mlir misreads a view that merges or splits into two dynamic dimensions, but not a flatten or unflatten."""
    aten, graph = torch.ops.aten, module.graph
    for node in [node for node in graph.nodes if node.target in (aten.view.default, aten._unsafe_view.default)]:
        value, sizes = node.args
        example, shape = value.meta["val"], node.meta["val"].shape
        groups = _groups(*([_expression(size) for size in each] for each in (example.shape, shape)))
        if not any(sum(isinstance(size, torch.SymInt) for size in each) > 1 for each in (example.shape, shape)):
            continue
        for old, new in reversed(groups):
            steps: list[Any] = [(aten.flatten.using_ints, old[0], old[-1])] if len(old) > 1 else []
            steps += [(aten.unflatten.int, old[0], [sizes[dim] for dim in new])] if len(new) > 1 else []
            for target, *arguments in steps:
                with graph.inserting_before(node):
                    value = graph.call_function(target, (value, *arguments))
                known = [shape[new.start : new.stop]] if target is aten.unflatten.int else arguments[1:]
                with example.fake_mode:
                    value.meta["val"] = example = target(example.contiguous(), arguments[0], *known)
        if groups:
            node.replace_all_uses_with(value)
            graph.erase_node(node)
    module.recompile()


def _expression(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def _groups(old: Sequence[Any], new: Sequence[Any]) -> list[tuple[range, range]]:
    """The shortest runs of dimensions that have equal products in both shapes. Trailing ones join the last run."""
    cuts = [(0, 0)]
    for i, j in product(range(1, len(old)), range(1, len(new))):
        if i > cuts[-1][0] and j > cuts[-1][1] and prod(old[:i]) == prod(new[:j]):
            cuts.append((i, j))
    ends = [*cuts[1:], (len(old), len(new))]
    return [(range(i, k), range(j, m)) for (i, j), (k, m) in zip(cuts, ends, strict=True)] if old and new else []


def decompositions() -> dict[Any, Any]:
    """torch-mlir's, and those of the two ops that PyTorch's own transformer layers become in inference."""
    aten = torch.ops.aten
    fused = {aten._native_multi_head_attention.default: _attention, aten._transformer_encoder_layer_fwd.default: _layer}
    return {**get_decomposition_table(), **fused}


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    weight: Any,
    bias: Any,
    mask: Any = None,
    gives_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    q, k, v = (
        functional.linear(*operands).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for operands in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    scores = q * (width // heads) ** -0.5 @ k.transpose(2, 3)
    if mask is not None:
        is_padding = mask_type == 1 and mask.ndim == 2
        scores = scores.masked_fill((mask[:, None, None] if is_padding else mask) != 0, -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), weight, bias)
    return result, (weights.mean(1) if averages else weights) if gives_weights else query.new_empty(0)


def _layer(
    x: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    weight: Any,
    bias: Any,
    uses_gelu: bool,
    norms_first: bool,
    epsilon: float,
    *rest: Any,
) -> Any:
    norms, (up, down), masks = (rest[0:2], rest[2:4]), (rest[4:6], rest[6:8]), rest[8:]
    mask, mask_type = (*masks, None, None)[:2]
    activation = functional.gelu if uses_gelu else functional.relu

    def attend(x: Any) -> Any:
        return _attention(x, x, x, width, heads, qkv_weight, qkv_bias, weight, bias, mask, False, False, mask_type)[0]

    def feed_forward(x: Any) -> Any:
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for part, norm in zip((attend, feed_forward), norms, strict=True):
        if norms_first:
            x = x + part(functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + part(x), (width,), *norm, epsilon)
    return x
