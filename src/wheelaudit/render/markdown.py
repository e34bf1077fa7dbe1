"""Markdown, for a job summary or a pull request."""

from collections.abc import Iterator

from wheelaudit.model.findings import Verdict
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.render import details, overview, release
from wheelaudit.render.table import Table, as_markdown, escape_markdown

_MARKS = {Verdict.PASS: "✅", Verdict.FAIL: "❌", Verdict.INCOMPLETE: "⚠️"}
_EVIDENCE_SHOWN = 10
_CUT = "\n_The rest is left out for want of room; save the whole report with `--output`._\n"


def render(report: Report, *, verbose: bool = False) -> str:
    return "".join(_blocks(report, verbose))


def render_within(report: Report, room: int) -> str:
    """Whole blocks, most important first, in at most `room` bytes."""
    kept: list[str] = []
    used = len(_CUT)
    for block in _blocks(report, verbose=False):
        if (used := used + len(block.encode())) > room:
            return "".join((*kept, _CUT)) if room >= len(_CUT) else ""
        kept.append(block)
    return "".join(kept)


def _blocks(report: Report, verbose: bool) -> Iterator[str]:
    return ("\n".join(lines) + "\n" for lines in _sections(report, verbose) if lines)


def _sections(report: Report, verbose: bool) -> Iterator[list[str]]:
    wheels, mark = report.wheels, _MARKS[report.verdict]
    if len(wheels) == 1:
        yield ["", f"## {mark} {_title(wheels[0])}", ""]
        yield as_markdown(Table("", ("", ""), overview.facts(wheels[0])))
    else:
        yield ["", f"## {mark} {report.verdict.value.upper()}: {len(wheels)} packages, {overview.tally(wheels)}", ""]
        yield as_markdown(release.grid(wheels))
    for cause in release.causes(wheels, notes=verbose):
        finding = cause.finding
        shown = finding.evidence if verbose else finding.evidence[:_EVIDENCE_SHOWN]
        items = [f"in {name}" for name in cause.concerned] if len(wheels) > 1 else []
        items += [": ".join(filter(None, (item.path, item.detail))) for item in shown]
        items += [f"and {len(finding.evidence) - len(shown):,} more"] * (len(shown) < len(finding.evidence))
        head = f"**{finding.severity}: {escape_markdown(finding.rule)}**: {escape_markdown(finding.message)}"
        yield [
            head,
            "",
            *(f"- {escape_markdown(item)}" for item in items),
            f"- **Fix:** {escape_markdown(finding.fix)}",
            "",
        ]
    for blocking, title in ((True, "Could not check"), (False, "Not checked")):
        if topics := overview.unchecked((skip for wheel in wheels for skip in wheel.skipped), blocking=blocking):
            yield [f"**{title}**", "", *(f"- {escape_markdown(f'{topic}: {reason}')}" for topic, reason in topics), ""]
    if not verbose and (hidden := overview.folded(wheels)):
        yield [f"Hidden: {hidden}.", ""]
    yield from map(as_markdown, release.history_tables(wheels))
    for wheel in wheels:
        tables = details.tables(wheel, verbose=verbose)
        if wheel.comparison and not (wheel.breakdown or verbose):
            tables += [details.tree_table("What changed", wheel.comparison.tree, False, signed=True)]
        lines = [line for table in tables for line in as_markdown(table)]
        if len(wheels) > 1:
            facts = as_markdown(Table("", ("", ""), overview.facts(wheel)))
            lines = ["<details><summary>", "", _title(wheel), "</summary>", "", *facts, *lines, "</details>", ""]
        yield lines


def _title(wheel: PackageReport) -> str:
    return escape_markdown(f"{overview.outcome(wheel)}: {', '.join(overview.heading(wheel))}")
