"""From findings to a verdict: the only place where anything is filtered."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from wheelaudit.config.options import Options
from wheelaudit.config.settings import Settings
from wheelaudit.config.values import Ignore
from wheelaudit.model.findings import Evidence, Finding, Ignored, Skip, Verdict
from wheelaudit.model.report import PackageReport
from wheelaudit.rules.engine import all_rules
from wheelaudit.support.errors import UsageError
from wheelaudit.support.text import suggestion


def check_rule_ids(settings: Settings) -> None:
    for entry in (entry for layer in settings.layers for entry in layer.get("ignore", ())):
        if entry.rule not in all_rules():
            raise UsageError(f"ignore: unknown rule {entry.rule!r}{suggestion(entry.rule, all_rules())}")


def decide(
    report: PackageReport, findings: Iterable[Finding], skips: Iterable[Skip], options: Options
) -> PackageReport:
    """Add findings and skips to a report, and give the verdict that they and its level earn."""
    kept, ignored = _filtered((*report.findings, *findings), options.ignore)
    skipped = {replace(s, blocking=False) if options.ignores(s.rule) else s for s in (*report.skipped, *skips)}
    if any(finding.severity.rank >= options.fail_on.rank for finding in kept):
        verdict = Verdict.FAIL
    elif report.level.rank < options.required_level.rank or any(skip.blocking for skip in skipped):
        verdict = Verdict.INCOMPLETE
    else:
        verdict = Verdict.PASS
    if verdict is Verdict.INCOMPLETE and not any(skip.blocking for skip in skipped):
        skipped.add(Skip("require", _shortfall(report, options), blocking=True))
    kept.sort(key=lambda finding: (-finding.severity.rank, finding.rule, finding.message))
    return replace(
        report,
        verdict=verdict,
        findings=tuple(kept),
        skipped=tuple(sorted(skipped)),
        ignored=(*report.ignored, *ignored),
    )


def _shortfall(report: PackageReport, options: Options) -> str:
    why = ""
    if options.static:
        why = ": --static imports nothing"
    elif report.run and report.run.level_reason:
        why = f": {report.run.level_reason}"
    return f"level {options.required_level} is required, but only {report.level} was reached{why}"


def _filtered(findings: Iterable[Finding], ignores: tuple[Ignore, ...]) -> tuple[list[Finding], list[Ignored]]:
    kept, ignored = [], []
    for finding in findings:
        for entry in (entry for entry in ignores if entry.rule == finding.rule):
            covered = tuple(item for item in finding.evidence if _covers(entry, item))
            if covered or not (entry.path or entry.symbol):
                ignored.append(Ignored(replace(finding, evidence=covered), entry.reason))
                finding = replace(finding, evidence=tuple(e for e in finding.evidence if not _covers(entry, e)))
                if not finding.evidence:
                    break
        else:
            kept.append(finding)
    return kept, ignored


def _covers(entry: Ignore, evidence: Evidence) -> bool:
    paths = (evidence.path, evidence.path.rpartition("/")[2])
    symbols = (evidence.detail, evidence.detail.partition("(")[0].strip())
    return all(
        glob is None or any(fnmatchcase(text, glob) for text in texts)
        for glob, texts in ((entry.path, paths), (entry.symbol, symbols))
    )
