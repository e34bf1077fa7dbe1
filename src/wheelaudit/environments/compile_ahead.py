"""Runs beside the probe, as `python -I -S compile_ahead.py LOG SITE_PACKAGES`, until it is stopped.

Two thirds of a first `import torch` go into compiling. This follows the probe's log of what it has compiled, and
compiles on another core what those modules are about to import. It runs none of that code.
Stand-alone and standard library only, for Python 3.8 and later.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import time
import zlib
from importlib.machinery import SourceFileLoader
from importlib.util import source_from_cache
from typing import Any, Iterator

# An indented import may never run. If it does, the probe's log says so.
IMPORT = re.compile(r"\n(?:from (\.*)([\w.]*) import (\([^)]*|.*)|import ([\w.]+))")


class VouchingLoader(SourceFileLoader):
    """Logs the checksum of each .pyc as the probe does, so that it may serve a later run."""

    def set_data(self, path: str, data: Any, **options: Any) -> None:
        super().set_data(path, data, **options)
        with open(sys.argv[1], "a") as log:
            log.write(json.dumps({path: zlib.crc32(data)}) + "\n")


def imported_by(source: str, site: str) -> Iterator[str]:
    """The files that a module imports at its top level."""
    with open(source, errors="replace") as file:
        statements = IMPORT.findall("\n" + file.read())
    for dots, parent, names, plain in statements:
        folder = source.rsplit(os.sep, len(dots))[0] if dots else site
        for part in filter(None, (parent or plain).split(".")):
            yield from module_at(folder := os.path.join(folder, part))
        for name in re.findall(r"\w+", names) if os.path.isdir(folder) else ():
            yield from module_at(os.path.join(folder, name))


def module_at(stem: str) -> list[str]:
    return [path for path in (os.path.join(stem, "__init__.py"), stem + ".py") if os.path.isfile(path)][:1]


def in_import_order(source: str, site: str, seen: set[str]) -> Iterator[str]:
    pending = [source]
    while pending:
        if (source := pending.pop()) not in seen:
            seen.add(source)
            yield source
            pending += reversed(list(imported_by(source, site)))


def follow(log_path: str, site: str) -> None:
    seen: set[str] = set()
    waiting: list[str] = []
    parent = os.getppid()
    with open(log_path) as log:
        while os.getppid() == parent:
            with contextlib.suppress(Exception):  # whatever is wrong with a file, the probe will meet it
                for line in log:
                    waiting += in_import_order(source_from_cache(*json.loads(line)), site, seen)
                if waiting:
                    # From the far end, so that the two meet in the middle and do nothing twice.
                    VouchingLoader("module", waiting.pop()).get_code("module")
            if not waiting:
                time.sleep(0.01)


if __name__ == "__main__":
    follow(*sys.argv[1:])
