"""Any package file, by its extension."""

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelaudit.archive.contents import examiner
from wheelaudit.archive.inflate import MemberSource
from wheelaudit.archive.wheel import read_wheel
from wheelaudit.archive.zip_directory import read_directory, read_local_header
from wheelaudit.binary.source import FileSource, Source
from wheelaudit.gpu.knowledge import Knowledge
from wheelaudit.model.package import Package
from wheelaudit.support import progress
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


def read_package(path: Path, knowledge: Knowledge) -> Package:
    """Faults of the package are recorded in it. Raises UsageError if the file itself cannot be read."""
    examine = examiner(knowledge.profile_files)
    try:
        with progress.step(f"inspecting {path.name}"):
            if path.name.endswith(".whl"):
                return read_wheel(path, examine)
            from wheelaudit.archive.conda import read_conda

            return read_conda(path, examine)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error


def open_members(package: Package, wanted: Iterable[str]) -> Iterator[tuple[str, Source]]:
    """A second look at some members of a sound package, in archive order. Each is good until the next."""
    names = set(wanted)
    if package.ecosystem == "conda":
        from wheelaudit.archive.conda import buffered, tar_entries

        for entry, stream in tar_entries(package.path):
            if stream and entry.name in names:
                with buffered(stream, entry.size) as source:
                    yield entry.name, source
        return
    with contextlib.closing(package.path.open("rb", buffering=0)) as file:
        whole = FileSource(file, package.download, block_bytes=1 << 16)
        for member in read_directory(whole).entries:
            if member.name in names:
                yield member.name, MemberSource(file, member, read_local_header(whole, member)[0])
