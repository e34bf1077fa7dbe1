"""One package in a few plain lines, for every format to draw."""

from collections.abc import Iterable, Iterator

from wheelaudit.gpu.architectures import backend_of, summarise
from wheelaudit.gpu.knowledge import load_knowledge
from wheelaudit.model.findings import Severity, Skip, Verdict
from wheelaudit.model.gpu import DeviceSupport, GpuLibrary
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Component, ImportRun
from wheelaudit.support.text import count, listing
from wheelaudit.support.units import format_size

_GRADES = {
    "identical": "identical",
    "archive": "the same files, in a different archive",
    "content": "different contents",
}
_LIBRARY_TITLES = {"cudnn": "cuDNN", "nccl": "NCCL", "rccl": "RCCL", "miopen": "MIOpen"}
_TOPICS = {
    "import-failed": "import",
    "size-regression": "size change",
    "gpu": "running on a GPU",
    "require": "level",
    "pypi-rejects": "PyPI rules",
    "size-limit": "size limit",
    "arch-missing": "required GPUs",
    "smoke-failed": "smoke test",
    "library-not-loaded": "libraries",
}


def heading(report: PackageReport) -> list[str]:
    tags = report.tags
    python = f"{tags.python}-abi3" if tags.abi == "abi3" else tags.abi if tags.abi.startswith("cp") else tags.python
    parts = (f"{report.name} {report.version}".strip(), python, next(iter(tags.platforms), ""), report.variant.title)
    return [part for part in parts if part and part != "-"]


def outcome(report: PackageReport) -> str:
    """`PASS (imported), 2 warnings`."""
    counts = (
        count(n, severity.value) for severity in (Severity.ERROR, Severity.WARNING) if (n := report.count(severity))
    )
    return ", ".join((f"{report.verdict.value.upper()} ({report.level})", *counts))


def facts(report: PackageReport) -> list[tuple[str, str]]:
    if not report.variant.found:
        return [("File", report.file)]
    return [(label, text) for label, text in _facts(report) if text]


def _facts(report: PackageReport) -> Iterator[tuple[str, str]]:
    size = report.size
    download = f"{format_size(size.download)} download, " if size.download else ""
    yield "Size", f"{download}{format_size(size.unpacked)} unpacked, {count(size.files, 'file')}"
    if old := report.comparison:
        pairs = (("download", old.size.download, size.download), ("unpacked", old.size.unpacked, size.unpacked))
        changes = (
            f"{format_size(now - was, signed=True)} {what} ({(now - was) / was:+.1%})"
            for what, was, now in pairs
            if was and now
        )
        yield "Change", f"{', '.join(changes)} since {old.version}"
    rooms = (f"{h.what}: {format_size(abs(h.left))} {'left' if h.left >= 0 else 'OVER'}" for h in report.headroom)
    yield "Headroom", "; ".join(rooms)
    if result := report.reproducibility:
        yield "Builds", f"{_GRADES[result.grade]} ({len(result.compared_with) + 1} compared)"
    if report.variant.found != ("cpu",):
        yield "GPU code", _gpu_code(report)
        yield "Runs on", _runs_on(report)
        yield "Bundles", _bundles(report)
    yield "Needs", _needs(report)
    if report.run:
        yield from _run_facts(report.run)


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


def _run_facts(run: ImportRun) -> Iterator[tuple[str, str]]:
    environment = run.environment
    rocm = run.component("hip") != Component("hip") and not run.component("cudart").runtime
    names = {
        "torch": "torch",
        **(
            {"hip": "HIP", "miopen": "MIOpen", "rccl": "RCCL"}
            if rocm
            else {"cudart": "CUDA", "cudnn": "cuDNN", "nccl": "NCCL"}
        ),
    }
    versions = (f"{title} {run.component(name).runtime or '-'}" for name, title in names.items())
    sizes = (format_size(size) if size else "-" for size in (environment.package_size, environment.total_size))
    yield "Installed", f"Python {environment.python}, {', '.join(versions)}; {' of '.join(sizes)} on disk"
    yield "Torch", ": ".join(filter(None, (environment.torch_requirement, environment.torch_reason)))
    if run.level.rank:
        loaded = [sum(load.state == state for load in run.libraries) for state in ("imported", "apart")]
        libraries = run.libraries and f"{loaded[0]} of {count(len(run.libraries), 'library', 'libraries')} loaded"
        apart = f", {loaded[1]} more when asked" if loaded[1] else ""
        clauses = (
            listing(run.modules),
            libraries and libraries + apart,
            run.operators and count(run.operators, "operator"),
        )
        yield "Imported", "; ".join(str(clause) for clause in clauses if clause)
    yield "Stubs", listing((f"{stub.name} ({count(stub.symbols, 'symbol')})" for stub in run.stubs), 3)
    yield "GPU", ", ".join(dict.fromkeys(f"{device.name} ({device.arch})" for device in run.devices))
    yield "Enter", environment.enter or ""


def unchecked(skips: Iterable[Skip], *, blocking: bool) -> list[tuple[str, str]]:
    """What was not checked and why, once for each reason."""
    by_reason: dict[str, list[str]] = {}
    for skip in skips:
        if skip.blocking == blocking:
            by_reason.setdefault(skip.reason, []).append(skip.rule)
    topics = (
        (next((_TOPICS[rule] for rule in _TOPICS if rule in rules), listing(dict.fromkeys(rules), 2)), why)
        for why, rules in by_reason.items()
    )
    return sorted(topics, key=lambda topic: topic[0] not in ("import", "running on a GPU"))


def folded(reports: Iterable[PackageReport]) -> str:
    """A count of what is hidden by default."""
    hidden = [(report.count(Severity.NOTE), len(report.ignored)) for report in reports]
    notes, ignored = (sum(column) for column in zip(*hidden, strict=True))
    return ", ".join(count(n, noun) for n, noun in ((notes, "note"), (ignored, "ignored finding")) if n)


def tally(reports: tuple[PackageReport, ...]) -> str:
    verdicts = [report.verdict for report in reports]
    return ", ".join(
        f"{verdicts.count(v)} {v}" for v in (Verdict.FAIL, Verdict.INCOMPLETE, Verdict.PASS) if v in verdicts
    )
