"""Compare two packages, or run a build several times and compare what it makes.

{output} in COMMAND is each run's own folder. Without it dist/ is read, and what is there now is kept safe.
"""

import argparse
import tempfile
from pathlib import Path

from wheelaudit.archive.finding import find_packages
from wheelaudit.cli.common import JUDGING_KEYS, add_options, deliver, settings_from
from wheelaudit.pipeline.builds import build_repeatedly
from wheelaudit.pipeline.repro import compare_runs
from wheelaudit.rules.policy import check_rule_ids
from wheelaudit.support.errors import UsageError

USAGE = "[options] (A B | -- COMMAND)"
EXAMPLES = """
  wheelaudit repro first/ second/
  wheelaudit repro -- python -m build --wheel --outdir {output}
  wheelaudit repro --repeats 3 --jobs 3 --keep builds -- ./build.sh {output}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="A B", help="two packages, or two folders of them")
    parser.add_argument("--repeats", type=int, default=2, metavar="N", help="how often to build (default: 2)")
    parser.add_argument(
        "--jobs", dest="builds_at_once", type=int, default=1, metavar="N", help="how many builds run at the same time"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the outputs in DIR/run-N, and reuse those already there"
    )
    parser.add_argument("--overwrite", action="store_true", help="build again even where --keep has an output")
    add_options(parser, JUDGING_KEYS)


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments, static=True, require="static")
    check_rule_ids(settings)
    command, paths = arguments.after_dashes, arguments.paths
    if bool(command) == bool(paths) or len(paths) == 1:
        raise UsageError("give two packages, or -- and a build command")
    if arguments.repeats < 2 or arguments.builds_at_once < 1:
        raise UsageError("--repeats must be at least 2, and --jobs at least 1")
    if paths:
        return deliver(compare_runs([find_packages([path]) for path in paths], settings), settings.options())
    with tempfile.TemporaryDirectory(prefix="wheelaudit-") as scratch:
        folder = arguments.keep or Path(scratch)
        runs = build_repeatedly(
            command, folder, arguments.repeats, arguments.builds_at_once, overwrite=arguments.overwrite
        )
        return deliver(compare_runs(runs, settings), settings.options())
