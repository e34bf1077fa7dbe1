"""From the paths that a user gives to files. What cannot be read is an error, never left out."""

import glob
import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from wheelaudit.support.errors import UsageError
from wheelaudit.support.notices import notify
from wheelaudit.support.text import listing

SUFFIXES = (".whl", ".conda", ".tar.bz2")
_SDIST = ".tar.gz"

# A folder that holds one of these is an environment or a tool's cache. The packages in it are other people's.
_TOOL_FOLDER_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def find_packages(places: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Files, folders and unexpanded globs as a list of package files. Raises UsageError."""
    found, sdists = [], []
    for given in places:
        place = os.fspath(given)
        everything = files_at(place, (*SUFFIXES, _SDIST))
        files = [file for file in everything if not file.name.endswith(_SDIST)]
        sdists += [file.name for file in everything if file not in files]
        if not files and not place.endswith(_SDIST):  # `dist/*` holds one too
            raise UsageError(f"{place}: no wheel, .conda or .tar.bz2 package there")
        found += files
    if not found:
        raise UsageError("no package to audit: give a wheel, a .conda or .tar.bz2 file, or a folder of them")
    if sdists:
        notify(f"source distributions are not audited: {listing(sdists)}")
    return _each_once(found)


def packages_in(place: Path) -> list[Path]:
    return files_below(place, SUFFIXES)


def files_at(place: str, suffixes: tuple[str, ...]) -> list[Path]:
    """As `files_below`, for a place as a user types it: it must exist, and may be a glob."""
    found = []
    for match in _expand(place):
        found += files_below(match, suffixes)
    return _each_once(found)


def files_below(place: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files with one of the suffixes, sorted: the place itself, or those at any depth below it.

    Links are followed, and each folder is visited once. Environments, caches and .git are not entered.
    Raises UsageError for a link that leads nowhere and for a folder that cannot be read.
    """
    found = []
    visited = set()
    waiting = deque([place])
    while waiting:
        path = waiting.popleft()
        if not os.path.isdir(path):
            if _is_wanted_file(path, suffixes):
                found.append(path)
            continue
        real_path = os.path.realpath(path)
        if real_path in visited:
            continue
        visited.add(real_path)
        names = _names_in(path)
        if path == place or not _belongs_to_a_tool(path, names):
            waiting.extend(path / name for name in names)
    return _each_once(sorted(found))


def _expand(place: str) -> list[Path]:
    pattern = os.path.expanduser(place)
    for literal in (place, pattern):
        if os.path.lexists(literal):
            return [Path(literal)]
    if glob.escape(pattern) == pattern:
        raise UsageError(f"{place}: no such file or folder")
    # glob passes over what it cannot enter, so each folder on the way is tried first.
    for parent in Path(pattern).parents[:-1]:
        for match in map(Path, glob.glob(str(parent), recursive=True)):
            if os.path.isdir(match):
                _names_in(match)
            elif _could_be_a_folder(match):
                _require_reachable(match)
    matches = sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise UsageError(f"{place}: matches nothing")
    return [Path(match) for match in matches]


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise UsageError(f"cannot read the folder {folder}: {error.strerror}") from error


def _belongs_to_a_tool(folder: Path, names: list[str]) -> bool:
    return folder.name == ".git" or any(mark in names for mark in _TOOL_FOLDER_MARKS)


def _is_wanted_file(path: Path, suffixes: tuple[str, ...]) -> bool:
    has_suffix = path.name.endswith(suffixes)
    if has_suffix or _could_be_a_folder(path):
        _require_reachable(path)
    if has_suffix and os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"cannot read {path}: it is not a regular file")
    return has_suffix and os.path.isfile(path)


def _could_be_a_folder(path: Path) -> bool:
    """By its name alone: cu12.8 could be one, and build.log or libx.so.1 could not."""
    return not any(suffix[1:].isalpha() for suffix in path.suffixes)


def _require_reachable(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        if os.path.islink(path):
            raise UsageError(f"cannot follow the link {path} to {os.readlink(path)}: {error.strerror}") from error
        if not isinstance(error, FileNotFoundError):
            raise UsageError(f"cannot read {path}: {error.strerror}") from error


def _each_once(files: list[Path]) -> list[Path]:
    """A file that is reached by several paths keeps the first, unless that is a link such as latest.whl."""
    by_real_path: dict[str, Path] = {}
    for file in files:
        real_path = os.path.realpath(file)
        if real_path not in by_real_path or by_real_path[real_path].is_symlink():
            by_real_path[real_path] = file
    return list(by_real_path.values())
