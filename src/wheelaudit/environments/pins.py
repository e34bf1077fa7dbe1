"""Resolved requirements, and the files on this machine behind them, which can change under one name."""

import hashlib
import re
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from wheelaudit.config.pip import PipSettings
from wheelaudit.model.metadata import parse_wheel_name


def project_of(requirement: str) -> str:
    """The project that a requirement, or the path of a wheel, names."""
    if requirement.endswith(".whl") and " @ " not in requirement:
        return canonicalize_name(Path(requirement).name.partition("-")[0])
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def local_files(pins: Sequence[str], pip: PipSettings) -> dict[str, list[Path]]:
    """For each project that may come from this machine: its files in find-links, a local index, or the pin."""
    found = {project_of(pin): [_local(url) for url in re.findall(r"file://\S+", pin)] for pin in pins}
    for place in map(_local, (*pip.find_links, *pip.extra_index_urls, pip.index_url or "")):
        for path in place.iterdir() if place.is_absolute() and place.is_dir() else ():
            if path.name in found and path.is_dir():
                found[path.name] += path.iterdir()
            elif (project := canonicalize_name(path.name.partition("-")[0])) in found and path.is_file():
                found[project].append(path)
    return {project: sorted(files) for project, files in found.items() if files}


def has_local_wheel(pin: str, files: Sequence[Path]) -> bool:
    """Whether one of its project's local files is a wheel of the very version that is pinned."""
    versions = {name.version for file in files if (name := parse_wheel_name(file.name))}
    return bool(versions) and ("file://" in pin or pin.partition("==")[2] in versions)


def environment_key(python: Path, pins: Sequence[str], pip: PipSettings) -> str:
    """Equal for two runs only if they would install the same files."""
    files = [python, *(path for paths in local_files(pins, pip).values() for path in paths if path.exists())]
    stamps = [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in files]
    # A source folder can change without any sign at its top.
    unique = time.time_ns() if any(path.is_dir() for path in files) else 0
    sources = (pip.index_url, pip.extra_index_urls, pip.find_links, pip.no_binary)
    return hashlib.sha256(repr((pins, sources, stamps, unique)).encode()).hexdigest()[:24]


def _local(place: str) -> Path:
    return Path(url2pathname(urlsplit(place).path) if place.startswith("file:") else place)
