"""One run's folder, in a cache that lasts or in one that ends with the call."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wheelaudit.config.options import Options
from wheelaudit.environments import sharing
from wheelaudit.environments.cache import HOLDINGS, Cache, cache_folder, holdings_of
from wheelaudit.environments.folders import remove, signed, write_json

_RUNNING = "running"
# Room for the largest GPU environment, twice.
_AMPLE_FREE_BYTES = 30 * 10**9


@dataclass(frozen=True)
class Workspace:
    folder: Path
    cache: Cache
    invocation: sharing.Invocation

    @property
    def slot(self) -> Path:
        """The environment and its records, which move in and out of the cache as one."""
        return self.folder / "slot"

    @property
    def venv(self) -> Path:
        return self.slot / "venv"

    @property
    def has_successors(self) -> bool:
        """Whether enough audits will follow to repay work that is done for them."""
        return self.cache.bound > 0 or len(self.invocation.waiting) > 1

    def downloads(self, installer: str) -> Path:
        folder = self.cache.part("downloads") / signed(installer)
        with contextlib.suppress(OSError):
            os.utime(folder)
        return folder

    def new_folder(self, purpose: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder))

    def discard(self, path: Path) -> None:
        """Take something out of the cache at once. It is deleted with this run's folder at the latest."""
        trash = self.new_folder("trash")
        with contextlib.suppress(FileNotFoundError):
            path.rename(trash / path.name)
        remove(trash)

    def hold(self, keys: Iterable[str]) -> None:
        """Keep these packages from being evicted while this run lasts."""
        with self.cache.lock("cache"):
            write_json(self.folder / HOLDINGS, holdings_of(self.folder) | dict.fromkeys(keys, 0))

    def make_room(self) -> None:
        """Before an install. A temporary cache keeps what no run uses only while the disk has room to spare."""
        if self.cache.bound:
            self.cache.trim()
            return
        # A run that is kept lies outside a temporary cache, where what it holds cannot be seen.
        is_seen = self.folder.is_relative_to(self.cache.folder)
        if is_seen and shutil.disk_usage(self.folder).free < _AMPLE_FREE_BYTES:
            self.cache.trim(0)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Tell other runs that a package's code may be writing to what this one holds."""
        (self.folder / _RUNNING).touch()
        try:
            yield
        finally:
            (self.folder / _RUNNING).unlink(missing_ok=True)

    def others_run_with(self, key: str) -> bool:
        for run in self.cache.contents("runs"):
            if run != self.folder and (run / _RUNNING).exists() and key in holdings_of(run):
                return True
        return False


@contextlib.contextmanager
def workspace(options: Options) -> Iterator[Workspace]:
    """Removed on the way out, whatever the reason, unless --keep-env was given and the run finished."""
    with sharing.invocation() as invocation:
        cache = _cache_for(options, invocation)
        with _new_folder(cache, options.keep_env) as folder:
            keep = False
            try:
                yield Workspace(folder, cache, invocation)
                keep = options.keep_env
            finally:
                if not keep:
                    remove(folder)


def _new_folder(cache: Cache, to_keep: bool) -> contextlib.AbstractContextManager[Path]:
    if not to_keep:
        return cache.run_folder("runs")
    if cache.bound:
        return cache.run_folder("kept")
    return contextlib.nullcontext(_temporary_folder())


def _cache_for(options: Options, invocation: sharing.Invocation) -> Cache:
    asked = (cache_folder(options), options.cache_size)
    with invocation.lock:
        if asked not in invocation.caches:
            cache = _lasting_cache(*asked)
            if cache:
                invocation.at_end.callback(cache.trim)
            else:
                cache = Cache(_temporary_folder(), 0)
                invocation.at_end.callback(remove, cache.folder)
                cache.prepare()
            invocation.caches[asked] = cache
        return invocation.caches[asked]


def _lasting_cache(folder: Path, bound: int) -> Cache | None:
    folder = folder.resolve()
    # Nothing can quote these in PATH or LD_LIBRARY_PATH.
    splits_search_paths = os.pathsep in str(folder) or ";" in str(folder)
    if not bound or splits_search_paths:
        return None
    cache = Cache(folder, bound)
    try:
        cache.prepare()
    except OSError:  # a read-only home is no reason to fail
        return None
    return cache


def _temporary_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="wheelaudit-")).resolve()
