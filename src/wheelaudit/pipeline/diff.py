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
from wheelaudit.pipeline.baseline import compared
from wheelaudit.pipeline.inspection import Inspection, inspect, validate_settings
from wheelaudit.pipeline.sizes import SIZE_RULES, breakdown_of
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
        inspection = inspect(read_package(path, settings.knowledge), settings)
        with contextlib.closing(baselines):
            reports.append(_diff(inspection, baselines, kernels=kernels, only_input=len(paths) == 1))
    return Report(tuple(reports))


def _exists(place: str) -> bool:
    pattern = os.path.expanduser(place)
    return os.path.exists(pattern) or bool(glob.glob(pattern, recursive=True))


def _diff(inspection: Inspection, baselines: Baselines, *, kernels: bool, only_input: bool) -> PackageReport:
    baseline = None
    if inspection.package.readable:
        try:
            search = Search(
                inspection.summary, inspection.package.path, inspection.options, only_input, for_display=True
            )
            baseline = baselines.find(search)
            inspection = compared(inspection, baseline)
            inspection = inspection.with_summary(replace(inspection.summary, breakdown=breakdown_of(inspection)))
            if baseline.report.run and baseline.report.run.operator_kernels:
                inspection = inspection.with_skip(Skip("op-dropped", "`diff` imports nothing; use `check --baseline`"))
            if kernels:
                inspection = _with_kernel_changes(inspection, baseline)
        except Unavailable as error:
            inspection = inspection.with_skip(Skip("size-regression", str(error), blocking=True))
    facts = replace(
        inspection.facts(), baseline=baseline.report if baseline else None, comparison=inspection.summary.comparison
    )
    return inspection.judged(facts, _DIFF_RULES)


def _with_kernel_changes(inspection: Inspection, baseline: Baseline) -> Inspection:
    before = None
    if baseline.package:
        before = kernel_groups(baseline.package)
    elif baseline.report.breakdown:
        before = baseline.report.breakdown.kernels
    comparison = inspection.summary.comparison
    if before is None or comparison is None:
        raise Unavailable("the saved report lists no kernels; save it with `wheelaudit size --kernels`")
    changes = compare_kernels(before, kernel_groups(inspection.package))
    return inspection.with_summary(replace(inspection.summary, comparison=replace(comparison, kernels=changes)))
