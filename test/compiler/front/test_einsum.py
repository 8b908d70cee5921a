"""`gemmc.einsum`, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmc

LAYOUTS = [
    lambda x: x,
    lambda x: x.T.copy().T,
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: x[::-1].copy()[::-1],
    lambda x: x.astype(x.dtype.newbyteorder()),
]


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def same(got, want):
    assert type(got) is type(want)
    np.testing.assert_array_equal(got, want, strict=True)


@st.composite
def calls(draw):
    sizes = {
        letter: draw(st.sampled_from([3, 1, 2, 5, 9, 19, 0][: draw(st.sampled_from([6, 6, 7]))])) for letter in "abcZ."
    }
    dtype, terms, operands = draw(st.sampled_from(["f4", "f8", "i4", "u1", "?"])), [], []
    for _ in range(draw(st.sampled_from([2, 2, 1, 3, 4]))):
        term = draw(st.lists(st.sampled_from("abcZ"), max_size=3))
        term.insert(draw(st.integers(0, len(term))), draw(st.sampled_from(["", "", "."])))
        own = sizes | dict.fromkeys(draw(st.sampled_from(["", "", "a", "."])), 1)
        operand = whole(*(own[letter] for letter in "".join(term)), dtype=dtype)
        operands.append(draw(st.sampled_from(LAYOUTS))(operand) if operand.ndim else operand)
        terms.append("".join(term))
    used = draw(st.permutations(sorted(set("".join(terms)))))
    result = "->" + "".join(letter for letter in used if letter == "." or draw(st.booleans()))
    return (",".join(terms) + draw(st.sampled_from([result, ""]))).replace(".", "..."), operands


def check(text, operands, backend):
    native = [operand.astype(operand.dtype.newbyteorder("=")) for operand in operands]
    want = np.array(np.einsum(text, *native))[()]
    for _ in range(2):  # The second call follows the plan of the first.
        same(gemmc.einsum(text, *operands, backend=backend), want)
        for out in (np.ones(np.shape(want), want.dtype), np.ones(np.shape(want), want.dtype, "F")):
            assert gemmc.einsum(text, *operands, out=out, backend=backend) is out
            same(out[()], want)


@settings(max_examples=settings().max_examples * 4)
@given(calls())
def test_random_subscripts_on_the_interpreter(call):
    check(*call, "interp")


@given(calls())
def test_random_subscripts_as_c(call):
    check(*call, "c")


def test_lists_of_numbers_and_a_type_to_compute_in():
    a, b = whole(2, 5, 7, dtype=np.int8) * 40, whole(7, 3, dtype=np.int8)
    same(
        gemmc.einsum(a, [..., 0, 27], b, [27, 1], [1, ..., 0], dtype="i4"),
        np.einsum("...ij,jk->k...i", a, b, dtype="i4"),
    )
    same(gemmc.einsum([[1, 2], [3, 4]], [0, 0]), np.int64(5))


def test_out_may_be_an_operand():
    for _ in range(2):
        x = whole(9, 9)
        want = x @ x.T
        gemmc.einsum("ik,jk->ij", x, x, out=np.empty_like(x))
        same(gemmc.einsum("ik,jk->ij", x, x, out=x), want)


def test_a_chain_is_contracted_in_a_cheap_order():
    column, row = np.ones((300_000, 1)), np.ones((1, 300_000))
    assert gemmc.einsum("ij,jk,kl->il", column, row, column)[0, 0] == 300_000


@pytest.mark.parametrize(
    ("text", "shapes", "message"),
    [
        ("ij,jk", [(2, 3)], "for 2 operand"),
        ("ij", [(2, 3, 4)], "operand 0 has 3 dimension"),
        ("i.j", [(2, 3)], "cannot read"),
        ("ij,jk", [(2, 3), (4, 5)], "j is 4 in operand 1, but also 3"),
        ("ii", [(1, 3)], "i is 1 in operand 0, but also 3"),
        ("ij->ii", [(2, 3)], "has i twice"),
        ("ij->k", [(2, 3)], "but no operand has"),
        ("...j->j", [(2, 3)], "needs ..."),
    ],
)
def test_what_numpy_refuses_is_refused(text, shapes, message):
    operands = [whole(*shape) for shape in shapes]
    with pytest.raises(ValueError):
        np.einsum(text, *operands)
    with pytest.raises(gemmc.Error, match=message) as refusal:
        gemmc.einsum(text, *operands)
    assert isinstance(refusal.value, ValueError)


def test_a_repeated_call_copies_large_operands_in_parts():
    for _ in range(2):
        a, b = whole(3, 131, 19, 12)[::-1], whole(12, 37, 131).swapaxes(1, 2)
        np.testing.assert_array_equal(gemmc.einsum("abcd,dbe->aec", a, b), np.einsum("abcd,dbe->aec", a, b))


@pytest.mark.parametrize(("subscripts", "shape", "step"), [("ij,ji->", (1203, 7), 1), ("bij,bji->b", (3, 37, 18), 2)])
def test_factors_that_lie_along_different_sums(subscripts, shape, step):
    a = whole(*shape)[..., ::step]
    b = whole(*a.swapaxes(-1, -2).shape)
    same(gemmc.einsum(subscripts, a, b), np.einsum(subscripts, a, b))


def test_a_batch_whose_entries_are_adjacent():
    a, b = whole(2, 37, 3, 43).swapaxes(2, 3), whole(2, 130, 3, 43).swapaxes(2, 3)
    same(gemmc.einsum("bqhd,bkhd->bhqk", a, b), np.einsum("bqhd,bkhd->bhqk", a, b))


@pytest.mark.parametrize("subscripts", [np.str_("ij,j"), b"ij,j"], ids=repr)
def test_subscripts_may_be_any_text_that_numpy_takes(subscripts):
    a, b = np.arange(6.0).reshape(2, 3), np.arange(3.0)
    np.testing.assert_array_equal(gemmc.einsum(subscripts, a, b, backend="interp"), np.einsum(subscripts, a, b))


def test_registers_do_not_run_along_two_heads_when_there_are_full_rows():
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, (5, rows, 3, 2)).astype("f4").swapaxes(2, 3) for rows in (19, 33))
    got = gemmc.einsum("bqhd,bkhd->bhqk", a, b)
    np.testing.assert_array_equal(got, np.einsum("bqhd,bkhd->bhqk", a, b))
    assert got.itemsize in got.strides[2:]
