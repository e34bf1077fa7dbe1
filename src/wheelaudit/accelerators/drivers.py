"""The oldest driver that can run a package's device code."""

from collections import defaultdict
from typing import NamedTuple

from wheelaudit.accelerators.ownership import family, gpu_library_in
from wheelaudit.accelerators.vendors import VENDORS
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.binary import Binary
from wheelaudit.model.gpu import Coverage, DriverCause, Variant, Variants
from wheelaudit.model.package import Package
from wheelaudit.support.units import major, version_key


class DriverFloor(NamedTuple):
    version: int
    cause: DriverCause
    files: tuple[str, ...] = ()


def oldest_toolkit(variants: Variants) -> Variant | None:
    """The oldest toolkit that asks for a driver: one that built the package, else the one that it claims."""
    backends = {vendor.backend for vendor in VENDORS if vendor.has_driver_floor}
    built = [toolkit for toolkit in variants.toolkits if toolkit.backend in backends and toolkit.version]
    if built:
        return min(built, key=lambda toolkit: version_key(toolkit.version or ""))
    target = variants.target
    if target.backend in backends and target.backend in variants.found and target.version:
        return target
    return None


def driver_floor(package: Package, variants: Variants, knowledge: Knowledge) -> DriverFloor | None:
    """For compiled code. None where the toolkit is unknown, or newer than the table."""
    toolkit = oldest_toolkit(variants)
    for_toolkit = knowledge.driver.get(major(toolkit.version or "")) if toolkit else None
    if for_toolkit is None:
        return None
    for_zstd = knowledge.driver["zstd"]
    if for_zstd > for_toolkit and (files := _compressed_with_zstd(package, knowledge)):
        return DriverFloor(for_zstd, DriverCause.ZSTD, files)
    return DriverFloor(for_toolkit, DriverCause.TOOLKIT)


def _compressed_with_zstd(package: Package, knowledge: Knowledge) -> tuple[str, ...]:
    """Less those with a build for another toolkit that does without, and less the vendor's own libraries."""
    builds: dict[str, list[Binary]] = defaultdict(list)
    for binary in package.libraries:
        if binary.archs("sass") and not gpu_library_in(binary, knowledge):
            builds[family(binary.path)].append(binary)
    files: list[str] = []
    for binaries in builds.values():
        if all(map(_has_zstd_kernels, binaries)):
            files += [binary.path for binary in binaries]
    return tuple(files)


def _has_zstd_kernels(binary: Binary) -> bool:
    """Compressed PTX alone matters only where PTX is compiled, which takes as new a driver anyway."""
    return any(code.zstd and code.place == "main" and code.kind == "sass" for code in binary.device_code)


def driver_for_ptx(library: Coverage, knowledge: Knowledge) -> int | None:
    """The oldest driver that can compile the library's PTX. None where the tables do not tell."""
    return knowledge.driver.get(knowledge.ptx_isa.get(library.ptx_isa or "", ""))
