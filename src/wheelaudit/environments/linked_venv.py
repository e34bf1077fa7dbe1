"""A new environment, whose requirements are hard links into uv's cache."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelaudit.environments import sharing
from wheelaudit.environments.bytecode import shared_bytecode
from wheelaudit.environments.distributions import Distribution, disputed_paths, distributions_in, headers_of
from wheelaudit.environments.installers import site_packages_in
from wheelaudit.environments.pins import Pin, in_install_order, project_of
from wheelaudit.environments.shared_files import SharedFiles
from wheelaudit.environments.uv import Uv
from wheelaudit.support.text import redact


class NotAsPipWould(Exception):
    """uv ignores a requirement's upper bound on Python, where pip takes another version or refuses."""


class Installed(NamedTuple):
    # Whether it has requirements, and all were in the cache before this call.
    reused: bool = False
    bytecode: Path | None = None


@contextlib.contextmanager
def linked_venv(uv: Uv, pins: Sequence[Pin], wheel: str, siblings: Sequence[str]) -> Iterator[Installed]:
    """On the way out it raises Disturbed if a file that it shares was changed meanwhile."""
    space = uv.space
    # What is new in each call, holds a secret or was disturbed is unpacked for this run alone.
    apart = [
        pin
        for pin in pins
        if sharing.is_unshared(pin.project) or (pin.url and (pin.url in siblings or redact(pin.url) != pin.url))
    ]
    shared = [pin for pin in pins if pin not in apart]
    with space.cache.lock("install"):  # a job that needs the same waits for one download
        uv.make_room_for(shared)
        files = _install_shared(uv, shared)
        if files.damaged:
            uv.forget(files.damaged)
            files = _install_shared(uv, shared)
        space.invocation.unpacked |= files.new
    uv.install(apart, is_shared=False)
    root = site_packages_in(space.venv)
    distributions = distributions_in(root)
    if not all(_admits(distribution, uv.interpreter.version) for distribution in distributions):
        raise NotAsPipWould
    # uv installs side by side, so a path that two projects own goes to either.
    rivals = {name for owners in disputed_paths(distributions).values() for name in owners}
    if ordered := [pin for pin in in_install_order(pins) if pin.project in rivals]:
        with space.cache.lock("install"):
            for pin in ordered:
                uv.install([pin], is_shared=pin in shared, again=True)
            files = SharedFiles(root, [each for each in distributions_in(root) if each.name in files.stamps])
    uv.install([Pin(project_of(wheel), url=wheel)], is_shared=False)
    reused = bool(shared) and space.invocation.unpacked.isdisjoint(pin.project for pin in shared)
    with shared_bytecode(space, uv.interpreter, root, distributions_in(root), files.stamps) as bytecode:
        try:
            yield Installed(reused, bytecode)
        except Exception:  # a spoiled file may be its cause; after a signal there is no time to look
            _require_unchanged(files, uv)
            raise
        _require_unchanged(files, uv)


def _install_shared(uv: Uv, pins: Sequence[Pin]) -> SharedFiles:
    uv.make_venv()
    uv.install(pins, is_shared=True)
    root = site_packages_in(uv.space.venv)
    return SharedFiles(root, distributions_in(root))


def _require_unchanged(files: SharedFiles, uv: Uv) -> None:
    if changed := files.changed():
        with uv.space.cache.lock("install"):
            uv.forget(changed)
        raise sharing.Disturbed(changed)


def _admits(distribution: Distribution, python: str) -> bool:
    try:
        return SpecifierSet(headers_of(distribution.info).get("Requires-Python", "")).contains(python)
    except InvalidSpecifier:  # pip passes over it too
        return True
