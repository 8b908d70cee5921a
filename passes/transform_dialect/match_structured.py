"""The steps that test a structured op: its loops, its operands and its body."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import builtin
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.errors import Error
from gemmc.passes.analysis.loops import coefficient, extent
from gemmc.passes.transform_dialect.control import suppresses
from gemmc.passes.transform_dialect.matching import positions
from gemmc.passes.transform_dialect.state import STEPS, Item, Misuse, Results, State, parameter


def _view(state: State, step: Operation) -> Structured:
    return Structured.of(state.one(step.operands[0], "the op to match"))


def _require(view: Structured, holds: object, problem: str) -> None:
    if not holds:
        raise ir.error(view.op, f"{view.op.name} does not match: {problem}")


def _parameters(*lists: Iterable[int]) -> Results:
    return [[parameter(number) for number in numbers] for numbers in lists]


@STEPS.on("match.structured")
def _structured(state: State, step: Operation) -> Results:
    try:
        return state.run(ir.body(step), [[_view(state, step).op]])
    except Error as error:
        if isinstance(error, Misuse) or not suppresses(step):
            raise
        return [[] for _ in step.results]


@STEPS.on("match.structured.rank")
def _rank(state: State, step: Operation) -> Results:
    return _parameters([len(_view(state, step).loops)])


@STEPS.on("match.structured.num_inputs")
def _num_inputs(state: State, step: Operation) -> Results:
    return _parameters([len(_view(state, step).inputs)])


@STEPS.on("match.structured.num_inits")
def _num_inits(state: State, step: Operation) -> Results:
    return _parameters([len(_view(state, step).outputs)])


@STEPS.on("match.structured.elemental_bitwidth")
def _bitwidth(state: State, step: Operation) -> Results:
    return _parameters(map(ir.bits, state.values(step.operands[0])))


@STEPS.on("match.structured.dim")
def _dim(state: State, step: Operation) -> Results:
    view = _view(state, step)
    loops = positions(step, "raw_dim_list", len(view.loops))
    reduces = [view.declared_reductions[loop] for loop in loops]
    _require(view, not ir.flag(step, "parallel") or not any(reduces), f"of the loops {loops}, one is a reduction")
    _require(view, not ir.flag(step, "reduction") or all(reduces), f"of the loops {loops}, one is parallel")
    sizes = [extent(view, loop).static for loop in loops]
    return _parameters(ir.DYNAMIC if size is None else size for size in sizes)[: len(step.results)]


@STEPS.on("match.structured.input", "match.structured.init")
def _operand(state: State, step: Operation) -> Results:
    """By its type, the result holds the operands, their producers or their maps."""
    view, found = _view(state, step), list[Item]()
    first, operands = (0, view.inputs) if step.name.endswith("input") else (len(view.inputs), view.outputs)
    for at in positions(step, "raw_position_list", len(operands)):
        map, wanted = view.maps[first + at], step.results[0].type.name if step.results else "transform.any_value"
        dims = projected_dims(map)
        _require(view, not ir.flag(step, "projected_permutation") or dims is not None, f"{map} does not pick loops")
        is_permutation = dims is not None and len(dims) == len(view.loops)
        _require(view, not ir.flag(step, "permutation") or is_permutation, f"{map} is no permutation")
        if wanted == "transform.affine_map":
            found.append(to_attribute(map))
        elif wanted == "transform.any_value":
            found.append(operands[at])
        else:
            _require(view, ir.definer(operands[at]), f"no op produces operand {first + at}")
            found += filter(None, [ir.definer(operands[at])])
    return [found][: len(step.results)]


@STEPS.on("match.structured.result")
def _result(state: State, step: Operation) -> Results:
    view, at = _view(state, step), ir.integer(step, "position")
    _require(view, -len(view.op.results) <= at < len(view.op.results), f"it has no result {at}")
    result = view.op.results[at]
    if step.results[0].type.name == "transform.any_value":
        return [[result]]
    users = ir.users(result)
    _require(view, len(users) == 1 if ir.flag(step, "single") else users, f"its result has {len(users)} users")
    return [users[:1]]


@STEPS.on("match.structured.body")
def _body(state: State, step: Operation) -> None:
    view = _view(state, step)
    if ir.has(step, "reduction_position"):
        output = ir.integer(step, "reduction_position")
        _require(view, output in range(len(view.outputs)) and view.combiner(output), "its body is no reduction")
    elif ir.flag(step, "passthrough"):
        _require(view, [*view.yielded] == [*view.body.args[: len(view.inputs)]], "its body does not yield its inputs")
    elif ir.flag(step, "elementwise"):
        inner = list(view.body.ops)[:-1]
        scalar = all(ir.is_a(op, Trait.ELEMENTWISE, Trait.CONSTANT, "linalg.index", "tensor.extract") for op in inner)
        _require(
            view, scalar and not view.reductions and None not in map(projected_dims, view.maps), "it is not elementwise"
        )
    else:
        wanted = [name.data for name in ir.array(step, "contraction") if isinstance(name, builtin.StringAttr)]
        _require(view, _contraction(view) == wanted, f"its body is no contraction of {' and '.join(wanted)}")


def _contraction(view: Structured) -> list[str] | None:
    """The names of the op that joins the two inputs, and of the one that accumulates."""
    if (len(view.inputs), len(view.outputs)) != (2, 1) or not (combiner := view.combiner()):
        return None
    term = ir.definer(ir.through(combiner.value, Trait.CONVERSION))
    if term is None or {ir.through(value, Trait.CONVERSION) for value in term.operands} != {*view.body.args[:2]}:
        return None
    return [term.name, combiner.op.name]


@STEPS.on("match.structured.classify_contraction_dims")
def _classify_contraction(state: State, step: Operation) -> Results:
    view = _view(state, step)
    _require(view, (len(view.inputs), len(view.outputs)) == (2, 1), "it needs two inputs and one output")
    left, right = map(plain_dims, view.maps[:2])
    return _parameters(*map(sorted, MatmulLoops.of(left, right, view.parallels)))


@STEPS.on("match.structured.classify_convolution_dims")
def _classify_convolution(state: State, step: Operation) -> Results:
    """The image is the left factor of a matmul, whose windows add a loop of the output and one of the filter."""
    view = _view(state, step)
    _require(view, len(view.inputs) >= 2 and len(view.outputs) == 1, "it needs an image, a filter and one output")
    windows = [expr for expr in view.maps[0].results if len(expr.used_dims()) > 1]
    _require(view, windows, "it has no window")
    steps = {loop: coefficient(expr, loop) or 1 for expr in windows for loop in expr.used_dims()}
    image, taps = ([loop for loop in loops if loop in steps] for loops in (view.parallels, view.reductions))
    others = [loop for loop in view.parallels if loop not in image]
    depth, batch, filters, channels = map(
        sorted, MatmulLoops.of(plain_dims(view.maps[0]), plain_dims(view.maps[1]), others)
    )
    channels = [loop for loop in channels if loop in view.reductions]
    return _parameters(
        batch, image, filters, taps, channels, depth, map(steps.__getitem__, image), map(steps.__getitem__, taps)
    )
