"""The dynamic loader's view of an environment and the machine around it."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from wheelaudit.binary.reader import read_linking
from wheelaudit.linking.loader import Closure, closure
from wheelaudit.model.binary import Binary
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.process import run

_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


class Resolver:
    def __init__(self, library_path: Sequence[str]) -> None:
        self._library_path = library_path
        self.open = cache(lambda path: read_linking(Path(path)))

    def needs(self, path: str) -> tuple[str, ...]:
        return binary.needs if (binary := self.open(path)) else ()

    def closure(self, path: str, mapped: Iterable[str]) -> Closure | None:
        """What loading `path` pulls in, in a process that has already mapped those files."""
        if (root := self.open(path)) is None:
            return None
        # The loader knows a library by its SONAME, and by the name that it was asked for.
        loaded = {name: b.path for b in filter(None, map(self.open, mapped)) for name in (b.name, b.soname) if name}
        return closure(root, self.open, already_loaded=loaded, library_path=self._library_path, system=system_library)


def undefined_symbols(needers: Iterable[str], providers: Iterable[str]) -> dict[str, list[str]]:
    """For each file, the strong symbols that no provider defines. One symbol table is held at a time."""
    binaries = filter(None, (read_linking(Path(path), symbols=True) for path in needers))
    wanted = {binary.path: [symbol.name for symbol in binary.symbols.imports] for binary in binaries}
    missing = {name for names in wanted.values() for name in names}
    for provider in providers:
        if missing and (binary := read_linking(Path(provider), symbols=True)):
            missing -= binary.symbols.defined_among(missing)
    return {path: found for path, names in wanted.items() if (found := [name for name in names if name in missing])}


def with_symbols(binary: Binary) -> Binary:
    return read_linking(Path(binary.path), symbols=True) or binary


def system_library(name: str) -> str | None:
    """Where the loader finds a library with no help from any search path."""
    places = (_ld_cache().get(name), *(f"{folder}/{name}" for folder in _DEFAULT_FOLDERS))
    return next((place for place in places if place and os.path.exists(place)), None)


def real_library(name: str) -> str | None:
    """On the loader's own paths, the user's LD_LIBRARY_PATH, or in ROCm's root. A toolkit's stubs do not count."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/lib"]
    places = (f"{folder}/{name}" for folder in folders if folder and "stubs" not in Path(folder).parts)
    return system_library(name) or next((os.path.abspath(place) for place in places if os.path.exists(place)), None)


@cache
def _ld_cache() -> dict[str, str]:
    try:
        listing = run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], timeout=30).stdout
    except Unavailable:
        return {}
    rows = re.findall(r"^\s+(\S+) \(([^)]*)\) => (.+)$", listing, re.MULTILINE)
    # 64-bit entries win over 32-bit ones, and earlier ones over later.
    rows.sort(key=lambda row: "64" not in row[1])
    return {name: path for name, _, path in reversed(rows)}
