"""One self-contained page, with no script: every string from a package goes through `_tag`'s escaping."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from wheelaudit.compare.tree import code_name, largest, size_tree
from wheelaudit.model.device_code import arch_key
from wheelaudit.model.findings import Severity, Verdict
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.model.sizes import Node
from wheelaudit.render import details, overview, release
from wheelaudit.render.table import Table
from wheelaudit.support.text import printable
from wheelaudit.support.units import format_size

_BRANCHES_SHOWN = 25
_EVIDENCE_SHOWN = 50
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class _Html(str):
    """Markup that is already safe."""


def _tag(name: str, *children: str | Iterable[str], **attributes: object) -> _Html:
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inner = "".join(part if isinstance(part, _Html) else escape(printable(part)) for part in parts)
    spelled = "".join(
        f' {key.rstrip("_")}="{escape(printable(str(value)))}"' for key, value in attributes.items() if value
    )
    return _Html(f"<{name}{spelled}>{inner}</{name}>")


def render(report: Report, *, verbose: bool = False) -> str:
    wheels = report.wheels
    title = " ".join(overview.heading(wheels[0])[:1]) if len(wheels) == 1 else f"{len(wheels)} packages"
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', f'{report.verdict.value.upper()}: {title}')}"
        f"<style>{Path(__file__).with_name('report.css').read_text()}</style>"
    )
    body = _package(wheels[0]) if len(wheels) == 1 else _release(report)
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{_tag("main", body)}</body></html>\n'


def _release(report: Report) -> Iterator[str]:
    wheels = report.wheels
    yield _header(report.verdict, f"{len(wheels)} packages", overview.tally(wheels))
    yield _table(release.grid(wheels))
    yield _findings(wheels)
    yield from (_history(title, line) for title, line in release.history(wheels).items())
    for wheel in wheels:
        yield _tag(
            "details", _tag("summary", _badge(wheel.verdict), " ", wheel.file), _package(wheel), class_="package"
        )


def _package(wheel: PackageReport) -> Iterator[str]:
    name, *rest = overview.heading(wheel) or [wheel.file]
    yield _header(wheel.verdict, name, " · ".join((*rest, overview.outcome(wheel))))
    rows = (_tag("dt", label) + _tag("dd", text) for label, text in overview.facts(wheel) if label != "Headroom")
    yield _tag("section", _tag("dl", map(_Html, rows)), _headroom(wheel))
    yield _findings([wheel])
    tables: list[Table] = []
    if comparison := wheel.comparison:
        yield _tree(f"What changed since {comparison.version}", comparison.tree, signed=True)
        tables += details.change_tables(comparison, verbose=False)
    if wheel.variant.found:
        yield _tree("Where the bytes are", size_tree(wheel), signed=False)
    tables += details.breakdown_tables(wheel.breakdown, verbose=False) if wheel.breakdown else ()
    tables += [
        _architectures(wheel),
        details.gpu_library_table(wheel),
        *(details.runtime_tables(wheel.run) if wheel.run else ()),
    ]
    tables.append(
        Table(
            "Ignored",
            ("rule", "finding", "reason"),
            [(i.finding.rule, i.finding.message, i.reason) for i in wheel.ignored],
        )
    )
    tables.append(Table("Not checked", ("", ""), overview.unchecked(wheel.skipped, blocking=False)))
    yield from (_table(table) for table in tables if table.rows)


def _header(verdict: Verdict, title: str, subtitle: str) -> _Html:
    return _tag("header", _badge(verdict), _tag("div", _tag("h1", title), _tag("p", subtitle)))


def _badge(verdict: Verdict) -> _Html:
    return _tag("span", verdict.value.upper(), class_=f"badge {verdict}")


def _headroom(wheel: PackageReport) -> Iterator[str]:
    for room in wheel.headroom:
        rest = f"{format_size(abs(room.left))} {'left' if room.left >= 0 else 'over'}"
        text = f"{format_size(room.used)} of {format_size(room.limit)}: {rest}"
        fill = _bar(
            0, room.used / room.limit if room.limit else float(room.used > 0), "pass" if room.left >= 0 else "fail"
        )
        yield _tag("div", _tag("span", room.what), fill, _tag("span", text), class_="meter")


def _bar(start: float, length: float, kind: str) -> _Html:
    style = f"margin-left:{start:.1%};width:{max(0, min(length, 1)):.1%}"
    return _tag("span", _tag("i", class_=kind, style=style), class_="track")


def _findings(wheels: Sequence[PackageReport]) -> _Html:
    cards = []
    for topic, reason in overview.unchecked((skip for wheel in wheels for skip in wheel.skipped), blocking=True):
        cards.append(_tag("div", _tag("b", f"could not check {topic}"), f" {reason}", class_="finding warning"))
    for cause in release.causes(wheels, notes=True):
        finding = cause.finding
        items = [_tag("li", f"in {name}") for name in cause.concerned] if len(wheels) > 1 else []
        items += [_tag("li", _tag("code", item.path), " ", item.detail) for item in finding.evidence[:_EVIDENCE_SHOWN]]
        items += [_tag("li", f"and {len(finding.evidence) - _EVIDENCE_SHOWN:,} more")] * (
            len(finding.evidence) > _EVIDENCE_SHOWN
        )
        summary = _tag("summary", _tag("b", f"{finding.severity}: {finding.rule}"), f" {finding.message}")
        body = (summary, _tag("ul", items), _tag("p", _tag("b", "Fix: "), finding.fix))
        cards.append(
            _tag("details", body, class_=f"finding {finding.severity}", open=finding.severity is Severity.ERROR)
        )
    return _tag("section", _tag("h2", "Findings"), cards or _tag("p", "None."))


def _tree(title: str, root: Node, *, signed: bool) -> _Html:
    # Deeper changes can cancel out, and would dwarf these if they set the scale.
    files = (file for category in root.children for file in category.children)
    scale = max(abs(node.unpacked) for node in (root, *root.children, *files)) or 1

    def row(node: Node, depth: int) -> list[str]:
        share = min(abs(node.unpacked) / scale, 1)
        if signed:
            fill = _bar(0.5 - share / 2 * (node.unpacked < 0), share / 2, "fail" if node.unpacked > 0 else "pass")
        else:
            fill = _bar(0, share, "size")
        sizes = (_tag("span", format_size(size, signed=signed), class_="n") for size in (node.download, node.unpacked))
        return [_tag("span", node.name, class_="name", style=f"padding-left:{depth * 1.1:.1f}em"), fill, *sizes]

    def branch(node: Node, depth: int, opened: bool) -> _Html:
        if not node.children:
            return _tag("div", row(node, depth), class_="row")
        below = (branch(child, depth + 1, False) for child in largest(node.children, _BRANCHES_SHOWN))
        return _tag("details", _tag("summary", row(node, depth), class_="row"), below, open=opened)

    labels = _tag(
        "div",
        _tag("span"),
        _tag("span"),
        _tag("span", "download", class_="n"),
        _tag("span", "unpacked", class_="n"),
        class_="row head",
    )
    total = _tag("div", row(Node("total", root.download, root.unpacked), 0), class_="row total")
    branches = (branch(child, 0, index == 0) for index, child in enumerate(root.children))
    note = _tag("p", f"Bars show unpacked bytes; {details.ESTIMATE_NOTE}.", class_="note")
    return _tag("section", _tag("h2", title), labels, branches, total, note, class_="tree signed" if signed else "tree")


def _architectures(wheel: PackageReport) -> Table:
    sizes = {
        b.path: {code_name(code): code.stored for code in b.device_code if code.place == "main"} for b in wheel.binaries
    }
    names = sorted(
        {name for row in sizes.values() for name in row},
        key=lambda name: (name[0].isupper(), arch_key(name.replace("PTX ", "sm_"))),
    )
    rows = [
        (path, *(format_size(row[name]) if name in row else "-" for name in names))
        for path, row in sizes.items()
        if row
    ]
    return Table("GPU code by library and architecture", ("library", *names), rows[:200])


def _table(table: Table) -> _Html:
    def cells(name: str, row: Sequence[str]) -> _Html:
        verdicts = (next((v.value for v in Verdict if cell.startswith(f"{v.value.upper()} (")), "") for cell in row)
        return _tag(
            "tr",
            (
                _tag(name, cell, class_="n" if right else verdict)
                for cell, right, verdict in zip(row, table.numeric, verdicts, strict=True)
            ),
        )

    header = [cells("th", table.header)] if any(table.header) else []
    return _tag(
        "section",
        _tag("h2", table.title),
        _tag("div", _tag("table", header, (cells("td", row) for row in table.rows)), class_="scroll"),
    )


def _history(title: str, line: Sequence[PackageReport]) -> _Html:
    top = max(report.size.download for report in line) or 1
    columns = (
        _tag(
            "div",
            _tag("span", format_size(r.size.download)),
            _tag("i", class_="size", style=f"height:{r.size.download / top * 8:.2f}em"),
            _tag("span", r.version),
        )
        for r in line
    )
    return _tag("section", _tag("h2", f"Download size over time: {title}"), _tag("div", columns, class_="chart scroll"))
