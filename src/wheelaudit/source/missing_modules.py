"""Imports of the package's own modules that no file satisfies."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelaudit.source.guards import Runs
from wheelaudit.source.import_statements import Import
from wheelaudit.source.imports import ImportGraph, PlacedImport, Route
from wheelaudit.source.names import Names
from wheelaudit.source.tree import Tree


class MissingImport(NamedTuple):
    # The outermost name that is absent.
    module: str
    path: str
    line: int
    runs: Runs
    # How users reach the importing module, if they do.
    route: Route | None
    # It runs with the module, or in a function or class that a top-level package or an entry point offers.
    is_live: bool
    # `__all__` or a lazy `__getattr__` names it, and no statement imports it.
    is_offered: bool = False

    @property
    def breaks_users(self) -> bool:
        return self.route is not None and self.is_live

    @property
    def fails_on_import(self) -> bool:
        """Importing the start of its route is enough."""
        return self.route is not None and self.route.runs is Runs.ON_IMPORT and self.runs is Runs.ON_IMPORT


class ModuleFinder:
    """`requirements` are the normalised names of all projects that the package can require."""

    def __init__(self, tree: Tree, names: Names, requirements: set[str]) -> None:
        self._tree, self._names, self.requirements = tree, names, requirements
        self._guarded_somewhere: set[str] = set()
        self._left_out: dict[str, bool] = {}
        self._absent_by_import: dict[tuple[Import, bool], list[str]] = {}

    def missing_imports(self, graph: ImportGraph) -> Iterator[MissingImport]:
        found: list[MissingImport] = []
        for importer, imports in graph.skimmed.items():
            if self._tree.is_for_developers(importer) and not graph.may_reach(importer):
                continue
            if any(self.absent(imported, importer) for imported in imports):
                found += self._missing_in(importer, graph)
        for missing in found:
            # The package allows for its absence elsewhere, so it probably refuses the choice that leads here.
            is_a_choice = missing.route is not None and missing.route.runs is Runs.ON_CHOICE
            if is_a_choice and missing.module in self._guarded_somewhere:
                yield missing._replace(is_live=False)
            else:
                yield missing

    def _missing_in(self, importer: str, graph: ImportGraph) -> Iterator[MissingImport]:
        found: dict[str, PlacedImport] = {}
        for placed in graph.confirmed(importer):
            for module in self.absent(placed.imported, importer):
                if placed.runs is Runs.GUARDED:
                    self._guarded_somewhere.add(module)
                elif module not in found or placed.runs > found[module].runs:
                    found[module] = placed
        if not found:
            return
        route = graph.route_to(importer)
        if route is None and (self._tree.is_for_developers(importer) or graph.is_behind_a_guard(importer)):
            return
        for module, placed in found.items():
            if route is not None and self._names.may_be_made_by_an_extension(module):
                continue
            is_live = placed.runs is Runs.ON_IMPORT
            if placed.runs is Runs.ON_CALL:
                is_live = graph.offers(importer, placed.definition or "")
            path = self._tree.sources[importer]
            yield MissingImport(module, path, placed.line, placed.runs, route, is_live, placed.imported.is_offered)

    def is_left_out(self, module: str) -> bool:
        """For a name that the package has no file for, but whose parent it has."""
        if module not in self._left_out:
            self._left_out[module] = self._is_left_out(module)
        return self._left_out[module]

    def _is_left_out(self, module: str) -> bool:
        parent = module.rpartition(".")[0]
        if not self._tree.owns_folder(parent):
            return False
        if module.endswith(".__init__") or self._is_named_like_a_requirement(module):
            return False
        return not self._names.may_be_made(module)

    def _is_named_like_a_requirement(self, module: str) -> bool:
        """As PyQt5.sip comes from PyQt5-sip."""
        spellings = (canonicalize_name(module), canonicalize_name(module.rpartition(".")[2]))
        for requirement in self.requirements:
            if requirement == spellings[1] or f"-{spellings[0]}-" in f"-{requirement}-":
                return True
        return False

    def shares_its_name(self, module: str) -> bool:
        """Whether a requirement, as NAME-core would, may install into the module's top-level folder."""
        top = canonicalize_name(module.partition(".")[0])
        return any(requirement.startswith(top) for requirement in self.requirements)

    def absent(self, imported: Import, importer: str) -> list[str]:
        """The package's modules that an import needs and that were left out."""
        key = (imported, imported.is_offered or importer != imported.module)
        if key not in self._absent_by_import:
            self._absent_by_import[key] = list(self._find_absent(*key))
        return self._absent_by_import[key]

    def _find_absent(self, imported: Import, from_outside: bool) -> Iterator[str]:
        absent = self._tree.first_absent(imported.module)
        if absent is not None:
            if self.is_left_out(absent):
                yield absent
            return
        if not imported.names or not self._tree.owns_folder(imported.module):
            return
        for name in filter(_looks_like_a_module, imported.names):
            if self._names.may_define(imported.module, name, through_calls=from_outside):
                continue
            if self.is_left_out(f"{imported.module}.{name}"):
                yield f"{imported.module}.{name}"


def _looks_like_a_module(name: str) -> bool:
    """A class or a constant that is absent is a bug in the code, not a file that was left out."""
    return name != "*" and not name[0].isupper()
