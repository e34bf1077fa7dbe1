"""A package against its past, its siblings, and another build of itself."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from packaging.utils import canonicalize_name

from wheelaudit.compare.diff import stable_name
from wheelaudit.gpu.platforms import machines_of, parse_platform
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import valid_requirements
from wheelaudit.model.report import PackageReport
from wheelaudit.model.sizes import Reproducibility
from wheelaudit.rules.engine import Fault, grouped, rule
from wheelaudit.support.text import listing
from wheelaudit.support.units import version_key

_FLOOR_TITLES = {"glibc": "glibc", "glibcxx": "GLIBCXX", "macos": "macOS", "cuda": "CUDA", "rocm": "ROCm"}


@rule("floor-raised", Severity.WARNING)
def floor_raised(summary: PackageReport, baseline: PackageReport) -> Iterator[Fault]:
    """The package needs a newer glibc, libstdc++, macOS, CUDA or ROCm than the baseline did.

    Some users of the last release cannot run this one.

    Fix: build in the same image and with the same toolkit as before, or announce the new floor.
    """
    floors = [(title, baseline.floors.get(key), summary.floors.get(key)) for key, title in _FLOOR_TITLES.items()]
    floors.append(("the platform tag", _tag_floor(baseline), _tag_floor(summary)))
    # A floor known only by its major cannot be compared on the minor.
    raised = [
        (t, old, new)
        for t, old, new in floors
        if old and new and version_key(new)[: old.count(".") + 1] > version_key(old)
    ]
    if raised:
        yield Fault(
            f"needs a newer system than {baseline.version} did",
            (Evidence(title, f"{old} to {new}") for title, old, new in raised),
            "build in the same image and with the same toolkit as before, or announce the new floor",
        )


def _tag_floor(report: PackageReport) -> str:
    return ".".join(map(str, min((parse_platform(tag).version for tag in report.tags.platforms), default=())))


@rule("release-inconsistent", Severity.WARNING)
def release_inconsistent(summary: PackageReport, release: tuple[PackageReport, ...]) -> Iterator[Fault]:
    """Wheels that should differ only in their Python disagree on requirements, binaries or GPUs.

    Siblings share a name, version, variant and platform. The finding goes to those that differ from most.

    Fix: build every wheel of a release from one commit, in one image, with one configuration.
    """
    siblings = [other for other in release if other.variant.found and _line(other) == _line(summary)]
    aspects: dict[str, Callable[[PackageReport], frozenset[str]]] = {
        "requirements": lambda r: frozenset(map(str, valid_requirements(r.requirements))),
        "binaries": lambda r: frozenset(stable_name(binary.path) for binary in r.binaries),
        "GPUs": lambda r: frozenset(device.arch for device in r.gpu_support.devices if device.served),
    }
    if summary.ecosystem == "conda":  # each build pins its own Python
        del aspects["requirements"]
    for aspect, describe in aspects.items() if len(siblings) > 1 and summary.variant.found else ():
        own, votes = describe(summary), Counter(map(describe, siblings))
        rivals = [
            (other, theirs) for other in siblings if (theirs := describe(other)) != own and votes[theirs] >= votes[own]
        ]
        if rivals:
            other, theirs = max(rivals, key=lambda rival: votes[rival[1]])
            sides = (("lacks", theirs - own), ("adds", own - theirs))
            evidence = [Evidence(summary.file, f"{verb} {listing(sorted(items))}") for verb, items in sides if items]
            evidence.append(Evidence(other.file, "is the sibling compared"))
            fix = "build every wheel of the release from one commit, image and configuration"
            yield Fault(f"sibling wheels disagree on their {aspect}", evidence, fix)


def _line(report: PackageReport) -> tuple[object, ...]:
    claimed = [claim.variant for claim in report.variant.claims[:1]]
    version = re.sub(r"[._]?(?:py|cp)\d+", "", report.version)
    return (canonicalize_name(report.name), version, claimed, machines_of(report.tags))


@rule("not-reproducible", Severity.ERROR)
def not_reproducible(reproducibility: Reproducibility) -> Iterator[Fault]:
    """Two builds of one source differ. Checked by `wheelaudit repro`.

    They differ in the archive only (order, times, modes, compression), or in content, which is traced to
    a file, an ELF section and a likely cause.

    Fix: follow the finding. Set SOURCE_DATE_EPOCH, map the build folder with `-ffile-prefix-map`, and
    strip what nvcc compiled, whose symbol table names its temporary files.
    """
    what = "only the archive differs" if reproducibility.grade == "archive" else "the builds differ"
    yield from grouped(
        (
            (f"{what}: {difference.cause}", difference.remedy, Severity.ERROR),
            Evidence(difference.path, difference.where),
        )
        for difference in reproducibility.differences
    )
