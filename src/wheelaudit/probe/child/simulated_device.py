"""A GPU that answers questions, grants memory and handles, and runs nothing.

CUDA's runtime, its driver and HIP spell most calls alike after their prefix, so one method serves all three.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import mmap
import re
import struct
from typing import Any, Callable

from .errors import Result

SUCCESS, INVALID_DEVICE, NOT_SUPPORTED = 0, 101, 801
NVML_INVALID_ARGUMENT = 2
# The caller is told of success, and the answer is not to be relied on.
GUESSED = -1
NO_RESERVE = 0x4000
UNREGISTERED, HOST_MEMORY, DEVICE_MEMORY = 0, 1, 2
PCI_ADDRESS = "0000:01:00.0"
UUID = "GPU-77686565-6c61-7564-6974-2d6770752d30"
HIP_VERSION = 70051831
PARTS_OF_A_NAME = re.compile(r"_*(?:cuda|cu|hip)?(\w+?)(?:_v\d)?(?:_ptsz|_ptds|_spt)?")

DO_NOTHING = """
    Init GetLastError PeekAtLastError DeviceSynchronize DeviceReset SetDeviceFlags DeviceSetLimit DeviceSetCacheConfig
    CtxSynchronize CtxSetCurrent CtxPushCurrent CtxDestroy CtxSetLimit DevicePrimaryCtxRelease DevicePrimaryCtxSetFlags
    StreamSynchronize StreamQuery StreamDestroy StreamWaitEvent ThreadExchangeStreamCaptureMode
    EventRecord EventRecordWithFlags EventSynchronize EventQuery EventDestroy HostRegister HostUnregister
    MemHostRegister MemHostUnregister FuncSetAttribute FuncSetCacheConfig ModuleUnload LibraryUnload
    PushCallConfiguration PopCallConfiguration LaunchKernel LaunchKernelEx LaunchKernelExC LaunchCooperativeKernel
    ModuleLaunchKernel ExtLaunchKernel ExtModuleLaunchKernel LogsRegisterCallback LogsUnregisterCallback LogsCurrent
    nvmlInit nvmlInitWithFlags nvmlShutdown
""".split()  # noqa: SIM905
# These store a new handle through their first argument.
GIVE_A_HANDLE = """
    StreamCreate StreamCreateWithFlags StreamCreateWithPriority EventCreate EventCreateWithFlags GetKernel
    ModuleLoad ModuleLoadData ModuleLoadDataEx ModuleLoadFatBinary ModuleGetFunction LibraryLoadData LibraryGetKernel
    KernelGetFunction
""".split()  # noqa: SIM905
GIVE_THE_CONTEXT = ["CtxGetCurrent", "CtxPopCurrent", "CtxCreate", "DevicePrimaryCtxRetain"]
# The number that each stores, by the position of the pointer.
NUMBERS = {
    "GetDeviceCount": {0: 1},
    "DeviceGetCount": {0: 1},
    "GetDevice": {0: 0},
    "CtxGetDevice": {0: 0},
    "DeviceCanAccessPeer": {0: 0},
    "DeviceGetStreamPriorityRange": {0: 0, 1: -5},
    "CtxGetStreamPriorityRange": {0: 0, 1: -5},
    "DevicePrimaryCtxGetState": {1: 0, 2: 1},
    "StreamIsCapturing": {1: 0},
    "StreamGetCaptureInfo": {1: 0},
    "StreamGetPriority": {1: 0},
    "StreamGetFlags": {1: 0},
    "nvmlDeviceGetCount": {0: 1},
    "nvmlDeviceGetIndex": {1: 0},
    "nvmlDeviceGetMinorNumber": {1: 0},
}
SYNONYMS = {
    "allocate": "Malloc MallocHost MallocManaged MallocAsync HostAlloc HostMalloc MemAlloc MemAllocHost MemHostAlloc",
    "free": "Free FreeHost FreeAsync HostFree MemFree MemFreeHost",
    "copy": "Memcpy MemcpyAsync MemcpyHtoD MemcpyDtoH MemcpyDtoD MemcpyHtoDAsync MemcpyDtoHAsync MemcpyDtoDAsync",
    "fill": "Memset MemsetAsync MemsetD8 MemsetD8Async",
    "entry_point": "GetProcAddress GetDriverEntryPoint GetDriverEntryPointByVersion",
    "properties": "GetDeviceProperties GetDevicePropertiesR0600",
    "nvml_handle": "nvmlDeviceGetHandleByUUID nvmlDeviceGetHandleByPciBusId",
}
METHODS = {operation: method for method, operations in SYNONYMS.items() for operation in operations.split()}


@functools.lru_cache(maxsize=None)
def operation_of(function: str) -> str:
    """`MemAlloc` for cuMemAlloc_v2. NVML's names keep their prefix."""
    parts = PARTS_OF_A_NAME.fullmatch(function)
    return parts[1] if parts else function


