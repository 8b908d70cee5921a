"""A stand-in for NVIDIA's driver that runs kernels on the simulator, and for the two libraries of GPU arrays.

cuda-bindings, NVRTC and the built launcher are the real ones, so all of the card's runtime runs without a card.
"""

import ctypes
from collections.abc import Callable
from contextlib import nullcontext
from ctypes import c_char_p, c_int, c_uint32, c_uint64, c_void_p
from itertools import count, takewhile
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gemmc.runtime.cuda.simulator import MAP_TYPES, Simulator
from gemmc.runtime.dtypes import ELEMENTS, dtype
from gemmc.runtime.toolchain import Compiler

STREAM, CONTEXT, SHARED_BYTES = 0x5150, 0xC0, 232_448
LOADER = """
void *(*lookup)(const char *);
int cuGetProcAddress_v2(const char *name, void **found, int version, unsigned long flags, int *status) {
  *found = lookup(name);
  if (status) *status = !*found;
  return 0;
}
"""


def put(address: int, value: int, type: Any = c_uint64) -> None:
    type.from_address(address).value = value


class Driver:
    """Each `cu` method takes the C function's arguments as 64-bit words, and returns its error code or None."""

    def __init__(self, folder: Path) -> None:
        self.texts: dict[bytes, tuple[str, str]] = {}
        """The CUDA text of each cubin, and the machine that it was built for."""
        self.memory, self.version = Simulator(""), 13000
        self.handles: list[Any] = [None]
        self.allowed: dict[int, int] = {}
        self.live: set[int] = set()
        self.calls: list[str] = []
        self.streams: set[int] = set()
        self.refusals: dict[str, int] = {}
        self.faults: list[BaseException] = []
        self.contexts: list[int] = []
        """The stack of contexts, by their cards. Card 0 is an H100 and card 1 an A100."""
        (path := folder / "libcuda.so.1").write_bytes(Compiler.find().build(LOADER, ["-Wl,-soname,libcuda.so.1"]))
        self._functions = {name: self._callback(name) for name in dir(self) if name.startswith("cu")}
        self._lookup = ctypes.CFUNCTYPE(c_void_p, c_char_p)(self._address)
        self._library = ctypes.CDLL(str(path))
        c_void_p.in_dll(self._library, "lookup").value = ctypes.cast(self._lookup, c_void_p).value
        self._functions["cuGetProcAddress"] = self._library.cuGetProcAddress_v2

    def _address(self, name: bytes) -> int | None:
        return ctypes.cast(self._functions.get(name.decode()), c_void_p).value

    def _callback(self, name: str) -> Callable[..., int]:
        method = getattr(self, name)

        def run(*words: int) -> int:
            self.calls.append(name)
            try:
                return self.refusals.get(name) or method(*words) or 0
            except BaseException as fault:
                self.faults.append(fault)
                return 999

        return ctypes.CFUNCTYPE(c_int, *[c_uint64] * (method.__code__.co_argcount - 1))(run)

    def _on(self, stream: int) -> None:
        assert self.contexts, "no context is current"
        self.streams.add(stream)

    def _handle(self, address: int, thing: Any) -> None:
        put(address, len(self.handles))
        self.handles.append(thing)

    def cuInit(self, flags: int) -> None:
        assert not flags & 0xFFFFFFFF

    def cuDriverGetVersion(self, version: int) -> None:
        put(version, self.version, c_int)

    def cuCtxSynchronize(self) -> None:
        assert self.contexts, "no context is current"

    def cuPointerGetAttribute(self, value: int, attribute: int, address: int) -> None:
        put(value, {9: 0}[attribute & 0xFFFF], c_int)

    def cuDeviceGet(self, device: int, number: int) -> None:
        put(device, number, c_int)

    def cuDeviceGetAttribute(self, value: int, attribute: int, device: int) -> None:
        put(value, {16: 132, 75: 9 - device % 2, 76: 0, 97: SHARED_BYTES}[attribute & 0xFFFF], c_int)

    def cuDevicePrimaryCtxRetain(self, context: int, device: int) -> None:
        put(context, CONTEXT + device % 2)

    def cuDeviceGetDefaultMemPool(self, pool: int, device: int) -> None:
        self._handle(pool, {})

    def cuMemPoolGetAttribute(self, pool: int, attribute: int, value: int) -> None:
        put(value, 0)

    def cuMemPoolSetAttribute(self, pool: int, attribute: int, value: int) -> None:
        assert (attribute & 0xFFFF, c_uint64.from_address(value).value) == (4, 1 << 30)

    def cuCtxGetCurrent(self, context: int) -> None:
        put(context, CONTEXT + self.contexts[-1] if self.contexts else 0)

    def cuCtxGetDevice(self, device: int) -> None:
        put(device, self.contexts[-1], c_int)

    def cuCtxPushCurrent(self, context: int) -> None:
        self.contexts.append((CONTEXT, CONTEXT + 1).index(context))

    def cuCtxPopCurrent(self, context: int) -> None:
        self.contexts.pop()

    def cuModuleLoadData(self, module: int, image: int) -> None:
        ((text, machine),) = {built for cubin, built in self.texts.items() if _holds(image, cubin)}
        assert machine == ("sm_90a", "sm_80")[self.contexts[-1]]
        self._handle(module, Simulator(text))

    def cuModuleGetFunction(self, function: int, module: int, name: int) -> None:
        self._handle(function, (self.handles[module], ctypes.string_at(name).decode()))

    def cuFuncGetAttribute(self, value: int, attribute: int, function: int) -> None:
        put(value, {1: 0}[attribute & 0xFFFF], c_int)

    def cuFuncSetAttribute(self, function: int, attribute: int, value: int) -> None:
        assert attribute & 0xFFFF == 8
        self.allowed[function] = value & 0xFFFFFFFF

    def cuMemAllocAsync(self, address: int, size: int, stream: int) -> None:
        self._on(stream)
        self.live.add(memory := self.memory.allocate(size))
        put(address, memory)

    def cuMemFreeAsync(self, address: int, stream: int) -> None:
        self._on(stream)
        self.live.remove(address)
        self.memory.release(address)

    def cuMemcpyAsync(self, to: int, source: int, size: int, stream: int) -> None:
        self._on(stream)
        self.memory.copy(to, source, size)

    def cuStreamSynchronize(self, stream: int) -> None:
        self._on(stream)

    def cuTensorMapEncodeTiled(
        self, map: int, type: int, rank: int, address: int, sizes: int, strides: int, box: int, steps: int,
        interleave: int, swizzle: int, promotion: int, fill: int,
    ) -> None:  # fmt: skip
        type, rank, interleave, swizzle, fill = (word & 0xFFFF for word in (type, rank, interleave, swizzle, fill))
        assert map % 64 == 0 and not interleave and set((c_uint32 * rank).from_address(steps)) == {1}
        (element,) = (name for name, number in MAP_TYPES.items() if number == type)
        lists = ((c_uint64 * rank, sizes), (c_uint64 * (rank - 1), strides), (c_uint32 * rank, box))
        extents = (list(kind.from_address(at)) for kind, at in lists)
        ctypes.memmove(map, self.memory.tensor_map(address, element, *extents, (0, 32, 64, 128)[swizzle], fill), 128)

    def cuLaunchKernelEx(self, address: int, function: int, parameters: int, extra: int) -> None:
        from cuda.bindings import driver

        config, (simulator, name) = driver.CUlaunchConfig(address), self.handles[function]
        self._on(int(config.hStream))
        assert config.sharedMemBytes <= self.allowed[function] and not extra
        cluster = [1, 1, 1]
        first, kinds = c_uint64.from_address(address + 40).value, driver.CUlaunchAttributeID
        for attribute in (driver.CUlaunchAttribute(first + 72 * at) for at in range(config.numAttrs)):
            if attribute.id == kinds.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
                cluster = [getattr(attribute.value.clusterDim, axis) for axis in "xyz"]
            else:
                assert attribute.id == kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        grid, block = ([getattr(config, f"{unit}Dim{axis}") for axis in "XYZ"] for unit in ("grid", "block"))
        addresses = takewhile(bool, (c_uint64.from_address(at).value for at in count(parameters, 8)))
        simulator.launch(name, grid, block, cluster, config.sharedMemBytes, list(addresses))


