"""The libraries of the simulated GPUs, and what the probe needs to answer for each."""

import platform
from collections.abc import Sequence
from typing import Any

from wheelaudit.accelerators.simulated import Gpu, driver_of, gpus_for, named_gpus, properties_of
from wheelaudit.accelerators.vendor import Vendor
from wheelaudit.knowledge.gpu_interfaces import functions_of, layouts
from wheelaudit.linking.machine import real_library
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.stub_elf import JUMP_TABLE, MACHINES, StubSymbol, stub_library
from wheelaudit.probe.stubs import StandIns, stub_symbol
from wheelaudit.support.units import version_key

# The compiler's launch code calls these, which no header declares.
_LAUNCHING = {
    "cudart": ["__cudaGetKernel", "__cudaLaunchKernel", "__cudaPushCallConfiguration", "__cudaPopCallConfiguration"],
    "hip": ["__hipPushCallConfiguration", "__hipPopCallConfiguration"],
}
# The real runtime answers it with no device.
_LEFT_TO_THE_RUNTIME = "cudaRuntimeGetVersion"


def can_simulate() -> bool:
    return platform.system() == "Linux" and platform.machine() in MACHINES


def choose_gpus(plan: Plan, *, has_a_device: bool) -> list[Gpu]:
    options = plan.options
    if options.simulate or has_a_device:
        return named_gpus(options.simulate, plan.knowledge)
    torch = plan.torch.variant if plan.torch else None
    return named_gpus(options.gpu_archs, plan.knowledge) or gpus_for(plan.summary, torch, plan.knowledge)


class Simulator:
    """Each function of these libraries jumps through a table, which the probe fills with Python functions."""

    def __init__(self, plan: Plan, stand_ins: StandIns) -> None:
        self._plan, self._stand_ins = plan, stand_ins
        self._libraries: dict[Vendor, list[dict[str, Any]]] = {}

    def write_libraries(self, gpus: Sequence[Gpu]) -> None:
        """Before any job, and whenever the stubs change: each library also has the symbols of its stub."""
        self._libraries = {vendor: self._write(vendor) for vendor in {gpu.vendor for gpu in gpus}}

    def job_for(self, gpu: Gpu) -> dict[str, Any]:
        plan, vendor = self._plan, gpu.vendor
        driver, release = driver_of(plan.options.driver, plan.knowledge)
        major, minor = version_key(release)
        # CUDA 11 and 13 give one name to different structures. Of those, 11's is the start of 12's.
        has_cuda_11 = "libcudart.so.11.0" in plan.site.libraries and "libcudart.so.13" not in plan.site.libraries
        return {
            "folder": str(self._plan.site.scratch / f"simulated-{vendor.backend}"),
            "libraries": self._libraries[vendor],
            "table": JUMP_TABLE,
            "properties": properties_of(gpu),
            "layouts": layouts(),
            "has_cuda_11": has_cuda_11,
            "driver": driver,
            "cuda_release": major * 1000 + minor * 10,
        }

    def _write(self, vendor: Vendor) -> list[dict[str, Any]]:
        """A driver is replaced. A runtime that is installed stays, and the simulated one is put before it."""
        plan = self._plan
        folder = plan.site.scratch / f"simulated-{vendor.backend}"
        folder.mkdir(exist_ok=True)
        entries = {f"libsimulated-{vendor.runtime}.so": vendor.runtime}
        stubbed = {stub.name for stub in self._stand_ins.stubs}
        for name in vendor.driver_files:
            entry = plan.knowledge.library_of(name) or ""
            is_absent = name == vendor.driver_files[0] and name not in plan.site.libraries and not real_library(name)
            if entry != vendor.runtime or name in stubbed or is_absent:
                entries[name] = entry
        libraries = []
        for name, entry in entries.items():
            linked, nodes = self._stand_ins.contents_of(name)
            functions = [*functions_of(entry), *_LAUNCHING.get(entry, ())]
            symbols = _jumping([function for function in functions if function != _LEFT_TO_THE_RUNTIME], linked)
            status = plan.knowledge.library[entry].no_device_status
            (folder / name).write_bytes(stub_library(name, symbols, nodes, status, platform.machine()))
            if name in vendor.driver_files and not (link := folder / name.rpartition(".")[0]).exists():
                link.symlink_to(name)
            slots = [symbol.name for symbol in symbols if symbol.kind == "jump"]
            libraries.append({"path": str(folder / name), "slots": slots, "is_global": name not in vendor.driver_files})
        return libraries


def _jumping(functions: list[str], linked: list[StubSymbol]) -> list[StubSymbol]:
    """The functions that give an error's text stay as a stub has them."""
    names = {symbol.name for symbol in linked}
    symbols = [*linked, *(stub_symbol(name) for name in functions if name not in names)]
    public, slots = set(functions), 0
    for index, symbol in enumerate(symbols):
        if symbol.name in public and symbol.kind in ("status", "init"):
            symbols[index] = symbol._replace(kind="jump", number=slots)
            slots += 1
    return symbols
