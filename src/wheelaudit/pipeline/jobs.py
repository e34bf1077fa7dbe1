"""Auditing the packages of one call."""

from collections.abc import Callable, Sequence
from pathlib import Path

from wheelaudit.config.settings import Settings
from wheelaudit.model.report import PackageReport


def audit_each(
    paths: Sequence[Path], audit_file: Callable[[Path], PackageReport], settings: Settings
) -> list[PackageReport]:
    return [audit_file(path) for path in paths]
