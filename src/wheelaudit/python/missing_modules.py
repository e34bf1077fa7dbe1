"""Imports of the package's own modules that no file satisfies."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelaudit.python.flow import Runs
from wheelaudit.python.imports import ImportGraph, Route
from wheelaudit.python.names import Names
from wheelaudit.python.statements import Import, PlacedImport
from wheelaudit.python.tree import Tree


class MissingImport(NamedTuple):
    # The outermost name that is absent.
    module: str
    importer: str
    placed: PlacedImport
    # How users reach the importing module, if they do.
    route: Route | None
    # Users reach it, and it runs with its module or in a function or class that the package offers.
    breaks_users: bool
    # A requirement may install it. Only an import can tell.
    in_doubt: bool


class ModuleFinder:
    """`requirements` are the normalised names of all projects that the package can require."""

    def __init__(self, tree: Tree, names: Names, requirements: set[str]) -> None:
        self._tree, self._names, self.requirements = tree, names, requirements
        self._guarded_somewhere: set[str] = set()
        self.is_left_out = cache(self._is_left_out)
        self._absent = cache(self._find_absent)

    def missing_imports(self, graph: ImportGraph) -> Iterator[MissingImport]:
        found: list[MissingImport] = []
        for importer, imports in graph.skimmed.items():
            if self._tree.is_product(importer) or graph.may_reach(importer):
                if any(self.absent(imported, importer) for imported in imports):
                    found += self._missing_in(importer, graph)
        for missing in found:
            # The package allows for its absence elsewhere, so it probably refuses the choice that leads here.
            is_a_choice = missing.route is not None and missing.route.runs is Runs.ON_CHOICE
            is_refused = is_a_choice and missing.module in self._guarded_somewhere
            yield missing._replace(breaks_users=missing.breaks_users and not is_refused)

    def absent(self, imported: Import, importer: str) -> list[str]:
        """The package's modules that an import needs and that were left out."""
        return self._absent(imported, imported.is_offered or importer != imported.module)

    def may_come_with_a_requirement(self, module: str) -> bool:
        """As PyQt5.sip does with PyQt5-sip, or a module in the namespace NAME with NAME-core."""
        family = canonicalize_name(module.partition(".")[0]) + "-"
        is_shared = not self._tree.is_in_a_package(module) and any(
            name.startswith(family) for name in self.requirements
        )
        return is_shared or canonicalize_name(module) in self.requirements

    def _missing_in(self, importer: str, graph: ImportGraph) -> Iterator[MissingImport]:
        found: dict[str, PlacedImport] = {}
        for placed in graph.confirmed(importer):
            for module in self.absent(placed.imported, importer):
                if placed.runs <= Runs.GUARDED:
                    self._guarded_somewhere.add(module)
                elif module not in found or placed.runs > found[module].runs:
                    found[module] = placed
        if not found:
            return
        route = graph.route_to(importer)
        if route is None and (not self._tree.is_product(importer) or graph.is_imported_only(importer, Runs.GUARDED)):
            return
        for module, placed in found.items():
            if route is not None and self._names.may_be_made_by_an_extension(module):
                continue
            is_live = placed.runs is Runs.ON_IMPORT
            if route is not None and placed.runs is Runs.ON_CALL:
                is_live = graph.offers(importer, placed.definition)
            breaks_users = route is not None and is_live
            yield MissingImport(module, importer, placed, route, breaks_users, self.may_come_with_a_requirement(module))

    def _is_left_out(self, module: str) -> bool:
        """For a name that the package has no file for, but whose parent it has."""
        is_in_own_folder = self._tree.owns_folder(module.rpartition(".")[0]) and not module.endswith(".__init__")
        return is_in_own_folder and not self._names.may_be_made(module)

    def _find_absent(self, imported: Import, from_outside: bool) -> list[str]:
        if absent := self._tree.first_absent(imported.module):
            return [absent] if self.is_left_out(absent) else []
        if not self._tree.owns_folder(imported.module):
            return []
        # By convention the name of a class or a constant is no module's. The import finds those that are absent.
        names = [name for name in imported.names if name != "*" and not name[0].isupper()]
        undefined = [
            name for name in names if not self._names.may_define(imported.module, name, through_calls=from_outside)
        ]
        return list(filter(self.is_left_out, (f"{imported.module}.{name}" for name in undefined)))
