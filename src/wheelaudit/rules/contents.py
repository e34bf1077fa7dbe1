"""Is all of the package there, and can its oldest Python run it?"""

import posixpath
from collections.abc import Iterator, Sequence

from wheelaudit.model.findings import Evidence, Level, Severity
from wheelaudit.model.package import Package, is_library_name
from wheelaudit.model.ranges import EndFailure, Ranges
from wheelaudit.model.run import ImportRun
from wheelaudit.rules.engine import Fault, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.source.facts import PythonSource
from wheelaudit.source.imports import Route
from wheelaudit.source.layout import Absence, AbsentPackage, StrayPath
from wheelaudit.source.missing_files import MissingFile
from wheelaudit.source.missing_modules import MissingImport
from wheelaudit.source.oldest_python import OldestPython
from wheelaudit.source.syntax import NewSyntax
from wheelaudit.support.text import count, listing


@rule("module-missing", Severity.ERROR)
def module_missing(package: Package, source: PythonSource, run: ImportRun | None = None) -> Iterator[Fault | Absent]:
    """The package imports a module of its own that was left out, or the package itself is absent.

    It is an error if a top-level package or an entry point leads to the import: at the top of a module that
    they reach or list in `__all__`, or in a function that they offer. Elsewhere, as in an optional part, it is
    a warning. An import whose failure is caught, or that is for a type checker, another platform or another
    Python, is no fault.

    A wheel that holds only its tests, or holds its package below `src/`, is an error. So is a `.pth` file that
    names a folder of the build machine.

    Fix: add the module to the build's list of packages. A folder without `__init__.py`, or one that
    `.gitignore` matches, is the usual cause.
    """
    if source.absent_package is not None:
        yield _absent_package(package, source.absent_package)
    if source.stray_paths:
        evidence = map(_stray_path, source.stray_paths)
        fix = "ship the code itself: build a regular wheel, not an editable one, and leave the .pth file out"
        yield Fault("a .pth file leads to a folder that only the build machine has", evidence, fix)
    breaking, others = [], []
    for missing in source.missing_imports:
        if _was_imported(missing, run):
            continue
        if missing.breaks_users:
            breaking.append(missing)
        else:
            others.append(missing)
    if breaking:
        names = _module_names(breaking)
        fix = f"add {listing(names)} to the build's package list; a sub-package needs an __init__.py"
        yield Fault(f"{_left_out(names)}, and the package's code imports {_it(names)}", _imports(breaking), fix)
        others = [missing for missing in others if missing.module not in names]
    if others:
        names = _module_names(others)
        message = f"{_left_out(names)}; code that not every user runs imports {_it(names)}"
        fix = f"add {_it(names)} to the package, or leave out or guard the code that imports {_it(names)}"
        yield Fault(message, _imports(others), fix, Severity.WARNING)
    if source.unread:
        reason = f"too much Python to read in {listing(source.unread, 2)}; imports, file names and syntax are unchecked"
        yield Absent(reason, Blocks.NEVER)


def _stray_path(stray: StrayPath) -> Evidence:
    if stray.is_finder:
        return Evidence(stray.path, f"imports {stray.target}, the finder of an editable install")
    return Evidence(stray.path, f"adds {stray.target} to sys.path")


def _absent_package(package: Package, absent: AbsentPackage) -> Fault:
    if absent.why is Absence.NESTED:
        root = posixpath.dirname(package.site_path(absent.shipped[0]) or "").partition("/")[0]
        message = f"the package is shipped below {root}/, where its name cannot import it"
        fix = f"tell the build that {root}/ is the root of the sources"
        return Fault(message, [Evidence(path) for path in absent.shipped], fix)
    fix = "name the package's folder in the build's list of packages"
    if absent.why is Absence.ONLY_TESTS:
        message = f"the package itself is absent: it holds only {listing(absent.shipped)}"
        return Fault(message, [Evidence(name) for name in absent.shipped], fix)
    return Fault("the package installs nothing to import, run or read", [Evidence(package.file)], fix)


def _was_imported(missing: MissingImport, run: ImportRun | None) -> bool:
    """A real import went through the statement, so something provides the module after all."""
    if run is None or run.level is Level.STATIC or run.failures or run.optional_imports:
        return False
    return missing.fails_on_import and missing.route is not None and missing.route.modules[0] in run.modules


def _module_names(imports: Sequence[MissingImport]) -> list[str]:
    return sorted({missing.module for missing in imports})


