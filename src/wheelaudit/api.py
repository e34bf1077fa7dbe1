"""The Python API."""

import os
from collections.abc import Iterable
from pathlib import Path

from wheelaudit.config.settings import load_settings
from wheelaudit.model.report import Report
from wheelaudit.pipeline.check import check
from wheelaudit.pipeline.inputs import packages_at
from wheelaudit.render.output import write_outputs
from wheelaudit.support.secrets import without_credentials

StrPath = str | os.PathLike[str]


def audit(paths: StrPath | Iterable[StrPath], *, config: StrPath | None = None, **options: object) -> Report:
    """Audit packages as `wheelaudit check` does, and print nothing.

    Options are named like the flags, with `_` for `-`, and take the same spellings: `max_size="500MB"`.
    `--with` and `--import` are `with_` and `import_`. Raises UsageError where the command exits with 2.
    A string may also be NAME==VERSION or a URL. If that cannot be fetched, Unavailable is raised.
    """
    settings = load_settings(options, Path(config) if config else None)
    if isinstance(paths, (str, os.PathLike)):
        paths = [paths]
    with packages_at(paths, settings) as files:
        report = without_credentials(check(files, settings))
    write_outputs(report, settings.options())
    return report
