"""The few CUDA driver calls that the probes need, with every return code checked."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import numpy as np

# Element type: (CUtensorMapDataType, bytes).
TYPES = {"u8": (0, 1), "s32": (3, 4), "f16": (6, 2), "f32": (7, 4), "bf16": (9, 2)}
SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}


class CudaError(RuntimeError):
    """A failed driver call; `name` is the driver's name for the error."""

    def __init__(self, call: str, name: str) -> None:
        super().__init__(f"{call}: {name}")
        self.name = name


def poison(size: int) -> np.ndarray:
    """Bytes that show where nothing was written."""
    return np.full(size, 0xEE, np.uint8)


def noise(size: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def map_spec(dtype: str, sizes: list[int], strides: list[int], box: list[int], **rest: object) -> dict:
    """The arguments of a tensor map, innermost dimension first. Strides and the swizzle width are in bytes."""
    defaults = {"swizzle": 0, "nan_fill": 0, "element_strides": [1] * len(sizes)}
    return {"dtype": dtype, "sizes": sizes, "strides": strides, "box": box, **defaults, **rest}


def outcome(action: Callable, *args: object, **options: object) -> str:
    """The driver's name for how an action ends."""
    try:
        action(*args, **options)
    except CudaError as error:
        return error.name
    return "CUDA_SUCCESS"


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(ctypes.c_uint)),
        ("attribute_count", ctypes.c_uint),
    )


def launch_config(threads: int, grid: tuple[int, int] = (1, 1), shared: int = 0, cluster: int = 0) -> LaunchConfig:
    attribute = (ctypes.c_uint * 18)(4, 0, cluster, 1, 1)  # CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, padding, x, y, z
    return LaunchConfig((*grid, 1), (threads, 1, 1), shared, None, attribute, int(cluster > 0))


class Card:
    """A context on the first card."""

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.module = ctypes.c_void_p()
        context, device = ctypes.c_void_p(), ctypes.c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, function: str, *args: object) -> None:
        if code := getattr(self.driver, function)(*args):
            name = ctypes.c_char_p()
            self.driver.cuGetErrorName(code, ctypes.byref(name))
            raise CudaError(function, name.value.decode() if name.value else str(code))

    def load(self, cubin: Path) -> None:
        self.call("cuModuleLoad", ctypes.byref(self.module), bytes(cubin))

    def upload(self, array: np.ndarray) -> ctypes.c_uint64:
        pointer, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(pointer), size)
        self.call("cuMemcpyHtoD_v2", pointer, array.tobytes(), size)
        return pointer

    def download(self, pointer: ctypes.c_uint64, like: np.ndarray) -> np.ndarray:
        array = np.empty(like.shape, like.dtype)
        self.call("cuMemcpyDtoH_v2", array.ctypes, pointer, ctypes.c_size_t(array.nbytes))
        return array

    def tensor_map(self, spec: dict, pointer: ctypes.c_uint64, offset: int = 0) -> ctypes.Array:
        storage = ctypes.create_string_buffer(256)
        encoded = (ctypes.c_char * 128).from_buffer(storage, -ctypes.addressof(storage) % 128)
        wide = [(ctypes.c_uint64 * 8)(*spec[key]) for key in ("sizes", "strides")]
        narrow = [(ctypes.c_uint32 * 8)(*spec[key]) for key in ("box", "element_strides")]
        head = (TYPES[spec["dtype"]][0], len(spec["sizes"]), ctypes.c_uint64(pointer.value + offset))
        modes = (0, SWIZZLES[spec["swizzle"]], 0, spec["nan_fill"])  # no interleave, no L2 promotion
        self.call("cuTensorMapEncodeTiled", encoded, *head, *wide, *narrow, *modes)
        return encoded

    def kernel(self, name: str) -> ctypes.c_void_p:
        function = ctypes.c_void_p()
        self.call("cuModuleGetFunction", ctypes.byref(function), self.module, name.encode())
        return function

    def registers(self, name: str) -> int:
        count = ctypes.c_int()
        self.call("cuFuncGetAttribute", ctypes.byref(count), 4, self.kernel(name))  # CU_FUNC_ATTRIBUTE_NUM_REGS
        return count.value

    def allow_shared(self, name: str, size: int) -> None:
        self.call("cuFuncSetAttribute", self.kernel(name), 8, size)  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

    def run(self, name: str, threads: int, *args: object, **launch: object) -> list[np.ndarray]:
        """Run a kernel on device copies of the array arguments, and return those copies as it left them."""
        values = [self.upload(a) if isinstance(a, np.ndarray) else a for a in args]
        values = [ctypes.c_int(v) if isinstance(v, int) else v for v in values]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        config = launch_config(threads, **launch)
        self.call("cuLaunchKernelEx", ctypes.byref(config), self.kernel(name), addresses, None)
        self.call("cuCtxSynchronize")
        return [self.download(v, a) for v, a in zip(values, args, strict=True) if isinstance(a, np.ndarray)]
