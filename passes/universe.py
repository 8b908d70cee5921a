"""The `xdsl.universe` entry point, through which stock xdsl-opt finds each pass as `gemmc-NAME`."""

from __future__ import annotations

from functools import partial

from xdsl.universe import Universe

from gemmc.passes.catalog import PASSES

UNIVERSE = Universe(all_passes={kind.name: partial(PASSES.__getitem__, name) for name, kind in PASSES.items()})
