"""Each dependency, unpacked once in the cache, and the proof that it has not changed since.

Environments copy its Python files and small files, and hard-link the large ones. A package that writes to a link
therefore writes to the cache. No process, not even root's, can put a file's change time back, so that time tells.
Linking moves it too: links are made and broken only here, under a lock, and the new time is noted at once.
"""

import contextlib
import json
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelaudit.environments.cache import HOLDINGS
from wheelaudit.environments.folders import write_json
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.threads import stop_if_cancelled

_SMALLEST_SHARED_BYTES = 1 << 15
_PIECE_BYTES = 1 << 18
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, AttributeError)


class Damaged(Exception):
    """A package in the cache is absent, or was not what had been installed and is now removed."""


class File(NamedTuple):
    size: int
    checksum: int
    mode: int
    # Bytecode is valid only beside a source with the time that it records.
    modified_ns: int


class Stamp(NamedTuple):
    inode: int
    changed_ns: int


def is_shared(path: str, file: File) -> bool:
    if sys.platform == "win32":  # it has no change time
        return False
    return file.size >= _SMALLEST_SHARED_BYTES and not path.endswith((".py", ".pyc"))


def describe_file(path: str | Path) -> File:
    checksum = 0
    for piece in _pieces(path):
        checksum = zlib_ng.crc32(piece, checksum)
    status = os.stat(path)
    return File(status.st_size, checksum, stat.S_IMODE(status.st_mode), status.st_mtime_ns)


def stamp_of(path: str | Path) -> Stamp:
    status = os.lstat(path)
    return Stamp(status.st_ino, status.st_ctime_ns)


class Stored:
    """One package in the cache. Its paths start from the root of a virtual environment."""

    def __init__(self, key: str, space: Workspace) -> None:
        self.key = key
        self.folder = space.cache.part("packages") / key
        self._root = str(self.folder / "files")
        self._space = space
        # Changes whenever a shared file was touched by anyone but us. Both are as of the last look.
        self.epoch = ""
        self.stamps: dict[str, Stamp] = {}

    def lock(self) -> contextlib.AbstractContextManager[None]:
        return self._space.cache.lock(self.key)

    @cached_property
    def files(self) -> dict[str, File]:
        try:
            listing = json.loads((self.folder / "files.json").read_bytes())
            return {path: File(*row) for path, row in listing.items()}
        except _UNREADABLE as error:
            raise self._discard() from error

    def take(self, tree: Path, files: dict[str, File]) -> None:
        """Move a newly installed tree into the cache. The caller holds the lock."""
        draft = self._space.new_folder("package")
        tree.rename(draft / "files")
        self.files = files
        self.epoch = _new_epoch()
        self.stamps = {}
        for path, file in files.items():
            if is_shared(path, file):
                self.stamps[path] = stamp_of(draft / "files" / path)
        self._write_files(draft)
        self._write_stamps(draft)
        self._space.discard(self.folder)
        draft.rename(self.folder)

    def verify(self) -> None:
        """Bring `epoch` and `stamps` up to date, or raise Damaged. The caller holds the lock."""
        try:
            state = json.loads((self.folder / "stamps.json").read_bytes())
            self.epoch = state["epoch"]
            self.stamps = {path: Stamp(*row) for path, row in state["stamps"].items()}
            touched = [path for path, stamp in self.stamps.items() if stamp_of(self._at(path)) != stamp]
            os.utime(self.folder)
        except _UNREADABLE as error:
            raise self._discard() from error
        if touched:
            self._recheck(touched)

    def link(self, paths: Iterable[str], venv: Path) -> None:
        """A file that cannot be linked is left out."""
        self._change_links(paths, lambda path: os.link(self._at(path), venv / path))

    def unlink(self, paths: Iterable[str], venv: Path) -> None:
        self._change_links(paths, lambda path: os.unlink(venv / path))

    def copy(self, path: str, target: str) -> None:
        """Raises Damaged if the bytes are not those that were installed."""
        file = self.files[path]
        checksum = 0
        with open(target, "xb") as output:
            for piece in self._read(path):
                checksum = zlib_ng.crc32(piece, checksum)
                output.write(piece)
        if checksum != file.checksum:
            raise self._discard()
        os.chmod(target, file.mode)
        os.utime(target, ns=(file.modified_ns, file.modified_ns))

    def add(self, paths: Iterable[str], venv: Path) -> None:
        """Keep copies of files that were derived from the package's own."""
        with self.lock():
            self.reload()
            files = self.files
            for path in paths:
                os.makedirs(os.path.dirname(self._at(path)), exist_ok=True)
                shutil.copyfile(venv / path, self._at(path))
                files[path] = describe_file(venv / path)
            self._write_files(self.folder)

    def reload(self) -> None:
        """Another run may have added bytecode."""
        vars(self).pop("files", None)

    def _change_links(self, paths: Iterable[str], change: Callable[[str], None]) -> None:
        with self.lock():
            self.verify()
            changed = [path for path in paths if path in self.stamps]
            touched = []
            for path in changed:
                if stamp_of(self._at(path)) != self.stamps[path]:
                    touched.append(path)
                with contextlib.suppress(OSError):
                    change(path)
                self.stamps[path] = stamp_of(self._at(path))
            if touched:
                self._recheck(touched)
            # A write between the two looks at a file would pass for our own change.
            if self._space.others_run_with(self.key) and not all(map(self._is_as_installed, changed)):
                self._recheck(changed)
            self._write_stamps(self.folder)

    def _recheck(self, paths: list[str]) -> None:
        """A file may be touched and still be whole: its mode was changed, or CI restored the cache from an archive.

        It may have been wrong for a while, though, so the epoch ends either way.
        """
        try:
            for path in paths:
                if stat.S_IMODE(os.stat(self._at(path)).st_mode) != self.files[path].mode:
                    os.chmod(self._at(path), self.files[path].mode)
                self.stamps[path] = stamp_of(self._at(path))
                if not self._is_as_installed(path):
                    raise self._discard()
        except _UNREADABLE as error:
            raise self._discard() from error
        self.epoch = _new_epoch()
        self._write_stamps(self.folder)

    def _is_as_installed(self, path: str) -> bool:
        found, installed = describe_file(self._at(path)), self.files[path]
        return (found.size, found.checksum, found.mode) == (installed.size, installed.checksum, installed.mode)

    def _read(self, path: str) -> Iterator[bytes]:
        try:
            yield from _pieces(self._at(path))
        except OSError as error:
            raise self._discard() from error

    def _at(self, path: str) -> str:
        return f"{self._root}{os.sep}{path}"

    def _discard(self) -> Damaged:
        if os.path.lexists(self.folder):
            self._space.discard(self.folder)
        return Damaged(self.key)

    def _write_files(self, folder: Path) -> None:
        write_json(folder / "files.json", self.files)
        write_json(folder / HOLDINGS, {self.key: sum(file.size for file in self.files.values())})

    def _write_stamps(self, folder: Path) -> None:
        write_json(folder / "stamps.json", {"epoch": self.epoch, "stamps": self.stamps})


def _new_epoch() -> str:
    return os.urandom(8).hex()


def _pieces(path: str | Path) -> Iterator[bytes]:
    stop_if_cancelled()
    with open(path, "rb", buffering=0) as stream:
        while piece := stream.read(_PIECE_BYTES):
            yield piece
