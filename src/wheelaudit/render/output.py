"""Choosing a format, and writing reports to files."""

import contextlib
import os
from importlib import import_module
from pathlib import Path

from wheelaudit.config.options import Options
from wheelaudit.config.values import OUTPUT_FORMATS
from wheelaudit.model.report import Report
from wheelaudit.support.files import write_text

# GitHub drops a step's whole summary if it is larger.
_SUMMARY_BYTES = 1 << 20


def render(report: Report, format: str, *, verbose: bool = False) -> str:
    return str(import_module(f"{__package__}.{format}").render(report, verbose=verbose))


def write_outputs(report: Report, options: Options) -> None:
    for path in options.output:
        write_text(path, render(report, OUTPUT_FORMATS[path.suffix.lower()], verbose=options.verbose))


def append_step_summary(report: Report) -> None:
    """A courtesy, so that a failure to write it changes nothing."""
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        from wheelaudit.render.markdown import render_within

        with contextlib.suppress(OSError), Path(name).open("ab") as summary:
            summary.write(render_within(report, _SUMMARY_BYTES - summary.tell()).encode())
