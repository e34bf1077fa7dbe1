"""Finding a Python that a wheel's tags admit."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelaudit.model.package import Package
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.process import run
from wheelaudit.support.text import last_lines
from wheelaudit.support.units import version_key

OLDEST_MINOR = 8
_DESCRIBE = """
import json, os, sys, sysconfig
standard = [os.path.dirname(os.__file__), *(p for p in sys.path if p.endswith(("lib-dynload", "DLLs")))]
print(json.dumps([
    sys.executable, "%d.%d.%d" % sys.version_info[:3], sys.implementation.name,
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), sys.prefix,
    os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    [path for path in sys.path[1:] if os.path.isdir(path) and path not in standard],
]))
"""


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: str
    implementation: str
    free_threaded: bool
    prefix: Path
    base: Path
    # Where its packages lie: site-packages, the user's site, PYTHONPATH.
    search_path: tuple[Path, ...]

    def admits(self, package: Package) -> bool:
        release = version_key(self.version)[:2]
        name = f"{tags.INTERPRETER_SHORT_NAMES.get(self.implementation, self.implementation)}{release[0]}{release[1]}"
        supported = list(tags.compatible_tags(release, name, ["any"]))
        if self.implementation == "cpython":
            supported += tags.cpython_tags(release, [name + "t" * self.free_threaded], ["any"])
        pairs = {f"{tag.interpreter}-{tag.abi}" for tag in supported}
        offered = {tag.rpartition("-")[0] for tag in package.tags.expanded()}
        fits = bool(pairs & offered) or (self.implementation != "cpython" and name in package.tags.python.split("."))
        try:
            allowed = SpecifierSet(package.requires_python or "").contains(self.version)
        except InvalidSpecifier:
            allowed = True
        return fits and allowed and release >= (3, OLDEST_MINOR)


def describe(python: str) -> Interpreter:
    """`python` is a path, a command, an environment's folder or a version. Raises Unavailable."""
    if re.fullmatch(r"3\.\d+(\.\d+)?t?", python):
        wanted = python.rstrip("t")
        found = (i for i in working(_installed(version_key(wanted)[1])) if i.free_threaded == python.endswith("t"))
        if interpreter := next((i for i in found if f"{i.version}.".startswith(f"{wanted}.")), None):
            return interpreter
        raise Unavailable(f"no Python {python} was found; install one, or give --python its path")
    if os.path.isdir(python):
        places = (Path(python, name) for name in ("bin/python", "Scripts/python.exe", "python.exe"))
        python = str(next((place for place in places if place.exists()), Path(python, "bin/python")))
    outcome = run(
        [os.path.abspath(shutil.which(python) or python), "-B", "-c", _DESCRIBE],
        timeout=60,
        cwd=Path(__file__).parent.parent / "data",
    )
    try:
        path, version, implementation, free_threaded, prefix, base, folders = json.loads(
            outcome.stdout.splitlines()[-1]
        )
    except (ValueError, IndexError, TypeError) as error:
        raise Unavailable(f"{python} is not a working Python 3: {last_lines(outcome.output, 1)}") from error
    return Interpreter(
        Path(path), version, implementation, free_threaded, Path(prefix), Path(base), tuple(map(Path, folders))
    )


def interpreter_for(package: Package, requested: str | None) -> Interpreter:
    if not set(package.tags.platforms) & {"any", *tags.platform_tags()}:
        raise Unavailable(f"this machine cannot run {package.tags.platform}; audit it there, or pass --static")
    needs = f"{package.tags.python}-{package.tags.abi}" + (
        f", Python {package.requires_python}" if package.requires_python else ""
    )
    if requested:
        if (interpreter := describe(requested)).admits(package):
            return interpreter
        raise Unavailable(f"--python is {interpreter.version}, but the wheel needs {needs}")
    tagged = [int(minor) for minor in re.findall(r"[a-z]3(\d+)", package.tags.python)]
    minors = (
        tagged
        if package.tags.abi.startswith("cp")
        else [*tagged, *range(sys.version_info.minor + 6, OLDEST_MINOR - 1, -1)]
    )
    candidates = (path for group in ([sys.executable], *map(_installed, minors)) for path in group)
    if found := next((interpreter for interpreter in working(candidates) if interpreter.admits(package)), None):
        return found
    raise Unavailable(f"no interpreter for {needs} was found; install one, or pass --python")


def working(paths: Iterable[str | None]) -> Iterator[Interpreter]:
    for path in filter(None, paths):
        try:
            yield describe(path)
        except Unavailable:  # a pyenv shim for a version that is not active, for one
            continue


def installed_pythons(minor: int) -> Iterator[Interpreter]:
    """The working interpreters of one series on this machine, wheelaudit's own first."""
    if minor == sys.version_info.minor:
        yield from working([sys.executable])
    yield from working(_installed(minor))


def _installed(minor: int) -> Iterator[str]:
    """Where pyenv, uv, conda, manylinux images and GitHub's runners keep their Pythons, after PATH."""
    home = Path(os.path.expanduser("~"))
    names = (f"python3.{minor}", f"python3.{minor}t", f"pypy3.{minor}")
    yield from filter(None, map(shutil.which, names))
    stores = (
        (os.environ.get("PYENV_ROOT") or home / ".pyenv", "versions/*"),
        (os.environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python", "*"),
        (Path(os.environ.get("CONDA_EXE") or home / "miniforge3/bin/conda").parent.parent, "envs/*"),
        ("/opt/python", "*"),
        (os.environ.get("RUNNER_TOOL_CACHE") or "/opt/hostedtoolcache", "Python/*/*"),
    )
    for folder, pattern in stores:
        yield from (
            str(path) for name in names for path in sorted(Path(folder).glob(f"{pattern}/bin/{name}"), reverse=True)
        )
