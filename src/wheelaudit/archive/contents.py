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
    r"(?:.*site-packages/|[^/]+\.data/p\w+lib/)?[^/]+/_?version\.py\Z",
)
_LOADS_LIBRARIES = tuple(call.encode() for call in LOADING_CALLS)
_LARGEST_SCRIPT = 1 << 20


class Contents(NamedTuple):
    binary: Binary | None = None
    text: str | None = None


Examiner = Callable[[str, Source], Contents]
_NOTHING = Contents()


def examiner(also_keep: Sequence[str] = ()) -> Examiner:
    """`also_keep` holds globs of further files whose text is wanted, such as a profile's version stamp."""
    kept = re.compile("|".join((*_ALWAYS_KEPT, *(f"(?:.*/)?{translate(glob)}" for glob in also_keep))))

    def examine(path: str, source: Source) -> Contents:
        if may_be_binary(source.peek(0, 32)):
            return Contents(binary=read_binary(path, source))
        if path.endswith((".h", ".pyc")):
            return _NOTHING
        if kept.match(path):
            limit = limits.METADATA_BYTES if ".dist-info/" in path else _LARGEST_SCRIPT
            data = source.read(0, limits.within("its size", source.size, limit))
            return Contents(text=data.decode(errors="replace"))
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
    return replace(
        package,
        members=tuple(member for member, _ in readings),
        binaries=tuple(sorted(filter(None, (c.binary for _, c in readings)), key=lambda binary: binary.path)),
        texts={member.path: contents.text for member, contents in readings if contents.text is not None},
    )
