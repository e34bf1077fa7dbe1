"""Which of the package's modules import which, and what its users reach."""

import ast
import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from wheelaudit.model.package import Package
from wheelaudit.python.flow import Runs, expressions
from wheelaudit.python.reader import Reader
from wheelaudit.python.statements import (
    Import,
    PlacedImport,
    imports_in,
    names_loaded_on_demand,
    offers_in,
    skimmed_statement,
)
from wheelaudit.python.tree import Tree, lineage

# Whoever uses a class runs these. A large class that works may well have a dead method of another name.
_SURE_METHODS = ("__init__", "__new__", "__call__", "forward")
_PUNCTUATION = str.maketrans(".,\\", "   ")


class Route(NamedTuple):
    """How a module comes to be imported, from a top-level package or an entry point's module."""

    root: str
    # The module that imports it. None for a root.
    importer: str | None
    runs: Runs


class ImportGraph:
    """Built from the skim, which errs towards too many imports. Each one that matters is then confirmed."""

    def __init__(self, package: Package, tree: Tree, reader: Reader, roots: Iterable[str]) -> None:
        self._tree, self._reader = tree, reader
        self._roots = {name for root in roots for name in lineage(root) if name in tree.sources}
        self._routes: dict[str, Route | None] = {root: Route(root, None, Runs.ON_IMPORT) for root in self._roots}
        self._confirmed: dict[str, list[PlacedImport]] = {}
        self._links: dict[str, dict[str, Runs]] = {}
        self._callers: dict[str, dict[str, set[str]]] = {}
        self._parsed: dict[tuple[str, str], list[Import]] = {}
        # For each module, what it seems to import from the package.
        self.skimmed: dict[str, list[Import]] = {}
        for module, path in tree.sources.items():
            if module in self._roots:
                self.skimmed[module] = [placed.imported for placed in self.confirmed(module)]
            elif skim := package.skims.get(path):
                texts = filter(self._may_be_own, skim.imports + skim.inner_imports)
                self.skimmed[module] = list(filter(self._is_own, self.parse_skimmed(module, texts)))

    def parse_skimmed(self, module: str, statements: Iterable[str]) -> Iterator[Import]:
        for text in statements:
            # Most statements recur in many modules.
            key = (text, self._tree.package_of(module) if _may_be_relative(text) else "")
            if key not in self._parsed:
                code = skimmed_statement(text)
                self._parsed[key] = [placed.imported for placed in imports_in(code, key[1])] if code else []
            yield from self._parsed[key]

    def confirmed(self, module: str) -> list[PlacedImport]:
        """What the module really imports from the package, and when."""
        if module not in self._confirmed:
            code = self._reader.code(self._tree.sources[module])
            placed = list(imports_in(code, self._tree.package_of(module))) if code else []
            if code and module in self._roots and module in self._tree.packages:
                placed += offers_in(code, module)
            self._confirmed[module] = [each for each in placed if each.runs and self._is_own(each.imported)]
        return self._confirmed[module]

    def may_reach(self, module: str) -> bool:
        """False is certain, and reads no file."""
        return module in self._distances

    def route_to(self, module: str) -> Route | None:
        """Searches back from the module, nearest to a root first, so that few files are read."""
        if not self.may_reach(module):
            return None
        # For each module on the way: the one that it imports.
        leads_to: dict[str, str] = {}
        pending = [(0, module, "")]
        while pending and module not in self._routes:
            _, importer, imported = heapq.heappop(pending)
            if importer in leads_to or (imported and self._link(importer, imported) <= Runs.GUARDED):
                continue
            leads_to[importer] = imported
            if importer not in self._routes:
                for earlier in self._importers[importer]:
                    if earlier in self._distances:
                        heapq.heappush(pending, (self._distances[earlier], earlier, importer))
            while (route := self._routes.get(importer)) and (imported := leads_to[importer]):
                self._routes[imported] = Route(route.root, importer, min(route.runs, self._link(importer, imported)))
                importer = imported
        if module not in self._routes:
            self._routes.update(dict.fromkeys(leads_to.keys() - self._routes.keys()))
        return self._routes[module]

    def is_imported_only(self, module: str, at_most: Runs) -> bool:
        """Whether the package imports it, and never more surely than that: itself, or a package that holds it."""
        for name in lineage(module):
            outside = [importer for importer in self._importers[name] if not f"{importer}.".startswith(f"{name}.")]
            links = (self._link(importer, name) for importer in sorted(outside))
            first = next(filter(None, links), None)
            if first and first <= at_most and all(link <= at_most for link in links):
                return name not in self._roots
        return False

    def importing(self, module: str) -> Iterator[tuple[str, PlacedImport]]:
        """Each statement that imports the module, after the module that holds it."""
        for importer in sorted(self._importers[module]):
            for placed in self.confirmed(importer):
                if module in self._loaded_by(placed.imported):
                    yield importer, placed

    def offers(self, module: str, definition: str, *, is_public: bool = False) -> bool:
        """Whether a root holds this function or class of the module, or gives users a name for it or a caller.

        `is_public` says that users import the module itself.
        """
        if module in self._roots:
            return True
        is_public = is_public or module in self.offered_whole
        definitions, seen = [definition], {definition}
        for callee in definitions:
            owner, _, method = callee.rpartition(".")
            name = owner if method in _SURE_METHODS else callee
            if not self._offered_names[name].isdisjoint(lineage(module)):
                return True
            if is_public and name.isidentifier() and not name.startswith("_"):
                return True
            if callee.startswith("_"):
                callers = self._sure_callers(module)[callee] - seen
                definitions += callers
                seen |= callers
        return False

    def seeming_importers(self, name: str) -> list[str]:
        """The modules that seem to import this module, or this attribute of one. It reads no file."""
        return self._takers.get(name, [])

    @cached_property
    def _offered_names(self) -> dict[str, set[str]]:
        """The names that the roots import, each with the modules that it is taken from."""
        sources = defaultdict(set)
        for root in self._roots:
            for imported in self.skimmed[root]:
                for name in imported.names:
                    sources[name].add(imported.module)
        return sources

    @cached_property
    def offered_whole(self) -> set[str]:
        """The modules of which a root takes every name, and the public ones directly below it that it imports."""
        modules = set()
        for root in self._roots:
            for imported in self.skimmed[root]:
                if "*" in imported.names:
                    modules.add(imported.module)
                for name in imported.dotted_names[bool(imported.names) :]:
                    parent, _, child = name.rpartition(".")
                    if parent == root and not child.startswith("_"):
                        modules.add(name)
        return set(filter(self._tree.is_product, modules))

    def _sure_callers(self, module: str) -> dict[str, set[str]]:
        """For each function of the module, the definitions that call it whenever they run."""
        if module not in self._callers:
            callers = self._callers[module] = defaultdict(set)
            code = self._reader.code(self._tree.sources[module])
            for statement, place in code.statements if code else ():
                for node, _, is_sure in (
                    expressions(statement) if place.runs_unless(ImportError) is Runs.ON_CALL else ()
                ):
                    if is_sure and isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                        callers[node.func.id].add(place.definition)
        return self._callers[module]

    def _loaded_by(self, imported: Import) -> Iterator[str]:
        """The package's modules that an import runs."""
        return filter(self._tree.has_file, (*lineage(imported.module), *imported.dotted_names[1:]))

    def _may_be_own(self, statement: str) -> bool:
        return _may_be_relative(statement) or not self._tops.isdisjoint(statement.translate(_PUNCTUATION).split())

    def _is_own(self, imported: Import) -> bool:
        return imported.module.partition(".")[0] in self._tops

    @cached_property
    def _tops(self) -> set[str]:
        return {name for name in (*self._tree.folders, *self._tree.sources) if name.isidentifier()}

    def _link(self, importer: str, module: str) -> Runs:
        if importer not in self._links:
            links = self._links[importer] = dict.fromkeys(self._named_in_strings.get(importer, ()), Runs.ON_CALL)
            for placed in self.confirmed(importer):
                for name in self._loaded_by(placed.imported):
                    links[name] = max(placed.runs, links.get(name, Runs.NEVER))
        return self._links[importer].get(module, Runs.NEVER)

    @cached_property
    def _named_in_strings(self) -> dict[str, set[str]]:
        """For each root that loads its submodules when they are first used, those that it names in strings."""
        offered = {}
        for root in sorted(self._roots & self._tree.packages):
            if code := self._reader.code(self._tree.sources[root]):
                offered[root] = {f"{root}.{name}" for name in names_loaded_on_demand(code)} & self._tree.sources.keys()
        return offered

    @cached_property
    def _takers(self) -> dict[str, list[str]]:
        takers = defaultdict(list)
        for importer, imports in self.skimmed.items():
            for name in {name for imported in imports for name in imported.dotted_names}:
                takers[name].append(importer)
        return takers

    @cached_property
    def _edges(self) -> dict[str, set[str]]:
        edges = {}
        for module, imports in self.skimmed.items():
            edges[module] = set(self._named_in_strings.get(module, ())).union(*map(self._loaded_by, imports)) - {module}
        return edges

    @cached_property
    def _importers(self) -> dict[str, set[str]]:
        importers: dict[str, set[str]] = defaultdict(set)
        for importer, modules in self._edges.items():
            for module in modules:
                importers[module].add(importer)
        return importers

    @cached_property
    def _distances(self) -> dict[str, int]:
        distances = dict.fromkeys(self._roots, 0)
        pending = deque(self._roots)
        while pending:
            importer = pending.popleft()
            for module in self._edges.get(importer, ()):
                if module not in distances:
                    distances[module] = distances[importer] + 1
                    pending.append(module)
        return distances


def _may_be_relative(statement: str) -> bool:
    return statement.startswith("import_") or statement.removeprefix("from").lstrip().startswith(".")
