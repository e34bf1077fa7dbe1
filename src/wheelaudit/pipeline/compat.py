"""`compat`: which releases of its requirements a package links against."""

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from wheelaudit.archive.reader import read_package
from wheelaudit.compat.survey import Scope
from wheelaudit.config.settings import Settings
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.pipeline.audit import describe, validate_settings
from wheelaudit.pipeline.ranges import with_framework_abi, with_linking
from wheelaudit.pipeline.static import with_links
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide

COMPAT_RULES = ("archive-invalid", "requirement-too-loose")


def compat(paths: Sequence[Path], settings: Settings, against: Sequence[Requirement] = ()) -> Report:
    validate_settings(settings)
    reports = []
    for path in paths:
        reports.append(_compat_of(path, settings, against, siblings=paths))
    return Report(tuple(reports))


def _compat_of(
    path: Path, settings: Settings, against: Sequence[Requirement], siblings: Sequence[Path]
) -> PackageReport:
    audit = describe(read_package(path, settings.knowledge), settings)
    if audit.package.readable:
        audit = with_framework_abi(with_links(audit))
        audit = with_linking(audit, Scope(tuple(against), pre=audit.options.pre), siblings)
    findings, skips = evaluate(audit.facts, COMPAT_RULES)
    return decide(audit.summary, findings, skips, audit.options)
