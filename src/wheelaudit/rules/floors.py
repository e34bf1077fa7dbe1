"""Does the package need a newer system than its users have?"""

from collections.abc import Iterator

from wheelaudit.knowledge.platforms import parse_platform
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.report import PackageReport
from wheelaudit.rules.engine import Fault, rule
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
