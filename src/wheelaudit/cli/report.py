"""Merge saved JSON reports, judge them as one release, and render them again.

Given several versions of a package, it also charts their size over time.
"""

import argparse
import glob
from pathlib import Path

from wheelaudit.cli.common import JUDGING_KEYS, add_options, deliver, settings_from
from wheelaudit.pipeline.merge import merge
from wheelaudit.support.errors import UsageError

USAGE = "[options] FILE.json..."
EXAMPLES = """
  wheelaudit report reports/*.json --output release.html
  wheelaudit report --require gpu reports/
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE.json", help="a saved report, a folder of them, or a glob")
    add_options(parser, ["require", *JUDGING_KEYS])


def run(arguments: argparse.Namespace) -> int:
    # Each job has already held its package to the level that it required.
    settings = settings_from(arguments, require="static", static=False)
    return deliver(
        merge([path for place in arguments.files for path in _reports_at(place)], settings), settings.options()
    )


def _reports_at(place: str) -> list[Path]:
    if Path(place).is_dir():
        found = sorted(Path(place).rglob("*.json"))
    else:
        found = [Path(place)] if Path(place).exists() else sorted(map(Path, glob.glob(place, recursive=True)))
    if not found:
        raise UsageError(f"{place}: no JSON report there")
    return found
