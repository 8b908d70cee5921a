"""The automatic schedule on random graphs of ops, whose values may feed several others, against the interpreter."""

import dataclasses
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from random_graphs import Graph

import gemmc
from gemmc import target


def check(rng):
    graph, numbers = Graph(rng), np.random.default_rng(0)
    text, bound = graph.text(), rng.sample(range(9), rng.choice([0, 0, 3]))
    arrays = [numbers.integers(-9, 9, [graph.sizes[side] for side in own], "i4") for own in graph.arguments.values()]
    cpu = dataclasses.replace(target.select(threads=2), l1_bytes=1024, l2_bytes=rng.choice([8192, 1 << 20]))
    cpu = dataclasses.replace(cpu, costs=target.CpuCosts(thread_cycles=50))
    with mock.patch.object(target, "select", lambda **_: cpu):
        function = gemmc.compile(text)["f"].bind({at: arrays[at] for at in bound})
    found = function(*(array for at, array in enumerate(arrays) if at not in bound))
    for ours, theirs in zip(found, gemmc.compile(text, "interp")["f"](*arrays), strict=True):
        np.testing.assert_array_equal(ours, theirs, text)


@given(st.randoms(use_true_random=False))
def test_a_graph_keeps_its_results(rng):
    check(rng)
