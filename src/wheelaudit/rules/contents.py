"""Is all of the package there, and can its oldest Python run it?"""

import posixpath
from collections.abc import Iterator, Sequence

from wheelaudit.config.options import Options
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Package, is_binary_name
from wheelaudit.model.ranges import EndFailure, Ranges
from wheelaudit.probe.facts import NameFault, Reason, Trial
from wheelaudit.python.facts import BadSyntax, PythonSource
from wheelaudit.python.flow import Runs
from wheelaudit.python.imports import Route
from wheelaudit.python.layout import Absence, AbsentPackage, StrayPath
from wheelaudit.python.missing_modules import MissingImport
from wheelaudit.python.oldest_python import OldestPython
from wheelaudit.python.statements import Import, PlacedImport
from wheelaudit.rules.attempts import is_declared_optional
from wheelaudit.rules.engine import Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support.text import count, listing


@rule("module-missing", Severity.ERROR)
def module_missing(
    package: Package, source: PythonSource, options: Options, trial: Trial | None = None
) -> Iterator[Outcome]:
    """The package imports a module of its own that was left out, or the package itself is absent.

    It is an error if a top-level package or an entry point leads to the import: at the top of a module that
    they reach or list in `__all__`, or in a function that they offer. Elsewhere, as in an optional part, it is
    a warning. An import whose failure is caught, or that is for a type checker, another platform or another
    Python, is no fault. Where the absence stops an import that was tried, that import's finding reports it.

    A wheel that holds only its tests, or holds its package below `src/`, is an error. So is a `.pth` file that
    names a folder of the build machine, and an `Import-Name` that the package does not have.

    Fix: add the module to the build's list of packages. A folder without `__init__.py`, or one that
    `.gitignore` matches, is the usual cause.
    """
    if source.absent_package is not None:
        yield _absent_package(package, source.absent_package)
    if source.stray_paths:
        evidence = list(map(_stray_path, source.stray_paths))
        fix = "ship the code itself: build a regular wheel, not an editable one, and leave the .pth file out"
        yield Fault("a .pth file leads to a folder that only the build machine has", evidence, fix)
    if source.absent_import_names and source.absent_package is None:
        names = list(source.absent_import_names)
        evidence = [Evidence(f"{package.dist_info}/METADATA", f"Import-Name: {name}") for name in names]
        yield Fault(
            f"{_left_out(names)}, and the metadata declares {_it(names)}", evidence, "ship it, or correct import-names"
        )
    breaking, others, doubtful = [], [], []
    for missing in _unsettled_imports(source, options, trial):
        if missing.in_doubt and not (trial and trial.imported):
            doubtful.append(missing)
        elif missing.breaks_users:
            breaking.append(missing)
        else:
            others.append(missing)
    if breaking:
        names = _module_names(breaking)
        fix = f"add {listing(names)} to the build's package list; a sub-package needs an __init__.py"
        yield Fault(f"{_left_out(names)}, and the package's code imports {_it(names)}", _imports(breaking, source), fix)
        others = [missing for missing in others if missing.module not in names]
    if others:
        names = _module_names(others)
        message = f"{_left_out(names)}; code that not every user runs imports {_it(names)}"
        fix = f"add {_it(names)} to the package, or leave out or guard the code that imports {_it(names)}"
        yield Fault(message, _imports(others, source), fix, Severity.WARNING)
    if doubtful:
        yield Absent(f"a requirement may install {listing(_module_names(doubtful), 2)}; only an import can tell")
    for reason in dict.fromkeys(unread.reason for unread in source.unread):
        paths = listing((unread.path for unread in source.unread if unread.reason == reason), 2)
        yield Absent(f"the source of {paths} was not read: {reason}", Blocks.NEVER)


def _reported_by_the_import(trial: Trial | None, reason: Reason) -> set[str]:
    """The modules or files that failed attempts name. One fault is one finding."""
    return {failed.diagnosis.name for failed in trial.failures if failed.diagnosis.reason is reason} if trial else set()


def _unsettled_imports(source: PythonSource, options: Options, trial: Trial | None) -> Iterator[MissingImport]:
    """Those that the import neither found to work nor reported, and those that only it could show."""
    missing_imports = list(source.missing_imports)
    settled, imported = _reported_by_the_import(trial, Reason.OWN_MODULE_ABSENT), set()
    if trial:
        settled |= trial.names.existing
        imported = set(trial.all_modules.imported)
        known = {missing.module for missing in missing_imports}
        for name in trial.names.missing:
            if name.fault is NameFault.MODULE_IN_ALL and name.name not in known:
                placed = PlacedImport(Import(name.name, is_offered=True), 0, Runs.ON_CALL)
                missing_imports.append(MissingImport(name.name, name.module, placed, None, True, False))
    for missing in missing_imports:
        went_through = missing.placed.runs is Runs.ON_IMPORT and missing.importer in imported
        if missing.module not in settled and not went_through and not is_declared_optional(missing.importer, options):
            yield missing


