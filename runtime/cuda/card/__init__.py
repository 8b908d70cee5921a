"""A real GPU, through cuda-bindings. It uses each card's primary context, which PyTorch and CuPy use too."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence
from ctypes import c_int, c_void_p
from functools import cache, cached_property
from typing import Any, Self

from gemmc.errors import Error
from gemmc.runtime.cuda.card.bindings import NO_CARD, binding, call
from gemmc.runtime.cuda.headers import header

HOST_FLAGS = ("-xc++", "-std=c++17", "-w", "-fno-exceptions", "-fno-rtti")
_API_VERSION = 12000
_KEPT_BYTES = 1 << 30
"""How much freed memory a card's pool keeps for later calls."""


def host_text(kernels: Sequence[str], launcher: str) -> str:
    """A launcher as plain C++, with the primitives' types but not their bodies."""
    types = header("primitives.cuh").partition("#ifndef GEMMC_SIMULATOR")[0] + "#endif"
    return "\n".join([types, header("card/driver.h"), f"enum {{ {', '.join(kernels)} }};", launcher])


@cache
def _driver() -> Any:
    driver = binding("driver")
    try:
        call(driver.cuInit, 0)
    except (RuntimeError, OSError):
        raise Error(f"no NVIDIA driver was found, so there is no GPU to run on; {NO_CARD}") from None
    except Error as error:
        raise Error(f"there is no GPU to run on, as {error.message}; {NO_CARD}") from None
    return driver


def require_driver(major: int) -> None:
    """One that loads what the compiler of this CUDA builds."""
    if (version := int(call(_driver().cuDriverGetVersion))) < 1000 * major:
        found = f"{version // 1000}.{version % 1000 // 10}"
        raise Error(f"the NVIDIA driver supports CUDA up to {found}, but NVRTC builds for {major}; install a newer one")


def card_of(address: int) -> int:
    """The number of the card whose memory holds it."""
    driver = _driver()
    return int(
        call(driver.cuPointerGetAttribute, driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    )


@cache
def _driver_functions() -> ctypes.Array[c_void_p]:
    """The `Driver` of driver.h."""
    names = re.findall(r"\(\*(cu\w+)\)", header("card/driver.h"))
    found = [int(call(_driver().cuGetProcAddress, name.encode(), _API_VERSION, 0) or 0) for name in names]
    if not all(found):
        raise Error(f"the NVIDIA driver lacks {names[found.index(0)]}; install a newer one")
    return (c_void_p * len(found))(*found)


class Card:
    def __init__(self, number: int) -> None:
        driver = _driver()
        self.number, self._device = number, call(driver.cuDeviceGet, number)
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        if (major, minor) < (7, 5):
            raise Error(f"GPU {number} has compute capability {major}.{minor}, but gemmc needs 7.5; {NO_CARD}")
        self.machine = "sm_90a" if (major, minor) == (9, 0) else f"sm_{major}{minor}"

    @cached_property
    def context(self) -> Any:
        """It takes memory on the card, so only a card that is used gets one."""
        context = call(_driver().cuDevicePrimaryCtxRetain, self._device)
        self._keep_freed_memory()
        return context

    def __enter__(self) -> None:
        call(_driver().cuCtxPushCurrent, self.context)

    def __exit__(self, *_: object) -> None:
        call(_driver().cuCtxPopCurrent)

    def _keep_freed_memory(self) -> None:
        driver = _driver()
        pool = call(driver.cuDeviceGetDefaultMemPool, self._device)
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        if int(call(driver.cuMemPoolGetAttribute, pool, threshold)) < _KEPT_BYTES:
            call(driver.cuMemPoolSetAttribute, pool, threshold, driver.cuuint64_t(_KEPT_BYTES))

    def _attribute(self, name: str) -> int:
        attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(_driver().cuDeviceGetAttribute, attribute, self._device))

    def load(self, cubin: bytes, names: Sequence[str]) -> ctypes.Array[c_void_p]:
        """The kernels, each allowed all the shared memory that a block can have. The context must be current."""
        driver, kernels = _driver(), []
        attributes, most = driver.CUfunction_attribute, self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        module = call(driver.cuModuleLoadData, cubin) if names else None
        for name in names:
            kernels.append(kernel := call(driver.cuModuleGetFunction, module, name.encode()))
            static = call(driver.cuFuncGetAttribute, attributes.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel)
            dynamic = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(driver.cuFuncSetAttribute, kernel, dynamic, most - static)
        return (c_void_p * len(kernels))(*map(int, kernels))


@cache
def _card(number: int) -> Card:
    return Card(number)


def card(number: int | None = None) -> Card:
    """By default the one whose context is current, or else the first."""
    if number is None:
        driver = _driver()
        number = int(call(driver.cuCtxGetDevice)) if int(call(driver.cuCtxGetCurrent)) else 0
    return _card(number)


class Stream:
    """One of a card's. Its context is current within `with`."""

    def __init__(self, card: Card, stream: int) -> None:
        self._card, self._stream, self._driver = card, stream, _driver()
        self.number = card.number

    def __enter__(self) -> Self:
        self._card.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._card.__exit__()

    def allocate(self, size: int) -> int:
        return int(call(self._driver.cuMemAllocAsync, size, self._stream))

    def release(self, address: int) -> None:
        call(self._driver.cuMemFreeAsync, address, self._stream)

    def copy(self, to: int, source: int, size: int) -> None:
        call(self._driver.cuMemcpyAsync, to, source, size, self._stream)

    def synchronize(self) -> None:
        (status,) = self._driver.cuStreamSynchronize(self._stream)
        if status:
            raise Error(f"a kernel {self.explain(int(status))}")

    def synchronize_all(self) -> None:
        self._driver.cuCtxSynchronize()

    def explain(self, code: int) -> str:
        name = next((result.name for result in self._driver.CUresult if result == code), f"error {code}")
        advice = "" if "OUT_OF_MEMORY" in name else "; the back end 'cuda-sim' tells where and why"
        return f"failed with {name}{advice}"


class OnCards:
    """The kernels and the launcher of one module. Each card loads them when it first runs one."""

    def __init__(self, library: ctypes.CDLL, cubin: bytes, names: Sequence[str]) -> None:
        self.library, self.cubin, self.names = library, cubin, names
        c_void_p.in_dll(library, "gemmc_driver").value = ctypes.addressof(_driver_functions())
        self.loaded: dict[Card, ctypes.Array[c_void_p]] = {}

    def queue(self, number: int | None = None, stream: int = 0) -> _Queue:
        return _Queue(self, card(number), stream)


class _Queue(Stream):
    def __init__(self, program: OnCards, card: Card, stream: int) -> None:
        super().__init__(card, stream)
        self._program = program

    def run(self, symbol: str, frame: object) -> tuple[int, int]:
        program, code = self._program, c_int()
        if (kernels := program.loaded.get(self._card)) is None:
            kernels = program.loaded.setdefault(self._card, self._card.load(program.cubin, program.names))
        queue = (c_void_p * 2)(ctypes.addressof(kernels), self._stream)
        return getattr(program.library, symbol)(frame, queue, ctypes.byref(code)), code.value
