"""What the commands share: flags made from the options, and delivering a report."""

import argparse
import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from wheelaudit.config import options as declared
from wheelaudit.config.options import SPECS, Options
from wheelaudit.config.settings import Settings, load_settings
from wheelaudit.model.report import Report
from wheelaudit.render.output import append_step_summary, render, write_outputs
from wheelaudit.support import progress
from wheelaudit.support.errors import UsageError

AUDIT_KEYS = [key for key, spec in SPECS.items() if spec.group != declared.BUILD]
OUTPUT_KEYS = [key for key, spec in SPECS.items() if spec.group == declared.OUTPUT]
JUDGING_KEYS = ["ignore", "fail-on", "knowledge", *OUTPUT_KEYS]
_SHORT = {"verbose": "-v", "quiet": "-q", "output": "-o", "find-links": "-f", "index-url": "-i", "channel": "-c"}


def add_options(parser: argparse.ArgumentParser, keys: Collection[str]) -> None:
    """Unset flags stay None, so that a flag beats the file even when it repeats the default."""
    parser.add_argument("--config", metavar="FILE", type=Path, help="default: wheelaudit.toml, else pyproject.toml")
    groups = {
        title: parser.add_argument_group(title)
        for title in dict.fromkeys(spec.group for key, spec in SPECS.items() if key in keys)
    }
    for key, spec in ((key, spec) for key, spec in SPECS.items() if key in keys):
        how: dict[str, Any] = {"action": "append" if spec.repeatable else "store", "metavar": spec.metavar}
        text = (spec.help + (" (repeatable)" if spec.repeatable else "")).replace("%", "%%")
        flags = (*filter(None, [_SHORT.get(key)]), f"--{key}")
        groups[spec.group].add_argument(
            *flags, dest=key, help=text, **(how if spec.metavar else {"action": argparse.BooleanOptionalAction})
        )


def settings_from(arguments: argparse.Namespace, **fixed: object) -> Settings:
    """`fixed` options hold unless a flag of the command says otherwise."""
    flags = {key: value for key, value in vars(arguments).items() if key in SPECS and value is not None}
    settings = load_settings({**fixed, **flags}, arguments.config)
    progress.enable(not settings.options().quiet)
    for path in settings.options().output:
        _require_writable(path)
    return settings


def _require_writable(path: Path) -> None:
    """Found out now, not after a long audit."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir():
        raise UsageError(f"cannot write {path}: {'it is a folder' if path.is_dir() else f'{folder} is a file'}")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")


def deliver(report: Report, options: Options) -> int:
    text = render(report, options.format, verbose=options.verbose)
    if options.format == "text" and sys.stdout and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        from wheelaudit.render.text import colourise

        text = colourise(text)
    try:
        show(text, plain=options.format == "text")
    finally:
        write_outputs(report, options)
    append_step_summary(report)
    return report.exit_code


def show(text: str, *, plain: bool = True) -> None:
    """A reader that has gone, as `head` does, is no error: the verdict still stands."""
    if sys.stdout is None:
        return
    encoding = (sys.stdout.encoding or "utf-8") if plain else "utf-8"
    if "█".encode(encoding, "replace") == b"?":
        text = text.replace("█", "#")
    try:
        if buffer := getattr(sys.stdout, "buffer", None):
            sys.stdout.flush()
            remaining = memoryview(text.encode(encoding, "backslashreplace"))
            while remaining:  # an unbuffered stream may take only a part
                remaining = remaining[buffer.write(remaining) or 0 :]
        else:
            sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        if not isinstance(error, BrokenPipeError):
            raise UsageError(f"cannot write to standard output: {error.strerror}") from error
