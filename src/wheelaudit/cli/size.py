"""Show where the bytes are, from category to file, section and architecture, and what could be saved."""

import argparse

from wheelaudit.archive.finding import find_packages
from wheelaudit.cli.common import JUDGING_KEYS, add_options, deliver, settings_from
from wheelaudit.pipeline.sizes import measure

USAGE = "[options] PATH..."
EXAMPLES = """
  wheelaudit size dist/*.whl
  wheelaudit size --kernels --output size.html dist/*.whl
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a package, a folder or a glob")
    parser.add_argument("--kernels", action="store_true", help="go on to CUDA and HIP kernels, grouped by template")
    add_options(parser, ["variant", "max-size", "max-unpacked-size", *JUDGING_KEYS])


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments, static=True, require="static")
    paths = find_packages(arguments.paths + arguments.after_dashes)
    return deliver(measure(paths, settings, kernels=arguments.kernels), settings.options())
