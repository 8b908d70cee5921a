"""How long `gemmc opt --tile` takes: against xdsl-opt with no pass, and on ten times as many functions."""

from __future__ import annotations

import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

SCRIPTS = Path(sysconfig.get_path("scripts"))
MATMUL = """func.func @f{number}(%a: {type}, %b: {type}, %c: {type}) -> {type} {{
  %r = linalg.matmul ins(%a, %b : {type}, {type}) outs(%c : {type}) -> {type}
  return %r : {type}
}}
"""


def best_times(commands: Sequence[Sequence[str | Path]], rounds: int) -> list[float]:
    """The commands take turns, so that a busy spell slows all of them."""

    def seconds(command: Sequence[str | Path]) -> float:
        start = perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return perf_counter() - start

    rows = [[seconds(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*rows, strict=True)]


def main() -> None:
    with TemporaryDirectory() as folder:
        files = {count: Path(folder, f"{count}.mlir") for count in (1, 100, 1000)}
        for count, file in files.items():
            file.write_text("".join(MATMUL.format(number=n, type="tensor<1000x1000xf32>") for n in range(count)))
        for flag in ("--tile", "--tile=32,32,32"):
            tile: list[str | Path] = [SCRIPTS / "gemmc", "opt", flag]
            stock, one = best_times([[SCRIPTS / "xdsl-opt", files[1]], [*tile, files[1]]], 7)
            print(f"{flag}: one matmul {one:.2f} s, xdsl-opt {stock:.2f} s, ratio {one / stock:.2f} (goal: 1.3)")
            few, many = best_times([[*tile, files[100]], [*tile, files[1000]]], 2)
            print(f"{flag}: 100 functions {few:.2f} s, 1000 {many:.2f} s, ratio {many / few:.1f} (goal: 12)")


if __name__ == "__main__":
    main()
