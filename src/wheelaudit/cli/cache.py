"""Show where the cache of downloads and test environments is and how large, or clear it."""

import argparse

from wheelaudit.cli.common import add_options, settings_from, show
from wheelaudit.environments import cache
from wheelaudit.support.units import format_size

USAGE = "[options] [info | clear]"
EXAMPLES = """
  wheelaudit cache
  wheelaudit cache clear
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("info", "clear"), default="info", help="default: info")
    add_options(parser, ["cache-dir"])


def run(arguments: argparse.Namespace) -> int:
    options = settings_from(arguments).options()
    folder = cache.cache_folder(options)
    if arguments.action == "clear":
        cache.clear(folder)
    sizes = (f"  {part:13}{format_size(cache.size_of(folder / part)):>10}\n" for part in cache.PARTS)
    show(f"{folder}\n{''.join(sizes)}  {'bound':13}{format_size(options.cache_size):>10}\n")
    return 0
