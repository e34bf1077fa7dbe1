"""Several packages as one release: the grid, findings by cause, and size over time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from wheelaudit.model.findings import Finding, Severity
from wheelaudit.model.report import PackageReport
from wheelaudit.render.overview import heading
from wheelaudit.render.table import Table
from wheelaudit.support.units import format_size, version_key

_FIGURES = re.compile(r"[+-]?[\d.]+(?: [kMG]?B|%)")


@dataclass(frozen=True)
class Cause:
    """Findings of several packages that differ at most in their figures."""

    cases: tuple[tuple[PackageReport, Finding], ...]

    @property
    def finding(self) -> Finding:
        return self.cases[0][1]

    @property
    def concerned(self) -> list[str]:
        """Each package, with its own wording where that differs."""
        same = len({finding.message for _, finding in self.cases}) == 1
        return [report.file if same else f"{report.file}: {finding.message}" for report, finding in self.cases]


def causes(reports: Sequence[PackageReport], *, notes: bool) -> list[Cause]:
    groups = defaultdict(list)
    for report in reports:
        for finding in report.findings:
            if notes or finding.severity is not Severity.NOTE:
                groups[-finding.severity.rank, finding.rule, _FIGURES.sub("", finding.message)].append(
                    (report, finding)
                )
    return [Cause(tuple(groups[key])) for key in sorted(groups)]


def grid(reports: Sequence[PackageReport]) -> Table:
    """Variants down, Pythons across. What all rows share moves into the title."""
    places = [
        ((f"{r.name} {r.version.partition('+')[0]}".strip(), _variant(r), next(iter(r.tags.platforms), "")), _python(r))
        for r in reports
    ]
    pythons = sorted({python for _, python in places}, key=lambda python: (version_key(python), python))
    shared = [len({row[index] for row, _ in places}) == 1 and index != 1 for index in range(3)]
    cells: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for report, (row, python) in zip(reports, places, strict=True):
        verdict = f"{report.verdict.value.upper()} ({report.level}) {format_size(report.size.download)}"
        cells[tuple(part for part, common in zip(row, shared, strict=True) if not common)][python].append(verdict)
    rows = [(*row, *("; ".join(by_python[python]) or "-" for python in pythons)) for row, by_python in cells.items()]
    title = "   ".join(part for part, common in zip(places[0][0], shared, strict=True) if common)
    return Table(title, (*[""] * shared.count(False), *pythons), sorted(rows))


def history(reports: Sequence[PackageReport]) -> dict[str, list[PackageReport]]:
    """Each line of packages that has several versions, oldest first."""
    lines = defaultdict(list)
    for report in (report for report in reports if report.variant.found):
        machine = re.sub(
            r"^(?:many|musl)?(linux|macosx)(?:\d+|_\d+_\d+)?", r"\1", next(iter(report.tags.platforms), "")
        )
        label = report.version.partition("+")[2]
        variant = label if label.startswith(("cu", "rocm")) else report.variant.target.backend
        lines[" ".join(filter(None, (report.name, variant, _python(report), machine)))].append(report)
    several = {title: line for title, line in sorted(lines.items()) if len({report.version for report in line}) > 1}
    return {title: sorted(line, key=_age) for title, line in several.items()}


def history_tables(reports: Sequence[PackageReport]) -> list[Table]:
    tables = []
    for title, line in history(reports).items():
        top = max(report.size.download for report in line) or 1
        rows = [
            (
                r.version,
                format_size(r.size.download),
                format_size(r.size.download - before.size.download, signed=True),
                format_size(r.size.unpacked),
                bar(r.size.download / top, 30),
            )
            for before, r in zip([line[0], *line], line, strict=False)
        ]
        tables.append(Table(f"Size over time: {title}", ("version", "download", "change", "unpacked", ""), rows))
    return tables


def bar(share: float, width: int) -> str:
    return "█" * round(share * width)


def _python(report: PackageReport) -> str:
    return heading(report)[1] if report.tags.python else "-"


def _variant(report: PackageReport) -> str:
    return str(report.variant.target) if report.variant.target.version else report.variant.title


def _age(report: PackageReport) -> tuple[Version, tuple[int, ...]]:
    try:
        return Version(report.version), ()
    except InvalidVersion:
        return Version("0"), version_key(report.version)
