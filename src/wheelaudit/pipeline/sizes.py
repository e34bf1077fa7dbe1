"""`size` and `diff`: where the bytes are, and what changed."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.finding import SUFFIXES
from wheelaudit.archive.reader import read_package
from wheelaudit.compare.baselines import Baseline, Baselines
from wheelaudit.compare.diff import compare_kernels
from wheelaudit.compare.kernel_sizes import kernel_groups
from wheelaudit.compare.savings import savings
from wheelaudit.compare.tree import size_tree
from wheelaudit.config.settings import Settings
from wheelaudit.model.findings import Skip
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.model.sizes import Breakdown
from wheelaudit.pipeline.check import against, describe, validate_settings
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide
from wheelaudit.support.errors import Unavailable, UsageError

_SIZE_RULES = ("archive-invalid", "size-limit")
_DIFF_RULES = (*_SIZE_RULES, "size-regression", "arch-dropped", "floor-raised")


def measure(paths: Sequence[Path], settings: Settings, *, kernels: bool) -> Report:
    validate_settings(settings)
    return Report(tuple(_measure(read_package(path, settings.knowledge), settings, kernels) for path in paths))


def _measure(package: Package, settings: Settings, kernels: bool) -> PackageReport:
    summary, options, facts = describe(package, settings)
    findings, skips = evaluate(facts, _SIZE_RULES)
    if package.readable:
        breakdown = Breakdown(size_tree(summary), savings(summary, settings.knowledge))
        try:
            breakdown = replace(breakdown, kernels=kernel_groups(package)) if kernels else breakdown
        except Unavailable as error:
            skips.append(Skip("kernels", str(error), blocking=True))
        summary = replace(summary, breakdown=breakdown)
    return decide(summary, findings, skips, options)


def diff(old: str, paths: Sequence[Path], settings: Settings, *, kernels: bool) -> Report:
    validate_settings(settings)
    if old.partition(":")[0] != "index" and not Path(old).exists():
        raise UsageError(f"{old}: no such file or folder")
    settings = settings.with_flags(baseline=old)
    with contextlib.closing(Baselines(settings.knowledge)) as baselines:
        packages = (read_package(path, settings.knowledge) for path in paths)
        return Report(tuple(_diff(package, settings, baselines, kernels, len(paths) == 1) for package in packages))


def _diff(package: Package, settings: Settings, baselines: Baselines, kernels: bool, only_input: bool) -> PackageReport:
    summary, options, facts = describe(package, settings)
    old, problems = options.baseline or "", []
    try:
        if package.readable:
            if only_input and old.endswith(SUFFIXES):  # any two packages can be compared
                baseline = baselines.read(Path(old))
            else:
                baseline = baselines.find(summary, package.path, options, only_input=only_input, whole=True)
            summary = against(baseline, summary, options, facts)
            summary = replace(summary, breakdown=Breakdown(size_tree(summary), savings(summary, settings.knowledge)))
            summary = _with_kernel_changes(summary, baseline, package) if kernels else summary
    except Unavailable as error:
        problems.append(Skip("size-regression", str(error), blocking=True))
    findings, skips = evaluate(facts, _DIFF_RULES)
    return decide(summary, findings, (*skips, *problems), options)


def _with_kernel_changes(summary: PackageReport, baseline: Baseline, package: Package) -> PackageReport:
    saved = baseline.report.breakdown.kernels if baseline.report.breakdown else None
    before = kernel_groups(baseline.package) if baseline.package else saved
    if before is None or summary.comparison is None:
        raise Unavailable("the saved report lists no kernels; save it with `wheelaudit size --kernels`")
    return replace(
        summary, comparison=replace(summary.comparison, kernels=compare_kernels(before, kernel_groups(package)))
    )
