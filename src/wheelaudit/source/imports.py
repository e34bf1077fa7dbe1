"""Which of the package's modules import which, and what its users reach."""

import heapq
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from wheelaudit.model.package import Package
from wheelaudit.source.guards import Runs
from wheelaudit.source.import_statements import IMPORT_CALL, Import, parse_import
from wheelaudit.source.offers import Offer, names_loaded_on_demand, offers_in
from wheelaudit.source.reader import Code, Reader
from wheelaudit.source.tree import Tree, lineage

_IMPORT_WORD = re.compile("import")
# Whoever uses a class runs these. A large class that works may well have a dead method of another name.
_SURE_METHODS = re.compile(r"\.(?:__init__|__new__|__call__|forward)\Z")
_MOST_CALLERS = 50


class PlacedImport(NamedTuple):
    imported: Import
    line: int
    runs: Runs
    # The functions and classes that hold it, as `Class.method`.
    definition: str | None


class Route(NamedTuple):
    """How a module comes to be imported: from a top-level package or an entry point's module, to itself."""

    modules: tuple[str, ...]
    runs: Runs


class ImportGraph:
    """Built from the skim, which errs towards too many imports. Each one that matters is then confirmed."""

    def __init__(self, package: Package, tree: Tree, reader: Reader, roots: Iterable[str]) -> None:
        self._tree, self._reader = tree, reader
        self._roots: set[str] = set()
        for root in roots:
            self._roots.update(name for name in lineage(root) if name in tree.sources)
        self._confirmed: dict[str, list[PlacedImport]] = {}
        self._out_of_reach: set[str] = set()
        self._parsed: dict[tuple[str, str], list[Import]] = {}
        # For each module, what it seems to import from the package.
        self.skimmed: dict[str, list[Import]] = {}
        for module, path in tree.sources.items():
            if path in package.skims:
                self.skimmed[module] = list(self._own_imports(module, package.skims[path].imports))
        self._offers = {root: list(self._offered_imports(root)) for root in self._roots & tree.packages}
        for root, offers in self._offers.items():
            self.skimmed.setdefault(root, []).extend(placed.imported for placed in offers)

    def confirmed(self, module: str) -> list[PlacedImport]:
        """What the module really imports from the package, and when."""
        if module not in self._confirmed:
            path = self._tree.sources[module]
            placed: list[PlacedImport] = self._reader.study(path, partial(self._placed_imports, module), [])
            self._confirmed[module] = [*placed, *self._offers.get(module, ())]
        return self._confirmed[module]

    def may_reach(self, module: str) -> bool:
        """False is certain, and reads no file."""
        return module in self._distances

    def route_to(self, module: str) -> Route | None:
        """Searches back from the module, nearest to a root first, so that few files are read."""
        if not self.may_reach(module):
            return None
        pending = [(self._distances[module], Route((module,), Runs.ON_IMPORT))]
        seen = {module}
        while pending:
            _, route = heapq.heappop(pending)
            first = route.modules[0]
            if len(route.modules) > 1:
                runs = min(route.runs, self._link(first, route.modules[1]))
                if runs is Runs.GUARDED or first in seen:
                    continue
                seen.add(first)
                route = Route(route.modules, runs)
            if first in self._roots:
                return route
            for importer in self._importers[first] - seen - self._out_of_reach:
                if importer in self._distances:
                    heapq.heappush(pending, (self._distances[importer], Route((importer, *route.modules), route.runs)))
        self._out_of_reach |= seen
        return None

    def is_behind_a_guard(self, module: str) -> bool:
        """Whether the package imports it, and only under guards: itself, or a package that holds it."""
        for name in lineage(module):
            outside = [importer for importer in self._importers[name] if not f"{importer}.".startswith(f"{name}.")]
            importers = [importer for importer in sorted(outside) if self._names(importer, name)]
            if importers and all(self._link(importer, name) is Runs.GUARDED for importer in importers):
                return name not in self._roots
        return False

    def offers(self, module: str, definition: str) -> bool:
        """Whether a root holds this function or class of the module, or gives users a name for it or a caller."""
        if module in self._roots:
            return True
        definitions = [definition]
        for callee in definitions:
            if self._gives_a_name(module, _SURE_METHODS.sub("", callee)):
                return True
            if callee.startswith("_") and callee.isidentifier() and len(definitions) < _MOST_CALLERS:
                callers: list[str] = self._reader.study(self._tree.sources[module], partial(_callers, callee), [])
                definitions += [caller for caller in callers if caller not in definitions]
        return False

    def _gives_a_name(self, module: str, definition: str) -> bool:
        if "." in definition:
            return False
        parent, _, child = module.rpartition(".")
        is_public = not definition.startswith("_") and not self._tree.is_for_developers(module)
        for root in self._roots:
            for imported in self.skimmed.get(root, ()):
                if definition in imported.names and imported.module in lineage(module):
                    return True
                takes_all = imported.module == module and "*" in imported.names
                names_it = imported == Import(module) or (imported.module == parent and child in imported.names)
                if is_public and (takes_all or (names_it and root == parent and not child.startswith("_"))):
                    return True
        return False

    def seeming_importers(self, name: str) -> list[str]:
        """The modules that seem to import this module, or this attribute of one. It reads no file."""
        parent = name.rpartition(".")[0]
        imports = (*self._imports_of.get(name, ()), *self._imports_of.get(parent, ()))
        return [importer for importer, imported in imports if name in imported.dotted_names]

    def loaded_by(self, imported: Import) -> Iterator[str]:
        """The package's source modules that an import runs."""
        for name in lineage(imported.module):
            if name in self._tree.sources:
                yield name
        for name in imported.names:
            if f"{imported.module}.{name}" in self._tree.sources:
                yield f"{imported.module}.{name}"

    def _own_imports(self, module: str, statements: Iterable[str]) -> Iterator[Import]:
        package = self._tree.package_of(module)
        for statement in statements:
            # Most statements recur in many modules.
            is_relative = statement.startswith(("from .", "from.", "from\t", "from  ", "import_"))
            key = (statement, package if is_relative else "")
            if key not in self._parsed:
                self._parsed[key] = list(filter(self._is_own, parse_import(*key)))
            yield from self._parsed[key]

    def _is_own(self, imported: Import) -> bool:
        top = imported.module.partition(".")[0]
        return top in self._tree.folders or top in self._tree.sources

    def _placed_imports(self, module: str, code: Code) -> list[PlacedImport]:
        placed = []
        for statement in code.outline.statements_with(_IMPORT_WORD):
            if statement.keyword in ("import", "from"):
                texts = [statement.text]
            elif "import_module(" in statement.text or "__import__(" in statement.text:
                texts = [call[0] for call in IMPORT_CALL.finditer(code.outline.written(statement))]
            else:
                continue
            for imported in self._own_imports(module, texts):
                runs = code.guards.runs(statement)
                if runs is not Runs.NEVER:
                    placed.append(
                        PlacedImport(imported, code.outline.line_of(statement.start), runs, statement.definition)
                    )
        return placed

    def _offered_imports(self, root: str) -> Iterator[PlacedImport]:
        offers: list[Offer] = self._reader.study(self._tree.sources[root], partial(offers_in, package=root), [])
        for offer in offers:
            imports = [Import(root, offer.names, is_offered=True)]
            if offer.is_lazy:
                imports = [Import(f"{root}.{name}", is_offered=True) for name in offer.names]
            runs = Runs.ON_CALL if offer.lists_only_modules else Runs.ON_CHOICE
            for imported in imports:
                yield PlacedImport(imported, offer.line, runs, None)

    def _names(self, importer: str, module: str) -> bool:
        return any(module in self.loaded_by(placed.imported) for placed in self.confirmed(importer))

    def _link(self, importer: str, module: str) -> Runs:
        runs = Runs.GUARDED
        if module in self._named_in_strings.get(importer, ()):
            runs = Runs.ON_CALL
        for placed in self.confirmed(importer):
            if placed.runs > runs and module in self.loaded_by(placed.imported):
                runs = placed.runs
        return runs

    @cached_property
    def _named_in_strings(self) -> dict[str, set[str]]:
        """For each root that loads its submodules when they are first used, those that it names in strings."""
        offered = {}
        for root in sorted(self._roots & self._tree.packages):
            names: list[str] = self._reader.study(self._tree.sources[root], names_loaded_on_demand, [])
            offered[root] = {f"{root}.{name}" for name in names} & self._tree.sources.keys()
        return offered

    @cached_property
    def _imports_of(self) -> dict[str, list[tuple[str, Import]]]:
        imports_of = defaultdict(list)
        for importer, imports in self.skimmed.items():
            for imported in imports:
                imports_of[imported.module].append((importer, imported))
        return imports_of

    @cached_property
    def _edges(self) -> dict[str, set[str]]:
        edges = {}
        for module, imports in self.skimmed.items():
            edges[module] = set(self._named_in_strings.get(module, ()))
            for imported in imports:
                edges[module].update(self.loaded_by(imported))
            edges[module].discard(module)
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


def _callers(function: str, code: Code) -> list[str]:
    """The definitions of a module that call one of its functions whenever they run."""
    callers = []
    for statement in code.outline.statements_with(re.compile(rf"{function}\((?<![\w.]{function}\()")):
        if statement.keyword != "def" and statement.definition and code.guards.runs(statement) is Runs.ON_CALL:
            callers.append(statement.definition)
    return callers