def unsettled_syntax(source: PythonSource, options: Options, trial: Trial | None) -> Iterator[BadSyntax]:
    """Without the files that an import refused too, and the errors that its Python does not share."""
    refused = _reported_by_the_import(trial, Reason.BAD_SYNTAX)
    imported = set(trial.all_modules.imported if trial else ())
    for found in source.bad_syntax:
        is_settled = source.tree.sources[found.module] in refused or (found.minor is None and found.module in imported)
        if not is_settled and not is_declared_optional(found.module, options):
            yield found


def _stray_path(stray: StrayPath) -> Evidence:
    if stray.is_finder:
        return Evidence(stray.path, f"imports {stray.target}, the finder of an editable install", stray.target)
    return Evidence(stray.path, f"adds {stray.target} to sys.path", stray.target)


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


def _module_names(imports: Sequence[MissingImport]) -> list[str]:
    return sorted({missing.module for missing in imports})


def _left_out(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"{names[0]} was left out"
    return f"{listing(names, 2)} were left out"


def _it(names: Sequence[str]) -> str:
    return "it" if len(names) == 1 else "them"


def _imports(imports: Sequence[MissingImport], source: PythonSource) -> Iterator[Evidence]:
    for missing in imports:
        use = f"imports {missing.module}{reached_from(missing.route)}"
        if missing.placed.imported.is_offered:
            use = f"offers {missing.module}, which is neither a module nor defined"
        where = f"line {missing.placed.line}" if missing.placed.line else "__all__"
        yield Evidence(source.tree.sources.get(missing.importer, missing.importer), f"{where} {use}", missing.module)


def reached_from(route: Route | None) -> str:
    if route is None or route.importer is None:
        return ""
    if route.importer == route.root:
        return f"; reached from {route.root}"
    return f"; reached from {route.root} through {route.importer}"


@rule("file-missing", Severity.WARNING)
def file_missing(
    package: Package, source: PythonSource, options: Options, trial: Trial | None = None
) -> Iterator[Fault]:
    """The package's code names a file beside itself that was left out, or a file is only a Git LFS pointer.

    This covers paths that Python builds from `__file__` or from the package's resources, and headers that
    shipped C, C++ and GPU sources include in quotes. A file that the code first looks for, or writes, is no
    fault.

    Fix: add the file to the build's package data. For a pointer, run `git lfs pull` before the build.
    """
    reported = _reported_by_the_import(trial, Reason.OWN_FILE_ABSENT)
    optional = {path for module, path in source.tree.sources.items() if is_declared_optional(module, options)}
    named = [each for each in source.missing_files if each.name not in reported and each.path not in optional]
    pointers = [path for path in package.lfs_pointers if not is_binary_name(path)]
    evidence = [Evidence(missing.path, f"line {missing.line} names {missing.name}", missing.name) for missing in named]
    evidence += [
        Evidence(missing.path, f'includes "{missing.name}"', missing.name) for missing in source.missing_headers
    ]
    evidence += [Evidence(path, "is a Git LFS pointer", "LFS") for path in pointers]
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


@rule("python-floor", Severity.ERROR)
def python_floor(
    source: PythonSource, options: Options, trial: Trial | None = None, ranges: Ranges | None = None
) -> Iterator[Fault]:
    """The code cannot run on the oldest Python that the package admits.

    That Python comes from Requires-Python and the tags, or from a conda package's dependencies. The check
    finds newer syntax, and `X | Y` or `list[int]` where an import evaluates them. With `--bounds` the package
    is also imported on that Python, which finds newer library calls. It is an error if a top-level package or
    an entry point leads to the code, and a warning elsewhere.

    Fix: raise `requires-python`, or rewrite the code. For annotations, `from __future__ import annotations`
    is enough.
    """
    failure = ranges.python_failure if ranges is not None else None
    new_syntax = [found for found in unsettled_syntax(source, options, trial) if found.minor]
    reached = [found for found in new_syntax if found.route is not None]
    oldest = source.oldest_python
    if oldest is not None and reached:
        others = [found for found in new_syntax if found.route is None]
        fault = _too_new("the code", source, oldest, reached + others)
        if failure is not None:
            fault = fault._replace(evidence=[*fault.evidence, _failed_import(failure)])
        yield fault
        return
    if failure is not None:
        message = f"the import fails on Python {failure.python}, which the package admits: {failure.error}"
        fix = f"raise requires-python, or support that Python; the import works on {failure.passing_python}"
        yield Fault(message, failure.evidence, fix)
    if oldest is not None and new_syntax:
        yield _too_new("optional code", source, oldest, new_syntax)._replace(severity=Severity.WARNING)


def _too_new(what: str, source: PythonSource, oldest: OldestPython, uses: Sequence[BadSyntax]) -> Fault:
    needed = f"3.{max(use.minor or 0 for use in uses)}"
    evidence = []
    for use in uses:
        detail = f"line {use.line} has {use.what} (3.{use.minor}){reached_from(use.route)}"
        evidence.append(Evidence(source.tree.sources[use.module], detail, f"3.{use.minor}"))
    message = f"{what} needs Python {needed}, but {oldest.claim} admits {oldest}"
    return Fault(message, evidence, f"require Python {needed} or later, or rewrite the code for {oldest}")


def _failed_import(failure: EndFailure) -> Evidence:
    return Evidence(f"Python {failure.python}", failure.error)
