"""The back ends `cuda` and `cuda-sim`, which run one text on a card and on the simulator."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.backends.c.data",
    "gemmc.compiler.backends.cuda.unit",
    "gemmc.compiler.signatures",
    "xdsl.ir",
    "gemmc.compiler.pipeline",
    "gemmc.dialects",
    "gemmc.dialects.gemmc",
    "gemmc.dialects.core.ir",
    "gemmc.runtime.cuda.simulator.device",
    "gemmc.runtime.cuda.simulator",
]

import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.backends.c.data import stored_bytes
from gemmc.compiler.backends.cuda.unit import Unit, emit
from gemmc.compiler.backends.program import Program, data_from_json, data_to_json, failures_from_json, failures_to_json
from gemmc.compiler.pipeline import lower_for_gpu
from gemmc.compiler.signatures import spec_of
from gemmc.dialects import parse
from gemmc.dialects.core.ir import has
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.errors import Error, Source
from gemmc.forks import delaying_forks
from gemmc.runtime import cache
from gemmc.runtime.cuda import card
from gemmc.runtime.cuda.card import nvrtc
from gemmc.runtime.cuda.kernel import Device, GpuKernel, Held
from gemmc.runtime.cuda.simulator import Simulator
from gemmc.runtime.cuda.simulator.device import OnSimulator
from gemmc.runtime.dtypes import dtype
from gemmc.runtime.signature import Signature, Spec
from gemmc.runtime.toolchain import Compiler
from gemmc.target import GPUS, architecture, capability, nearest_architecture


def emit_cuda(source: Source, arch: str) -> Unit:
    """CUDA C++ that needs no Python."""
    with source.quoted_in_errors():
        lower_for_gpu(module := parse(source), arch)
        return emit(module, arch)


def emit_program(source: Source, arch: str) -> tuple[Unit, cache.Description]:
    """CUDA C++ whose caller keeps the constants on the device, and what that caller must know."""
    with source.quoted_in_errors():
        entries, constants = lower_for_gpu(module := parse(source), arch, passes_constants=True)
        unit = emit(module, arch)

    def data(function: Operation) -> list[tuple[Spec, int | str]]:
        """The type and the bytes of each constant."""
        specs = [spec_of(op.properties["type"]) for op in constants.get(function, ())]
        return [*zip(specs, data_to_json(map(stored_bytes, constants.get(function, ())), source), strict=True)]

    return unit, {
        "entries": {
            name: (unit.entries[function], signature, has(function, ON_DEVICE), data(function))
            for name, (function, signature) in entries.items()
        },
        "failures": failures_to_json(unit.failures, source),
        "prints": unit.prints,
        "stateful": unit.stateful,
    }


def _program(
    device: Device,
    description: cache.Description,
    source: Source,
    for_card: Callable[[int | None], Program] | None = None,
) -> Program:
    failures, program = failures_from_json(description["failures"], source), Program()
    for name, (symbol, fields, on_device, data) in description["entries"].items():
        signature, specs = Signature.from_json(fields), [Spec(*spec) for spec, _ in data]
        blobs = zip(specs, data_from_json((item for _, item in data), source), strict=True)
        constants = [np.frombuffer(blob, dtype(spec.element)).reshape(cast(Any, spec.shape)) for spec, blob in blobs]
        whole = signature._replace(arguments=[*signature.arguments, *specs])
        held = Held(dict(enumerate(constants, len(signature.arguments))))
        facts = on_device, failures, description["prints"], source, for_card
        program[name] = signature, GpuKernel(device, symbol, whole, *facts, held)
    return program


def simulated(source: Source, hazards: str = "error", arch: str | None = None) -> Program:
    arch = architecture(arch)
    return on_simulator(source, arch, *emit_program(source, arch), hazards)[0]


def on_simulator(
    source: Source, arch: str, unit: Unit, description: cache.Description, hazards: str
) -> tuple[Program, Simulator]:
    places = [None, *(failure.place for failure in unit.failures)]
    simulator = Simulator(unit.text, places, hazards, stateful=unit.stateful, shared_bytes=GPUS[arch].shared_bytes)
    simulator.checks = {site: unit.failures[site - 1].message for site in unit.checks}
    return _program(OnSimulator(simulator), description, source), simulator


def card_architecture(number: int | None) -> str:
    machine = card.card(number).machine
    arch = architecture(os.environ.get("GEMMC_ARCH") or nearest_architecture(machine))
    if arch != machine and (GPUS[arch].is_hopper or capability(arch) > capability(machine)):
        raise Error(f"this GPU is an {machine}, which cannot run code for {arch}; unset GEMMC_ARCH")
    return arch


def on_card(source: Source) -> Program:
    """For the current card. A call on the arrays of another kind of card builds the module for that too."""
    programs: dict[str, Program] = {}

    def program(number: int | None) -> Program:
        if (machine := card.card(number).machine) not in programs:
            with source.quoted_in_errors(), delaying_forks():
                device, description = _build(source, machine, card_architecture(number))
            programs[machine] = _program(device, description, source, program)
        return programs[machine]

    return program(None)


def _build(source: Source, machine: str, arch: str) -> tuple[Device, cache.Description]:
    compiler = Compiler.find()
    card.require_driver(nvrtc.version()[0])

    def build() -> tuple[bytes, cache.Description]:
        unit, description = emit_program(source, arch)
        cubin = nvrtc.build(unit.device, machine).cubin if unit.kernels else b""
        library = compiler.build(card.host_text(list(unit.kernels), unit.helpers + unit.host), card.HOST_FLAGS)
        return library, description | {"cubin": b64encode(cubin).decode(), "kernels": list(unit.kernels)}

    library, description = cache.load((source.key, arch, machine, nvrtc.version(), compiler.identity), build)
    return card.OnCards(library, b64decode(description["cubin"]), description["kernels"]), description
