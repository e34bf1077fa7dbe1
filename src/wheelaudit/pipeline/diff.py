"""`diff`: what changed between two packages."""

import contextlib
import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.reader import read_package
from wheelaudit.baselines.candidates import Baseline, Search
from wheelaudit.baselines.finder import Baselines, is_remote
from wheelaudit.config.settings import Settings
from wheelaudit.model.findings import Skip
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.pipeline.audit import Audit, describe, validate_settings
from wheelaudit.pipeline.baseline import against
from wheelaudit.pipeline.sizes import SIZE_RULES, breakdown_of
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide
from wheelaudit.sizes.diff import compare_kernels
from wheelaudit.sizes.kernel_sizes import kernel_groups
from wheelaudit.support.errors import Unavailable, UsageError

_DIFF_RULES = (*SIZE_RULES, "size-regression", "arch-dropped", "floor-raised", "files-dropped")


def diff(old: str, paths: Sequence[Path], settings: Settings, *, kernels: bool) -> Report:
    validate_settings(settings)
    if not is_remote(old) and not _exists(old):
        raise UsageError(f"{old}: no such file or folder")
    settings = settings.with_flags(baseline=old)
    baselines = Baselines(settings.knowledge)
    reports = []
    for path in paths:
        audit = describe(read_package(path, settings.knowledge), settings)
        with contextlib.closing(baselines):
            reports.append(_diff(audit, baselines, kernels=kernels, only_input=len(paths) == 1))
    return Report(tuple(reports))


def _exists(place: str) -> bool:
    pattern = os.path.expanduser(place)
    return os.path.exists(pattern) or bool(glob.glob(pattern, recursive=True))


def _diff(audit: Audit, baselines: Baselines, *, kernels: bool, only_input: bool) -> PackageReport:
    if audit.package.readable:
        try:
            search = Search(audit.summary, audit.package.path, audit.options, only_input, for_display=True)
            baseline = baselines.find(search)
            audit = against(audit, baseline).reporting(breakdown=breakdown_of(audit))
            if baseline.report.run and baseline.report.run.operator_kernels:
                audit = audit.skipping(Skip("op-dropped", "`diff` imports nothing; use `check --baseline`"))
            if kernels:
                audit = _with_kernel_changes(audit, baseline)
        except Unavailable as error:
            audit = audit.skipping(Skip("size-regression", str(error), blocking=True))
    findings, skips = evaluate(audit.facts, _DIFF_RULES)
    return decide(audit.summary, findings, (*skips, *audit.skips), audit.options)


def _with_kernel_changes(audit: Audit, baseline: Baseline) -> Audit:
    before = None
    if baseline.package:
        before = kernel_groups(baseline.package)
    elif baseline.report.breakdown:
        before = baseline.report.breakdown.kernels
    comparison = audit.summary.comparison
    if before is None or comparison is None:
        raise Unavailable("the saved report lists no kernels; save it with `wheelaudit size --kernels`")
    changes = compare_kernels(before, kernel_groups(audit.package))
    return audit.reporting(comparison=replace(comparison, kernels=changes))
