"""Any package file, by its extension."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelaudit.archive.contents import examiner
from wheelaudit.archive.inflate import MemberSource
from wheelaudit.archive.wheel import read_wheel
from wheelaudit.archive.zip_directory import read_directory, read_local_header
from wheelaudit.binary.source import FileSource, Source
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.metadata import parse_wheel_name
from wheelaudit.model.package import Package
from wheelaudit.source.oldest_python import oldest_tagged
from wheelaudit.support import progress
from wheelaudit.support.errors import UsageError


def read_package(path: Path, knowledge: Knowledge) -> Package:
    """Faults of the package are recorded in it. Raises UsageError if the file itself cannot be read."""
    named = parse_wheel_name(path.name)
    examine = examiner(knowledge.profile_files, oldest_tagged(named.tags.python) if named else 0)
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
