"""The summary lines about GPU code and libraries."""

from collections.abc import Iterator

from wheelaudit.accelerators.architectures import backend_of, summarise
from wheelaudit.knowledge.tables import load_knowledge
from wheelaudit.model.gpu import DeviceSupport, GpuLibrary
from wheelaudit.model.report import PackageReport
from wheelaudit.support.text import listing

_LIBRARY_TITLES = {"cudnn": "cuDNN", "nccl": "NCCL", "rccl": "RCCL", "miopen": "MIOpen"}


def gpu_lines(report: PackageReport) -> Iterator[tuple[str, str]]:
    if report.variant.found != ("cpu",):
        yield "GPU code", _gpu_code(report)
        yield "Runs on", _runs_on(report)
        yield "Bundles", _bundles(report)
    yield "Needs", _needs(report)


def _gpu_code(report: PackageReport) -> str:
    coverage = report.gpu_support.coverage
    own = summarise(target for library in coverage if library.own for target in library.targets)
    bundled = summarise(target for library in coverage for target in library.targets)
    remarks = ["some is unreadable"] * any(binary.unreadable for binary in report.binaries)
    remarks += ["in external kpack archives"] * any(binary.device_code_external for binary in report.binaries)
    code = own or (bundled and f"{bundled} (in bundled libraries)")
    if not code and not remarks and any(binary.device_code for binary in report.binaries):
        return "only relocatable or embedded code"
    return "; ".join(filter(None, (code, *remarks))) or "none: host code only"


def _runs_on(report: PackageReport) -> str:
    support, known = report.gpu_support, load_knowledge().device
    devices = [d for d in support.devices if d.arch in known and known[d.arch].headline]
    # Where no well-known GPU of a vendor is served, the others must be named.
    silent = {backend_of(d.arch) for d in support.devices} - {backend_of(d.arch) for d in devices if d.status != "no"}
    devices += [d for d in support.devices if d.status != "no" and backend_of(d.arch) in silent]

    def named(template: str, status: str) -> str:
        chosen: list[DeviceSupport] = [device for device in devices if device.status == status]
        return template.format(", ".join((device.products or (device.arch,))[0] for device in chosen)) if chosen else ""

    ptx = "{} by PTX" + (f" (driver {support.least_driver_for_ptx})" if support.least_driver_for_ptx else "")
    lacking = listing(sorted({name.rpartition("/")[2] or name for device in devices for name in device.lacking}), 1)
    partly = named("partly on {}", "partly")
    clauses = (named("{}", "yes"), named(ptx, "ptx"), partly and f"{partly} (not {lacking})", named("not on {}", "no"))
    driver = f"needs driver {support.least_driver}" if support.least_driver and devices else ""
    return "; ".join(filter(None, (*clauses, driver)))


def library_title(library: GpuLibrary) -> str:
    return f"{_LIBRARY_TITLES.get(library.name, library.name)} {library.version or ''}".strip()


def _bundles(report: PackageReport) -> str:
    held = [library for library in report.gpu_libraries if library.linkage != "external"]
    bundled = [library_title(g) for g in held if g.linkage == "bundled"]
    names = dict.fromkeys(
        (*bundled, *(f"{title} (static)" for title in map(library_title, held) if title not in bundled))
    )
    notable = ("cudnn", "nccl") if "cuda" in report.variant.found else ("miopen", "rccl")
    absent = ", ".join(f"no {_LIBRARY_TITLES[name]}" for name in notable if all(g.name != name for g in held))
    return "; ".join(filter(None, (listing(names, 7), absent)))


def _needs(report: PackageReport) -> str:
    versions: dict[str, list[str]] = {}
    for library in (library for library in report.gpu_libraries if library.linkage == "external"):
        versions.setdefault(library.name, []).extend(
            filter(None, [library.version if library.provider != "the driver" else None])
        )
    # The ones that people ask about must not be the ones that are cut off.
    ordered = sorted(versions, key=lambda name: name not in ("cudart", "hip", *_LIBRARY_TITLES))
    libraries = listing(
        (f"{_LIBRARY_TITLES.get(name, name)} {'/'.join(versions[name])}".strip() for name in ordered), 6
    )
    floors = (
        f"{title} {report.floors[key]}"
        for key, title in (("glibc", "glibc"), ("macos", "macOS"))
        if key in report.floors
    )
    return ", ".join(filter(None, (*report.frameworks, libraries, *floors)))
