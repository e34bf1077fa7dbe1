"""Comparing a package with its baseline."""

from collections.abc import Iterable
from dataclasses import replace

from wheelaudit.baselines.candidates import Baseline, NoBaseline, Search
from wheelaudit.baselines.finder import Baselines
from wheelaudit.baselines.old_findings import sort_out
from wheelaudit.config.options import Options
from wheelaudit.model.findings import Finding, Skip
from wheelaudit.model.report import PackageReport
from wheelaudit.pipeline.inspection import Inspection
from wheelaudit.python.source import PythonSource
from wheelaudit.rules.engine import all_rules, evaluate
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.rules.policy import apply_ignores, decide
from wheelaudit.sizes.diff import compare
from wheelaudit.sizes.headroom import growth_limits
from wheelaudit.support.errors import Unavailable

# They ask for a deeper look, and set no limit.
_OPTIONS_THAT_ARE_NO_LIMIT = ("bounds", "extras", "simulate")


def find_baseline(inspection: Inspection, baselines: Baselines, *, only_input: bool) -> Baseline | Absent:
    options = inspection.options
    if not options.baseline:
        blocks = Blocks.NEVER if options.allow_missing_baseline else Blocks.IF_ASKED
        return Absent("no baseline given (--baseline)", blocks, flag="--baseline")
    try:
        baseline = baselines.find(Search(inspection.summary, inspection.package.path, options, only_input))
    except NoBaseline as error:
        if options.allow_missing_baseline:
            return Absent(str(error), Blocks.NEVER)
        return Absent(f"{error}; if there is none yet, pass --allow-missing-baseline", Blocks.ALWAYS)
    except Unavailable as error:
        return Absent(str(error), Blocks.ALWAYS)
    return _with_static_findings(baseline, inspection) if options.only_new else baseline


def compared(inspection: Inspection, baseline: Baseline | Absent) -> Inspection:
    """Return the inspection with what changed since the baseline in its summary."""
    if isinstance(baseline, Absent):
        return inspection
    summary = inspection.summary
    comparison = compare(baseline.report, summary, binaries_known=baseline.binaries_known)
    growth = growth_limits(baseline.report.size, summary.size, inspection.options)
    return inspection.with_summary(replace(summary, comparison=comparison, headroom=(*summary.headroom, *growth)))


def judge_against_baseline(
    summary: PackageReport,
    baseline: PackageReport | Absent | None,
    findings: Iterable[Finding],
    skips: Iterable[Skip],
    options: Options,
) -> PackageReport:
    """Give the verdict. Under --only-new, the findings that the baseline has too are first set apart."""
    if not options.only_new:
        return decide(summary, findings, skips, options)
    if not isinstance(baseline, PackageReport) or summary.comparison is None:
        return decide(summary, findings, (*skips, _all_count_as_new(baseline)), options)
    filtered = apply_ignores(findings, options.ignore)
    limits, others = [], []
    for finding in filtered.kept:
        if _cannot_be_old(finding, options):
            limits.append(finding)
        else:
            others.append(finding)
    by_age = sort_out(others, summary, baseline, summary.comparison)
    summary = replace(summary, only_new=True, old_findings=tuple(by_age.old), ignored=tuple(filtered.ignored))
    return decide(summary, (*limits, *by_age.new), skips, options)


def _with_static_findings(baseline: Baseline, new: Inspection) -> Baseline:
    """A saved report has its findings. A package is inspected as the new one is, and never run."""
    package = baseline.package
    if package is None:
        return baseline
    old = Inspection(package, baseline.report, new.options, new.knowledge, PythonSource(package))
    findings, _ = evaluate(replace(old.facts(), links=old.links()))
    return baseline._replace(report=replace(baseline.report, findings=tuple(findings)))


def _cannot_be_old(finding: Finding, options: Options) -> bool:
    """It breaks a limit that was set, or it is about the change since the baseline."""
    rule = all_rules()[finding.rule]
    if "baseline" in rule.needed_facts or "comparison" in rule.needed_facts:
        return True
    return any(options.is_set(key) and key not in _OPTIONS_THAT_ARE_NO_LIMIT for key in rule.asked_by)


def _all_count_as_new(baseline: object) -> Skip:
    why = baseline if isinstance(baseline, Absent) else Absent("there is no baseline")
    return Skip("only-new", why.reason, why.blocks is not Blocks.NEVER, ("only-new",), why.flag or "")
