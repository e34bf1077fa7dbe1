"""Holding the packages of one call against one another."""

from collections.abc import Iterable
from dataclasses import replace

from wheelaudit.config.settings import Settings
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.facts import Facts
from wheelaudit.rules.policy import decide
from wheelaudit.rules.siblings import Release


def as_release(reports: Iterable[PackageReport], settings: Settings) -> Report:
    """That can only make a verdict worse."""
    release = Release(tuple(sorted(reports, key=lambda report: (report.file, report.sha256))))
    judged = []
    for report in release.packages:
        options = settings.options(report.file, report.variant.target)
        facts = Facts(options, settings.knowledge, summary=report, release=release)
        findings, _ = evaluate(facts, ["release-inconsistent"])
        again = decide(report, findings, (), options) if findings else report
        judged.append(replace(again, verdict=max(again.verdict, report.verdict, key=lambda verdict: verdict.rank)))
    return Report(tuple(judged))
