"""`diff`: what changed between two packages."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.finding import SUFFIXES
from wheelaudit.archive.reader import read_package
from wheelaudit.compare.baselines import Baseline, Baselines
from wheelaudit.compare.diff import compare_kernels
from wheelaudit.compare.kernel_sizes import kernel_groups
from wheelaudit.config.settings import Settings
from wheelaudit.model.findings import Skip
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.pipeline.audit import Audit, describe, validate_settings
from wheelaudit.pipeline.baseline import against
from wheelaudit.pipeline.sizes import SIZE_RULES, breakdown_of
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide
from wheelaudit.support.errors import Unavailable, UsageError

_DIFF_RULES = (*SIZE_RULES, "size-regression", "arch-dropped", "floor-raised")


def diff(old: str, paths: Sequence[Path], settings: Settings, *, kernels: bool) -> Report:
    validate_settings(settings)
    if old.partition(":")[0] != "index" and not Path(old).exists():
        raise UsageError(f"{old}: no such file or folder")
    settings = settings.with_flags(baseline=old)
    with contextlib.closing(Baselines(settings.knowledge)) as baselines:
        audits = (describe(read_package(path, settings.knowledge), settings) for path in paths)
        return Report(tuple(_diff(audit, baselines, kernels, len(paths) == 1) for audit in audits))


def _diff(audit: Audit, baselines: Baselines, kernels: bool, only_input: bool) -> PackageReport:
    old, package = audit.options.baseline or "", audit.package
    try:
        if package.readable:
            if only_input and old.endswith(SUFFIXES):  # any two packages can be compared
                baseline = baselines.read(Path(old))
            else:
                baseline = baselines.find(audit.summary, package.path, audit.options, only_input=only_input, whole=True)
            audit = against(audit, baseline).reporting(breakdown=breakdown_of(audit))
            audit = _with_kernel_changes(audit, baseline) if kernels else audit
    except Unavailable as error:
        audit = audit.skipping(Skip("size-regression", str(error), blocking=True))
    findings, skips = evaluate(audit.facts, _DIFF_RULES)
    return decide(audit.summary, findings, (*skips, *audit.skips), audit.options)


def _with_kernel_changes(audit: Audit, baseline: Baseline) -> Audit:
    saved = baseline.report.breakdown.kernels if baseline.report.breakdown else None
    before = kernel_groups(baseline.package) if baseline.package else saved
    comparison = audit.summary.comparison
    if before is None or comparison is None:
        raise Unavailable("the saved report lists no kernels; save it with `wheelaudit size --kernels`")
    changes = compare_kernels(before, kernel_groups(audit.package))
    return audit.reporting(comparison=replace(comparison, kernels=changes))
