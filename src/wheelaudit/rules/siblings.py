"""The packages that are judged together."""

from dataclasses import dataclass

from wheelaudit.model.report import PackageReport


@dataclass(frozen=True)
class Release:
    packages: tuple[PackageReport, ...]
