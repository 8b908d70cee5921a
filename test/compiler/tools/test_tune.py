"""`gemmc tune`. The timings are made up, so that no test depends on the clock."""

import os
import signal
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from command import EXAMPLES

import gemmc
from gemmc.compiler.tools import cpu_tuner, search, tuning
from gemmc.compiler.tools.isolation import Crashed, isolated
from gemmc.compiler.tools.space import Space
from gemmc.dialects import parse
from gemmc.errors import Source
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.schedule.cpu.model import choose_plan
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.target import select


def product(m, n, k):
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


SMALL = product(7, 19, 5)


def stop_after(candidates):
    def progress(tried, speedup):
        if tried == candidates:
            raise KeyboardInterrupt

    return progress


def timings(monkeypatch, ratios):
    monkeypatch.setattr(tuning.Tuner, "ratios", lambda *_: ratios)
    confirm = tuning.Tuner.confirm
    monkeypatch.setattr(tuning.Tuner, "confirm", lambda self, end: confirm(self, end + 600))


def space_of(text):
    (group,) = find_groups(parse(Source(text)))
    problem = Problem(group, select("avx512", 2))
    return problem, Space(problem, problem.sizes)


def test_ctrl_c_keeps_a_winner_that_suits_every_size(monkeypatch):
    timings(monkeypatch, [0.5] * 5)
    result = gemmc.tune(EXAMPLES / "matmul.mlir", ["40x9xf32", "9x7xf32"], seconds=600, progress=stop_after(1))
    assert (result.interrupted, result.speedup, len(result.plans), result.outcomes) == (True, 2, 1, Counter(timed=1))
    tuned = gemmc.compile(result.text)["matmul"]
    for m, n, k in (40, 7, 9), (3, 100, 11), (0, 5, 2), (2, 3, 0), (33, 2, 70), (50, 130, 140):
        a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n)))
        np.testing.assert_array_equal(tuned(a, b), a @ b)


def test_a_win_within_the_noise_keeps_the_default(monkeypatch, cli):
    timings(monkeypatch, [0.8, 0.9, 0.9, 1.1, 1.2])
    result = gemmc.tune(SMALL, seconds=600, progress=stop_after(1))
    assert (result.speedup, result.plans) == (1, [])
    assert result.text.strip() == cli("opt", "--print-schedule", stdin=SMALL).out.strip()


def test_candidates_that_fail_are_dropped(monkeypatch, capfd):
    timings(monkeypatch, [0.5] * 5)
    rounds, wrong = count(), SMALL.replace("return %r", "return %c")
    faults = [
        lambda: gemmc.compile(wrong),
        lambda: os.kill(os.getpid(), signal.SIGSEGV),
        lambda: gemmc.compile("refused"),
        signal.pause,
    ]

    def next_fault(*_):
        if (at := next(rounds)) == len(faults):
            raise KeyboardInterrupt
        monkeypatch.setattr(cpu_tuner, "compile", lambda *_, **__: faults[at]())
        monkeypatch.setattr(tuning, "PATIENCE", 0.1 if faults[at] is signal.pause else 100)

    next_fault()
    result = gemmc.tune(SMALL, seconds=600, progress=next_fault)
    assert (result.outcomes, result.plans) == (Counter(wrong=1, crashed=1, refused=1, hung=1), [])
    assert "Segmentation fault" in capfd.readouterr().err


def test_a_child_changes_nothing_in_its_parent(tmp_path):
    values = [1]
    assert isolated(values.pop, 60, str(tmp_path)) == 1 and values == [1]
    with pytest.raises(Crashed):
        isolated(os.abort, 60, str(tmp_path))


@pytest.mark.parametrize("shape", [(70, 90, 50), (1, 5000, 3000), (900, 7, 900), (2000, 2000, 2000), ("?", 64, "?")])
def test_the_search_starts_from_the_models_plan_and_never_repeats(shape):
    problem, space = space_of(product(*shape))
    plans, walk = [space.plan(space.default)], search.Search({0: space}, {0: 1})
    assert plans == [choose_plan(problem)]
    for _ in range(30):
        plans.append(walk.propose()[0])
        walk.record(1.1)
    assert len(set(plans)) == len(plans)


def test_the_search_combines_steps_that_help():
    _, space = space_of(product(200, 200, 200))
    default, walk, ratios = space.plan(space.default), search.Search({0: space}, {0: 1}), []
    goal = replace(default, unroll=4, order=default.order[::-1])
    for _ in range(40):
        plan = walk.propose()[0]
        ratios.append(1 - 0.2 * (plan.unroll == goal.unroll) - 0.2 * (plan.order == goal.order))
        walk.record(ratios[-1])
    assert min(ratios) == pytest.approx(0.6)


def test_no_time_gives_the_default_and_a_scheduled_module_is_refused(cli):
    status, out, err = cli("tune", "-", "--seconds=1e-9", stdin=SMALL)
    assert status == 0 and "transform.named_sequence" in out and "no time for any" in err
    status, _, err = cli("tune", "-", stdin=out)
    assert status == 1 and "nothing to tune" in err
    assert "positive number of seconds" in cli("tune", "-", "--seconds=nan", stdin=SMALL).err
