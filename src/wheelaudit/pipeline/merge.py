"""`report`: saved reports, judged again as one release."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.compare.saved import load_report
from wheelaudit.config.settings import Settings
from wheelaudit.model.findings import Severity, Verdict
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.pipeline.release import as_release
from wheelaudit.rules.policy import check_rule_ids, decide
from wheelaudit.support.errors import UsageError


def merge(paths: Sequence[Path], settings: Settings) -> Report:
    check_rule_ids(settings)
    best: dict[tuple[str, str], PackageReport] = {}
    for report in (report for path in paths for report in load_report(path).wheels):
        # A package audited twice, say with and without a GPU: a failure stands, else the deeper audit.
        key = (report.file, report.sha256)
        best[key] = max(report, best.get(key, report), key=lambda r: (r.verdict is Verdict.FAIL, r.level.rank))
    if not best:
        raise UsageError("the reports hold no package")
    return as_release((_judged_again(report, settings) for report in best.values()), settings)


def _judged_again(report: PackageReport, settings: Settings) -> PackageReport:
    options = settings.options(report.file, report.variant.target)
    if report.failed_on_warnings:
        options = replace(options, fail_on=settings.flags.get("fail-on", Severity.WARNING))
    findings = tuple(finding for finding in report.findings if finding.rule != "release-inconsistent")
    return decide(replace(report, findings=findings), (), (), options)
