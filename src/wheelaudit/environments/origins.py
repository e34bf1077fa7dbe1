"""Which bytes lie behind a pin. A file can be rebuilt under the same name, so a version does not tell."""

import contextlib
import hashlib
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelaudit.archive.listing import local_path, parse_listing
from wheelaudit.config.pip import PipSettings
from wheelaudit.environments.folders import children
from wheelaudit.environments.installers import Refused, as_url, is_url
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.environments.pins import Pin, project_of
from wheelaudit.environments.uv import Uv
from wheelaudit.model.metadata import parse_wheel_name
from wheelaudit.support.errors import Malformed, Unavailable
from wheelaudit.support.threads import in_parallel
from wheelaudit.support.units import version_key

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_NAMES_ITS_CONTENT = re.compile(r"#sha256=[0-9a-f]{64}|^git\+.*@[0-9a-f]{40}\b")
_SOURCE_ARCHIVE = re.compile(r"(?P<name>.+)-(?P<version>[^-]+)\.(?:tar\.gz|zip)")
_LOOK_UPS_AT_ONCE = 8


@dataclass(frozen=True)
class Origin:
    pin: Pin
    # Equal for two runs only if they would install the same bytes. Empty if that cannot be known beforehand.
    identity: tuple[str, ...] = ()
    # Wheels on this machine that fit, if there are any.
    local_wheels: tuple[Path, ...] = ()
    # The hashes that the index gives, one of which the download must have.
    sha256: tuple[str, ...] = ()


def origins_of(pins: Sequence[Pin], uv: Uv) -> list[Origin]:
    linked = _find_links_files(uv.pip)
    origins = [_known_here(pin, linked, uv) for pin in pins]
    remote = [origin.pin for origin in origins if origin.pin.version and not origin.identity]
    hashes = _hashes_on_indexes(remote, uv)
    for number, origin in enumerate(origins):
        given = tuple(sorted(hashes.get(origin.pin.project, ())))
        if given:
            origins[number] = replace(origin, identity=given, sha256=_only_sha256(given))
    return origins


def digest_of(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def file_identity(path: Path) -> str:
    """A copy can keep a file's size and modification time, but not its change time."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _known_here(pin: Pin, linked: list[Path], uv: Uv) -> Origin:
    if pin.url:
        return Origin(pin, _url_identity(pin.url, uv.space.folder))
    files = [*linked, *_local_index_files(pin.project, uv.pip)]
    wheels: dict[str, Path] = {}
    if not {":all:", pin.project} & set(uv.pip.no_binary):
        for file in files:
            if _is_wheel_for(pin, file.name, uv.interpreter) and file.is_file():
                wheels.setdefault(file.name, file)
    if wheels:
        return Origin(pin, tuple(map(file_identity, wheels.values())), local_wheels=tuple(wheels.values()))
    return Origin(pin, tuple(file_identity(file) for file in files if _is_source_for(pin, file)))


def _url_identity(url: str, run_folder: Path) -> tuple[str, ...]:
    path = local_path(url) if is_url(url) else run_folder / url
    if path and path.is_file():
        return (file_identity(path),)
    if _NAMES_ITS_CONTENT.search(url):
        return (url,)
    return ()


def _is_wheel_for(pin: Pin, file_name: str, interpreter: Interpreter) -> bool:
    if not file_name.endswith(".whl") or project_of(file_name) != pin.project:
        return False
    wheel = parse_wheel_name(file_name)
    return wheel is not None and wheel.version.lower() == pin.version and interpreter.installs(wheel.tags)


def _is_source_for(pin: Pin, file: Path) -> bool:
    match = _SOURCE_ARCHIVE.fullmatch(file.name)
    if not match or project_of(match["name"]) != pin.project:
        return False
    return version_key(match["version"]) == version_key(pin.version or "") and file.is_file()


def _find_links_files(pip: PipSettings) -> list[Path]:
    files = []
    for place in pip.find_links:
        path = local_path(as_url(place))
        if path:
            files += [*children(path), *_linked_from(path)]
    return files


def _local_index_files(project: str, pip: PipSettings) -> list[Path]:
    files: list[Path] = []
    if pip.no_index:
        return files
    for index in filter(None, (*pip.extra_index_urls, pip.index_url)):
        path = local_path(as_url(index))
        if path:
            files += _linked_from(path / project / "index.html")
            files += [file for file in children(path / project) if file.suffix != ".whl"]
    return files


def _linked_from(page: Path) -> list[Path]:
    try:
        wheels = parse_listing(page.as_uri(), "text/html", page.read_text("utf-8", "replace"))
    except (OSError, Malformed):  # no such page, which uv has already allowed for
        return []
    return [wheel.local_path for wheel in wheels if wheel.local_path]


def _hashes_on_indexes(pins: Sequence[Pin], uv: Uv) -> dict[str, list[str]]:
    """By project, as `ALGORITHM:VALUE`. A project is left out unless each of its files has one."""
    if not pins:
        return {}
    with contextlib.suppress(Refused, Unavailable):
        return _hashes_in_lock(uv.lock(pins))
    if uv.pip.offline:
        return {}
    # Some file has no hash, or an index forbids keeping its pages. Asking again takes a second or two.
    from wheelaudit.archive.index import Indexes

    with contextlib.closing(Indexes(uv.pip)) as indexes:

        def look_up(pin: Pin) -> list[str]:
            try:
                listed = indexes.files_of(pin.project)
            except Unavailable:  # then it is downloaded, and uv says what is wrong
                return []
            digests = [file.digest for file in listed if _is_wheel_for(pin, file.filename, uv.interpreter)]
            if None in digests:
                return []
            return [f"{digest.algorithm}:{digest.value}" for digest in digests if digest]

        found = in_parallel(look_up, pins, _LOOK_UPS_AT_ONCE)
    return {pin.project: hashes for pin, hashes in zip(pins, found, strict=True)}


def _hashes_in_lock(lock: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for package in tomllib.loads(lock).get("packages", []):
        files = package.get("wheels", [])
        if "sdist" in package:
            files.append(package["sdist"])
        if all(file.get("hashes") for file in files):
            found[package["name"]] = [_best_hash(file["hashes"]) for file in files]
    return found


def _best_hash(hashes: dict[str, str]) -> str:
    algorithm = "sha256" if "sha256" in hashes else max(hashes)
    return f"{algorithm}:{hashes[algorithm]}"


def _only_sha256(hashes: Sequence[str]) -> tuple[str, ...]:
    """None at all if some file has only another kind, since that file would then be refused."""
    if not all(text.startswith("sha256:") for text in hashes):
        return ()
    return tuple(text.removeprefix("sha256:") for text in hashes)
