"""Holding a package against its baseline."""

from collections.abc import Iterable
from dataclasses import replace

from wheelaudit.baselines.candidates import Baseline, NoBaseline, Search
from wheelaudit.baselines.finder import Baselines
from wheelaudit.baselines.old_findings import sort_out
from wheelaudit.config.options import Options
from wheelaudit.model.findings import Finding, Skip
from wheelaudit.model.report import PackageReport
from wheelaudit.pipeline.audit import Audit
from wheelaudit.pipeline.static import with_static_facts
from wheelaudit.rules.engine import all_rules, evaluate
from wheelaudit.rules.facts import Absent, Blocks, Facts
from wheelaudit.rules.policy import apply_ignores, decide
from wheelaudit.sizes.diff import compare
from wheelaudit.sizes.headroom import growth_limits
from wheelaudit.support.errors import Unavailable

# They ask for a deeper look, and set no limit.
_OPTIONS_THAT_ARE_NO_LIMIT = ("bounds", "extras", "simulate")


def with_baseline(audit: Audit, baselines: Baselines, *, only_input: bool) -> Audit:
    options = audit.options
    if not options.baseline:
        blocks = Blocks.NEVER if options.allow_missing_baseline else Blocks.IF_ASKED
        return _without_baseline(audit, Absent("no baseline given (--baseline)", blocks, flag="--baseline"))
    try:
        baseline = baselines.find(Search(audit.summary, audit.package.path, options, only_input))
    except NoBaseline as error:
        if options.allow_missing_baseline:
            return _without_baseline(audit, Absent(str(error), Blocks.NEVER))
        reason = f"{error}; if there is none yet, pass --allow-missing-baseline"
        return _without_baseline(audit, Absent(reason, Blocks.ALWAYS))
    except Unavailable as error:
        return _without_baseline(audit, Absent(str(error), Blocks.ALWAYS))
    if options.only_new:
        baseline = _with_static_findings(baseline, audit)
    return against(audit, baseline)


def against(audit: Audit, baseline: Baseline) -> Audit:
    summary = audit.summary
    comparison = compare(baseline.report, summary, binaries_known=baseline.binaries_known)
    growth = growth_limits(baseline.report.size, summary.size, audit.options)
    audit = audit.reporting(comparison=comparison, headroom=(*summary.headroom, *growth))
    return audit.knowing(comparison=comparison, baseline=baseline.report)


def judge_against_baseline(audit: Audit, findings: Iterable[Finding], skips: Iterable[Skip]) -> PackageReport:
    """The verdict. Under --only-new, the findings that the baseline has too are first set apart."""
    options, summary, baseline = audit.options, audit.summary, audit.facts.baseline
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


def _without_baseline(audit: Audit, why: Absent) -> Audit:
    return audit.knowing(comparison=why, baseline=why)


def _with_static_findings(baseline: Baseline, new: Audit) -> Baseline:
    """A saved report has its findings. A package is inspected as the new one is, and never run."""
    package = baseline.package
    if package is None:
        return baseline
    facts = Facts(new.options, new.knowledge, archive=package, package=package, summary=baseline.report)
    audit = with_static_facts(Audit(package, baseline.report, facts))
    findings, _ = evaluate(audit.facts)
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
