"""The machine report in each of its formats."""

import json

from wheelaudit.model.host import HostReport
from wheelaudit.model.report import SCHEMA
from wheelaudit.render.table import Table, as_markdown, as_text


def render(report: HostReport, format: str) -> str:
    if format == "json":
        problems = {
            f"{kind}s": [{"item": p.item, "reason": p.reason} for p in report.problems if p.kind == kind]
            for kind in ("error", "warning")
        }
        return json.dumps({"schema": SCHEMA, "host": report.sections, **problems}, indent=1, sort_keys=True) + "\n"
    tables = [
        Table(
            name.capitalize().replace("Gpu", "GPU").replace("Cpu", "CPU"),
            ("", ""),
            [(key, _spelled(key, value)) for key, value in values.items()],
        )
        for name, values in report.sections.items()
    ]
    tables.append(Table("Errors and warnings", ("", "", ""), [(p.kind, p.item, p.reason) for p in report.problems]))
    tables = [table for table in tables if table.rows]
    if format == "markdown":
        return "\n".join(["## Host", "", *(line for table in tables for line in as_markdown(table))])
    return "\n\n".join("\n".join(as_text(table)) for table in tables) + "\n"


def _spelled(key: str, value: object) -> str:
    if isinstance(value, list):
        return "; ".join(_spelled(key, item) for item in value) or "none"
    if isinstance(value, dict):
        return " ".join(map(str, value.values()))
    if isinstance(value, int) and key.endswith("_bytes"):
        return f"{value:,} ({value / 2**30:.1f} GiB)"
    return "-" if value is None else str(value)
