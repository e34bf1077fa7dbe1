"""Holding a package against its baseline."""

from collections.abc import Iterable

from wheelaudit.compare.baselines import Baseline, Baselines, NoBaseline
from wheelaudit.compare.diff import compare
from wheelaudit.compare.headroom import growth_limits
from wheelaudit.model.findings import Finding, Skip
from wheelaudit.model.report import PackageReport
from wheelaudit.pipeline.audit import Audit
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.rules.policy import decide
from wheelaudit.support.errors import Unavailable


def with_baseline(audit: Audit, baselines: Baselines, *, only_input: bool) -> Audit:
    options = audit.options
    if not options.baseline:
        blocks = Blocks.NEVER if options.allow_missing_baseline else Blocks.IF_ASKED
        return _without_baseline(audit, Absent("no baseline given (--baseline)", blocks, flag="--baseline"))
    try:
        return against(audit, baselines.find(audit.summary, audit.package.path, options, only_input=only_input))
    except NoBaseline as error:
        if options.allow_missing_baseline:
            return _without_baseline(audit, Absent(str(error).partition(";")[0], Blocks.NEVER))
        return _without_baseline(audit, Absent(str(error), Blocks.ALWAYS))
    except Unavailable as error:
        return _without_baseline(audit, Absent(str(error), Blocks.ALWAYS))


def against(audit: Audit, baseline: Baseline) -> Audit:
    summary = audit.summary
    comparison = compare(baseline.report, summary, binaries_known=baseline.binaries_known)
    growth = growth_limits(baseline.report.size, summary.size, audit.options)
    audit = audit.reporting(comparison=comparison, headroom=(*summary.headroom, *growth))
    return audit.knowing(comparison=comparison, baseline=baseline.report)


def judge_against_baseline(audit: Audit, findings: Iterable[Finding], skips: Iterable[Skip]) -> PackageReport:
    return decide(audit.summary, findings, skips, audit.options)


def _without_baseline(audit: Audit, why: Absent) -> Audit:
    return audit.knowing(comparison=why, baseline=why)
