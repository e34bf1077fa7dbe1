"""The machine report in each of its formats."""

import json

from wheelaudit.model.host import HostReport
from wheelaudit.model.report import SCHEMA
from wheelaudit.render.table import Table, as_markdown, as_text
from wheelaudit.support.text import without_log_commands

_ABBREVIATIONS = {"cpu": "CPU", "gpu": "GPU", "gpus": "GPUs"}


def render(report: HostReport, format: str) -> str:
    if format == "json":
        return without_log_commands(_as_json(report), format)
    if format == "markdown":
        lines = ["## Host", ""]
        for table in _tables(report):
            lines += as_markdown(table)
        return "\n".join(lines)
    blocks = ["\n".join(as_text(table)) for table in _tables(report)]
    return "\n\n".join(blocks) + "\n"


def _as_json(report: HostReport) -> str:
    problems: dict[str, list[dict[str, str]]] = {"errors": [], "warnings": []}
    for problem in report.problems:
        problems[f"{problem.kind}s"].append({"item": problem.item, "reason": problem.reason})
    return json.dumps({"schema": SCHEMA, "host": report.sections, **problems}, indent=1, sort_keys=True) + "\n"


def _tables(report: HostReport) -> list[Table]:
    tables = []
    for name, values in report.sections.items():
        rows = [(key, _spelled(key, value)) for key, value in values.items()]
        tables.append(Table(_ABBREVIATIONS.get(name, name.capitalize()), ("", ""), rows))
    problems = [(problem.kind, problem.item, problem.reason) for problem in report.problems]
    tables.append(Table("Errors and warnings", ("", "", ""), problems))
    return [table for table in tables if table.rows]


def _spelled(key: str, value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return "; ".join(_spelled(key, item) for item in value) or "none"
    if isinstance(value, dict):
        return " ".join(map(str, value.values()))
    if isinstance(value, int) and key.endswith("_bytes"):
        return f"{value:,} ({value / 2**30:.1f} GiB)"
    return str(value)
