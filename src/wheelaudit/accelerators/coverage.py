"""Which GPUs a package runs on, judged library by library."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wheelaudit.accelerators import architectures
from wheelaudit.accelerators.architectures import generation, is_architecture_specific, is_ptx, runs_on
from wheelaudit.accelerators.ownership import family, gpu_library_in, is_bundled
from wheelaudit.knowledge.tables import Device, Knowledge
from wheelaudit.model.binary import Binary
from wheelaudit.model.device_code import arch_key
from wheelaudit.model.gpu import Backend, Coverage, DeviceSupport, GpuSupport, Variants
from wheelaudit.model.package import Package
from wheelaudit.support.units import major, version_key

_NAMES_A_GENERATION = re.compile(
    r"(?<![a-z])(?:sm_?\d\d|gfx\d|volta|turing|ampere|ada(?![a-z])|hopper|blackwell|[rc]dna\d)", re.IGNORECASE
)
_DATA_FILE_TARGET = re.compile(r"(?<![a-z])(gfx\d{1,2}[0-9a-f]{2})(?![0-9a-z])")

Unit = tuple[str, ...]


def gpu_support(package: Package, variants: Variants, knowledge: Knowledge) -> GpuSupport:
    coverage = tuple(sorted((*_of_binaries(package, knowledge), *_of_data(package, knowledge)), key=_order))
    backends = {library.backend for library in coverage}
    gpus = {gpu for gpu in knowledge.device if architectures.backend_of(gpu) in backends}
    gpus |= {architectures.gpu_of(t, knowledge) for c in coverage for t in c.targets if "generic" not in t}
    devices = tuple(judge(coverage, gpu, knowledge) for gpu in sorted(gpus, key=arch_key))
    toolkits = sorted((t.version or "" for t in variants.toolkits if t.backend == "cuda"), key=version_key)
    if not toolkits:
        return GpuSupport(coverage, devices)
    by_ptx = any(device.status == "ptx" for device in devices) and "." in toolkits[-1]
    for_ptx = knowledge.driver.get(toolkits[-1]) if by_ptx else None
    return GpuSupport(coverage, devices, knowledge.driver.get(major(toolkits[0])), for_ptx)


def judge(coverage: Sequence[Coverage], gpu: str, knowledge: Knowledge) -> DeviceSupport:
    """Bundled code decides only when the project has no kernels of its own."""
    libraries = [library for library in coverage if library.backend == architectures.backend_of(gpu)]
    libraries = [library for library in libraries if library.own] or libraries
    serving = [library for library in libraries if serves(library, gpu, knowledge)]
    general = [library for library in libraries if not library.specialised]
    lacking = tuple(library.name for library in general if library not in serving)
    products = knowledge.device.get(gpu, Device()).products
    if not serving:
        return DeviceSupport(gpu, products, "no")
    if lacking:
        return DeviceSupport(gpu, products, "partly", lacking)
    compiled = (serves(library, gpu, knowledge, ptx=False) for library in general or serving)
    return DeviceSupport(gpu, products, "yes" if all(compiled) else "ptx")


def serves(library: Coverage, gpu: str, knowledge: Knowledge, *, ptx: bool = True) -> bool:
    """Whether the bulk of the library runs there: a few kernels for a GPU do not make it supported."""
    fitting = {t for t in library.targets if (ptx or not is_ptx(t)) and runs_on(t, gpu, knowledge)}
    portable = [(unit, n) for unit, n in library.units if not _is_for_one_design(unit)]
    broad = [(unit, n) for unit, n in portable if len(set(map(generation, unit))) > 1]
    total = sum(n for _, n in broad)
    if 2 * total <= sum(n for _, n in portable):  # built as one unit per generation, as vendors do
        return bool(fitting)
    return 2 * sum(n for unit, n in broad if fitting.intersection(unit)) >= total


def _order(library: Coverage) -> tuple[bool, str, str]:
    return (not library.own, library.name, library.backend)


def _of_binaries(package: Package, knowledge: Knowledge) -> Iterator[Coverage]:
    groups: dict[tuple[str, Backend], list[Binary]] = defaultdict(list)
    for binary in package.binaries:
        for backend in {architectures.backend_of(arch) for unit, _, _ in binary.units for _, arch in unit}:
            groups[_group_name(binary, knowledge), backend].append(binary)
    for (name, backend), binaries in groups.items():
        units: Counter[Unit] = Counter()
        for binary in binaries:
            units.update(_units(binary, backend))
        targets = {target for unit in units for target in unit}
        if not targets:
            continue
        if len(binaries) > 1:  # alternatives or parts: whichever serves the GPU is the one loaded
            units = Counter((target,) for target in targets)
        own = not any(is_bundled(binary, knowledge) for binary in binaries)
        # Loose kernels, programs and objects are opened on demand, if ever.
        specialised = (
            all(binary.kind != "library" for binary in binaries)
            or bool(_NAMES_A_GENERATION.search(name))
            or _is_for_one_design(targets)
        )
        name = binaries[0].path if len(binaries) == 1 and own else name
        files = tuple(binary.path for binary in binaries)
        yield Coverage(name, files, backend, own, specialised, tuple(sorted(units.items())))


def _is_for_one_design(targets: Iterable[str]) -> bool:
    return all(map(is_architecture_specific, targets))


def _group_name(binary: Binary, knowledge: Knowledge) -> str:
    if binary.format == "device":
        return posixpath.dirname(binary.path) + "/"
    return gpu_library_in(binary, knowledge) or family(binary.path)


def _units(binary: Binary, backend: Backend) -> Counter[Unit]:
    units: Counter[Unit] = Counter()
    for unit, number, _ in binary.units:
        runnable = [t for t in unit if t.kind in ("sass", "ptx", "gfx") and architectures.backend_of(t.arch) == backend]
        if targets := [t.arch.replace("sm_", "compute_") if t.kind == "ptx" else t.arch for t in runnable]:
            units[tuple(sorted(targets))] += number
    return units


def _of_data(package: Package, knowledge: Knowledge) -> Iterator[Coverage]:
    """Libraries such as rocBLAS read their kernels from one data file per target."""
    for name, library in knowledge.library.items():
        if library.data_folder:
            files = [member.path for member in package.members if f"{library.data_folder}/" in member.path]
            targets = {target for path in files for target in _DATA_FILE_TARGET.findall(path)}
            if targets:
                folder = files[0].partition(library.data_folder)[0] + library.data_folder + "/"
                units = tuple(((target,), 1) for target in sorted(targets))
                yield Coverage(f"{name} data files", (folder,), library.backend, False, False, units)