class Device:
    """A method gives a status, or None for what is not simulated."""

    def __init__(self, gpu: Result, address_of: Callable[[str], int]) -> None:
        self.gpu, self.figures, self.address_of = gpu, gpu["properties"], address_of
        self.handles = itertools.count(0x1000, 0x10)
        self.blocks: dict[int, tuple[mmap.mmap, int]] = {}
        self.function = ""

    def answer(self, function: str, operation: str, arguments: tuple[int, ...]) -> int | None:
        self.function = function
        if operation in NUMBERS:
            for position, number in NUMBERS[operation].items():
                store(arguments[position], number)
        elif operation in GIVE_A_HANDLE or operation in GIVE_THE_CONTEXT:
            store(arguments[0], next(self.handles) if operation in GIVE_A_HANDLE else 1, 8)
        elif operation not in DO_NOTHING:
            method = getattr(self, METHODS.get(operation, operation), None)
            status: int | None = method(*arguments) if method else None
            return status
        return SUCCESS

    # --- What it is

    def properties(self, out: int, device: int, *_: int) -> int | None:
        if self.function == "hipGetDeviceProperties":  # the structure of ROCm 5
            return None
        is_cuda_11 = self.function == "cudaGetDeviceProperties" and self.gpu["has_cuda_11"]
        api = (
            "hip" if self.function.startswith("hip") else "cuda12" if is_cuda_11 or "_v2" in self.function else "cuda13"
        )
        layout = self.gpu["layouts"][api]
        image = bytearray(728 if is_cuda_11 else layout["size"])
        for field, (offset, size) in layout["fields"].items():
            if offset + size <= len(image):
                image[offset : offset + size] = as_bytes(self.figures[field], size)
        ctypes.memmove(out, bytes(image), len(image))
        return check(device)

    def DeviceGetAttribute(self, out: int, attribute: int, device: int, *_: int) -> int | None:
        """Another attribute is zero, as a feature that the GPU lacks, and what follows from that is in doubt."""
        attributes = self.gpu["layouts"]["hip" if self.function.startswith("hip") else "cuda12"]["attributes"]
        field = next((field for field, number in attributes.items() if number == as_int(attribute)), None)
        store(out, self.figures[field] if field else 0)
        return check(device) if field else GUESSED

    def DeviceComputeCapability(self, major: int, minor: int, device: int, *_: int) -> int:
        store(major, self.figures["major"])
        store(minor, self.figures["minor"])
        return check(device)

    def DeviceGet(self, out: int, ordinal: int, *_: int) -> int:
        store(out, 0)
        return check(ordinal)

    def SetDevice(self, device: int, *_: int) -> int:
        return check(device)

    def DeviceGetName(self, out: int, room: int, *_: int) -> int:
        return store_text(out, self.figures["name"], room)

    def DeviceGetUuid(self, out: int, *_: int) -> int:
        return store(out, self.figures["uuid"], 16)

    def DeviceGetPCIBusId(self, out: int, room: int, *_: int) -> int:
        return store_text(out, PCI_ADDRESS, room)

    def DeviceTotalMem(self, out: int, *_: int) -> int:
        return store(out, self.figures["totalGlobalMem"], 8)

    def MemGetInfo(self, unused: int, total: int, *_: int) -> int:
        return self.DeviceTotalMem(unused) or self.DeviceTotalMem(total)

    def DriverGetVersion(self, out: int, *_: int) -> int:
        return store(out, HIP_VERSION if self.function.startswith("hip") else self.gpu["cuda_release"])

    def RuntimeGetVersion(self, out: int, *_: int) -> int:
        return store(out, HIP_VERSION)

    def entry_point(self, name: int, out: int, *others: int) -> int:
        """The pointer for a second status is the last argument, where there is one."""
        store(out, self.address_of(ctypes.string_at(name).decode()), 8)
        if self.function != "cuGetProcAddress":
            store(others[1 if operation_of(self.function) == "GetDriverEntryPoint" else 2], 0)
        return SUCCESS

    # --- Its memory is the host's, and untouched pages cost nothing

    def allocate(self, out: int, size: int, *_: int) -> int | None:
        try:
            block = mmap.mmap(-1, size or 1, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
        except (OSError, OverflowError):
            return None
        address = ctypes.addressof(ctypes.c_char.from_buffer(block))
        self.blocks[address] = block, HOST_MEMORY if "Host" in self.function else DEVICE_MEMORY
        return store(out, address, 8)

    def free(self, address: int, *_: int) -> int:
        self.blocks.pop(address, None)
        return SUCCESS

    def PointerGetAttributes(self, out: int, address: int, *_: int) -> int | None:
        """The kind of memory, the device, and the address for each side."""
        if self.function == "cuPointerGetAttributes":  # it takes a list of questions
            return None
        kinds = (kind for start, (block, kind) in self.blocks.items() if 0 <= address - start < len(block))
        ctypes.memmove(out, struct.pack("<iiQQ", next(kinds, UNREGISTERED), 0, address, address), 24)
        return SUCCESS

    def copy(self, to: int, source: int, size: int, *_: int) -> int:
        ctypes.memmove(to, source, size)
        return SUCCESS

    def fill(self, to: int, byte: int, size: int, *_: int) -> int:
        ctypes.memset(to, byte & 0xFF, size)
        return SUCCESS

    # --- NVML

    def nvmlDeviceGetHandleByIndex(self, index: int, out: int, *_: int) -> int:
        return NVML_INVALID_ARGUMENT if as_int(index) else store(out, 1, 8)

    def nvml_handle(self, _name: int, out: int, *_: int) -> int:
        return store(out, 1, 8)

    def nvmlDeviceGetName(self, _device: int, out: int, room: int, *_: int) -> int:
        return self.DeviceGetName(out, room)

    def nvmlDeviceGetUUID(self, _device: int, out: int, room: int, *_: int) -> int:
        return store_text(out, UUID, room)

    def nvmlDeviceGetCudaComputeCapability(self, _device: int, major: int, minor: int, *_: int) -> int:
        return self.DeviceComputeCapability(major, minor, 0)

    def nvmlDeviceGetMemoryInfo(self, _device: int, out: int, *_: int) -> int:
        """Total, free and used. The second version starts with its own number, and has `reserved` after the total."""
        total = self.figures["totalGlobalMem"]
        start, numbers = (out + 8, (total, 0, total, 0)) if self.function.endswith("_v2") else (out, (total, total, 0))
        return max(store(start + 8 * index, number, 8) for index, number in enumerate(numbers))

    def nvmlSystemGetDriverVersion(self, out: int, room: int, *_: int) -> int:
        return store_text(out, self.gpu["driver"], room)

    def nvmlSystemGetCudaDriverVersion(self, out: int, *_: int) -> int:
        return store(out, self.gpu["cuda_release"])


def as_int(register: int) -> int:
    """The upper half of a register that holds an `int` may be anything."""
    return ctypes.c_int(register).value


def check(device: int) -> int:
    return INVALID_DEVICE if as_int(device) else SUCCESS


def as_bytes(value: Any, size: int) -> bytes:
    if isinstance(value, str):
        return value.encode()[:size].ljust(size, b"\0")
    return bytes(value.to_bytes(size, "little", signed=True))


def store(address: int, value: Any, size: int = 4) -> int:
    if address:
        ctypes.memmove(address, as_bytes(value, size), size)
    return SUCCESS


def store_text(address: int, text: str, room: int) -> int:
    fitting = text[: max(0, as_int(room) - 1)]
    return store(address, fitting, len(fitting) + 1)
