"""Finding each dependency in the cache, and installing those that are not there."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from wheelaudit.environments.folders import files_below, signed
from wheelaudit.environments.installers import Refused
from wheelaudit.environments.origins import Origin, digest_of
from wheelaudit.environments.store import Damaged, File, Stored, describe_file
from wheelaudit.environments.uv import Uv
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.threads import in_parallel

_INSTALLS_AT_ONCE = 6
# A key is PROJECT@VERSION@INTERPRETER@CONTENT, signed.
_SEPARATOR = "@"
_BUILD_FAILED = re.compile(r"Failed to build|build backend")


def stock(origins: Sequence[Origin], uv: Uv, space: Workspace) -> list[Stored]:
    """The cache's package for each origin, verified just now."""
    keys = {origin: _expected_key(origin, uv, space) for origin in origins}
    space.hold(filter(None, keys.values()))
    found = {}
    for origin, key in keys.items():
        if key and (space.cache.part("packages") / key).exists():
            package = Stored(key, space)
            with package.lock(), contextlib.suppress(Damaged):
                package.verify()
                found[origin] = package
    absent = [origin for origin in origins if origin not in found]
    if absent:
        space.make_room()
        installed = in_parallel(partial(_install, uv=uv, space=space), absent, _INSTALLS_AT_ONCE)
        found.update(zip(absent, installed, strict=True))
    return [found[origin] for origin in origins]


def project_in(key: str) -> str:
    return key.partition(_SEPARATOR)[0]


def cached_versions(project: str, space: Workspace) -> list[str]:
    keys = [path.name for path in space.cache.contents("packages") if project_in(path.name) == project]
    return [key.split(_SEPARATOR)[1] for key in keys]


def unpack(install: Callable[[Path], None], uv: Uv, space: Workspace) -> Path:
    """A folder with only what `install` adds to an empty virtual environment."""
    tree = space.new_folder("unpacked") / "venv"
    uv.make_venv(tree)
    skeleton = files_below(tree)
    install(tree)
    for path in skeleton:
        (tree / path).unlink(missing_ok=True)
    (tree / ".lock").unlink(missing_ok=True)
    return tree


def _expected_key(origin: Origin, uv: Uv, space: Workspace) -> str | None:
    release = _release(origin, uv)
    if origin.identity:
        return signed(release + digest_of(origin.identity, uv.pip.no_binary))
    if uv.pip.offline and origin.pin.version:
        # No index can be asked whether it has changed, so the one that was used last stands.
        for path in reversed(space.cache.contents("packages")):
            if path.name.startswith(release):
                return path.name
    return space.invocation.fetched.get(_source(origin, uv))


def _release(origin: Origin, uv: Uv) -> str:
    """The start of a key. What is installed depends on the interpreter too: its wheels, and its folder's name."""
    interpreter = digest_of(str(uv.interpreter.base), uv.interpreter.version)[:8]
    return _SEPARATOR.join((origin.pin.project[:80], (origin.pin.version or "url")[:80], interpreter, ""))


def _source(origin: Origin, uv: Uv) -> str:
    return digest_of(_release(origin, uv), origin.pin.url, uv.pip)


def _install(origin: Origin, uv: Uv, space: Workspace) -> Stored:
    if not origin.identity:
        return _install_unidentified(origin, uv, space)
    key = _expected_key(origin, uv, space)
    assert key is not None
    package = Stored(key, space)
    with package.lock():
        if not _is_sound(package):  # another run may have installed it while this one waited
            tree = _unpack_dependency(origin, uv, space)
            space.invocation.installed.add(key)
            package.take(tree, _describe(tree))
    return package


def _install_unidentified(origin: Origin, uv: Uv, space: Workspace) -> Stored:
    """With no hash to go by, it is fetched again and known by what it unpacks to."""
    tree = _unpack_dependency(origin, uv, space)
    files = _describe(tree)
    content = digest_of(sorted((path, file.size, file.checksum, file.mode) for path, file in files.items()))
    package = Stored(signed(_release(origin, uv) + content), space)
    space.hold([package.key])
    with package.lock():
        if _is_sound(package):
            space.discard(tree)
        else:
            space.invocation.installed.add(package.key)
            package.take(tree, files)
    space.invocation.fetched[_source(origin, uv)] = package.key
    return package


def _is_sound(package: Stored) -> bool:
    try:
        package.verify()
    except Damaged:
        return False
    return True


def _unpack_dependency(origin: Origin, uv: Uv, space: Workspace) -> Path:
    def install(venv: Path) -> None:
        if origin.local_wheels:
            uv.install_one_of(venv, origin.pin, origin.local_wheels)
        else:
            uv.install(venv, origin.pin, origin.sha256)

    try:
        return unpack(install, uv, space)
    except Refused as refusal:
        # Users would meet a requirement that does not build. A file that does not unpack is this index's fault.
        if _BUILD_FAILED.search(str(refusal)):
            raise
        raise Unavailable(f"the requirement {origin.pin.project} does not unpack: {refusal.in_one_line}") from refusal


def _describe(tree: Path) -> dict[str, File]:
    return {path: describe_file(f"{tree}{os.sep}{path}") for path in files_below(tree)}
