"""The automatic schedule on random contractions. Tiny caches make small problems take every kind of plan."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmc
from gemmc import target
from gemmc.compiler.backends.c.build import emit_c
from gemmc.compiler.pipeline import lower
from gemmc.dialects import parse, to_text
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.schedule.cpu import print_schedule, schedule
from gemmc.runtime.dtypes import dtype

FORMS = [
    *("mk,kn->mn", "mk,kn->mn", "mk,nk->mn", "km,kn->mn", "km,nk->mn", "mk,kn->nm", "kn,mk->mn"),
    *("bmk,bkn->bmn", "bmk,kn->bmn", "mkb,knb->mnb", "mjk,knj->mn", "mk,k->m", "k,kn->n", "km,k->m", "k,k->"),
]
TYPES = [
    *(("f32", "f32"), ("f32", "f32"), ("f64", "f64"), ("f16", "f32"), ("bf16", "f32"), ("f32", "f64")),
    *(("i8", "i32"), ("i8", "i32"), ("i16", "i32"), ("i32", "i32"), ("i64", "i64")),
]
RUNNABLE = [cpu for cpu in target.CPUS.values() if target.runs_here(cpu)]


@dataclasses.dataclass
class Case:
    form: str
    types: tuple
    sizes: dict
    dynamic: str = ""
    fill: bool = False
    relu: bool = False
    memrefs: bool = False
    static_operand: int | None = None
    """The operand whose type gives all its sizes, although others leave some open."""

    @property
    def loops(self):
        return self.form.replace("->", ",").split(",")

    def size(self, loop, operand):
        return "?" if loop in self.dynamic and operand != self.static_operand else str(self.sizes[loop])

    @property
    def free(self):
        """The loops whose size a call may choose."""
        return set(self.dynamic) - set("" if self.static_operand is None else self.loops[self.static_operand])

    def text(self):
        (narrow, wide), (*_, kept) = self.types, self.loops
        loops, kind = list(dict.fromkeys("".join(self.loops))), "memref" if self.memrefs else "tensor"
        a, b, c = (
            f"{kind}<{''.join(self.size(x, at) + 'x' for x in used)}{element}>"
            for at, (used, element) in enumerate(zip(self.loops, (narrow, narrow, wide), strict=True))
        )
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(used)})>" for used in self.loops)
        same = f"affine_map<({', '.join(kept)}) -> ({', '.join(kept)})>"
        steps = [f"linalg.fill ins(%one : {wide}) outs(OUT : {c})"] * self.fill
        steps.append(f"linalg.contract indexing_maps = [{maps}] ins(%a, %b : {a}, {b}) outs(OUT : {c})")
        parallel = ", ".join(['"parallel"'] * len(kept))
        steps += [
            f"linalg.generic {{indexing_maps = [{same}, {same}], iterator_types = [{parallel}]}}"
            f" ins(OUT : {c}) outs(%c : {c}) {{\n^bb0(%x: {wide}, %unused: {wide}):\n"
            f"%y = arith.{'maximumf' if 'f' in wide else 'maxsi'} %x, %one : {wide}\nlinalg.yield %y : {wide}\n}}"
        ] * self.relu
        lines, last = [f"%one = arith.constant {'1.0' if 'f' in wide else 1} : {wide}"], "%c"
        for at, step in enumerate(steps):
            step = step.replace("OUT", last)
            lines.append(step if self.memrefs else f"{(last := f'%r{at}')} = {step} -> {c}")
        lines.append("return" if self.memrefs else f"return {last} : {c}")
        result = "" if self.memrefs else f"-> {c}"
        return f"func.func @f(%a: {a}, %b: {b}, %c: {c}) {result} {{\n" + "\n".join(lines) + "\n}\n"

    def check(self, function, sizes, bound=()):
        rng, (narrow, wide) = np.random.default_rng(0), self.types
        limit = 128 if narrow in ("i8", "i16") else 5
        a, b, c = (
            np.array(rng.integers(-limit, limit, [sizes[x] for x in used])).astype(dtype(element))
            for used, element in zip(self.loops, (narrow, narrow, wide), strict=True)
        )
        want = np.einsum(self.form, a.astype(np.int64), b.astype(np.int64)) + (1 if self.fill else c)
        want = np.maximum(want, 1) if self.relu else want
        arguments = [a, b, c]
        result = function.bind({at: arguments[at] for at in bound})(
            *(x for at, x in enumerate(arguments) if at not in bound)
        )
        np.testing.assert_array_equal(c if self.memrefs else result, want)


def sizes_for(form):
    long = st.one_of(st.integers(1, 20), st.integers(20, 150))
    return st.fixed_dictionaries({x: long if x in "mnk" else st.integers(1, 5) for x in form if x.isalpha()})


@st.composite
def cases(draw):
    form = draw(st.sampled_from(FORMS))
    dynamic = draw(st.sampled_from(["", "", "", "m", "n", "k", "nk", "b", "bmnjk"]))
    flags = draw(st.tuples(st.booleans(), st.booleans(), st.sampled_from([False, False, False, True])))
    return Case(
        form,
        draw(st.sampled_from(TYPES)),
        draw(sizes_for(form)),
        dynamic,
        *flags,
        draw(st.sampled_from([None, None, 0, 1, 2])),
    )


targets = st.builds(
    dataclasses.replace,
    st.sampled_from(RUNNABLE),
    l1_bytes=st.sampled_from([1024, 32768]),
    l2_bytes=st.sampled_from([8192, 32768, 1 << 20]),
    pairs_rows=st.booleans(),
    costs=st.just(target.CpuCosts(thread_cycles=50)),
    threads=st.integers(1, 3),
)


@given(cases(), targets, st.sampled_from([(), (), (0,), (1,)]), st.data())
def test_every_plan_gives_the_exact_result(case, cpu, bound, data):
    with mock.patch.object(target, "select", lambda **_: cpu):
        function = gemmc.compile(case.text())["f"]
        case.check(function, case.sizes, bound)
        for _ in range(6 if case.free else 0):
            other = {
                x: size * data.draw(st.integers(0, 8).map(bool)) for x, size in data.draw(sizes_for(case.form)).items()
            }
            case.check(function, case.sizes | {x: other[x] for x in other if x in case.free})


SAMPLES = {
    "blocked": Case("mk,kn->mn", ("f32", "f32"), {"m": 50, "n": 131, "k": 77}, fill=True, relu=True),
    "thin": Case("mk,kn->mn", ("f32", "f32"), {"m": 45, "n": 3, "k": 150}),
    "transposed": Case("km,kn->mn", ("f32", "f32"), {"m": 70, "n": 3, "k": 150}, fill=True, relu=True),
    "one row": Case("mk,kn->mn", ("f32", "f32"), {"m": 1, "n": 1024, "k": 258}, fill=True, relu=True),
    "tall": Case("mk,kn->mn", ("f32", "f32"), {"m": 701, "n": 21, "k": 97}, fill=True),
    "bytes": Case("mk,kn->mn", ("i8", "i32"), {"m": 29, "n": 70, "k": 35}, fill=True),
    "dynamic": Case("mk,kn->mn", ("f16", "f32"), {"m": 9, "n": 21, "k": 13}, "mnk", relu=True),
}
SMALL_CACHES = dataclasses.replace(
    target.CPUS["avx512vnni"], l1_bytes=1024, l2_bytes=32768, threads=2, costs=target.CpuCosts(thread_cycles=50)
)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_printed_schedule_replays_to_the_same_kernel(name):
    module = parse(SAMPLES[name].text())
    plain = to_text(module)
    print_schedule(module, SMALL_CACHES)
    assert "transform.structured.vectorize" in (scheduled := to_text(module))
    assert emit_c(Source(scheduled), SMALL_CACHES).text == emit_c(Source(plain), SMALL_CACHES).text


@pytest.mark.parametrize("name", SAMPLES)
def test_the_scheduled_ir_has_the_same_result_in_the_interpreter(name):
    case = SAMPLES[name]
    schedule(module := parse(case.text()), SMALL_CACHES)
    assert "linalg." not in to_text(module)
    case.check(gemmc.compile(module, "interp")["f"], case.sizes)


def test_no_version_of_a_dynamic_product_has_scratch_beyond_the_cache():
    cpu = dataclasses.replace(target.CPUS["avx512vnni"], threads=2)
    lower(module := parse(Case("mk,kn->mn", ("f32", "f32"), dict.fromkeys("mnk", 9), "mnk", fill=True).text()), cpu)
    shapes = [ir.shape(op.results[0]) for op in ir.walk(module, "memref.alloc") if not op.operands]
    assert 0 < 4 * max(map(np.prod, shapes)) <= cpu.l2_bytes


@pytest.mark.parametrize("types", [("f32", "f32"), ("bf16", "f32"), ("i8", "i32")], ids=str)
@pytest.mark.parametrize("form", ["mk,kn->mn", "km,nk->mn"])
def test_scratch_is_a_few_cache_blocks_however_large_the_matrices(form, types):
    cpu = dataclasses.replace(target.CPUS["avx512vnni"], threads=4)
    case = Case(form, types, dict.fromkeys("mnk", 30_000), fill=True, relu=True)
    lower(module := parse(case.text()), cpu)
    sizes = [
        np.prod(ir.shape(op.results[0])) * ir.element_bytes(op.results[0]) for op in ir.walk(module, "memref.alloc")
    ]
    result, *scratch = sorted(sizes, reverse=True)
    assert result == 4 * 30_000**2 and 0 < sum(scratch) <= 4 * cpu.l2_bytes


def batch_text(entries, m, n, k, element):
    a, b, c = (f"tensor<{entries}x{rows}x{columns}x{element}>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.batch_matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


@pytest.mark.parametrize(("side", "is_flat"), [(3, True), (8, False)])
def test_only_tiny_matrices_share_registers(cli, side, is_flat):
    printed = cli("opt", "--print-schedule=cpu=avx512", stdin=batch_text(1001, side, side, side, "f32")).out
    assert ("gemmc.flat" in printed) == is_flat


@pytest.mark.parametrize("entries", [1001, "?"])
@pytest.mark.parametrize(("m", "n", "k", "element"), [(2, 2, 2, "f64"), (3, 3, 3, "f32"), (4, 1, 3, "i32")])
def test_tiny_matrices_in_a_batch_that_no_tile_divides(entries, m, n, k, element):
    function = gemmc.compile(batch_text(entries, m, n, k, element), threads=2)["f"]
    for count in (1001, 0, 1, 50_003) if entries == "?" else (entries,):
        shapes = (count, m, k), (count, k, n), (count, m, n)
        a, b, c = (
            np.random.default_rng(at).integers(-9, 9, shape).astype(dtype(element)) for at, shape in enumerate(shapes)
        )
        np.testing.assert_array_equal(function(a, b, c), a @ b + c)


def test_threads_share_a_long_sum_of_unknown_length(cli):
    text = batch_text("?", "?", "?", "?", "f32")
    for threads in (1, 3):
        printed = cli("opt", f"--print-schedule=threads={threads}", stdin=text).out
        assert ("tile_reduction_using_forall" in printed) == (threads > 1)
    a, b, c = (
        np.random.default_rng(0).integers(-3, 4, shape).astype("f4")
        for shape in ((2, 5, 20_003), (2, 20_003, 7), (2, 5, 7))
    )
    np.testing.assert_array_equal(gemmc.compile(text, threads=3)["f"](a, b, c), a @ b + c)


def test_dot_products_of_a_single_step_multiply_whole_vectors():
    rows, sums = "tensor<37x16xf32>", "tensor<37xf32>"
    maps = "affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>"
    text = f"""func.func @f(%a: {rows}, %b: {rows}, %c: {sums}) -> {sums} {{
      %r = linalg.contract indexing_maps = [{maps}] ins(%a, %b : {rows}, {rows}) outs(%c : {sums}) -> {sums}
      return %r : {sums}
    }}"""
    schedule(module := parse(Source.of(text)), target.select("avx512", 1))
    assert ir.walk(module, "vector.fma")
    assert not ir.walk(module, "vector.contract")
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 37, 16)).astype("f4")
    np.testing.assert_array_equal(gemmc.compile(text)["f"](a, b, np.ones(37, "f4")), (a * b).sum(1) + 1)
