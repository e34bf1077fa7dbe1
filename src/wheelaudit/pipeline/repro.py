"""`repro`: are the packages of several builds the same?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.reader import read_package
from wheelaudit.compare.repro import compare_builds
from wheelaudit.config.settings import Settings
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.model.sizes import Difference, Reproducibility
from wheelaudit.pipeline.audit import describe
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide

_GRADES = ("identical", "archive", "content")


def compare_runs(runs: Sequence[Sequence[Path]], settings: Settings) -> Report:
    """Each run is the packages of one build. They pair by name, unless each run made just one."""
    if all(len(run) == 1 for run in runs):
        groups: list[list[Path | None]] = [[run[0] for run in runs]]
    else:
        names = sorted({path.name for run in runs for path in run})
        groups = [[next((path for path in run if path.name == name), None) for run in runs] for name in names]
    return Report(tuple(_compare(group, settings) for group in groups))


def _compare(group: list[Path | None], settings: Settings) -> PackageReport:
    packages = [read_package(path, settings.knowledge) for path in group if path]
    audit = describe(next((p for p in packages if not p.readable), packages[0]), settings)
    if all(package.readable for package in packages):
        result = _graded(packages, [index for index, path in enumerate(group, 1) if not path])
        audit = audit.reporting(reproducibility=result).knowing(reproducibility=result)
    return decide(audit.summary, *evaluate(audit.facts, ("archive-invalid", "not-reproducible")), audit.options)


def _graded(packages: list[Package], absent_from: list[int]) -> Reproducibility:
    first, *others = packages
    results = [compare_builds(first, other) for other in others]
    for number in absent_from:
        missing = Difference(first.file, f"not made by build {number}", "different files", "build with a fixed version")
        results.append(Reproducibility("content", (), (missing,)))
    worst = max(results, key=lambda result: _GRADES.index(result.grade))
    return replace(worst, compared_with=tuple(other.file for other in others))