def _left_out(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"{names[0]} was left out"
    return f"{listing(names, 2)} were left out"


def _it(names: Sequence[str]) -> str:
    return "it" if len(names) == 1 else "them"


def _imports(imports: Sequence[MissingImport]) -> Iterator[Evidence]:
    for missing in imports:
        use = f"imports {missing.module}{_reached_from(missing.route)}"
        if missing.is_offered:
            use = f"offers {missing.module}, which is neither a module nor defined"
        yield Evidence(missing.path, f"line {missing.line} {use}")


def _reached_from(route: Route | None) -> str:
    if route is None or len(route.modules) == 1:
        return ""
    if len(route.modules) == 2:
        return f"; reached from {route.modules[0]}"
    return f"; reached from {route.modules[0]} through {route.modules[-2]}"


@rule("file-missing", Severity.WARNING)
def file_missing(package: Package, source: PythonSource, run: ImportRun | None = None) -> Iterator[Fault]:
    """The package's code names a file beside itself that was left out, or a file is only a Git LFS pointer.

    This covers paths that Python builds from `__file__` or from the package's resources, and headers that
    shipped C, C++ and GPU sources include in quotes. A file that the code first looks for, or writes, is no
    fault.

    Fix: add the file to the build's package data. For a pointer, run `git lfs pull` before the build.
    """
    named = [missing for missing in source.missing_files if not _failed_to_load(missing, run)]
    pointers = [path for path in package.lfs_pointers if not is_library_name(path)]
    evidence = [Evidence(missing.path, f"line {missing.line} names {missing.name}") for missing in named]
    evidence += [Evidence(missing.path, f'includes "{missing.name}"') for missing in source.missing_headers]
    evidence += [Evidence(path, "is a Git LFS pointer") for path in pointers]
    names = sorted({missing.name for missing in (*named, *source.missing_headers)})
    messages, fixes = [], []
    if names:
        messages.append(f"{_left_out(names)}, and the package's code names {_it(names)}")
        fixes.append(f"add {_it(names)} to the build's package data")
    if pointers:
        messages.append(f"Git LFS pointers stand in for {count(len(pointers), 'file')}")
        fixes.append("run git lfs pull before the build")
    if evidence:
        yield Fault("; ".join(messages), evidence, "; ".join(fixes))


def _failed_to_load(missing: MissingFile, run: ImportRun | None) -> bool:
    """Such a library is reported as the cause of the failed import."""
    if run is None:
        return False
    for failure in run.failures:
        if posixpath.basename(missing.name) in map(posixpath.basename, failure.missing_libraries):
            return True
    return False


@rule("python-floor", Severity.ERROR)
def python_floor(source: PythonSource, ranges: Ranges | None = None) -> Iterator[Fault]:
    """The code cannot run on the oldest Python that the package admits.

    That Python comes from Requires-Python and the tags, or from a conda package's dependencies. The check
    finds newer syntax, and `X | Y` or `list[int]` where an import evaluates them. With `--bounds` the package
    is also imported on that Python, which finds newer library calls. It is an error if a top-level package or
    an entry point leads to the code, and a warning elsewhere.

    Fix: raise `requires-python`, or rewrite the code. For annotations, `from __future__ import annotations`
    is enough.
    """
    failure = ranges.python_failure if ranges is not None else None
    reached = [found for found in source.new_syntax if found.route is not None]
    oldest = source.oldest_python
    if oldest is not None and reached:
        others = [found for found in source.new_syntax if found.route is None]
        fault = _too_new("the code", oldest, reached + others)
        if failure is not None:
            fault = fault._replace(evidence=[*fault.evidence, _failed_import(failure)])
        yield fault
        return
    if failure is not None:
        message = f"the import fails on Python {failure.python}, which the package admits: {failure.error}"
        fix = f"raise requires-python, or support that Python; the import works on {failure.passing_python}"
        yield Fault(message, failure.evidence, fix)
    if oldest is not None and source.new_syntax:
        yield _too_new("optional code", oldest, source.new_syntax)._replace(severity=Severity.WARNING)


def _too_new(what: str, oldest: OldestPython, uses: Sequence[NewSyntax]) -> Fault:
    needed = f"3.{max(use.feature.minor for use in uses)}"
    evidence = []
    for use in uses:
        detail = f"line {use.line} has {use.feature.name} (3.{use.feature.minor}){_reached_from(use.route)}"
        evidence.append(Evidence(use.path, detail))
    message = f"{what} needs Python {needed}, but {oldest.claim} admits {oldest}"
    return Fault(message, evidence, f"require Python {needed} or later, or rewrite the code for {oldest}")


def _failed_import(failure: EndFailure) -> Evidence:
    return Evidence(f"Python {failure.python}", failure.error)
