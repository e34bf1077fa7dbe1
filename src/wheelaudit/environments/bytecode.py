"""Bytecode for the requirements, which halves the time of the next import.

Python keeps it under `pycache_prefix`, by the path of the source. Each run has a prefix of its own, in which the
folders of the requirements and the standard library are links into the cache. The package's own goes with the run.
"""

import contextlib
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wheelaudit.environments.distributions import Distribution
from wheelaudit.environments.folders import signed
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.process import run

_DROP_CUT_OFF = """
import marshal, pathlib, sys
for folder in sys.argv[2:]:
    for file in pathlib.Path(folder).rglob("*.pyc"):
        try:
            if file.stat().st_mtime >= float(sys.argv[1]):
                marshal.loads(file.read_bytes()[16:])
        except (OSError, EOFError, ValueError):
            file.unlink(missing_ok=True)
"""
_CLOCK_SLACK_SECONDS = 1


@contextlib.contextmanager
def shared_bytecode(
    space: Workspace,
    interpreter: Interpreter,
    root: Path,
    distributions: Sequence[Distribution],
    stamps: Mapping[str, int],
) -> Iterator[Path]:
    """Yields the prefix. `stamps` tell one installation of each shared requirement from another."""
    owners: dict[str, list[int | None]] = defaultdict(list)
    for distribution in distributions:
        for top in {path.partition("/")[0] for path in distribution.files if path.endswith(".py") and "/" in path}:
            owners[top].append(stamps.get(distribution.name))
    keys = {root / top: f"{top} {its}" for top, its in owners.items() if top.isidentifier() and None not in its}
    keys[interpreter.standard_library] = f"{interpreter.standard_library} {interpreter.version}"
    prefix, folders = space.folder / "bytecode", []
    for source, key in keys.items():
        folder = space.cache.part("bytecode") / signed(hashlib.sha256(os.fsencode(key)).hexdigest()[:16])
        link = prefix.joinpath(*source.parts[1:])
        with contextlib.suppress(OSError):  # Windows allows links only to some users
            folder.mkdir(exist_ok=True)
            os.utime(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder, target_is_directory=True)
            folders.append(folder)
    started = time.time() - _CLOCK_SLACK_SECONDS
    try:
        yield prefix
    finally:
        # On a full disk Python leaves a file that is cut off, and later fails on it. Only that Python can read it.
        run([str(interpreter.path), "-ISB", "-c", _DROP_CUT_OFF, str(started), *map(str, folders)], timeout=60)
