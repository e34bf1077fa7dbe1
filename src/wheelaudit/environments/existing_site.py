"""An environment that already holds the package."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wheelaudit.environments.interpreter import Interpreter, describe
from wheelaudit.environments.site import Site
from wheelaudit.model.package import Package
from wheelaudit.model.run import Environment, Timing


@contextlib.contextmanager
def existing_site(package: Package, interpreter: Interpreter | None) -> Iterator[Site]:
    prefix = package.path if package.ecosystem == "conda" or interpreter is None else interpreter.prefix
    with tempfile.TemporaryDirectory(prefix="wheelaudit-") as scratch:
        yield replace(site_of(prefix, package.path, interpreter, Path(scratch).resolve(), "existing"), disposable=False)


def site_of(
    prefix: Path,
    root: Path,
    interpreter: Interpreter | None,
    scratch: Path,
    installer: str,
    timings: tuple[Timing, ...] = (),
) -> Site:
    """A prefix with no Python of its own has only libraries, which wheelaudit's interpreter can load."""
    own = interpreter or python_of(prefix)
    python = own or describe(sys.executable)
    # In a conda prefix, what lies outside it must not stand in for a missing dependency.
    folders = tuple(path for path in (own.search_path if own else ()) if root != prefix or path.is_relative_to(prefix))
    return Site(
        python.path if own else python.base,
        root,
        folders,
        prefix,
        scratch,
        Environment(python.version, installer),
        timings,
    )


def python_of(prefix: Path) -> Interpreter | None:
    return describe(str(prefix)) if any((prefix / name).exists() for name in ("bin/python", "python.exe")) else None
