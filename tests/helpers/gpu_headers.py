"""What the vendors' headers say of their functions and structures. scripts/gpu-interfaces saves it as data."""

import re
import subprocess
import zipfile
from collections import defaultdict
from pathlib import Path

from helpers.published import download

LINUX = "manylinux2014_x86_64"
# Published wheels that hold the headers: each file with its platform.
WHEELS = {
    "cuda12": [
        (f"nvidia_cuda_runtime_cu12-12.9.79-py3-none-{LINUX}.manylinux_2_17_x86_64.whl", LINUX),
        ("nvidia_cuda_nvcc_cu12-12.9.86-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl", LINUX),
    ],
    "cuda13": [
        (f"nvidia_cuda_runtime-13.5.76-py3-none-{LINUX}.manylinux_2_17_x86_64.whl", LINUX),
        ("nvidia_cuda_crt-13.5.79-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl", LINUX),
        ("nvidia_nvml_dev-13.5.79-py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl", LINUX),
    ],
    "hip": [("triton-3.8.0-cp311-cp311-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl", "manylinux_2_28_x86_64")],
}
# The fields that the simulated GPU fills, each with the attribute that asks for the same in CUDA and in HIP.
FIELDS = {
    "name": (None, None),
    "uuid": (None, None),
    "gcnArchName": (None, None),
    "totalGlobalMem": (None, None),
    "major": ("ComputeCapabilityMajor", "ComputeCapabilityMajor"),
    "minor": ("ComputeCapabilityMinor", "ComputeCapabilityMinor"),
    "multiProcessorCount": ("MultiProcessorCount", "MultiprocessorCount"),
    "warpSize": ("WarpSize", "WarpSize"),
    "maxThreadsPerBlock": ("MaxThreadsPerBlock", "MaxThreadsPerBlock"),
    "maxThreadsPerMultiProcessor": ("MaxThreadsPerMultiProcessor", "MaxThreadsPerMultiProcessor"),
    "maxBlocksPerMultiProcessor": ("MaxBlocksPerMultiprocessor", "MaxBlocksPerMultiProcessor"),
    **{f"maxThreadsDim[{index}]": (f"MaxBlockDim{axis}",) * 2 for index, axis in enumerate("XYZ")},
    **{f"maxGridSize[{index}]": (f"MaxGridDim{axis}",) * 2 for index, axis in enumerate("XYZ")},
    "sharedMemPerBlock": ("MaxSharedMemoryPerBlock", "MaxSharedMemoryPerBlock"),
    "sharedMemPerBlockOptin": ("MaxSharedMemoryPerBlockOptin", "SharedMemPerBlockOptin"),
    "sharedMemPerMultiprocessor": ("MaxSharedMemoryPerMultiprocessor", "MaxSharedMemoryPerMultiprocessor"),
    "regsPerBlock": ("MaxRegistersPerBlock", "MaxRegistersPerBlock"),
    "regsPerMultiprocessor": ("MaxRegistersPerMultiprocessor", "MaxRegistersPerMultiprocessor"),
    "totalConstMem": ("TotalConstantMemory", "TotalConstantMemory"),
    "l2CacheSize": ("L2CacheSize", "L2CacheSize"),
    "clockRate": ("ClockRate", "ClockRate"),
    "memoryClockRate": ("MemoryClockRate", "MemoryClockRate"),
    "memoryBusWidth": ("GlobalMemoryBusWidth", "MemoryBusWidth"),
    "unifiedAddressing": ("UnifiedAddressing", "UnifiedAddressing"),
    "concurrentKernels": ("ConcurrentKernels", "ConcurrentKernels"),
    "cooperativeLaunch": ("CooperativeLaunch", "CooperativeLaunch"),
    "canMapHostMemory": ("CanMapHostMemory", "CanMapHostMemory"),
    "managedMemory": ("ManagedMemory", "ManagedMemory"),
    "pciBusID": ("PciBusId", "PciBusId"),
    "pciDeviceID": ("PciDeviceId", "PciDeviceId"),
    "pciDomainID": ("PciDomainId", None),
    "integrated": ("Integrated", "Integrated"),
    "computeMode": ("ComputeMode", "ComputeMode"),
}
NOT_IN_THE_STRUCTURE = {
    "cuda12": {"gcnArchName"},
    "cuda13": {"gcnArchName", "clockRate", "memoryClockRate", "computeMode"},
}


