"""Print a configuration that these wheels pass, and that keeps what they have. Save it as wheelaudit.toml."""

import argparse
import os
from pathlib import Path

from wheelaudit.cli.common import FETCHING_KEYS, add_options, settings_from, show
from wheelaudit.pipeline.check import check
from wheelaudit.pipeline.inputs import packages_at
from wheelaudit.render.configuration import configuration_for, unmendable
from wheelaudit.support.notices import notify
from wheelaudit.support.secrets import without_credentials

USAGE = "[options] PATH..."
EXAMPLES = """
  wheelaudit init dist/ > wheelaudit.toml
  wheelaudit init --static dist/*.whl
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a wheel or conda package, a folder or a glob")
    add_options(parser, ["static", "with", "quiet", "cache-dir", *FETCHING_KEYS])


def run(arguments: argparse.Namespace) -> int:
    # A file that is there is about to be replaced, and the shell may have emptied it already.
    arguments.config = arguments.config or Path(os.devnull)
    settings = settings_from(arguments, baseline="index", **{"allow-missing-baseline": True})
    with packages_at(arguments.paths + arguments.after_dashes, settings) as paths:
        report = without_credentials(check(paths, settings))
    show(configuration_for(report, settings.options().with_), "toml")
    for reason in (reasons := unmendable(report)):
        notify(reason)
    return 1 if reasons else 0
