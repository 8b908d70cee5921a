"""The registry finds each pass and each step, and imports none unasked."""

import subprocess
import sys

from gemmc.dialects.transform import FORMS
from gemmc.passes.base import Pass
from gemmc.passes.registry import PASSES, STEP_MODULES, load_step, pass_class
from gemmc.passes.transform_dialect.state import STEPS


def test_each_pass_is_listed_under_its_flag():
    assert [pass_class(flag).name for flag in PASSES] == [f"gemmc-{flag}" for flag in PASSES]
    declared = {kind for kind in Pass.__subclasses__() if kind.__module__.startswith("gemmc.")}
    assert declared == set(map(pass_class, PASSES))


def test_each_step_that_is_read_can_run_and_is_where_the_registry_says():
    for name in (name for name in FORMS if not name.startswith("apply_patterns.") and not name.endswith(".yield")):
        load_step(f"transform.{name}")
        module = STEP_MODULES.get(name, "transform_dialect.control")
        assert STEPS[f"transform.{name}"].run.__module__ == f"gemmc.passes.{module}"


def test_a_pass_loads_no_other():
    code = "import sys; from gemmc.passes import TilePass; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gemmc.passes.transforms.tile" in loaded
    assert not [name for name in loaded if name.endswith(("vectorize", "bufferize", "schedule", "canonicalize"))]
