"""A package against the others of its release."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from packaging.utils import canonicalize_name

from wheelaudit.compare.diff import stable_name
from wheelaudit.knowledge.platforms import machines_of
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import valid_requirements
from wheelaudit.model.report import PackageReport
from wheelaudit.rules.engine import Fault, rule
from wheelaudit.rules.siblings import Release
from wheelaudit.support.text import listing


@rule("release-inconsistent", Severity.WARNING)
def release_inconsistent(summary: PackageReport, release: Release) -> Iterator[Fault]:
    """Wheels that should differ only in their Python disagree on requirements, binaries or GPUs.

    Siblings share a name, version, variant and platform. The finding goes to those that differ from most.

    Fix: build every wheel of a release from one commit, in one image, with one configuration.
    """
    siblings = [other for other in release.packages if other.variant.found and _line(other) == _line(summary)]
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
