"""A table of plain strings, and how each format draws it safely."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from wheelaudit.support.text import printable

_NUMERIC = re.compile(r"[~+-]?[\d.,]+(?: ?[kMG]?B|%| s)?|-?")
_MARKDOWN = re.compile(r"[\\`*\[\]|~#!$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are aligned right."""
        columns = list(zip(*self.rows, strict=True))
        return [
            any("B" in cell or cell.lstrip("+-").isdigit() for cell in cells) and all(map(_NUMERIC.fullmatch, cells))
            for cells in columns
        ]


def as_text(table: Table, indent: str = "  ") -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (*([table.header] if any(table.header) else []), *table.rows)]
    columns = [
        (max(map(len, cells)), right) for cells, right in zip(zip(*rows, strict=True), table.numeric, strict=True)
    ]
    lines = (
        "  ".join(cell.rjust(w) if right else cell.ljust(w) for cell, (w, right) in zip(row, columns, strict=True))
        for row in rows
    )
    return [*([printable(table.title)] if table.title else []), *(f"{indent}{line}".rstrip() for line in lines)]


def as_markdown(table: Table) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        indented = (
            "&nbsp;" * 2 * (len(cell) - len(cell.lstrip(" "))) + escape_markdown(cell.lstrip(" ")) for cell in cells
        )
        return f"| {' | '.join(indented)} |"

    rule = f"|{'|'.join('--:' if right else '---' for right in table.numeric)}|"
    title = [f"**{escape_markdown(table.title)}**", ""] if table.title else []
    return [*title, line(table.header), rule, *map(line, table.rows), ""]


def escape_markdown(text: str) -> str:
    """No markup, links, mentions or HTML can come out of it."""
    plain = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    plain = _MARKDOWN.sub(lambda mark: f"\\{mark[0]}", plain)
    return re.sub(r"(@|:(?=//)|\bwww(?=\.))", r"\1&#8203;", plain)
