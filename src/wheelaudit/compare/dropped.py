"""The parts of a baseline that a new package no longer has, under any name."""

import re
from collections import defaultdict
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import NamedTuple

from wheelaudit.compare.diff import stable_name
from wheelaudit.model.report import PackageReport
from wheelaudit.model.sizes import Comparison

_BINARY = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dll|dylib|exe)$")
_CODE = (".py", ".pyi", ".pyc")
# What users do not run or import: tests, examples and metadata, and other projects' code that is carried along.
_NOT_THE_PRODUCT = re.compile(
    r"(?:^|/)(?:tests?|testing|test_\w+|\w+_tests?|docs?|examples?|samples?|bench|benchmarks?|__pycache__"
    r"|_?vendor(?:ed)?|third_?party|[^/]*\.(?:dist-info|egg-info|libs|dylibs))/"
)


class Kind(Enum):
    PACKAGE = auto()
    DATA_FOLDER = auto()
    BINARY = auto()


class Dropped(NamedTuple):
    path: str
    kind: Kind
    files: int


def dropped_parts(old: PackageReport, new: PackageReport, comparison: Comparison) -> list[Dropped]:
    """Whole folders, and binaries. A single module or data file comes and goes in every release."""
    removed, added = [], []
    for change in comparison.files:
        if change.status == "removed" and not _NOT_THE_PRODUCT.search(change.path):
            removed.append(change.path)
        elif change.status == "added":
            added.append(change.path)
    moved = {change.old_path for change in comparison.files if change.old_path}
    lost = set(removed)
    new_names = {_name(path) for path in added}
    parts = []
    folders = _vanished_folders(old, new)
    for folder, files in folders.items():
        named = [path for path in files if _name(path) != "__init__.py" and not _NOT_THE_PRODUCT.search(path)]
        found_again = [path for path in named if path in moved or _name(path) in new_names]
        was_moved = len(found_again) * 2 >= len(named)
        if not was_moved and not lost.isdisjoint(named):
            parts.append(Dropped(folder, _kind_of_folder(files), len(files)))
    inside_dropped_folders = tuple(part.path for part in parts)
    for path in _own_binaries(old, removed):
        if _name(path) not in new_names and not path.startswith(inside_dropped_folders):
            parts.append(Dropped(path, Kind.BINARY, 1))
    return sorted(parts, key=lambda part: part.path)


def _vanished_folders(old: PackageReport, new: PackageReport) -> dict[str, list[str]]:
    """The outermost folders that the new package lacks, with all the files below each."""
    present = set()
    for file in new.contents:
        path = stable_name(file.path)
        present.update(_folders_above(path))
        present.add(f"{path.removesuffix('.py').removesuffix('.so').removesuffix('.pyd')}/")  # now one module
    vanished = defaultdict(list)
    for file in old.contents:
        steady_folders = _folders_above(stable_name(file.path))
        for folder, steady in zip(_folders_above(file.path), steady_folders, strict=False):
            if steady not in present:
                vanished[folder].append(file.path)
                break
    return vanished


def _own_binaries(old: PackageReport, paths: list[str]) -> list[str]:
    if not old.binaries:  # only its file list is known
        return [path for path in paths if _BINARY.search(path)]
    own = {binary.path for binary in old.binaries if not binary.bundled and binary.kind != "object"}
    return [path for path in paths if path in own]


def _kind_of_folder(files: list[str]) -> Kind:
    if any(path.endswith(_CODE) for path in files):
        return Kind.PACKAGE
    return Kind.DATA_FOLDER


def _folders_above(path: str) -> list[str]:
    """Outermost first, each with its closing slash."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]


def _name(path: str) -> str:
    return PurePosixPath(stable_name(path)).name
