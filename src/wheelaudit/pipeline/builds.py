"""Running a build command several times, each with an output folder of its own."""

import contextlib
import os
import shlex
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wheelaudit.archive.finding import packages_in
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable, UsageError
from wheelaudit.support.process import run
from wheelaudit.support.text import last_lines

PLACEHOLDER = "{output}"

_BUILD_SECONDS = 24 * 3600
# A zip counts time in steps of two seconds: builds that start closer could hide a timestamp.
_STAGGER_SECONDS = 2.05
_DIST, _DIST_ASIDE = Path("dist"), Path("dist.wheelaudit-aside")


def build_repeatedly(
    command: Sequence[str], folder: Path, repeats: int, jobs: int, *, overwrite: bool
) -> list[list[Path]]:
    """The packages of each run, which lie in `folder`/run-N. Raises Unavailable if a build fails."""
    uses_dist = not any(PLACEHOLDER in word for word in command)
    if uses_dist and jobs > 1:
        raise UsageError(f"builds at the same time would share dist/: put {PLACEHOLDER} in the command")
    if folder.resolve().is_relative_to(_DIST.resolve()):
        raise UsageError("--keep must name a folder outside dist/")
    outputs = [folder.resolve() / f"run-{number}" for number in range(1, repeats + 1)]
    due = [output for output in outputs if overwrite or not packages_in(output)]
    stop, gate = threading.Event(), threading.Lock()
    next_start = [0.0]

    def build(output: Path) -> None:
        with gate:
            stop.wait(next_start[0] - time.monotonic())
            next_start[0] = time.monotonic() + _STAGGER_SECONDS
        if not stop.is_set():
            _build(command, output, uses_dist, stop)

    with _dist_set_aside() if uses_dist and due else contextlib.nullcontext(), ThreadPoolExecutor(jobs) as pool:
        try:
            with progress.step(f"building {len(due)} times"):
                for future in [pool.submit(build, output) for output in due]:
                    future.result()
        finally:
            stop.set()
    return [packages_in(output) for output in outputs]


def _build(command: Sequence[str], output: Path, uses_dist: bool, stop: threading.Event) -> None:
    if len(command) == 1 and " " in command[0] and not os.path.exists(command[0]):
        words = ["sh", "-c", command[0].replace(PLACEHOLDER, shlex.quote(str(output)))]
    else:
        words = [word.replace(PLACEHOLDER, str(output)) for word in command]
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    try:
        outcome = run(words, timeout=_BUILD_SECONDS, give_up=stop.is_set)
        if uses_dist:
            _move_contents(_DIST, output)
        if not outcome.ok or not packages_in(output):
            what = f"wrote no package to {'dist/' if uses_dist else PLACEHOLDER}" if outcome.ok else outcome.ending
            raise Unavailable(f"the build {what}\n$ {shlex.join(words)}\n{last_lines(outcome.output, 200)}")
    except Unavailable:
        shutil.rmtree(output)  # half an output must not be reused
        raise


@contextlib.contextmanager
def _dist_set_aside() -> Iterator[None]:
    """The build would overwrite the user's files, so they wait next door and then come back."""
    if _DIST_ASIDE.exists():
        raise UsageError(f"{_DIST_ASIDE} holds files of dist/ from a run that was killed; move them back first")
    existed = _DIST.is_dir()
    _DIST_ASIDE.mkdir()
    try:
        _move_contents(_DIST, _DIST_ASIDE)
        yield
    finally:
        _DIST.mkdir(exist_ok=True)
        _move_contents(_DIST_ASIDE, _DIST)
        _DIST_ASIDE.rmdir()
        if not existed:
            with contextlib.suppress(OSError):
                _DIST.rmdir()


def _move_contents(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()) if source.is_dir() else ():
        shutil.move(entry, target / entry.name)
