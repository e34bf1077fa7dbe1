"""A wheel's own environment, made of dependencies that it shares with other runs."""

import contextlib
import os
from collections.abc import Sequence
from functools import partial

from wheelaudit.environments import bytecode, sharing
from wheelaudit.environments.assembly import Assembly
from wheelaudit.environments.folders import files_below
from wheelaudit.environments.origins import origins_of
from wheelaudit.environments.pins import Pin, in_install_order
from wheelaudit.environments.stocking import project_in, stock, unpack
from wheelaudit.environments.store import Damaged, Stored
from wheelaudit.environments.uv import Uv
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.errors import Unavailable


class SharedEnvironment:
    def __init__(self, uv: Uv, space: Workspace, *, to_keep: bool) -> None:
        self._uv = uv
        self._space = space
        # The user may do anything in an environment that is kept.
        self._unshared = sharing.Unshared(everything=True) if to_keep else sharing.unshared()
        self._to_keep = to_keep
        self._assembly = Assembly(space)
        # Each package, with its epoch from before the wheel's code ran.
        self._epochs: dict[Stored, str] = {}

    @property
    def reused(self) -> bool:
        """Whether it has dependencies, and all were in the cache before this call."""
        keys = {package.key for package in self._epochs}
        return bool(keys) and keys.isdisjoint(self._space.invocation.installed)

    def install(self, pins: Sequence[Pin], wheel: str) -> None:
        own = unpack(partial(self._uv.install_wheel, wheel=wheel), self._uv, self._space)
        own_files = files_below(own)
        self._assemble(pins, own_files)
        for folder in {os.path.dirname(path) for path in own_files}:
            (self._space.venv / folder).mkdir(parents=True, exist_ok=True)
        for path in own_files:
            os.replace(own / path, self._space.venv / path)
        self._uv.make_venv(self._space.venv)

    def finish(self) -> None:
        """Raises Disturbed if a file that it shares was touched while it was in use."""
        touched = [project_in(package.key) for package in self._linked() if self._was_touched(package)]
        if not self._to_keep:
            # All that follows only saves time. A link that is left behind costs some run a second look.
            with contextlib.suppress(OSError, Damaged):
                self._hand_on(is_sound=not touched)
        if touched:
            raise sharing.Disturbed(touched)

    def _assemble(self, pins: Sequence[Pin], own_files: list[str]) -> None:
        origins = origins_of(in_install_order(pins), self._uv)
        # A round that fails has found a damaged package, which the next one installs again.
        for _ in range(len(origins) + 2):
            packages = stock(origins, self._uv, self._space)
            self._epochs = {package: package.epoch for package in packages}
            if not self._unshared and not self._space.slot.exists():
                self._assembly.claim({package.key for package in packages})
            with contextlib.suppress(Damaged):
                self._assembly.arrange(self._suppliers(packages, own_files), self._copied(packages))
                if all(package.epoch == epoch for package, epoch in self._epochs.items()):
                    return
        raise Unavailable(f"the files in {self._space.cache.folder} keep changing; pass --cache-size 0")

    def _suppliers(self, packages: list[Stored], own_files: list[str]) -> dict[str, Stored]:
        """Where two distributions own a path, the one that is installed later gets it. The wheel comes last."""
        suppliers: dict[str, Stored] = {}

        def overwrite(paths: set[str]) -> None:
            for path in paths:
                suppliers.pop(path, None)
                suppliers.pop(bytecode.path_for(path, self._uv.interpreter), None)

        for package in packages:
            overwrite(suppliers.keys() & package.files.keys())
            suppliers.update(dict.fromkeys(package.files, package))
        overwrite(suppliers.keys() & own_files)
        return suppliers

    def _copied(self, packages: list[Stored]) -> set[str]:
        if not self._unshared:
            return set()
        return {package.key for package in packages if self._unshared.covers(project_in(package.key))}

    def _linked(self) -> list[Stored]:
        keys = self._assembly.linked_keys()
        return [package for package in self._epochs if package.key in keys]

    def _was_touched(self, package: Stored) -> bool:
        try:
            with package.lock():
                package.verify()
        except Damaged:
            return True
        return package.epoch != self._epochs[package]

    def _hand_on(self, *, is_sound: bool) -> None:
        if not is_sound or self._unshared:
            self._assembly.break_links()
            return
        added = self._assembly.sweep(by_name=True)
        if self._space.has_successors:
            bytecode.keep(added, self._assembly, self._uv.interpreter, self._space)
        if self._epochs:
            self._assembly.give_back()
