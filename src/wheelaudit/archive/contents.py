"""What is taken from each file of a package, whatever kind of package holds it."""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import translate
from functools import partial
from typing import NamedTuple

from wheelaudit.binary.reader import may_be_binary, read_binary
from wheelaudit.binary.source import Source
from wheelaudit.model.binary import Binary
from wheelaudit.model.package import SHIPPED_SCRIPT, Member, Package, SecondLook
from wheelaudit.model.skim import Skim
from wheelaudit.python.skim import LARGEST_SOURCE, NATIVE_HEADERS, NATIVE_SOURCES, PythonSkimmer, is_cython, skim_native
from wheelaudit.support import limits

_METADATA = re.compile(r"(?:.*/)?[^/]+\.dist-info/(?:METADATA|WHEEL|RECORD|variant\.json)")
_SITE_PACKAGES = r"(?:.*site-packages/|[^/]+\.data/p\w+lib/)?"
_ALWAYS_KEPT = (
    r"(?:.*/)?[^/]+\.(?:dist|egg)-info/entry_points\.txt\Z",
    _SITE_PACKAGES + r"[^/]+/_?version\.py\Z",
    # Python reads a .pth file only at the top. Elsewhere the suffix means saved weights.
    _SITE_PACKAGES + r"[^/]+\.pth\Z",
    SHIPPED_SCRIPT.pattern + r"\Z",
)
_LARGEST_KEPT = 1 << 20
_MOST_HELD = 128 << 20
_MOST_SKIMMED = 256 << 20
_NATIVE_CODE = NATIVE_SOURCES + NATIVE_HEADERS
_LFS_POINTER = b"version https://git-lfs"
_LARGEST_LFS_POINTER = 1024
_LARGEST_EXTENSION_SEARCHED = 16 << 20


class Contents(NamedTuple):
    binary: Binary | None = None
    text: str | None = None
    is_lfs_pointer: bool = False
    skim: Skim | None = None
    # Set by the reader of the archive, where `may_be_read_again`.
    second_look: SecondLook | None = None


Examiner = Callable[[str, Source], Contents]
_NOTHING = Contents()


def examiner(also_keep: Sequence[str] = (), oldest_minor: int = 0) -> Examiner:
    """For one package. `also_keep` holds globs of further files whose text is wanted, such as a version stamp.

    `oldest_minor` is the oldest Python 3 that the package's tags admit, if they are known. It only saves time.
    """
    return _Examiner(also_keep, oldest_minor).examine


class _Examiner:
    def __init__(self, also_keep: Sequence[str], oldest_minor: int) -> None:
        further = [f"(?:.*/)?{translate(glob)}" for glob in also_keep]
        self._kept = re.compile("|".join((*_ALWAYS_KEPT, *further)))
        self._skimmer = PythonSkimmer(oldest_minor)
        self._lock = threading.Lock()
        self._held_bytes = 0
        self._skimmed_bytes: Counter[str] = Counter()

    def examine(self, path: str, source: Source) -> Contents:
        head = source.peek(0, 32)
        if may_be_binary(head):
            return Contents(binary=read_binary(path, source))
        if head.startswith(_LFS_POINTER) and source.size < _LARGEST_LFS_POINTER:
            return Contents(is_lfs_pointer=True)
        if ".dist-info/" in path and _METADATA.fullmatch(path):
            size = limits.within("its size", source.size, limits.METADATA_BYTES)
            return Contents(text=self._text(source.read(0, size)))
        if source.size > LARGEST_SOURCE or path.endswith(".pyc"):
            return _NOTHING
        if path.endswith(".py") and self._may_skim("python", source.size):
            return self._python(path, source.read(0, source.size))
        if self._is_kept(path, source.size):
            return Contents(text=self._text(source.read(0, source.size)))
        if path.endswith(_NATIVE_CODE) and self._may_skim("native", source.size):
            skim = skim_native(source.read(0, source.size))
            self._hold(sum(map(len, skim.includes)) if skim else 0)
            return Contents(skim=skim)
        return _NOTHING

    def _python(self, path: str, data: bytes) -> Contents:
        skim = self._skimmer.skim(data)
        strings = (string.text for string in skim.loader_strings or ())
        self._hold(sum(map(len, (*skim.imports, *skim.inner_imports, *strings))))
        if self._is_kept(path, len(data)):
            return Contents(text=self._text(data), skim=skim)
        return Contents(skim=skim)

    def _is_kept(self, path: str, size: int) -> bool:
        return size <= _LARGEST_KEPT and not path.endswith(".h") and self._kept.match(path) is not None

    def _text(self, data: bytes) -> str:
        self._hold(len(data))
        return data.decode(errors="replace")

    def _may_skim(self, kind: str, size: int) -> bool:
        with self._lock:
            self._skimmed_bytes[kind] += size
            return self._skimmed_bytes[kind] <= _MOST_SKIMMED

    def _hold(self, size: int) -> None:
        """Raises Malformed once a package asks for more memory than any real one does."""
        with self._lock:
            self._held_bytes += size
            if size:
                limits.within("the text held from the package", self._held_bytes, _MOST_HELD)


def may_be_read_again(path: str, contents: Contents) -> bool:
    """Python may turn out to be suspect, and an extension module may be what provides an absent module."""
    if contents.binary is not None:
        return contents.binary.is_extension and contents.binary.size <= _LARGEST_EXTENSION_SEARCHED
    return contents.skim is not None and path.endswith(".py")


def examine_source(member: Member, source: Source, examine: Examiner) -> tuple[Member, Contents]:
    """Hash and examine a file that can be read twice cheaply, but only for now."""
    digest = hashlib.sha256()
    for piece in source.pieces(0, source.size):
        digest.update(piece)
    contents = examine(member.path, source)
    if may_be_read_again(member.path, contents):
        contents = contents._replace(second_look=_held_compressed(source.read(0, source.size)))
    return member._replace(size=source.size, sha256=digest.hexdigest()), contents


def _held_compressed(data: bytes) -> SecondLook | None:
    import zstandard

    if may_be_binary(data[:32]) and is_cython(data):
        return None
    return partial(zstandard.decompress, zstandard.compress(data, 1))


def assemble(package: Package, readings: Sequence[tuple[Member, Contents]]) -> Package:
    members, binaries, lfs_pointers = [], [], []
    texts, skims, second_looks = dict(package.texts), {}, {}
    for member, contents in readings:
        members.append(member)
        if contents.binary is not None:
            binaries.append(contents.binary)
        if contents.text is not None:
            texts[member.path] = contents.text
        if contents.skim is not None:
            skims[member.path] = contents.skim
        if contents.second_look is not None:
            second_looks[member.path] = contents.second_look
        if contents.is_lfs_pointer:
            lfs_pointers.append(member.path)
    binaries.sort(key=lambda binary: binary.path)
    return replace(
        package,
        members=tuple(members),
        binaries=tuple(binaries),
        texts=texts,
        skims=skims,
        second_looks=second_looks,
        lfs_pointers=tuple(lfs_pointers),
    )