def _holds(address: int, data: bytes) -> bool:
    """Compares a few bytes at a time, so that it stops before the end of a shorter image."""
    return all(
        ctypes.string_at(address + at, len(part := data[at : at + 16])) == part for at in range(0, len(data), 16)
    )


def libraries(driver: Driver) -> dict[str, Any]:
    """Modules with as much of `torch` and `cupy` as gemmc and its tests use."""

    class OnDevice:
        def __init__(self, array: np.ndarray) -> None:
            self.array, self.shape = array, array.shape

        @classmethod
        def empty(cls, shape: Any, type: Any) -> Any:
            size = int(np.prod(shape)) * np.dtype(type).itemsize
            memory = (ctypes.c_char * size).from_address(driver.memory.allocate(max(1, size)))
            return cls(np.ndarray(shape, type, memory))

        def __getitem__(self, key: Any) -> Any:
            return type(self)(self.array[key])

        def __setitem__(self, key: Any, value: Any) -> None:
            self.array[key] = getattr(value, "array", value)

        T = property(lambda self: type(self)(self.array.T))

    class Tensor(OnDevice):
        is_cuda, requires_grad, layout, card, _version = True, False, "strided", 0, 0
        dtype = property(lambda self: f"torch.{self.array.dtype.name}")

        def is_neg(self) -> bool:
            return False

        def data_ptr(self) -> int:
            return self.array.ctypes.data

        def stride(self) -> tuple[int, ...]:
            return tuple(stride // self.array.itemsize for stride in self.array.strides)

        def get_device(self) -> int:
            return self.card

    def empty(shape: Any, dtype: Any, device: int) -> Tensor:
        tensor = Tensor.empty(shape, getattr(torch, str(dtype).removeprefix("torch.")))
        tensor.card = device
        return tensor

    def increment_version(tensor: Tensor) -> None:
        tensor._version += 1

    class ndarray(OnDevice):
        dtype, strides = property(lambda self: self.array.dtype), property(lambda self: self.array.strides)
        data, device = property(lambda self: SimpleNamespace(ptr=self.array.ctypes.data)), SimpleNamespace(id=0)

    torch, cupy = ModuleType("torch"), ModuleType("cupy")
    vars(torch).update(
        Tensor=Tensor,
        strided="strided",
        empty=empty,
        autograd=SimpleNamespace(graph=SimpleNamespace(increment_version=increment_version)),
        _C=None,
        cuda=SimpleNamespace(current_stream=lambda card: SimpleNamespace(cuda_stream=STREAM)),
        **{type.name: type for type in (*map(dtype, ELEMENTS), np.dtype(np.uint8))},
    )
    streams = SimpleNamespace(Device=nullcontext, get_current_stream=lambda card: SimpleNamespace(ptr=STREAM))
    vars(cupy).update(ndarray=ndarray, empty=ndarray.empty, cuda=streams)
    return {"torch": torch, "cupy": cupy}
