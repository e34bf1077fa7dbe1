"""A virtual environment put together from the cache's packages.

A run takes the most similar waiting environment for itself, removes all that is not exactly as wanted, and adds
what is missing. So an environment needs no trust: whatever happened to it, it ends up the same as a new one.
"""

import contextlib
import json
import os
import stat
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from wheelaudit.environments.cache import HOLDINGS, holdings_of
from wheelaudit.environments.folders import remove, unique_name, write_json
from wheelaudit.environments.store import Damaged, Stored, is_shared, stamp_of
from wheelaudit.environments.workspace import Workspace

_MANIFEST = "manifest.json"


class Placed(NamedTuple):
    """A file that was put in the environment."""

    key: str
    checksum: int
    inode: int
    # None for a link, whose change time the store watches.
    changed_ns: int | None


class Assembly:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._placed: dict[str, Placed] = {}
        # What the manifest on the disk says.
        self._recorded: dict[str, Placed] = {}
        # The package that supplies each file.
        self.wanted: dict[str, Stored] = {}
        self._folders: set[str] = set()

    def claim(self, keys: set[str]) -> None:
        """Take the waiting environment that has most of these packages, unless most of it would be thrown away."""
        overlaps = {}
        for waiting in self._space.cache.contents("environments"):
            held = holdings_of(waiting)
            useful = sum(size for key, size in held.items() if key in keys)
            surplus = sum(held.values()) - useful
            if useful > surplus:
                overlaps[waiting] = useful - surplus
        for waiting in sorted(overlaps, key=overlaps.__getitem__, reverse=True):
            with contextlib.suppress(OSError):  # another run was faster
                waiting.rename(self._space.slot)
                self._recorded = _read_manifest(self._space.slot)
                self._placed = dict(self._recorded)
                return

    def arrange(self, wanted: dict[str, Stored], copied: set[str]) -> None:
        """Make the environment hold these files and no other. Packages with a key in `copied` share nothing."""
        self.wanted = wanted
        self._folders = _parents_of(wanted)
        self.sweep()
        missing: dict[Stored, list[str]] = defaultdict(list)
        for path, package in wanted.items():
            if path not in self._placed:
                missing[package].append(path)
        for package, paths in missing.items():
            self._place(package, paths, may_link=package.key not in copied)

    def linked_keys(self) -> set[str]:
        return {placed.key for placed in self._placed.values() if placed.changed_ns is None}

    def sweep(self, *, by_name: bool = False) -> list[str]:
        """Remove every file that is unwanted or was changed, and return their paths.

        `by_name` takes a third of the time, and leaves changed files for the next sweep to find.
        """
        venv = self._space.venv
        if venv.is_symlink() or not venv.is_dir():
            remove(venv)
            venv.mkdir(parents=True)
        folder_mode = self._space.slot.stat().st_mode
        venv.chmod(stat.S_IMODE(folder_mode))
        before, self._placed = self._placed, {}
        strangers: list[str] = []
        folders = [""]
        for folder in folders:
            for entry in os.scandir(f"{venv}{os.sep}{folder}"):
                path = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if entry.stat().st_mode != folder_mode:
                        os.chmod(entry.path, stat.S_IMODE(folder_mode))
                    folders.append(path + os.sep)
                elif path in before and (by_name or self._is_intact(path, before[path], entry)):
                    self._placed[path] = before[path]
                else:
                    strangers.append(path)
        self._remove_files(strangers, before)
        for folder in reversed(folders[1:]):
            if folder.rstrip(os.sep) not in self._folders:
                remove(venv / folder)
        return strangers

    def give_back(self) -> None:
        """Leave the swept environment for the next run."""
        if self._placed != self._recorded:
            self._record()
        os.utime(self._space.slot)
        self._space.slot.rename(self._space.cache.part("environments") / unique_name())

    def break_links(self) -> None:
        """Before the environment is deleted, which would look to other runs as if their files had been touched."""
        links = [path for path, placed in self._placed.items() if placed.changed_ns is None]
        self._remove_files(links, self._placed)

    def _record(self) -> None:
        held = dict.fromkeys((placed.key for placed in self._placed.values()), 0)
        for path, placed in self._placed.items():
            if placed.changed_ns is not None:
                held[placed.key] += self.wanted[path].files[path].size
        write_json(self._space.slot / _MANIFEST, self._placed)
        write_json(self._space.slot / HOLDINGS, held)

    def _is_intact(self, path: str, placed: Placed, entry: "os.DirEntry[str]") -> bool:
        status = entry.stat(follow_symlinks=False)
        package = self.wanted.get(path)
        if package is None or package.key != placed.key or status.st_ino != placed.inode:
            return False
        if placed.changed_ns is None:
            return path in package.stamps and package.stamps[path].inode == placed.inode
        return status.st_ctime_ns == placed.changed_ns and package.files[path].checksum == placed.checksum

    def _remove_files(self, paths: list[str], manifest: dict[str, Placed]) -> None:
        links = defaultdict(list)
        for path in paths:
            if path in manifest and manifest[path].changed_ns is None:
                links[manifest[path].key].append(path)
        known = {package.name for package in self._space.cache.contents("packages")}
        for key in known.intersection(links):
            with contextlib.suppress(Damaged):
                Stored(key, self._space).unlink(links[key], self._space.venv)
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._space.venv}{os.sep}{path}")

    def _place(self, package: Stored, paths: list[str], *, may_link: bool) -> None:
        venv = self._space.venv
        for folder in {os.path.dirname(path) for path in paths}:
            (venv / folder).mkdir(parents=True, exist_ok=True)
        shared = {path for path in paths if may_link and is_shared(path, package.files[path])}
        if shared:
            package.link(shared, venv)
        for path in paths:
            target = f"{venv}{os.sep}{path}"
            checksum = package.files[path].checksum
            if path in shared and os.path.exists(target):
                self._placed[path] = Placed(package.key, checksum, package.stamps[path].inode, None)
            else:
                package.copy(path, target)
                stamp = stamp_of(target)
                self._placed[path] = Placed(package.key, checksum, stamp.inode, stamp.changed_ns)


def _parents_of(paths: dict[str, Stored]) -> set[str]:
    parents: set[str] = set()
    for path in paths:
        parent = path.rpartition(os.sep)[0]
        while parent and parent not in parents:
            parents.add(parent)
            parent = parent.rpartition(os.sep)[0]
    return parents


def _read_manifest(slot: Path) -> dict[str, Placed]:
    try:
        return {path: Placed(*row) for path, row in json.loads((slot / _MANIFEST).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):  # then every file is a stranger
        return {}
