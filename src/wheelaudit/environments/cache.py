"""The cache: downloads, and a pool of environments that hold only dependencies.

A run takes an environment out of the pool by renaming it, so no two runs ever share one and a killed
run cannot leave a spoiled one behind. Afterwards it goes back only if it is restored to what it was.
Nothing is hard-linked, so a package that edits its dependencies edits only its own copy.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wheelaudit.config.options import Options
from wheelaudit.environments.site import BYTECODE_LOG, walk

PARTS = ("environments", "downloads", "runs", "kept")

# A file's size and change time, by path; a folder has (0, 0).
Manifest = dict[str, list[int]]
_MANIFEST, _SIZE, _LOCK = "manifest.json", "size", "lock"
_UNLOCKED_GRACE_SECONDS = 60


def cache_folder(options: Options) -> Path:
    if chosen := options.cache_dir or os.environ.get("WHEELAUDIT_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("wheelaudit")


@dataclass(frozen=True)
class Workspace:
    """One run's folder. `cache` is None when nothing is to be kept between runs."""

    folder: Path
    cache: Path | None
    bound: int

    @property
    def downloads(self) -> Path:
        return (self.cache or self.folder) / "downloads"

    @property
    def slot(self) -> Path:
        return self.folder / "slot"

    @property
    def venv(self) -> Path:
        return self.slot / "venv"

    def claim(self, key: str) -> bool:
        for pooled in (self.cache / "environments").glob(f"{key}-*") if self.cache else ():
            with contextlib.suppress(OSError):  # another run was faster
                pooled.rename(self.slot)
                return True
        return False

    def record(self) -> None:
        """Note the state that the environment must return to."""
        manifest = {path: _stamp(entry) for path, entry in _entries(self.venv)}
        (self.slot / _MANIFEST).write_text(json.dumps(manifest))
        (self.slot / _SIZE).write_text(str(sum(size for size, _ in manifest.values())))

    def give_back(self, key: str) -> None:
        if self.cache is None:
            return
        with contextlib.suppress(OSError, ValueError):  # then it is simply not reused
            manifest, log = json.loads((self.slot / _MANIFEST).read_text()), self.folder / BYTECODE_LOG
            lines = log.read_text().splitlines() if log.exists() else ()
            vouched = {path: checksum for line in lines for path, checksum in json.loads(line).items()}
            if (bytecode := _restore(self.venv, manifest, vouched)) is None:
                return
            if bytecode:
                self.record()
            os.utime(self.slot)
            (self.cache / "environments").mkdir(exist_ok=True)
            self.slot.rename(self.cache / "environments" / f"{key}-{self.folder.name}")


@contextlib.contextmanager
def workspace(options: Options) -> Iterator[Workspace]:
    """Removed on the way out, whatever the reason, unless --keep-env was given and the run finished."""
    cache: Path | None = cache_folder(options) if options.cache_size else None
    try:
        folder = _new_folder(cache / ("kept" if options.keep_env else "runs") if cache else None)
    except OSError:  # a read-only home is no reason to fail
        cache, folder = None, _new_folder(None)
    keep = False
    try:
        with _locked(folder):
            yield Workspace(folder, cache, options.cache_size)
        keep = options.keep_env
    finally:
        if not keep:
            remove(folder)


def trim(space: Workspace) -> None:
    """Drop what killed runs left, then the least recently used environments, then the downloads."""
    if space.cache is None:
        return
    with contextlib.suppress(OSError, ValueError):  # another run may be trimming too
        others = [folder for folder in (space.cache / "runs").glob("*") if folder != space.folder]
        busy = [folder for folder in others if _in_use(folder)]
        for folder in set(others) - set(busy):
            remove(folder)
        pooled = sorted((space.cache / "environments").glob("*"), key=lambda folder: folder.stat().st_mtime)
        sizes = {folder: int((folder / _SIZE).read_text()) for folder in pooled}
        sizes[space.downloads] = size_of(space.downloads)
        # The newest environment outlives the downloads: it alone makes a repeat audit quick.
        for folder in (*pooled[:-1], *([] if busy else [space.downloads]), *pooled[-1:]):
            if sum(sizes.values()) > space.bound:
                del sizes[folder]
                remove(folder.rename(space.folder / f"evicted-{folder.name}"))


def clear(cache: Path) -> None:
    """Only wheelaudit's own folders go, and not those of a run in progress."""
    busy = [folder for folder in (cache / "runs").glob("*") if _in_use(folder)]
    for part in PARTS:
        for folder in (cache / part).glob("*"):
            if folder not in busy and not (busy and part == "downloads"):
                remove(folder)


def size_of(folder: Path) -> int:
    return sum(_stamp(entry)[0] for entry in walk(folder))


def remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # imported code may have left read-only folders
        for entry in walk(path):
            if entry.is_dir(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    os.chmod(entry.path, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def _new_folder(parent: Path | None) -> Path:
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="wheelaudit-", dir=parent)).resolve()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / _LOCK).open("w") as lock:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _in_use(folder: Path) -> bool:
    if not (folder / _LOCK).exists() or sys.platform == "win32":
        return sys.platform == "win32" or time.time() - folder.stat().st_mtime < _UNLOCKED_GRACE_SECONDS
    try:
        with _locked(folder):
            return False
    except OSError:
        return True


def _entries(venv: Path) -> Iterator[tuple[str, "os.DirEntry[str]"]]:
    start = len(str(venv)) + 1
    return ((entry.path[start:], entry) for entry in walk(venv))


def _stamp(entry: "os.DirEntry[str]") -> list[int]:
    if entry.is_dir(follow_symlinks=False):
        return [0, 0]
    status = entry.stat(follow_symlinks=False)
    return [status.st_size, status.st_ctime_ns]


def _restore(venv: Path, manifest: Manifest, vouched: dict[str, int]) -> list[str] | None:
    """Remove all that a run added, but for the dependencies' bytecode, which is returned.

    None if the run changed or removed anything.
    """
    added, unchanged = [], 0
    for path, entry in _entries(venv):
        if path not in manifest:
            added.append(path)
        elif manifest[path] == _stamp(entry):
            unchanged += 1
    if unchanged != len(manifest):
        return None

    def is_sound_bytecode(path: Path) -> bool:
        source = path.parent.parent / f"{path.name.partition('.')[0]}.py"
        return str(source) in manifest and vouched[str(venv / path)] == zlib.crc32((venv / path).read_bytes())

    bytecode = [path for path in added if str(venv / path) in vouched and is_sound_bytecode(Path(path))]
    for path in set(added) - {*bytecode, *map(os.path.dirname, bytecode)}:
        remove(venv / path)
    return bytecode
