"""The steps of a schedule. `syntax.py` explains their lines."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import UNKNOWN
from gemmc.dialects.core.rules import require
from gemmc.dialects.transform.syntax import FAILURES, Form, Types, form_of, operand_groups, step_class

_PATTERNS = {
    "": "canonicalization",
    "scf.": "for_loop_canonicalization",
    "linalg.": "tiling_canonicalization decompose_pack_unpack decompose_pad erase_unnecessary_inputs fold_add_into_dest"
    " fold_pack_unpack_into_empty fold_unit_extent_dims_via_reshapes fold_unit_extent_dims_via_slices"
    " pad_vectorization",
    "memref.": "expand_ops expand_strided_metadata extract_address_computations fold_memref_alias_ops"
    " resolve_ranked_shaped_type_result_dims",
    "tensor.": "bubble_up_extract_slice decompose_concat drop_redundant_insert_slice_rank_expansion"
    " fold_into_pack_and_unpack fold_tensor_subset_ops fold_tensor_subset_ops_into_vector_transfers"
    " merge_consecutive_insert_extract_slice reassociative_reshape_folding",
    "vector.": "cast_away_vector_leading_one_dim drop_inner_most_unit_dims_from_xfer_ops drop_unit_dims_with_shape_cast"
    " fold_arith_extension interleave_to_shuffle lower_broadcast lower_create_mask lower_gather lower_interleave"
    " lower_masked_transfers lower_masks lower_outerproduct lower_shape_cast materialize_masks"
    " rank_reducing_subview_patterns reduction_to_contract sink_mem_ops sink_ops transfer_permutation_patterns"
    " unroll_to_elements",
}
"""The sets without options, by their prefix."""
_RANK = "(? max_transfer_rank = int:max_transfer_rank )?"


def _plain(line: str, options: str = "") -> Form:
    """Of a step without results."""
    return Form(line, options, Types.OPERANDS, results=0)


def _lowering(strategies: str, more: str = "") -> Form:
    return _plain(f"(? lowering_strategy = enum:lowering_strategy/{strategies} )? {more}")


FORMS = {
    "annotate": _plain("%target attr:name (? = %param? )?"),
    "apply_cse": _plain("to %target"),
    "apply_dce": _plain("to %target"),
    "apply_licm": _plain("to %target"),
    "apply_patterns": Form(
        "to %target", "apply_cse max_iterations max_num_rewrites", Types.OPERANDS, results=0, bodies=1
    ),
    **{f"apply_patterns.{prefix}{name}": _plain("") for prefix, names in _PATTERNS.items() for name in names.split()},
    "apply_patterns.memref.alloc_to_alloca": _plain("(? size_limit ( int:size_limit ) )?"),
    "apply_patterns.tensor.fold_tensor_empty": _plain("", "fold_single_use_only"),
    "apply_patterns.vector.lower_contraction": _lowering("contraction"),
    "apply_patterns.vector.lower_multi_reduction": _lowering("reduction"),
    "apply_patterns.vector.lower_transpose": _lowering(
        "transpose", "(? avx2_lowering_strategy = attr:avx2_lowering_strategy )?"
    ),
    "apply_patterns.vector.lower_transfer": _plain(_RANK),
    "apply_patterns.vector.transfer_to_scf": _plain(f"{_RANK} (? full_unroll = attr:full_unroll )?"),
    "apply_patterns.vector.split_transfer_full_partial": _plain(
        "(? split_transfer_strategy = enum:split_transfer_strategy )?"
    ),
    "alternatives": Form("%scope?", "", Types.ARROW, None, bodies=None, after_types=""),
    "collect_matching": Form("attr:matcher in %root", results=None),
    "foreach_match": Form(
        "(? flag:restrict_root )? (? flag:flatten_results )? in %root (? , %inputs* )? matchers:matchers", results=None
    ),
    "get_defining_op": Form("%target"),
    "get_operand": Form("%target [ positions:raw_position_list ]"),
    "get_result": Form("%target [ positions:raw_position_list ]"),
    "get_type": Form("(? flag:elemental )? %value"),
    "num_associations": Form("%handle"),
    "replicate": Form("num ( %pattern ) %handles*", types=Types.REST, results=None),
    "select": Form("attr:op_name in %target"),
    "verify": _plain("%target"),
    "debug.emit_param_as_remark": _plain("%param (? , attr:message )? (? at %anchor? )?"),
    "match.operation_empty": _plain("%target"),
    "match.operation_name": _plain("%target attr:op_names"),
    "match.param.cmpi": Form("enum:predicate %param , %reference", types=Types.SHARED, results=0),
    "match.structured": Form(
        f"(? {FAILURES} )? %current",
        types=Types.SEMI,
        results=None,
        bodies=1,
        ends_with="transform.match.structured.yield",
        after_types="",
    ),
    "match.structured.body": _plain("%target", "reduction_position passthrough elementwise contraction"),
    "match.structured.classify_contraction_dims": Form("%target", results=4),
    "match.structured.classify_convolution_dims": Form("%target", results=8),
    "match.structured.dim": Form("%target [ positions:raw_dim_list ]", "parallel reduction", Types.SEMI, None),
    **dict.fromkeys(
        ("match.structured.init", "match.structured.input"),
        Form("%target [ positions:raw_position_list ]", "permutation projected_permutation", Types.SEMI, None),
    ),
    **{
        f"match.structured.{name}": Form("%target")
        for name in ("elemental_bitwidth", "num_inits", "num_inputs", "rank")
    },
    "match.structured.result": Form("%target [ int:position ] (? flag:any )? (? flag:single )?"),
    "match.structured.yield": _plain("%handles*"),
    "apply_registered_pass": Form("attr:pass_name (? with options = attr:options )? to %target"),
    "cast": Form("%input", types=Types.CAST),
    "foreach": Form("%targets* (? flag:with_zip_shortest )?", types=Types.ARROW, results=None, bodies=1),
    "get_parent_op": Form("%target", "isolated_from_above allow_empty_results op_name deduplicate nth_parent"),
    "get_producer_of_operand": Form("%target [ int:operand_number ]"),
    "get_consumers_of_result": Form("%target [ int:result_number ]"),
    "include": Form(f"attr:target {FAILURES} ( %operands* )", results=None),
    "merge_handles": Form("(? flag:deduplicate )? %handles*", types=Types.SAME),
    "param.constant": Form("attr:value", types=Types.RESULT),
    "print": _plain("%target?", "name assume_verified use_local_scope skip_regions"),
    "sequence": Form(
        "%root? (? , %bindings* )?", "", Types.ARROW, None, "root bindings", bodies=1, after_types=FAILURES
    ),
    "split_handle": Form(
        "%handle", "pass_through_empty_handle fail_on_payload_too_small overflow_result", results=None
    ),
    "debug.emit_remark_at": _plain("%at , attr:message"),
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
    "structured.bufferize_to_allocation": Form(
        "%target", "memory_space memcpy_op alloc_op bufferize_destination_only emit_dealloc", Types.BUFFER, results=2
    ),
    "structured.convert_conv2d_to_img2col": Form("%target", results=2),
    **{
        f"structured.{name}": Form("%target")
        for name in (
            *("convert_to_loops", "decompose", "decompose_interface", "flatten_elementwise", "scalarize"),
            "rewrite_in_destination_passing_style",
        )
    },
    "structured.eliminate_empty_tensors": _plain("%target"),
    "structured.hoist_pad": Form("%target by int:num_loops loops (? , transpose by ints:transpose )?"),
    "structured.lower_pack": Form("%target", "lowerPadLikeWithInsertSlice", results=3),
    "structured.lower_unpack": Form("%target", "lowerUnpadLikeWithExtractSlice", results=4),
    "structured.pack_greedily": Form(
        "%target matmul_packed_sizes = [sizes|static_matmul_packed_sizes]"
        " (? matmul_padded_sizes_next_multiple_of = ints:matmul_padded_sizes_next_multiple_of )?"
        " matmul_inner_dims_order = ints:matmul_inner_dims_order"
    ),
    "structured.pack_transpose": Form(
        "%target with_compute_op ( %compute ) (? outer_perm = ints:outer_perm )? (? inner_perm = ints:inner_perm )?",
        results=3,
    ),
    "structured.promote_tensor": Form("(? to attr:memory_space )? %tensor", types=Types.FIRST),
    "structured.tile_reduction_using_forall": Form(
        "%target (? reduction_dims = attr:reduction_dims )? by (? num_threads = ints:num_threads )?"
        " (? tile_sizes = ints:tile_sizes )? (? mapping = attr:mapping )?",
        results=None,
    ),
    "structured.gpu.map_copy_to_threads": Form(
        "%target total_num_threads = int:total_num_threads desired_bit_alignment = int:desired_bit_alignment", results=2
    ),
    "gpu.map_forall_to_blocks": Form("%target (? flag:generate_gpu_launch )? (? grid_dims = ints:grid_dims )?"),
    "gpu.map_nested_forall_to_threads": Form(
        "%target block_dims = ints:block_dims (? sync_after_distribute = attr:sync_after_distribute )?"
        " (? warp_size = int:warp_size )?"
    ),
    "nvgpu.create_async_groups": Form("%target", "bypass_l1"),
    "nvgpu.pipeline_shared_memory_copies": Form(f"{FAILURES} %target", "depth peel_epilogue"),
    "nvgpu.rewrite_copy_as_tma": Form("%target", results=0),
    "nvgpu.rewrite_matmul_as_mma_sync": Form("%target", results=0),
    "loop.coalesce": Form("%target"),
    "loop.forall_to_for": Form("%target", results=None),
    "loop.forall_to_parallel": Form("%target"),
    "loop.fuse_sibling": Form("%target into %source"),
    "loop.outline": Form("%target", "func_name", results=2),
    "loop.pipeline": Form("%target", "iteration_interval read_latency"),
    "loop.unroll_and_jam": _plain("%target", "factor"),
    "memref.multibuffer": Form("%target", "factor skip_analysis"),
    "bufferization.eliminate_empty_tensors": _plain("%target"),
    "bufferization.empty_tensor_to_alloc_tensor": Form("%target"),
    "loop.hoist_loop_invariant_subsets": _plain("%target"),
    "loop.peel": Form("%target", "peel_front fail_if_already_divisible", results=2),
    "loop.unroll": _plain("%target", "factor"),
    "bufferization.one_shot_bufferize": Form(
        "(? layout { enum:function_boundary_type_conversion } )? %target",
        "allow_return_allocs_from_loops allow_unknown_ops bufferize_function_boundaries dump_alias_sets"
        " test_analysis_only print_conflicts check_parallel_regions memcpy_op",
    ),
}


def _step(op: Operation) -> None:
    form = form_of(op)
    require(op, form.results in (None, len(op.results)), f"has {form.results} result(s), not {len(op.results)}")
    require(op, form.bodies in (None, len(op.regions)), "has the wrong number of regions")
    for name, group in operand_groups(op).items():
        require(op, len(group) == 1 or f"%{name}" not in form.line.split(), f"needs its '{name}' handle")
    for value in (*op.operands, *op.results):
        is_handle = value.type.name.startswith("transform.") or value.type.name == "pdl.operation"
        require(op, is_handle, f"takes and gives handles, not {value.type}")


DIALECT = Declarations("transform")
for _name, _form in FORMS.items():
    _symbol = ("target", "transform.named_sequence") if _name == "include" else None
    DIALECT.declare(_name, UNKNOWN.but(symbol=_symbol), _step, op_class=step_class(_name, _form))
