"""One package in a few plain lines, for every format to draw."""

from collections.abc import Iterable, Iterator

from wheelaudit.model.findings import Severity, Skip, Verdict
from wheelaudit.model.report import PackageReport
from wheelaudit.render.gpu_lines import gpu_lines
from wheelaudit.render.run_lines import run_lines
from wheelaudit.support.text import count, listing
from wheelaudit.support.units import format_size

_GRADES = {
    "identical": "identical",
    "archive": "the same files, in a different archive",
    "content": "different contents",
}
_TOPICS = {
    "import-failed": "import",
    "size-regression": "size change",
    "gpu": "running on a GPU",
    "require": "level",
    "pypi-rejects": "PyPI rules",
    "size-limit": "size limit",
    "arch-missing": "required GPUs",
    "smoke-failed": "smoke test",
    "library-not-loaded": "libraries",
}


def heading(report: PackageReport) -> list[str]:
    tags = report.tags
    python = f"{tags.python}-abi3" if tags.abi == "abi3" else tags.abi if tags.abi.startswith("cp") else tags.python
    parts = (f"{report.name} {report.version}".strip(), python, next(iter(tags.platforms), ""), report.variant.title)
    return [part for part in parts if part and part != "-"]


def outcome(report: PackageReport) -> str:
    """`PASS (imported), 2 warnings`."""
    counts = (
        count(n, severity.value) for severity in (Severity.ERROR, Severity.WARNING) if (n := report.count(severity))
    )
    return ", ".join((f"{report.verdict.value.upper()} ({report.level})", *counts))


def facts(report: PackageReport) -> list[tuple[str, str]]:
    if not report.variant.found:
        return [("File", report.file)]
    return [(label, text) for label, text in _facts(report) if text]


def _facts(report: PackageReport) -> Iterator[tuple[str, str]]:
    size = report.size
    download = f"{format_size(size.download)} download, " if size.download else ""
    yield "Size", f"{download}{format_size(size.unpacked)} unpacked, {count(size.files, 'file')}"
    if old := report.comparison:
        pairs = (("download", old.size.download, size.download), ("unpacked", old.size.unpacked, size.unpacked))
        changes = (
            f"{format_size(now - was, signed=True)} {what} ({(now - was) / was:+.1%})"
            for what, was, now in pairs
            if was and now
        )
        yield "Change", f"{', '.join(changes)} since {old.version}"
    rooms = (f"{h.what}: {format_size(abs(h.left))} {'left' if h.left >= 0 else 'OVER'}" for h in report.headroom)
    yield "Headroom", "; ".join(rooms)
    if result := report.reproducibility:
        yield "Builds", f"{_GRADES[result.grade]} ({len(result.compared_with) + 1} compared)"
    yield from gpu_lines(report)
    if report.run:
        yield from run_lines(report.run)


def unchecked(skips: Iterable[Skip], *, blocking: bool) -> list[tuple[str, str]]:
    """What was not checked and why, once for each reason."""
    by_reason: dict[str, list[str]] = {}
    for skip in skips:
        if skip.blocking == blocking:
            asked = f"{listing(skip.asked_by)} is set, but " if skip.asked_by and not blocking else ""
            by_reason.setdefault(asked + skip.reason, []).append(skip.rule)
    topics = (
        (next((_TOPICS[rule] for rule in _TOPICS if rule in rules), listing(dict.fromkeys(rules), 2)), why)
        for why, rules in by_reason.items()
    )
    return sorted(topics, key=lambda topic: topic[0] not in ("import", "running on a GPU"))


def folded(reports: Iterable[PackageReport]) -> str:
    """A count of what is hidden by default."""
    hidden = [(report.count(Severity.NOTE), len(report.ignored)) for report in reports]
    notes, ignored = (sum(column) for column in zip(*hidden, strict=True))
    return ", ".join(count(n, noun) for n, noun in ((notes, "note"), (ignored, "ignored finding")) if n)


def tally(reports: tuple[PackageReport, ...]) -> str:
    verdicts = [report.verdict for report in reports]
    return ", ".join(
        f"{verdicts.count(v)} {v}" for v in (Verdict.FAIL, Verdict.INCOMPLETE, Verdict.PASS) if v in verdicts
    )
