"""Whole programs give what the interpreter gives for them as written."""

from random import Random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from random_networks import Network

import gemmc
from gemmc.dialects import parse, to_text
from gemmc.errors import Source
from gemmc.passes.registry import pass_class

PASSES = ["resolve-sizes", "expand-powers", "simplify-graph", "move-factors", "choose-layouts", "outline-kernels"]
SEEDS = st.integers(0, 2**32)


def check(function, arrays, network):
    expected = gemmc.compile(network.text(), "interp")["f"](*network.arguments.values())
    for got, want in zip(
        *(each if type(each) is tuple else [each] for each in (function(*arrays), expected)), strict=True
    ):
        np.testing.assert_allclose(got, want, atol=2e-4 * max(1e-2, abs(want).max()), rtol=0)


@settings(max_examples=settings().max_examples // 2, deadline=None)
@given(SEEDS)
def test_the_graph_passes_keep_the_result(seed):
    module = parse(Source((network := Network(Random(seed))).text()))
    for name in PASSES:
        pass_class(name)().run(module)
    check(gemmc.compile(to_text(module), "interp")["f"], network.arguments.values(), network)


@settings(max_examples=settings().max_examples // 4, deadline=None)
@given(SEEDS)
def test_compiled_networks(seed):
    network = Network(rng := Random(seed))
    function, arrays = gemmc.compile(network.text(), threads=rng.choice([1, 3]))["f"], [*network.arguments.values()]
    bound = {at: arrays[at] for at in network.weights if rng.random() < 0.5}
    check(function.bind(bound), [array for at, array in enumerate(arrays) if at not in bound], network)
