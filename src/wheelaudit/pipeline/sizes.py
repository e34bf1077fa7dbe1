"""`size`: where the bytes are, and what could be saved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.reader import read_package
from wheelaudit.compare.kernel_sizes import kernel_groups
from wheelaudit.compare.savings import savings
from wheelaudit.compare.tree import size_tree
from wheelaudit.config.settings import Settings
from wheelaudit.model.findings import Skip
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.model.sizes import Breakdown
from wheelaudit.pipeline.audit import Audit, describe, validate_settings
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide
from wheelaudit.support.errors import Unavailable

SIZE_RULES = ("archive-invalid", "size-limit")


def measure(paths: Sequence[Path], settings: Settings, *, kernels: bool) -> Report:
    validate_settings(settings)
    audits = (describe(read_package(path, settings.knowledge), settings) for path in paths)
    return Report(tuple(_measure(audit, kernels) for audit in audits))


def breakdown_of(audit: Audit) -> Breakdown:
    return Breakdown(size_tree(audit.summary), savings(audit.summary, audit.knowledge))


def with_advice_if_too_large(audit: Audit) -> Audit:
    return audit


def _measure(audit: Audit, kernels: bool) -> PackageReport:
    if audit.package.readable:
        breakdown = breakdown_of(audit)
        try:
            breakdown = replace(breakdown, kernels=kernel_groups(audit.package)) if kernels else breakdown
        except Unavailable as error:
            audit = audit.skipping(Skip("kernels", str(error), blocking=True))
        audit = audit.reporting(breakdown=breakdown).knowing(breakdown=breakdown)
    findings, skips = evaluate(audit.facts, SIZE_RULES)
    return decide(audit.summary, findings, (*skips, *audit.skips), audit.options)
