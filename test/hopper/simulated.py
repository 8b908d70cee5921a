"""Runs the files in kernels/ in the simulator. A site is a line of the file."""

from pathlib import Path

import numpy as np

from gemmc.errors import Place
from gemmc.runtime.cuda.headers import header
from gemmc.runtime.cuda.simulator import Simulator

KERNELS = Path(__file__).parent / "kernels"


def source(name: str, before: str = "", after: str = "") -> str:
    parts = header("primitives.cuh"), header("host.cuh"), before, "#define HERE __LINE__\n#line 1"
    return "\n".join((*parts, (KERNELS / name).read_text(), after))


def simulator(name: str, text: str, **options: object) -> Simulator:
    lines = (KERNELS / name).read_text().count("\n")
    return Simulator(text, [Place(name, line, 1) for line in range(lines + 1)], **options)


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy on a multiple of 256 bytes, where a device would put it."""
    room = np.empty(array.nbytes + 256, np.uint8)
    copy = room[-room.ctypes.data % 256 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run(sim: Simulator, kernel: str, threads: int, *arguments: object, shared=0, grid=(), cluster=()) -> None:
    """An argument is an array to use in place, an int, or a tensor map."""
    words = [
        np.int64(value.ctypes.data if isinstance(value, np.ndarray) else value).tobytes()
        if not isinstance(value, bytes)
        else value
        for value in arguments
    ]
    with sim.lending(*(value for value in arguments if isinstance(value, np.ndarray))):
        sim.launch(kernel, grid, [threads], cluster, shared, words)
