"""`size`: where the bytes are, and what could be saved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.reader import read_package
from wheelaudit.config.settings import Settings
from wheelaudit.model.findings import Skip
from wheelaudit.model.report import Report
from wheelaudit.model.sizes import Breakdown, Headroom
from wheelaudit.pipeline.audit import Audit, describe, validate_settings
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.policy import decide
from wheelaudit.sizes.headroom import ceilings
from wheelaudit.sizes.tree import size_tree
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable

SIZE_RULES = ("archive-invalid", "size-limit")


def measure(paths: Sequence[Path], settings: Settings, *, kernels: bool) -> Report:
    validate_settings(settings)
    reports = []
    for path in paths:
        audit = describe(read_package(path, settings.knowledge), settings)
        if audit.package.readable:
            audit = _with_savings(audit)
            audit = audit.reporting(breakdown=audit.facts.breakdown)
        if audit.package.readable and kernels:
            audit = _with_kernels(audit)
        findings, skips = evaluate(audit.facts, SIZE_RULES)
        reports.append(decide(audit.summary, findings, (*skips, *audit.skips), audit.options))
    return Report(tuple(reports))


def with_advice_if_too_large(audit: Audit) -> Audit:
    """Measuring reads the package again, so it is done only for a limit that is broken."""
    if _broken_limits(audit):
        return _with_savings(audit)
    return audit


def breakdown_of(audit: Audit) -> Breakdown:
    """For a command that shows the size tree. Its savings are measured only if a limit is broken."""
    breakdown = _with_savings(audit, measure=bool(_broken_limits(audit))).facts.breakdown
    assert isinstance(breakdown, Breakdown)
    return breakdown


def _broken_limits(audit: Audit) -> list[Headroom]:
    return [room for room in ceilings(audit.summary.size, audit.options) if room.left < 0]


def _with_savings(audit: Audit, *, measure: bool = True) -> Audit:
    # Most audits never get here, and start-up counts.
    from wheelaudit.sizes.dropped_targets import prebuilt_files
    from wheelaudit.sizes.measuring import Measurements, measure_package
    from wheelaudit.sizes.plans import plan
    from wheelaudit.sizes.savings import Advisor

    prebuilt = prebuilt_files(audit.summary)
    own = [binary for binary in audit.package.loadables if binary.path not in prebuilt]
    measured = Measurements()
    if measure:
        try:
            with progress.step(f"measuring possible savings in {audit.package.file}"):
                measured = measure_package(audit.package, own)
        except Unavailable as error:
            audit = audit.skipping(Skip("savings", str(error)))
    advisor = Advisor(audit.summary, audit.knowledge, measured)
    required = {gpu.partition(":")[0] for gpu in audit.options.gpu_archs}
    candidates = [each for each in advisor.candidates() if required.isdisjoint(each.saving.gpus_lost)]
    plans = []
    for room in _broken_limits(audit):
        assert room.measure is not None
        plans.append(plan(candidates, advisor.parts, room.measure, room.used, room.limit))
    savings = tuple(candidate.saving for candidate in candidates)
    return audit.knowing(breakdown=Breakdown(size_tree(audit.summary), savings, plans=tuple(plans)))


def _with_kernels(audit: Audit) -> Audit:
    from wheelaudit.sizes.kernel_sizes import kernel_groups

    assert audit.summary.breakdown is not None
    try:
        return audit.reporting(breakdown=replace(audit.summary.breakdown, kernels=kernel_groups(audit.package)))
    except Unavailable as error:
        return audit.skipping(Skip("kernels", str(error), blocking=True))
