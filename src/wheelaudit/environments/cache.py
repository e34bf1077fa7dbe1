"""The cache folder: its parts, the runs that use it, and its bound.

The user may keep anything beside our files. Only what has a signed name is ever removed.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wheelaudit.config.options import Options
from wheelaudit.environments import old_cache
from wheelaudit.environments.folders import (
    children,
    is_locked,
    last_used,
    locked,
    made_by_us,
    remove,
    signed,
    size_of,
    unique_name,
)

# packages: each dependency, unpacked once. environments: made of them, and waiting for the next run.
# downloads: the installers' own caches. exports: symbol lists. kept: what --keep-env left.
PARTS = ("packages", "environments", "downloads", "exports", "runs", "kept")
# In each package, environment and run: the packages that it holds or uses, with their bytes.
HOLDINGS = "holdings.json"

_LAYOUT = "v2"
_RUN_LOCK = "lock"
_MOST_ENVIRONMENTS = 32
_SHA256 = re.compile(r"[0-9a-f]{64}")


def cache_folder(options: Options) -> Path:
    chosen = options.cache_dir or os.environ.get("WHEELAUDIT_CACHE_DIR")
    if chosen:
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("wheelaudit")


def exports_folder(options: Options) -> Path | None:
    """Holds one folder for each wheel, named by a SHA-256. None when nothing is to be kept."""
    if not options.cache_size:
        return None
    return Cache(cache_folder(options), options.cache_size).part("exports")


def trim_cache(options: Options) -> None:
    if options.cache_size:
        Cache(cache_folder(options), options.cache_size).trim()


def holdings_of(folder: Path) -> dict[str, int]:
    """Empty if they cannot be read."""
    try:
        return {key: int(size) for key, size in json.loads((folder / HOLDINGS).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


@dataclass(frozen=True)
class Cache:
    folder: Path
    # Zero for a temporary cache, which serves the audits of one call.
    bound: int

    def part(self, name: str) -> Path:
        return self.folder / _LAYOUT / name

    def prepare(self) -> None:
        """Raises OSError if it cannot be written to."""
        for name in (*PARTS, "locks"):
            self.part(name).mkdir(parents=True, exist_ok=True)
        with self.lock("cache"):
            pass

    def lock(self, name: str) -> contextlib.AbstractContextManager[None]:
        return locked(self.part("locks") / signed(name))

    def contents(self, part: str) -> list[Path]:
        """What is ours in a part, the least recently used first."""
        if part == "exports":
            found = [path for path in children(self.part(part)) if _SHA256.fullmatch(path.name) and path.is_dir()]
        else:
            found = made_by_us(self.part(part))
        return sorted(found, key=last_used)

    def old_contents(self) -> list[Path]:
        return [*old_cache.environments(self.folder), *old_cache.downloads(self.folder)]

    @contextlib.contextmanager
    def run_folder(self, part: str = "runs") -> Iterator[Path]:
        """A new folder that no other run removes while the block lasts. The caller removes it."""
        folder = self.part(part) / unique_name()
        with contextlib.ExitStack() as held:
            with self.lock("cache"):
                folder.mkdir(parents=True)
                held.enter_context(locked(folder / _RUN_LOCK))
            yield folder

    def trim(self, bound: int | None = None) -> None:
        """Remove what killed runs left, and then as much as the bound demands."""
        if bound is None:
            bound = self.bound
        # The next run tries again: a cache that stays too large is no reason to fail an audit.
        with contextlib.suppress(OSError), self._removing() as doomed:
            doomed += self._idle("runs") + old_cache.abandoned_runs(self.folder)
            spare = self._spare_environments()
            doomed += spare
            doomed += self._over(bound, spare)

    def clear(self) -> None:
        """Everything of ours goes, except what a run in progress uses."""
        if not self.folder.is_dir():
            return
        with self._removing() as doomed:
            doomed += self._idle("runs") + self._idle("kept")
            doomed += old_cache.abandoned_runs(self.folder) + old_cache.kept(self.folder)
            for group in self._removable():
                doomed += group
        with self.lock("cache"):
            if not self._live_runs():
                for lock in self.contents("locks"):
                    with contextlib.suppress(OSError):  # Windows keeps the one that is held
                        remove(lock)

    @contextlib.contextmanager
    def _removing(self) -> Iterator[list[Path]]:
        """Whatever is added to the list leaves its place at once, under the lock. The slow deletion comes after."""
        doomed: list[Path] = []
        self.part("locks").mkdir(parents=True, exist_ok=True)
        trash = self.part("runs") / unique_name()
        try:
            with self.lock("cache"):
                yield doomed
                for number, path in enumerate(dict.fromkeys(doomed)):
                    trash.mkdir(parents=True, exist_ok=True)
                    with contextlib.suppress(FileNotFoundError):  # a run has just taken it
                        shutil.move(path, trash / str(number))
        finally:
            remove(trash)

    def _idle(self, part: str) -> list[Path]:
        return [run for run in self.contents(part) if not is_locked(run / _RUN_LOCK)]

    def _live_runs(self) -> list[Path]:
        return [run for run in self.contents("runs") + self.contents("kept") if is_locked(run / _RUN_LOCK)]

    def _spare_environments(self) -> list[Path]:
        """The oldest of too many, and any that would keep the files of a removed package on the disk."""
        environments = self.contents("environments")
        packages = {path.name for path in self.contents("packages")}
        spare = environments[:-_MOST_ENVIRONMENTS]
        for environment in environments[-_MOST_ENVIRONMENTS:]:
            held = holdings_of(environment)
            if not held or not packages.issuperset(held):
                spare.append(environment)
        return spare

    def _removable(self) -> list[list[Path]]:
        """What no run is using, in groups that go as one, the least valuable first."""
        runs = self._live_runs()
        used: set[str] = set()
        for run in runs:
            used.update(holdings_of(run))
        groups = [[path] for path in old_cache.environments(self.folder)]
        if not runs and not old_cache.is_in_use(self.folder):
            groups.append(old_cache.downloads(self.folder))
        # Environments go before any package: they are quick to make, and their links keep its files alive.
        singles = self.contents("environments")
        others = [path for path in self.contents("packages") if path.name not in used]
        if not runs:
            others += self.contents("downloads")
        singles += sorted(others, key=last_used) + self.contents("exports")
        return groups + [[path] for path in singles]

    def _over(self, bound: int, gone: Iterable[Path]) -> list[Path]:
        sizes = {path: size_of(path) for path in self.old_contents() + self.contents("downloads")}
        sizes |= {path: size_of(path) for path in self.contents("exports")}
        for path in self.contents("packages") + self.contents("environments"):
            sizes[path] = sum(holdings_of(path).values()) or size_of(path)
        for path in gone:
            sizes.pop(path, None)
        excess = sum(sizes.values()) - bound
        doomed = []
        for group in self._removable():
            if excess <= 0:
                break
            doomed += group
            excess -= sum(sizes.get(path, 0) for path in group)
        return doomed
