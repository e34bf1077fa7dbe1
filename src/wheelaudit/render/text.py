"""The terminal report: the verdict first, and one package on one screen."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from wheelaudit.model.findings import Evidence, Finding, Severity
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.render import details, overview, release
from wheelaudit.render.table import Table, as_text
from wheelaudit.support.text import count, printable
from wheelaudit.support.units import format_size

# Past this many packages, only the grid and the findings print unless -v is given.
_MOST_IN_FULL = 3
_EVIDENCE_SHOWN = {Severity.ERROR: 5, Severity.WARNING: 2, Severity.NOTE: 2}
_SYMBOLS_SHOWN = 20
_COLOURS = {"PASS": "1;32", "FAIL": "1;31", "INCOMPLETE": "1;33", "error": "1;31", "warning": "1;33", "note": "1;36"}
_COLOURED = re.compile(r"\b(PASS|FAIL|INCOMPLETE)(?= \(|:)|^(error|warning|note)\[[\w-]+\]", re.MULTILINE)


def render(report: Report, *, verbose: bool = False) -> str:
    return "\n\n".join("\n".join(block) for block in _blocks(report, verbose) if block) + "\n"


def colourise(text: str) -> str:
    return _COLOURED.sub(lambda match: f"\x1b[{_COLOURS[match[1] or match[2]]}m{match[0]}\x1b[0m", text)


def _blocks(report: Report, verbose: bool) -> Iterator[list[str]]:
    wheels = report.wheels
    if len(wheels) > 1:
        yield [f"{report.verdict.value.upper()}: {len(wheels)} packages, {overview.tally(wheels)}"]
        yield from map(as_text, (release.grid(wheels), *release.history_tables(wheels)))
    for wheel in wheels:
        if len(wheels) <= _MOST_IN_FULL or verbose or wheel.breakdown:
            yield [printable("   ".join(overview.heading(wheel))).ljust(68) + "   " + overview.outcome(wheel)]
            yield as_text(Table("", (), overview.facts(wheel)))
            yield _largest_files(wheel) if len(wheels) == 1 else []
            yield from map(as_text, details.tables(wheel, verbose=verbose))
    lines = []
    for cause in release.causes(wheels, notes=verbose):
        lines += _finding(cause.finding, cause.concerned if len(wheels) > 1 else (), len(wheels), verbose)
    yield lines
    yield [printable(line) for line in _closing(wheels, verbose)]


def _largest_files(wheel: PackageReport) -> list[str]:
    total = wheel.size.download
    if wheel.breakdown or wheel.reproducibility or wheel.ecosystem == "conda" or not (total and wheel.variant.found):
        return []
    parts = [(file.download, file.path) for file in sorted(wheel.contents, key=lambda file: -file.download)[:2]]
    others = len(wheel.contents) - len(parts)
    parts.append((total - sum(size for size, _ in parts), f"{count(others, 'other file')} and zip overhead"))
    return as_text(
        Table(
            "",
            (),
            [(format_size(size), f"{size / total:4.0%}", release.bar(size / total, 20), name) for size, name in parts],
        )
    )


def _finding(finding: Finding, concerned: Sequence[str], packages: int, verbose: bool) -> list[str]:
    lines = [f"{finding.severity}[{finding.rule}] {finding.message}"]
    if len(concerned) == packages and not verbose and not any(": " in name for name in concerned):
        lines.append(f"  in all {packages} packages")
    else:
        lines += [f"  in {name}" for name in concerned]
    is_about_symbols = finding.rule in ("import-failed", "symbol-missing", "install-failed")
    limit = (
        _SYMBOLS_SHOWN if is_about_symbols and finding.severity is Severity.ERROR else _EVIDENCE_SHOWN[finding.severity]
    )
    evidence = _once_per_detail(finding.evidence) if is_about_symbols and not verbose else finding.evidence
    shown = evidence if verbose or len(evidence) <= limit + 1 else evidence[:limit]
    width = min(max((len(item.path) for item in shown), default=0), 70)
    lines += [
        f"  {item.path:{width}}   {item.detail if verbose else _shortened(item.detail)}".rstrip() for item in shown
    ]
    lines += [f"  and {len(evidence) - len(shown):,} more (-v)"] * (len(shown) < len(evidence))
    return [printable(line) for line in (*lines, f"  fix: {finding.fix}")]


def _once_per_detail(evidence: Sequence[Evidence]) -> tuple[Evidence, ...]:
    """Many libraries lack the same few symbols."""
    paths: dict[str, list[str]] = {}
    for item in evidence:
        paths.setdefault(item.detail, []).append(item.path)
    return tuple(
        Evidence(f"{first} and {len(rest)} more" if rest else first, detail) for detail, (first, *rest) in paths.items()
    )


def _shortened(detail: str) -> str:
    return detail if len(detail) <= 200 else f"{detail[:197]}..."


def _closing(wheels: Sequence[PackageReport], verbose: bool) -> Iterator[str]:
    for wheel in wheels:
        for topic, reason in overview.unchecked(wheel.skipped, blocking=True):
            yield f"Could not check {topic}{f' of {wheel.file}' if len(wheels) > 1 else ''}: {reason}"
    topics = overview.unchecked((skip for wheel in wheels for skip in wheel.skipped), blocking=False)
    if verbose:
        yield from (f"Not checked: {topic}: {reason}" for topic, reason in topics)
        for entry in (entry for wheel in wheels for entry in wheel.ignored):
            yield f"Ignored: {entry.finding.rule}: {entry.finding.message} ({entry.reason})"
        return
    if topics:
        text = "Not checked: " + ", ".join(dict.fromkeys(f"{topic} ({_brief(reason)})" for topic, reason in topics))
        yield from textwrap.wrap(text, 110, subsequent_indent="  ", break_on_hyphens=False)
    if hidden := overview.folded(wheels):
        yield f"Hidden: {hidden} (-v)"


def _brief(reason: str) -> str:
    """The flag alone, where a reason only points to one."""
    flag = re.fullmatch(r"no .*\((--[\w-]+)\)|.* need (--\w+)|(--static) .*", reason)
    return next(filter(None, flag.groups())) if flag else reason
