"""The steps of a schedule. `syntax.py` explains their lines."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import UNKNOWN
from gemmc.dialects.core.rules import require
from gemmc.dialects.transform.syntax import FAILURES, Form, Types, form_of, operand_groups, step_class

_PATTERNS = (
    *("canonicalization", "linalg.tiling_canonicalization", "scf.for_loop_canonicalization"),
    *("tensor.fold_tensor_empty", "memref.resolve_ranked_shaped_type_result_dims"),
)


FORMS = {
    "annotate": Form("%target attr:name (? = %param? )?", types=Types.OPERANDS, results=0),
    "apply_cse": Form("to %target", types=Types.OPERANDS, results=0),
    "apply_dce": Form("to %target", types=Types.OPERANDS, results=0),
    "apply_licm": Form("to %target", types=Types.OPERANDS, results=0),
    "apply_patterns": Form(
        "to %target", "apply_cse max_iterations max_num_rewrites", Types.OPERANDS, results=0, has_body=True
    ),
    **{f"apply_patterns.{name}": Form("", types=Types.OPERANDS, results=0) for name in _PATTERNS},
    "apply_registered_pass": Form("attr:pass_name (? with options = attr:options )? to %target"),
    "cast": Form("%input", types=Types.CAST),
    "foreach": Form("%targets* (? flag:with_zip_shortest )?", types=Types.ARROW, results=None, has_body=True),
    "get_parent_op": Form("%target", "isolated_from_above allow_empty_results op_name deduplicate nth_parent"),
    "get_producer_of_operand": Form("%target [ int:operand_number ]"),
    "get_consumers_of_result": Form("%target [ int:result_number ]"),
    "include": Form(f"attr:target {FAILURES} ( %operands* )", results=None),
    "merge_handles": Form("(? flag:deduplicate )? %handles*", types=Types.SAME),
    "param.constant": Form("attr:value", types=Types.RESULT),
    "print": Form("%target?", "name assume_verified use_local_scope skip_regions", Types.OPERANDS, results=0),
    "sequence": Form("%root? (? , %bindings* )?", "", Types.ARROW, None, "root bindings", has_body=True),
    "split_handle": Form(
        "%handle", "pass_through_empty_handle fail_on_payload_too_small overflow_result", results=None
    ),
    "debug.emit_remark_at": Form("%at , attr:message", types=Types.OPERANDS, results=0),
    "structured.match": Form(
        "(? ops { attr:ops } )? (? interface { enum:interface } )? (? attributes attr:op_attrs )?"
        " (? filter_result_type = attr:filter_result_type )? (? filter_operand_types = attr:filter_operand_types )?"
        " in %target"
    ),
    "structured.tile_using_for": Form(
        "%target tile_sizes [sizes|static_sizes] (? interchange = ints:interchange )?", "scalable_sizes", results=None
    ),
    "structured.tile_using_forall": Form(
        "%target (? num_threads [threads|static_num_threads] )? (? tile_sizes [sizes|static_tile_sizes] )?"
        " (? ( mapping = attr:mapping ) )?",
        results=2,
        segments="target threads sizes packed_threads packed_sizes",
    ),
    "structured.tile_reduction_using_for": Form(
        "%target (? reduction_dims = attr:reduction_dims )? by tile_sizes = attr:tile_sizes", results=None
    ),
    "structured.continuous_tile_sizes": Form("%target", "dimension target_size", Types.SIZES, results=2),
    "structured.multitile_sizes": Form("%target", "dimension target_size divisor", Types.SIZES, results=3),
    "structured.split": Form("%target after <chunks|static_chunk_sizes>", "dimension multiway", Types.FIRST),
    "structured.split_reduction": Form(
        "%target", "split_factor insert_split_dimension inner_parallel use_scaling_algorithm use_alloc", results=4
    ),
    "structured.interchange": Form("%target (? iterator_interchange = ints:iterator_interchange )?"),
    "structured.generalize": Form("%target"),
    "structured.specialize": Form("%target"),
    "structured.fuse": Form(
        "%target (? tile_sizes [sizes|static_tile_sizes] )? (? interchange [order|static_tile_interchange] )?",
        "apply_cleanup use_forall",
        results=None,
        segments="target sizes order",
    ),
    "structured.fuse_into_containing_op": Form("%producer into %container", results=2),
    "structured.pad": Form(
        "%target (? pad_to_multiple_of [multiples|static_pad_to_multiple_of] )?"
        " (? flag:use_prescribed_tensor_shapes )?",
        "padding_values padding_dimensions nofold_flags transpose_paddings copy_back_op",
        results=3,
    ),
    "structured.pack": Form("%target packed_sizes = [sizes|static_packed_sizes]"),
    "structured.promote": Form(
        "%target",
        "operands_to_promote use_full_tile_buffers use_full_tiles_by_default use_original_subview_size use_alloca"
        " memory_space mapping alignment",
    ),
    "structured.vectorize": Form(
        "%target (? vector_sizes [sizes|static_vector_sizes] )?",
        "vectorize_nd_extract assume_dynamic_dims_match_vec_sizes create_named_contraction scalable_sizes",
        Types.OPERANDS,
        results=0,
    ),
    "structured.vectorize_children_and_apply_patterns": Form(
        "%target",
        "fold_type_extensions_into_contract vectorize_padding vectorize_nd_extract flatten_1d_depthwise_conv"
        " disable_multi_reduction_to_contract_patterns disable_transfer_permutation_map_lowering_patterns",
    ),
    "structured.hoist_redundant_vector_transfers": Form("%target", "verify_non_zero_trip"),
    "loop.hoist_loop_invariant_subsets": Form("%target", types=Types.OPERANDS, results=0),
    "loop.peel": Form("%target", "peel_front fail_if_already_divisible", results=2),
    "loop.unroll": Form("%target", "factor", Types.OPERANDS, results=0),
    "bufferization.one_shot_bufferize": Form(
        "(? layout { enum:function_boundary_type_conversion } )? %target",
        "allow_return_allocs_from_loops allow_unknown_ops bufferize_function_boundaries dump_alias_sets"
        " test_analysis_only print_conflicts check_parallel_regions memcpy_op",
    ),
}


def _step(op: Operation) -> None:
    form = form_of(op)
    require(op, form.results in (None, len(op.results)), f"has {form.results} result(s), not {len(op.results)}")
    require(op, len(op.regions) == form.has_body, "has the wrong number of regions")
    for name, group in operand_groups(op).items():
        require(op, len(group) == 1 or f"%{name}" not in form.line.split(), f"needs its '{name}' handle")
    for value in (*op.operands, *op.results):
        require(op, value.type.name.startswith("transform."), f"takes and gives handles, not {value.type}")


DIALECT = Declarations("transform")
for _name, _form in FORMS.items():
    _symbol = ("target", "transform.named_sequence") if _name == "include" else None
    DIALECT.declare(_name, UNKNOWN.but(symbol=_symbol), _step, op_class=step_class(_name, _form))
