"""The `xdsl.universe` entry point, through which stock xdsl-opt finds each pass as `gemmc-NAME`."""

from __future__ import annotations

from functools import partial

from xdsl.universe import Universe

from gemmc.passes.registry import PASSES, pass_class

UNIVERSE = Universe(all_passes={f"gemmc-{flag}": partial(pass_class, flag) for flag in PASSES})
