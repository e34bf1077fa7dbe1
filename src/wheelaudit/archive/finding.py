"""From the paths that a user gives to package files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from wheelaudit.support.errors import UsageError

SUFFIXES = (".whl", ".conda", ".tar.bz2")


def find_packages(places: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Files, folders and unexpanded globs as a list of package files. Raises UsageError."""
    found: dict[Path, Path] = {}
    for place in (os.fspath(each) for each in places):
        matches = [place] if os.path.lexists(place) else sorted(glob.glob(os.path.expanduser(place), recursive=True))
        if not matches:
            raise UsageError(
                f"{place}: {'matches nothing' if glob.escape(place) != place else 'no such file or folder'}"
            )
        files = [file for match in matches for file in packages_in(Path(match))]
        # `dist/*` holds an sdist too.
        if not files and not place.endswith(".tar.gz"):
            raise UsageError(f"{place}: no wheel, .conda or .tar.bz2 package there")
        found.update((file.resolve(), file) for file in files if file.resolve() not in found)
    if not found:
        raise UsageError("no package to audit: give a wheel, a .conda or .tar.bz2 file, or a folder of them")
    return list(found.values())


def packages_in(place: Path) -> list[Path]:
    """A folder's own packages; else those one level down, where conda-build and CI downloads put them."""
    for candidates in (place.glob("*"), place.glob("*/*")) if place.is_dir() else ([place],):
        if files := sorted(path for path in candidates if path.name.endswith(SUFFIXES) and path.is_file()):
            return files
    return []
