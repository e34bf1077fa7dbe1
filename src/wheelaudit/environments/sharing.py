"""What the audits of one call share, and what happens when one of them spoils it."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from wheelaudit.environments.cache import Cache

Result = TypeVar("Result")


class Disturbed(Exception):
    """Files that an environment shares with others changed while it was in use, so its results prove nothing."""

    def __init__(self, projects: Iterable[str]) -> None:
        self.projects = frozenset(projects)
        super().__init__(f"files of {', '.join(sorted(self.projects))} changed during the audit")


@dataclass
class Invocation:
    """One call of wheelaudit."""

    # The caches in use, by the folder and the bound that were asked for.
    caches: dict[tuple[Path, int], "Cache"] = field(default_factory=dict)
    # The projects that this call put in a cache, and each project's requirement as it was last installed.
    unpacked: set[str] = field(default_factory=set)
    installed: dict[str, str] = field(default_factory=dict)
    at_end: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    lock: threading.Lock = field(default_factory=threading.Lock)


_invocation: ContextVar[Invocation | None] = ContextVar("invocation", default=None)
_unshared: ContextVar[Callable[[str], bool]] = ContextVar("unshared", default=lambda _: False)


@contextlib.contextmanager
def invocation() -> Iterator[Invocation]:
    """The invocation in progress, or one that lasts for the block."""
    current = _invocation.get()
    if current:
        yield current
        return
    current = Invocation()
    token = _invocation.set(current)
    try:
        with current.at_end:
            yield current
    finally:
        _invocation.reset(token)


def is_unshared(project: str) -> bool:
    """Whether this attempt at an audit must have a copy of its own."""
    return _unshared.get()(project)


def undisturbed(audit: Callable[[], Result]) -> Result:
    """Repeat an audit that was disturbed: on copies of the projects that changed, and then of all.

    Nothing tells which audit made the change, so the culprit is repeated too. It then harms only its copy.
    """
    try:
        return audit()
    except Disturbed as disturbance:
        changed = disturbance.projects
    with contextlib.suppress(Disturbed):
        return _on_copies(audit, changed.__contains__)
    return _on_copies(audit, lambda _: True)


def _on_copies(audit: Callable[[], Result], copies: Callable[[str], bool]) -> Result:
    token = _unshared.set(copies)
    try:
        return audit()
    finally:
        _unshared.reset(token)
