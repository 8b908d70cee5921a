"""Builds kernels with NVRTC, which needs neither a driver nor CUDA's headers."""

from __future__ import annotations

import re
from typing import NamedTuple

from gemmc.errors import Error
from gemmc.runtime.cuda.card.bindings import NO_CARD, binding, call

_OPTIONS = ("--std=c++17", "--device-int128", "--ptxas-options=-v", "--diag-suppress=177,550")


class Built(NamedTuple):
    cubin: bytes
    log: str
    """With ptxas's account of each kernel's registers and spills."""

    def registers(self, kernel: str) -> tuple[int, int]:
        """How many a thread has, and the bytes that it spills."""
        found = re.search(rf"entry function '{kernel}'.*?(\d+) bytes spill stores.*?Used (\d+) reg", self.log, re.S)
        assert found is not None
        return int(found[2]), int(found[1])


def version() -> tuple[int, int]:
    try:
        _, major, minor = binding("nvrtc").nvrtcVersion()
    except (RuntimeError, OSError):
        raise Error(f"a GPU needs NVRTC, so install gemmc[cuda]; {NO_CARD}") from None
    return major, minor


def build(text: str, machine: str) -> Built:
    """`machine` is a real architecture, such as sm_90a or sm_86."""
    version()
    nvrtc = binding("nvrtc")
    options = [option.encode() for option in (f"--gpu-architecture={machine}", *_OPTIONS)]
    program = call(nvrtc.nvrtcCreateProgram, text.encode(), b"kernels.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        call(nvrtc.nvrtcGetProgramLog, program, log := bytearray(call(nvrtc.nvrtcGetProgramLogSize, program)))
        words = log.rstrip(b"\0").decode(errors="replace")
        if status:
            raise Error(f"NVRTC cannot build the kernels for {machine}: {status.name}\n{words[:2000]}".rstrip())
        call(nvrtc.nvrtcGetCUBIN, program, cubin := bytearray(call(nvrtc.nvrtcGetCUBINSize, program)))
        return Built(bytes(cubin), words)
    finally:
        call(nvrtc.nvrtcDestroyProgram, program)
