"""What is taken from each file of a package, whatever kind of package holds it."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import translate
from typing import NamedTuple

from wheelaudit.binary.reader import may_be_binary, read_binary
from wheelaudit.binary.source import Source
from wheelaudit.model.binary import Binary
from wheelaudit.model.package import LOADING_CALLS, Member, Package
from wheelaudit.support import limits

_ALWAYS_KEPT = (
    r"(?:.*/)?[^/]+\.dist-info/(?:METADATA|WHEEL|RECORD|variant\.json)\Z",
    r"(?:.*/)?[^/]+\.(?:dist|egg)-info/entry_points\.txt\Z",
    r"(?:.*site-packages/|[^/]+\.data/p\w+lib/)?[^/]+/_?version\.py\Z",
)
_LOADS_LIBRARIES = tuple(call.encode() for call in LOADING_CALLS)
_LARGEST_SCRIPT = 1 << 20
# Python reads a .pth file only at the top of site-packages. Elsewhere the suffix means saved weights.
_PATH_FILE = re.compile(r"(?:.*site-packages/|[^/]+\.data/p\w+lib/)?[^/]+\.pth")
_LFS_POINTER = b"version https://git-lfs"
_LARGEST_LFS_POINTER = 1024


class Contents(NamedTuple):
    binary: Binary | None = None
    text: str | None = None
    is_lfs_pointer: bool = False


Examiner = Callable[[str, Source], Contents]
_NOTHING = Contents()


def examiner(also_keep: Sequence[str] = ()) -> Examiner:
    """`also_keep` holds globs of further files whose text is wanted, such as a profile's version stamp."""
    kept = re.compile("|".join((*_ALWAYS_KEPT, *(f"(?:.*/)?{translate(glob)}" for glob in also_keep))))

    def examine(path: str, source: Source) -> Contents:
        head = source.peek(0, 32)
        if may_be_binary(head):
            return Contents(binary=read_binary(path, source))
        if head.startswith(_LFS_POINTER) and source.size < _LARGEST_LFS_POINTER:
            return Contents(is_lfs_pointer=True)
        if path.endswith((".h", ".pyc")):
            return _NOTHING
        if kept.match(path):
            limit = limits.METADATA_BYTES if ".dist-info/" in path else _LARGEST_SCRIPT
            data = source.read(0, limits.within("its size", source.size, limit))
            return Contents(text=data.decode(errors="replace"))
        if _PATH_FILE.fullmatch(path) and source.size <= _LARGEST_SCRIPT:
            return Contents(text=source.read(0, source.size).decode("utf-8-sig", errors="replace"))
        if path.endswith(".py") and source.size <= _LARGEST_SCRIPT:
            data = source.read(0, source.size)
            if any(call in data for call in _LOADS_LIBRARIES):
                return Contents(text=data.decode(errors="replace"))
        return _NOTHING

    return examine


def examine_source(member: Member, source: Source, examine: Examiner) -> tuple[Member, Contents]:
    """Hash and examine a file that can be read twice cheaply."""
    digest = hashlib.sha256()
    for piece in source.pieces(0, source.size):
        digest.update(piece)
    return member._replace(size=source.size, sha256=digest.hexdigest()), examine(member.path, source)


def assemble(package: Package, readings: Sequence[tuple[Member, Contents]]) -> Package:
    members, binaries, lfs_pointers = [], [], []
    texts = dict(package.texts)
    for member, contents in readings:
        members.append(member)
        if contents.binary is not None:
            binaries.append(contents.binary)
        if contents.text is not None:
            texts[member.path] = contents.text
        if contents.is_lfs_pointer:
            lfs_pointers.append(member.path)
    binaries.sort(key=lambda binary: binary.path)
    return replace(
        package, members=tuple(members), binaries=tuple(binaries), texts=texts, lfs_pointers=tuple(lfs_pointers)
    )