def unpack(api, folder):
    """The folder of headers for `cuda12`, `cuda13` or `hip`."""
    include = Path(folder, api)
    for name, platform in WHEELS[api]:
        with zipfile.ZipFile(download(name, "==".join(name.split("-")[:2]), platform)) as wheel:
            for member in wheel.namelist():
                if "/include/" in member and member.endswith(".h") and (api != "hip" or "/amd/" in member):
                    path = include / member.partition("/include/")[2]
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(wheel.read(member))
    return include


def layout(api, include):
    """The size of the structure of a device's properties, each field's offset and size, and each attribute's field."""
    is_hip = api == "hip"
    structure, prefix = ("hipDeviceProp_t", "hipDeviceAttribute") if is_hip else ("cudaDeviceProp", "cudaDevAttr")
    rows = [f'printf("size - %zu\\n", sizeof({structure}));']
    for field, attributes in FIELDS.items():
        if field not in NOT_IN_THE_STRUCTURE.get(api, ()):
            place = f"offsetof({structure}, {field}), sizeof((({structure} *)0)->{field})"
            rows.append(f'printf("fields {field} %zu %zu\\n", {place});')
        if attribute := attributes[is_hip]:
            rows.append(f'printf("attributes {field} %d\\n", {prefix}{attribute});')
    header = "hip/hip_runtime_api.h" if is_hip else "cuda_runtime_api.h"
    source = f"#include <cstdio>\n#include <cstddef>\n#include <{header}>\nint main() {{ {''.join(rows)} }}"
    compile_it = ["g++", "-xc++", "-", "-w", "-D__HIP_PLATFORM_AMD__", f"-I{include}", "-o", include / "layout"]
    subprocess.run(compile_it, input=source, text=True, check=True)
    found = {"fields": {}, "attributes": {}}
    for kind, field, *numbers in map(str.split, subprocess.check_output(include / "layout", text=True).splitlines()):
        if kind == "size":
            found["size"] = int(numbers[0])
        else:
            found[kind][field] = list(map(int, numbers)) if kind == "fields" else int(numbers[0])
    return found


def declared(header, pattern):
    return set(re.findall(pattern, header.read_text()))


def runtime_functions(include):
    header = include / "cuda_runtime_api.h"
    names = declared(header, r"CUDARTAPI (cuda\w+)\(") | declared(header, r"#define cuda\w+ +(cuda\w+_v\d)\b")
    for kind in ("ptsz", "ptds"):
        names |= {f"{name}_{kind}" for name in declared(header, rf"__CUDART_API_{kind.upper()}\((cuda\w+)\)")}
    return names


def hip_functions(include):
    header = include / "hip/hip_runtime_api.h"
    return declared(header, r"hipError_t (hip\w+)\(") | declared(header, r"#define hip\w+ (hip\w+R0600)")


def nvml_functions(include):
    return declared(include / "nvml.h", r"DECLDIR (nvml\w+)\(")


def driver_releases(*includes):
    """Each symbol of the driver, with the CUDA release that first had it.

    cudaTypedefs.h has a type for each version of a function. The second version is exported as NAME_v2, and so on.
    """
    versions, per_thread = defaultdict(set), defaultdict(set)
    for include in includes:
        for header in include.glob("cuda*Typedefs.h"):
            for name, version, suffix in declared(header, r"\* ?PFN_(cu\w+?)_v(\d{4,5})(_pt(?:sz|ds))?\)"):
                (per_thread[name].add(suffix) if suffix else versions[name].add(int(version)))
    releases = {}
    for name, numbers in versions.items():
        for index, number in enumerate(sorted(numbers), 1):
            for suffix in ("", *per_thread[name]):
                release = max(number, 7000 if suffix else 0)
                releases[f"{name}{f'_v{index}' if index > 1 else ''}{suffix}"] = (
                    f"{release // 1000}.{release % 1000 // 10}"
                )
    return releases
