"""Keeping the user's dist/ safe while builds write there.

Its files wait outside the project, where no `git clean` or `rm -rf` of a build reaches them. At every
moment each of them is whole in at least one of the two places, so a kill loses nothing.
"""

import contextlib
import filecmp
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wheelaudit.support.errors import UsageError
from wheelaudit.support.notices import notify

DIST = Path("dist")

# Where earlier releases of wheelaudit put the files.
_FORMER_SHELTER = Path("dist.wheelaudit-aside")


@contextlib.contextmanager
def dist_emptied() -> Iterator[None]:
    """dist/ is empty inside the block. Afterwards it holds what it held before, and nothing else."""
    if _FORMER_SHELTER.exists():
        raise UsageError(f"{_FORMER_SHELTER} holds files of dist/ from a run that was killed; move them back first")
    if os.path.lexists(DIST) and not DIST.is_dir():
        raise UsageError("dist is not a folder; put {output} in the command")
    with _shelter() as shelter:
        existed = DIST.is_dir()
        link = os.readlink(DIST) if DIST.is_symlink() else None
        _copy_to_shelter(shelter)
        try:
            _empty(DIST)
            yield
        finally:
            try:
                _remake_dist(link)
            finally:
                _bring_back(shelter)
            if not existed:
                DIST.rmdir()


def recover_dist() -> None:
    """Put back what a run that was killed in this folder left waiting."""
    if any((place / "dist").exists() for place in _places()):
        with _shelter():
            pass


def _places() -> list[Path]:
    """Where this project's files may wait, best first. None lies inside the repository."""
    from platformdirs import user_state_path

    project = Path.cwd().resolve()
    repository = next((place for place in (project, *project.parents) if (place / ".git").exists()), project)
    name = f"wheelaudit-dist-{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}"
    folders = (user_state_path("wheelaudit"), Path(tempfile.gettempdir()), Path("/var/tmp"))
    return [folder / name for folder in folders if not folder.resolve().is_relative_to(repository)]


@contextlib.contextmanager
def _shelter() -> Iterator[Path]:
    """A path that is free and is this run's alone."""
    from filelock import FileLock, Timeout

    place = _usable_place()
    lock = FileLock(place / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UsageError("another `wheelaudit repro` is using dist/; put {output} in the command") from None
    shelter = place / "dist"
    try:
        if shelter.exists():
            _bring_back(shelter)
            notify("dist/ has its files back from a run that was killed")
        yield shelter
    finally:
        if not shelter.exists():
            shutil.rmtree(place, ignore_errors=True)
        lock.release()


def _usable_place() -> Path:
    in_use_first = sorted(_places(), key=lambda place: not os.path.exists(place / "dist"))
    for place in in_use_first:
        with contextlib.suppress(OSError):  # a container's user may have no home
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
            is_ours = not hasattr(os, "getuid") or place.lstat().st_uid == os.getuid()
            if is_ours:
                return place
    raise UsageError("there is no folder outside the project to keep dist/ in; put {output} in the command")


def _copy_to_shelter(shelter: Path) -> None:
    if not DIST.is_dir() or not any(DIST.iterdir()):
        return
    draft = _spare_path_beside(shelter)
    try:
        shutil.copytree(DIST, draft, symlinks=True, copy_function=_link_or_copy)
    except OSError as error:
        raise UsageError(f"cannot set dist/ aside: {error}; put {{output}} in the command") from error
    draft.rename(shelter)
    notify(f"the files of dist/ wait in {shelter} until the builds end")


def _remake_dist(link: str | None) -> None:
    """Empty, and a link again if it was one: a build may have removed or replaced it."""
    is_as_before = DIST.is_dir() and (os.readlink(DIST) if DIST.is_symlink() else None) == link
    if not is_as_before:
        _remove(DIST)
        Path(link or DIST).mkdir(parents=True, exist_ok=True)
        if link:
            DIST.symlink_to(link)
    _empty(DIST)


def _bring_back(shelter: Path) -> None:
    """Nothing in dist/ is overwritten, and the shelter goes only when all its files are back."""
    if not shelter.exists():
        return
    try:
        DIST.mkdir(exist_ok=True)
        in_the_way = _copy_missing(shelter, DIST)
    except OSError as error:
        raise UsageError(f"cannot put dist/ back: {error.strerror}; its files are safe in {shelter}") from error
    if in_the_way:
        raise UsageError(
            f"{in_the_way[0]} has changed since a run was killed, and the earlier one waits in {shelter}; "
            "move or delete one of the two"
        )
    shelter.rename(_spare_path_beside(shelter))  # half a shelter must not be taken for a whole one


def _spare_path_beside(shelter: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=shelter.parent), "files")


def _copy_missing(source: Path, target: Path) -> list[Path]:
    """Returns the paths at which the target already holds something else."""
    in_the_way = []
    for original in sorted(source.iterdir()):
        copy = target / original.name
        if _is_folder(original) and (_is_folder(copy) or not os.path.lexists(copy)):
            copy.mkdir(exist_ok=True)
            in_the_way += _copy_missing(original, copy)
            shutil.copystat(original, copy)
        elif not os.path.lexists(copy):
            draft = target / ".wheelaudit-draft"
            draft.unlink(missing_ok=True)
            _link_or_copy(original, draft)
            draft.rename(copy)
        elif not _same(original, copy):
            in_the_way.append(copy)
    return in_the_way


def _same(first: Path, second: Path) -> bool:
    if first.is_symlink() or second.is_symlink():
        return first.is_symlink() and second.is_symlink() and os.readlink(first) == os.readlink(second)
    return filecmp.cmp(first, second, shallow=False)


def _link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):  # another file system
        shutil.copy2(source, target, follow_symlinks=False)


def _empty(folder: Path) -> None:
    if folder.is_dir():
        for entry in list(folder.iterdir()):
            _remove(entry)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
