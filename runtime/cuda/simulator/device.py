"""The simulator, as the device that a kernel runs on."""

from __future__ import annotations

import ctypes

from gemmc.runtime.cuda.simulator import Simulator


class OnSimulator:
    """It is its own one queue, on which everything is done by the time that it returns."""

    number = 0

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.allocate, self.release, self.copy = simulator.allocate, simulator.release, simulator.copy

    def queue(self, number: int | None = None, stream: int = 0) -> OnSimulator:
        return self

    def __enter__(self) -> OnSimulator:
        return self

    def __exit__(self, *_: object) -> None:
        """It has no context to leave."""

    def synchronize(self) -> None:
        """There is nothing to wait for."""

    synchronize_all = synchronize

    def run(self, symbol: str, frame: object) -> tuple[int, int]:
        code = ctypes.c_int()
        return self.simulator.call(symbol, frame, None, ctypes.byref(code)), code.value

    def explain(self, code: int) -> str:
        return "ran out of memory" if code == 2 else f"failed with CUDA's error {code}"
