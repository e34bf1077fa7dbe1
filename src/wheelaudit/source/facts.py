"""What is known of a package's Python without running it."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from wheelaudit.model.metadata import conda_name, valid_requirements
from wheelaudit.model.package import Package
from wheelaudit.source.entry_points import EntryPoint, Refused, read_entry_points
from wheelaudit.source.guards import Target
from wheelaudit.source.headers import find_missing_headers
from wheelaudit.source.imports import ImportGraph
from wheelaudit.source.init_functions import AbsentInit, find_absent_inits
from wheelaudit.source.layout import AbsentPackage, StrayPath, find_absent_package, find_stray_paths
from wheelaudit.source.missing_files import MissingFile, find_missing_files
from wheelaudit.source.missing_modules import MissingImport, ModuleFinder
from wheelaudit.source.modules import Modules, find_modules
from wheelaudit.source.names import Names
from wheelaudit.source.oldest_python import OldestPython, oldest_python
from wheelaudit.source.reader import Reader
from wheelaudit.source.scripts import BrokenScript, find_broken_scripts
from wheelaudit.source.stated_version import stated_version
from wheelaudit.source.syntax import NewSyntax, find_new_syntax
from wheelaudit.source.targets import AbsentTarget, TargetFinder, conditional_scripts
from wheelaudit.source.tree import Tree

__all__ = ["EntryPoint", "PythonSource", "analyse_source"]

# How a wheel's tag or a conda subdir starts, and sys.platform there.
_PLATFORMS = {
    "manylinux": "linux",
    "musllinux": "linux",
    "linux": "linux",
    "macosx": "darwin",
    "osx": "darwin",
    "win": "win32",
}


@dataclass(frozen=True)
class PythonSource:
    modules: Modules
    entry_points: tuple[EntryPoint, ...] = ()
    refused_entry_points: tuple[Refused, ...] = ()
    absent_targets: tuple[AbsentTarget, ...] = ()
    conditional_scripts: tuple[str, ...] = ()
    broken_scripts: tuple[BrokenScript, ...] = ()
    absent_inits: tuple[AbsentInit, ...] = ()
    absent_package: AbsentPackage | None = None
    stray_paths: tuple[StrayPath, ...] = ()
    missing_imports: tuple[MissingImport, ...] = ()
    missing_files: tuple[MissingFile, ...] = ()
    missing_headers: tuple[MissingFile, ...] = ()
    oldest_python: OldestPython | None = None
    new_syntax: tuple[NewSyntax, ...] = ()
    # The modules that stand for the project and state a `__version__` as plain text, each with it.
    versions: tuple[tuple[str, str], ...] = ()
    # Modules that were too large to check, or past the bound on a package's whole code.
    unread: tuple[str, ...] = ()


def analyse_source(package: Package) -> PythonSource:
    modules, entry_points, tree = find_modules(package), read_entry_points(package), Tree(package)
    oldest, platform = oldest_python(package), _platform(package)
    reader = Reader(package, Target(oldest.minor if oldest else None, platform))
    names = Names(package, tree, reader)
    finder = ModuleFinder(tree, names, _required_projects(package))
    graph = ImportGraph(package, tree, reader, _roots(package, modules, entry_points.valid))
    targets = TargetFinder(package, tree, names, finder)
    new_syntax: tuple[NewSyntax, ...] = ()
    if oldest is not None:
        new_syntax = tuple(find_new_syntax(package, tree, reader, graph, oldest.minor))
    return PythonSource(
        modules,
        entry_points.valid,
        entry_points.refused,
        absent_targets=tuple(targets.absent_among(entry_points.valid)),
        conditional_scripts=tuple(conditional_scripts(entry_points.valid, tree, reader)),
        broken_scripts=tuple(find_broken_scripts(package, reader, finder)),
        absent_inits=tuple(find_absent_inits(package, tree, names, graph)),
        absent_package=find_absent_package(package, tree),
        stray_paths=tuple(find_stray_paths(package)),
        missing_imports=tuple(finder.missing_imports(graph)),
        missing_files=tuple(find_missing_files(package, tree, reader, graph, platform)),
        missing_headers=tuple(find_missing_headers(package, tree)),
        oldest_python=oldest,
        new_syntax=new_syntax,
        versions=tuple(_stated_versions(package, modules, tree, reader)),
        # Last, when the reader has done its work.
        unread=tuple(sorted(reader.unread | _not_skimmed(package, tree))),
    )


def _roots(package: Package, modules: Modules, entry_points: tuple[EntryPoint, ...]) -> list[str]:
    """The modules that every user may start from."""
    roots, beside = modules.split(package.name, [])
    roots += [module for module in beside if modules.all[module].endswith(f"{module}/__init__.py")]
    roots += [f"{root}.__main__" for root in roots]
    for entry_point in entry_points:
        if not entry_point.extras:
            roots.append(entry_point.module)
    return roots


def _stated_versions(package: Package, modules: Modules, tree: Tree, reader: Reader) -> Iterator[tuple[str, str]]:
    main, _ = modules.split(package.name, [])
    for module in modules.standing_for(package.name, main):
        if version := stated_version(module, tree, reader):
            yield module, version


def _required_projects(package: Package) -> set[str]:
    if package.ecosystem == "conda":
        names = [conda_name(spec) for spec in package.requirements]
    else:
        names = [requirement.name for requirement in valid_requirements(package.requirements)]
    projects: set[str] = set(map(canonicalize_name, names))
    return projects - {canonicalize_name(package.name), "python", "python-abi"}


def _platform(package: Package) -> str | None:
    for prefix, platform in _PLATFORMS.items():
        if package.tags.platforms and all(tag.startswith(prefix) for tag in package.tags.platforms):
            return platform
    return None


def _not_skimmed(package: Package, tree: Tree) -> set[str]:
    files = {member.path for member in package.members if member.link is None}
    return files.intersection(tree.sources.values()) - package.skims.keys() - set(package.lfs_pointers)
