"""What version 0.1 left in a cache folder. It wrote no mark, so each thing is known by its name and contents."""

import re
from pathlib import Path

from wheelaudit.environments.folders import children, is_locked

_RUN = re.compile(r"wheelaudit-[a-z0-9_]{8}")
_ENVIRONMENT = re.compile(rf"[0-9a-f]{{24}}-{_RUN.pattern}")
_UV_PART = re.compile(r"[a-z-]+-v\d+|CACHEDIR\.TAG|\.gitignore|\.lock")
_UV_UNFINISHED = re.compile(r"\.tmp[A-Za-z0-9]{6}")
_PIP_PART = re.compile(r"http|http-v2|wheels")
_PIP_SHARD = re.compile(r"[0-9a-f]{1,2}")


def is_in_use(folder: Path) -> bool:
    return any(is_locked(run / "lock") for run in _workspaces(folder / "runs"))


def abandoned_runs(folder: Path) -> list[Path]:
    return _idle_workspaces(folder / "runs")


def kept(folder: Path) -> list[Path]:
    return _idle_workspaces(folder / "kept")


def environments(folder: Path) -> list[Path]:
    return [path for path in children(folder / "environments") if _ENVIRONMENT.fullmatch(path.name)]


def downloads(folder: Path) -> list[Path]:
    if not _was_used(folder):
        return []
    return [
        *_uv_parts(folder / "downloads/uv"),
        *_uv_unfinished(folder / "downloads/uv"),
        *_pip_parts(folder / "downloads/pip"),
        *_conda_parts(folder / "downloads/conda"),
    ]


def uv_downloads(folder: Path) -> Path | None:
    if _was_used(folder) and _uv_parts(folder / "downloads/uv"):
        return folder / "downloads/uv"
    return None


def _was_used(folder: Path) -> bool:
    """Every audit made one of these. Without them, downloads/uv is the user's own cache."""
    return (folder / "runs").is_dir() or (folder / "kept").is_dir()


def _workspaces(parent: Path) -> list[Path]:
    return [path for path in children(parent) if _RUN.fullmatch(path.name) and (path / "lock").is_file()]


def _idle_workspaces(parent: Path) -> list[Path]:
    return [path for path in _workspaces(parent) if not is_locked(path / "lock")]


def _uv_parts(cache: Path) -> list[Path]:
    if not (cache / "CACHEDIR.TAG").is_file():
        return []
    parts = [path for path in children(cache) if _UV_PART.fullmatch(path.name)]
    # The tag goes last, so that a removal which is cut short can be finished.
    return sorted(parts, key=Path.is_file)


def _uv_unfinished(cache: Path) -> list[Path]:
    """What uv was unpacking when it was killed."""
    return [path for path in children(cache) if _UV_UNFINISHED.fullmatch(path.name) and path.is_dir()]


def _pip_parts(cache: Path) -> list[Path]:
    shards = []
    for part in children(cache):
        if _PIP_PART.fullmatch(part.name):
            shards += [path for path in children(part) if _PIP_SHARD.fullmatch(path.name) and path.is_dir()]
    return shards


def _conda_parts(cache: Path) -> list[Path]:
    if not (cache / "urls.txt").is_file():
        return []
    names = {"cache", "urls", "urls.txt"}
    for path in children(cache):
        if (path / "info/repodata_record.json").is_file():
            names |= {path.name, f"{path.name}.conda", f"{path.name}.tar.bz2"}
    return [path for path in children(cache) if path.name in names]
