"""The runtime report: the versions that were built against, beside those that are really there."""

import os
from collections.abc import Iterator, Sequence

from wheelaudit.environments.distributions import Distribution
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import has_stem
from wheelaudit.linking.installed import real_library
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Component
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript

_PACKAGES = ("torch", "torchvision", "numpy", "scipy")
_HOST_RUNTIMES = {"tbb": ("tbb(?:malloc|12)?",), "svml": ("svml",)}


def version_calls(plan: Plan) -> list[tuple[str, str, list[str]]]:
    """For each library that can tell its version: how to ask, and the files that may be it."""
    needed = {need for binary in plan.summary.binaries for need in binary.needs} | {"libcuda.so.1"}
    calls = []
    for name, library in plan.knowledge.library.items():
        if library.version_call:
            main_stem = library.stem.partition("|")[0]
            files = [path for file, paths in plan.site.libraries.items() if has_stem(file, main_stem) for path in paths]
            if library.backend in plan.backends:
                files += filter(None, (real_library(need) for need in sorted(needed) if has_stem(need, main_stem)))
            if files:
                calls.append((name, library.version_call, [os.path.realpath(file) for file in files]))
    return calls


def components(plan: Plan, transcript: Transcript, distributions: Sequence[Distribution]) -> Iterator[Component]:
    site, summary, torch, knowledge = plan.site, plan.summary, plan.torch, plan.knowledge
    versions = {distribution.name: distribution.version for distribution in distributions}
    versions |= {"torch": torch[0]} if torch else {}
    details = {"numpy": (simd := transcript.data("packages").get("numpy_baseline")) and f"SIMD baseline {simd}"}
    yield from (
        Component(name, None, versions[name], None, details.get(name)) for name in _PACKAGES if name in versions
    )
    built = _build_versions(transcript, summary, torch)
    answers = {step.subject: step.data for step in transcript.all("version")}
    for name, library in knowledge.library.items():
        answer = answers.get(name, {})
        if library.version_call and (answer.get("file") or name in built):
            file = site.shown(answer["file"]) if answer.get("file") else None
            yield Component(name, built.get(name), answer.get("version"), file)
    for path in transcript.mapped:
        for name, stems in {"openmp": knowledge.names.openmp_runtimes, **_HOST_RUNTIMES}.items():
            if has_stem(path, *stems):
                yield Component(name, None, parse_library_name(path).version, site.shown(path))


def _build_versions(transcript: Transcript, summary: PackageReport, torch: tuple[str, str] | None) -> dict[str, str]:
    """The package's own where its binaries tell, else torch's; a bare major comes from a SONAME."""
    built = {
        g.name: g.version
        for g in summary.gpu_libraries
        if g.version and g.linkage == "external" and g.provider != "the driver"
    }
    backend, _, release = (torch[1] if torch else "").partition(":")
    runtimes = {"cuda": "cudart", "rocm": "hip"}
    if release:
        built[runtimes[backend]] = release
        facts = transcript.data("state").get("torch", {})
        names = {"cudnn": "cudnn", "nccl": "nccl" if backend == "cuda" else "rccl"}
        built |= {name: facts[key] for key, name in names.items() if key in facts}
    built |= {runtimes[key]: version for key, version in summary.floors.items() if key in runtimes}
    return built
