"""What is known of a package's Python without running it."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelaudit.model.metadata import conda_name, valid_requirements
from wheelaudit.model.package import Package
from wheelaudit.python.entry_points import EntryPoint, Refused, read_entry_points
from wheelaudit.python.flow import Runs, Target
from wheelaudit.python.headers import find_missing_headers
from wheelaudit.python.imports import ImportGraph, Route
from wheelaudit.python.init_functions import AbsentInit, find_absent_inits
from wheelaudit.python.layout import AbsentPackage, StrayPath, find_absent_package, find_stray_paths
from wheelaudit.python.missing_files import MissingFile, find_missing_files
from wheelaudit.python.missing_modules import MissingImport, ModuleFinder
from wheelaudit.python.modules import Modules
from wheelaudit.python.names import Names
from wheelaudit.python.oldest_python import OldestPython, oldest_python
from wheelaudit.python.reader import Reader, Unread
from wheelaudit.python.scripts import BrokenScript, find_broken_scripts
from wheelaudit.python.stated_version import stated_version
from wheelaudit.python.syntax import newest_feature, refused_feature
from wheelaudit.python.targets import AbsentTarget, TargetFinder
from wheelaudit.python.tree import Tree

# How a wheel's tag or a conda subdir starts, and sys.platform there.
_PLATFORMS = {("manylinux", "musllinux", "linux"): "linux", ("macosx", "osx"): "darwin", ("win",): "win32"}


class BadSyntax(NamedTuple):
    """What keeps a module from the oldest Python that the package admits."""

    module: str
    line: int
    # The piece of syntax and the minor version that brought it, or the parser's complaint and None.
    what: str
    minor: int | None
    route: Route | None = None


@dataclass(frozen=True)
class PythonSource:
    tree: Tree
    modules: Modules
    # For the probe, which reads the few files that the import gives a reason to suspect. Rules do not use them.
    reader: Reader
    graph: ImportGraph
    entry_points: tuple[EntryPoint, ...]
    refused_entry_points: tuple[Refused, ...]
    absent_targets: tuple[AbsentTarget, ...]
    broken_scripts: tuple[BrokenScript, ...]
    absent_inits: tuple[AbsentInit, ...]
    absent_package: AbsentPackage | None
    absent_import_names: tuple[str, ...]
    stray_paths: tuple[StrayPath, ...]
    missing_imports: tuple[MissingImport, ...]
    missing_files: tuple[MissingFile, ...]
    missing_headers: tuple[MissingFile, ...]
    oldest_python: OldestPython | None
    # The modules that stand for the project and state a `__version__` as plain text, each with it.
    versions: tuple[tuple[str, str], ...]
    bad_syntax: tuple[BadSyntax, ...]
    unread: tuple[Unread, ...]


def analyse_source(package: Package) -> PythonSource:
    tree, entry_points, oldest = Tree(package), read_entry_points(package), oldest_python(package)
    modules = Modules(package, tree)
    reader = Reader(package, Target(oldest.minor if oldest else None, _platform(package)))
    graph = ImportGraph(package, tree, reader, _roots(tree, modules, entry_points.valid))
    names = Names(package, tree, reader, graph)
    finder = ModuleFinder(tree, names, _required_projects(package))
    targets = TargetFinder(package, tree, names, finder)
    versions = {name: stated_version(name, tree, reader) for name in modules.standing_for(modules.main)}
    return PythonSource(
        tree,
        modules,
        reader,
        graph,
        entry_points.valid,
        entry_points.refused,
        absent_targets=tuple(targets.absent_among(entry_points.valid)),
        broken_scripts=tuple(find_broken_scripts(package, reader, finder)),
        absent_inits=tuple(find_absent_inits(package, tree, names, graph)),
        absent_package=find_absent_package(package, tree),
        absent_import_names=tuple(filter(targets.is_surely_absent, package.import_names)),
        stray_paths=tuple(find_stray_paths(package)),
        missing_imports=tuple(finder.missing_imports(graph)),
        missing_files=tuple(find_missing_files(package, tree, reader, graph)),
        missing_headers=tuple(find_missing_headers(package, tree, reader)),
        oldest_python=oldest,
        versions=tuple((name, version) for name, version in versions.items() if version),
        # These two come last, when the reader has done its work.
        bad_syntax=tuple(_bad_syntax(package, tree, reader, graph)),
        unread=tuple(sorted(reader.unread.values())),
    )


def _roots(tree: Tree, modules: Modules, entry_points: tuple[EntryPoint, ...]) -> list[str]:
    """The modules that every user may start from."""
    roots = [*modules.main, *tree.packages.intersection(modules.top_level)]
    roots += [f"{root}.__main__" for root in roots]
    return roots + [entry_point.module for entry_point in entry_points if not entry_point.extras]


def _bad_syntax(package: Package, tree: Tree, reader: Reader, graph: ImportGraph) -> Iterator[BadSyntax]:
    """A file that gets a verdict here is no longer unread."""
    oldest = reader.target.oldest_minor
    files = {member.path for member in package.members if member.link is None} - set(package.lfs_pointers)
    for module, path in tree.sources.items():
        skim = package.skims.get(path)
        is_suspect = skim is None or path in reader.unread or (oldest and skim.may_need_python > oldest)
        if not is_suspect or path not in files or not (tree.is_product(module) or graph.may_reach(module)):
            continue
        if found := _syntax_fault(module, path, reader):
            route = graph.route_to(module)
            reader.unread.pop(path, None)
            if route or (tree.is_product(module) and not graph.is_imported_only(module, Runs.GUARDED)):
                yield found._replace(route=route)


def _syntax_fault(module: str, path: str, reader: Reader) -> BadSyntax | None:
    oldest = reader.target.oldest_minor
    if code := reader.code(path):
        feature, line = newest_feature(code, oldest or 0) or (None, 0)
    else:
        _, complaint, refused_line = reader.unread[path]
        if refused_line is None:
            return None
        feature, line = refused_feature(reader.data(path), refused_line, complaint), refused_line
        if feature is None and (oldest or 0) <= sys.version_info.minor:
            return BadSyntax(module, line, complaint, None)
        reader.unread[path] = Unread(path, "its syntax is newer than the Python that runs wheelaudit")
    if feature and oldest and feature.minor > oldest:
        return BadSyntax(module, line, feature.name, feature.minor)
    return None


def _required_projects(package: Package) -> set[str]:
    if package.ecosystem == "conda":
        names = [conda_name(spec) for spec in package.requirements]
    else:
        names = [requirement.name for requirement in valid_requirements(package.requirements)]
    projects: set[str] = set(map(canonicalize_name, names))
    return projects - {canonicalize_name(package.name), "python", "python-abi"}


def _platform(package: Package) -> str | None:
    for prefixes, platform in _PLATFORMS.items():
        if package.tags.platforms and all(tag.startswith(prefixes) for tag in package.tags.platforms):
            return platform
    return None
