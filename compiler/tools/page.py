"""The page of an explanation: works out the geometry of its figures and the changes of each step."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from math import ceil, floor, log10
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gemmc.compiler.tools.bottleneck import Roofline
from gemmc.compiler.tools.findings import COLUMNS, Findings
from gemmc.compiler.tools.nest import dimensions
from gemmc.compiler.tools.stages import Stage
from gemmc.compiler.tools.tiles import Tiling, last_tiling
from gemmc.passes.lowering.gpu.shared_tile import PATTERN_BYTES, ROW_BYTES, UNIT

_SIDE, _LEAST_SIDE = 340, 28
_PLOT = 520, 240
_MOST_LINES = 300


def render(explanation: Findings) -> str:
    loader, roof = PackageLoader(__package__, "."), explanation.roofline
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(
        it=explanation,
        columns=COLUMNS,
        figures=list(_figures(explanation)),
        plot=_plot(roof) if roof and roof.operations else None,
        swizzle=_swizzle(explanation.swizzle),
        steps=[(after, _changes(before, after)) for before, after in pairwise(explanation.stages)],
    )


def _figures(explanation: Findings) -> Iterator[dict[str, Any]]:
    """The tiles of the user's schedule, then those that the automatic one makes, each before it is vectorized."""
    name, drawn = explanation.function, None
    stages = [stage for stage in explanation.stages if stage.step]
    for title, own in (("Your schedule", True), ("With the automatic schedule", False)):
        functions = [stage.function(name) for stage in stages if bool(stage.place) == own]
        if tiling := last_tiling(functions, explanation.inputs):
            visits = [[(box.starts, box.ends) for box in visit] for visit in tiling.visits]
            if visits != drawn and (len(visits) > 1 or explanation.roofline):
                yield {"title": title, "coarse": tiling.is_coarse, "count": len(visits), "panels": _panels(tiling)}
            drawn = visits


def _matrix(numbers: Sequence[int], padding: int) -> tuple[int, int]:
    return (padding, padding, *numbers)[-2], (padding, *numbers)[-1]


def _panels(tiling: Tiling) -> list[dict[str, Any]]:
    scale = _SIDE / max(size for shape in tiling.shapes for size in _matrix(shape, 1))
    panels = []
    for at, (letter, array, shape) in enumerate(zip("ABC", tiling.arrays, tiling.shapes, strict=True)):
        height, width = (max(_LEAST_SIDE, size * scale) for size in _matrix(shape, 1))
        down, across = height / _matrix(shape, 1)[0], width / _matrix(shape, 1)[1]
        tiles: dict[tuple[int, ...], dict[str, Any]] = {}
        order = []
        for number, box in enumerate(visit[at] for visit in tiling.visits):
            (top, left), (rows, columns) = _matrix(box.starts, 0), _matrix(box.sizes, 1)
            place = {"x": left * across, "y": top * down, "width": columns * across, "height": rows * down}
            tile = {key: round(value, 2) for key, value in place.items()}
            tile |= {"first": number + 1, "at": len(tiles)}
            order.append(tiles.setdefault((top, left, rows, columns), {**tile, "size": dimensions(box.sizes)})["at"])
        caption = f"{dimensions(shape)}{f', %{array.name_hint}' if array.name_hint else ''}"
        sides = {"width": round(width), "height": round(height)}
        panels.append({"letter": letter, "caption": caption, "tiles": [*tiles.values()], "order": order, **sides})
    return panels


def _plot(roof: Roofline) -> dict[str, Any]:
    """Logarithmic axes, in whole decades."""
    peak, bandwidth = roof.peak / 1e9, roof.bandwidth / 1e9
    speed = roof.seconds and roof.operations / roof.seconds / 1e9
    left, right = floor(log10(min(roof.intensity, roof.ridge) / 3)), ceil(log10(max(roof.intensity, roof.ridge) * 3))
    bottom, top = floor(log10(min(bandwidth * 10**left, speed or peak))), ceil(log10(max(peak, speed or 0) * 1.5))

    def x(intensity: float) -> float:
        return round(_PLOT[0] * (log10(intensity) - left) / (right - left), 1)

    def y(gflops: float) -> float:
        return round(_PLOT[1] * (top - log10(gflops)) / (top - bottom), 1)

    return {
        "size": _PLOT,
        "xs": [(x(10**power), f"{10**power:g}") for power in range(left, right + 1)],
        "ys": [(y(10**power), f"{10**power:g}") for power in range(bottom, top + 1)],
        "roof": [(0, y(bandwidth * 10**left)), (x(roof.ridge), y(peak)), (_PLOT[0], y(peak))],
        "at": x(roof.intensity),
        "measured": speed and y(speed),
        **{"peak": peak, "bandwidth": bandwidth, "speed": speed},
    }


def _swizzle(row_bytes: int) -> list[list[int]]:
    """For each place in each row of the pattern, which of the row's units lies there."""
    units, rows = row_bytes // UNIT, range(PATTERN_BYTES // ROW_BYTES if row_bytes else 0)
    return [[place ^ (row * row_bytes // ROW_BYTES % units) for place in range(units)] for row in rows]


def _changes(before: Stage, after: Stage) -> list[tuple[str, str]]:
    """Each line with its kind. Lines that differ only in names and indentation count as the same."""
    old, new = before.text.splitlines(), after.text.splitlines()
    keys = [[re.sub(r"%[\w$.-]+", "%", line.strip()) for line in lines] for lines in (old, new)]
    lines: list[tuple[str, str]] = []
    for group in SequenceMatcher(None, *(keys if keys[0] != keys[1] else (old, new))).get_grouped_opcodes(2):
        lines += [("gap", "...")] if lines else []
        for tag, old_start, old_end, new_start, new_end in group:
            lines += [("removed", line) for line in old[old_start:old_end] if tag != "equal"]
            lines += [("kept" if tag == "equal" else "added", line) for line in new[new_start:new_end]]
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], ("gap", f"... and {more} more lines")] if more > 0 else lines
