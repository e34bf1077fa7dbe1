"""The Python API."""

import os
from collections.abc import Iterable
from pathlib import Path

from wheelaudit.archive.finding import find_packages
from wheelaudit.config.settings import load_settings
from wheelaudit.model.report import Report
from wheelaudit.pipeline.check import check
from wheelaudit.render.output import write_outputs

StrPath = str | os.PathLike[str]


def audit(paths: StrPath | Iterable[StrPath], *, config: StrPath | None = None, **options: object) -> Report:
    """Audit packages as `wheelaudit check` does, and print nothing.

    Options are named like the flags, with `_` for `-`, and take the same spellings: `max_size="500MB"`.
    `--with` and `--import` are `with_` and `import_`. Raises UsageError where the command exits with 2.
    """
    settings = load_settings(options, Path(config) if config else None)
    report = check(find_packages([paths] if isinstance(paths, (str, os.PathLike)) else paths), settings)
    write_outputs(report, settings.options())
    return report
