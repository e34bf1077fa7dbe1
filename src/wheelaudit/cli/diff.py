"""Show what changed between two packages and why, and hold the new one to limits."""

import argparse

from wheelaudit.cli.common import JUDGING_KEYS, add_options, deliver, settings_from
from wheelaudit.pipeline.diff import diff
from wheelaudit.pipeline.inputs import packages_at

USAGE = "[options] OLD NEW"
EXAMPLES = """
  wheelaudit diff old/demo-1.8.0-py3-none-any.whl dist/demo-1.9.0-py3-none-any.whl
  wheelaudit diff --kernels --max-growth 5% index dist/
  wheelaudit diff fbgemm-gpu-cpu==1.8.0 fbgemm-gpu-cpu==1.9.0
"""
_LIMITS = ("variant", "max-size", "max-unpacked-size", "max-growth", "max-unpacked-growth")
_INDEX = ("pre", "index-url", "extra-index-url", "find-links", "offline")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD", help="a package, a folder, a saved JSON report, NAME==VERSION, a URL, or index"
    )
    parser.add_argument("new", metavar="NEW", help="a package, a folder, a glob, NAME==VERSION or a URL")
    parser.add_argument("--kernels", action="store_true", help="go on to the kernels that grew or shrank")
    add_options(parser, [*_LIMITS, *_INDEX, *JUDGING_KEYS])


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments, static=True, require="static")
    with packages_at([arguments.new], settings) as paths:
        report = diff(arguments.old, paths, settings, kernels=arguments.kernels)
    return deliver(report, settings.options())
