"""Toolkits, drivers and devices."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelaudit.accelerators.amd import AMD
from wheelaudit.support.errors import Unavailable


def root(variables: tuple[str, ...], compiler: str, usual: str) -> str:
    program = shutil.which(compiler)
    beside_compiler = program and Path(program).resolve().parent.parent
    # A wrapper script in /usr/local/bin says nothing of where the toolkit is.
    places = (*map(os.environ.get, variables), None if str(beside_compiler) == "/usr/local" else beside_compiler, usual)
    if found := next((place for place in places if place and os.path.isdir(place)), None):
        return os.path.realpath(found)
    raise Unavailable(f"{variables[0]} names no folder, and there is no {usual}")


def nvml_version() -> str:
    with _nvml() as nvml:
        return str(nvml.nvmlSystemGetNVMLVersion())


def nvidia_driver() -> str:
    with _nvml() as nvml:
        cuda = nvml.nvmlSystemGetCudaDriverVersion()
        return f"{nvml.nvmlSystemGetDriverVersion()} (CUDA {cuda // 1000}.{cuda % 1000 // 10})"


def amd_driver() -> str:
    module = Path("/sys/module/amdgpu")
    if not module.is_dir():
        raise Unavailable("the amdgpu kernel module is not loaded")
    return (module / "version").read_text().strip() if (module / "version").exists() else "the kernel's own"


def devices() -> list[dict[str, str]]:
    found = [{"name": device.name, "arch": device.arch, "pci": address} for device, address in AMD.listed_devices()]
    with contextlib.suppress(Unavailable), _nvml() as nvml:
        for handle in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount())):
            major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
            pci = os.fsdecode(nvml.nvmlDeviceGetPciInfo(handle).busId)
            found.append(
                {"name": os.fsdecode(nvml.nvmlDeviceGetName(handle)), "arch": f"sm_{major}{minor}", "pci": pci}
            )
    return found


@contextlib.contextmanager
def _nvml() -> Iterator[Any]:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise Unavailable(f"no NVIDIA driver: {error}") from error
    try:
        yield pynvml
    finally:
        pynvml.nvmlShutdown()
