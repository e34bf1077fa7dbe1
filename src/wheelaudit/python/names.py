"""Whether a name can exist although no file provides it. Every doubt is settled in the package's favour."""

import ast
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from wheelaudit.model.binary import Binary
from wheelaudit.model.package import Package
from wheelaudit.python.flow import Runs, dotted, expressions, last_name
from wheelaudit.python.imports import ImportGraph
from wheelaudit.python.reader import Code, Reader
from wheelaudit.python.skim import is_cython
from wheelaudit.python.statements import source_of
from wheelaudit.python.tree import Tree, lineage

# With these, a module binds names that only running it would show.
_COMPUTES_NAMES = {"globals", "locals", "vars", "exec", "setattr", "__dict__"}
_GIVEN_BY_PYTHON = {"__name__", "__doc__", "__file__", "__path__", "__package__", "__spec__", "__loader__"}
_STANDARD_CALLS = ("logging.", "warnings.", "os.", "sys.", "atexit.", "ctypes.", "__all__.")
_PLAINLY_BOUND = re.compile(rb"\n(?:def (\w+)\(|class (\w+)|(\w+) = )")


class _Namespace(NamedTuple):
    """What a module's code may bind."""

    names: frozenset[str] = frozenset()
    # It binds names that only running it would show.
    is_open: bool = True
    # It calls a function on import, which may give it attributes.
    makes_calls: bool = False


class _Registry(NamedTuple):
    """What one module does to the import system."""

    # The components of its dotted strings, from which it may make the names of modules.
    names: frozenset[str] = frozenset()
    # It registers names that it computes, or a finder of its own.
    is_open: bool = False


class Names:
    def __init__(self, package: Package, tree: Tree, reader: Reader, graph: ImportGraph) -> None:
        self._package, self._tree, self._reader, self._graph = package, tree, reader, graph
        self._namespace = cache(self._read_namespace)
        self._registry = cache(self._read_registry)
        self._plain_names = cache(self._skim_names)
        self._extends_path = cache(self._read_path_changes)
        self._names_in_extensions = cache(self._search_extensions)

    def may_define(self, module: str, name: str, *, through_calls: bool = False) -> bool:
        """Whether `from module import name` can find an attribute."""
        # Most names are settled without a close look.
        if name in _GIVEN_BY_PYTHON or self._tree.exists(f"{module}.{name}") or name in self._plain_names(module):
            return True
        namespace = self._namespace(module)
        return namespace.is_open or name in namespace.names or (through_calls and namespace.makes_calls)

    def may_be_bound(self, module: str) -> bool:
        """Whether its package gives the name to something else, such as the library loaded by its path."""
        parent, _, name = module.rpartition(".")
        return parent in self._tree.sources and (
            self._namespace(parent).is_open or name in self._namespace(parent).names
        )

    def may_be_made(self, module: str) -> bool:
        """Whether code of the package may provide the module at run time."""
        parent, _, name = module.rpartition(".")
        if any(map(self._extends_path, lineage(parent))):
            return True
        for maker, text in self._makers.items():
            is_near = parent in (maker, self._tree.package_of(maker))
            if is_near or name.encode() in text:
                registry = self._registry(maker)
                if name in registry.names or (is_near and registry.is_open):
                    return True
        return False

    def may_be_made_by_an_extension(self, module: str) -> bool:
        top = module.partition(".")[0]
        # One library may hold several modules, and a finder to go with them.
        init_function = f"PyInit_{module.rpartition('.')[2]}"
        if any(extension.symbols.defines(init_function) for extension in self._extensions_below(top)):
            return True
        return module in self._names_in_extensions(top)

    def _search_extensions(self, top: str) -> set[str]:
        """The dotted names that the extension modules of a top-level package hold as text."""
        pattern = re.compile(re.escape(top.encode()) + rb"\.[\w.]{1,300}")
        names: set[bytes] = set()
        for binary in self._extensions_below(top):
            data = self._reader.data(binary.path)
            # Cython also keeps the names of the modules that it imports.
            if not is_cython(data):
                names.update(pattern.findall(data))
        return {above for name in names for above in lineage(name.decode())}

    def _extensions_below(self, top: str) -> Iterator[Binary]:
        for binary in self._package.libraries:
            if binary.is_extension and (self._package.site_path(binary.path) or "").startswith(f"{top}/"):
                yield binary

    @cached_property
    def _makers(self) -> dict[str, bytes]:
        skims, sources = self._package.skims, self._tree.sources.items()
        return {name: self._reader.data(path) for name, path in sources if path in skims and skims[path].makes_modules}

    def _skim_names(self, module: str) -> set[str]:
        """Those that are bound at the very start of a line."""
        path = self._tree.sources.get(module, "")
        names = {b"".join(groups).decode() for groups in _PLAINLY_BOUND.findall(self._reader.data(path))}
        for imported in self._graph.parse_skimmed(module, self._package.skims[path].imports if names else ()):
            if imported.module != module:
                names.update(imported.names)
        return names

    def _read_namespace(self, module: str) -> _Namespace:
        """With all that it takes by `import *`."""
        names: set[str] = set()
        makes_calls = False
        sources, seen = [module], {module}
        for source in sources:
            # Below an extension module, a folder only holds the type stubs of its submodules.
            is_compiled = not self._tree.compiled.keys().isdisjoint(lineage(source))
            if source not in self._tree.sources and not is_compiled and self._tree.is_folder(source):
                continue
            code = None if source in self._tree.compiled else self._code(source)
            if code is None or _computes_names(code):
                return _Namespace()
            for statement, place in code.statements:
                if isinstance(statement, ast.ImportFrom):
                    origin = source_of(statement, self._tree.package_of(source))
                    if statement.names[0].name == "*" and origin not in seen:
                        seen.add(origin)
                        sources.append(origin)
                    names.update(
                        each.asname or each.name for each in statement.names if each.asname or origin != module
                    )
                elif isinstance(statement, ast.Global) or not place.definition:
                    names.update(_bound_by(statement))
                    makes_calls = makes_calls or _is_a_call(statement)
        return _Namespace(frozenset(names), "__getattr__" in names, makes_calls)

    def _read_path_changes(self, package: str) -> bool:
        text = self._reader.data(self._tree.sources.get(package, ""))
        if not any(lead in text for lead in (b"__path__", b"declare_namespace", b"globals().update")):
            return False
        code = self._code(package)
        return code is None or any(map(_changes_the_path, code.nodes(b"__path__", b"declare_namespace", b"globals")))

    def _read_registry(self, module: str) -> _Registry:
        code = self._code(module)
        if code is None:
            return _Registry(is_open=True)
        keys = [
            key
            for key in map(_registered_name, code.nodes(b"modules", b"meta_path"))
            if key and dotted(key) != "__name__"
        ]
        is_open = any(dotted(part) not in ("", "__name__") or isinstance(part, ast.Call) for part in _parts(keys))
        texts = code.strings() if is_open else (str(getattr(part, "value", "")) for part in _parts(keys))
        return _Registry(frozenset(name for text in texts for name in text.split(".")), is_open)

    def _code(self, module: str) -> Code | None:
        return self._reader.code(self._tree.sources[module]) if module in self._tree.sources else None


def _computes_names(code: Code) -> bool:
    for node in code.nodes(*map(str.encode, (*_COMPUTES_NAMES, "__class__", "modules"))):
        match node:
            case ast.Attribute(attr="__class__", ctx=ast.Store()):
                return True
            case ast.Subscript(value=ast.Attribute(attr="modules"), slice=ast.Name(id="__name__")):
                return True
            case ast.Name(id=name) | ast.Attribute(attr=name) if name in _COMPUTES_NAMES:
                return True
    return False


def how_surely_bound(code: Code) -> dict[str, Runs]:
    """For each name at the top level of a module. `*` stands for all that such an import brings."""
    bound: dict[str, Runs] = {}
    for statement, place in code.statements:
        for name in () if place.definition else _bound_by(statement):
            bound[name] = max(place.runs_unless(ImportError), bound.get(name, Runs.NEVER))
    return bound


def _bound_by(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.Global):
        yield from statement.names
    for node in (statement, *(node for node, _, _ in expressions(statement))):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.alias(asname=str(name)):
                yield name
            case _ if isinstance(given := getattr(node, "name", None), str):
                yield given.partition(".")[0]


def _is_a_call(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=function)):
            return not dotted(function).startswith(_STANDARD_CALLS)
    return False


def _changes_the_path(node: ast.AST) -> bool:
    match node:
        case ast.Name(id="__path__", ctx=ast.Store()) | ast.Attribute(attr="__path__", ctx=ast.Store()):
            return True
        case (
            ast.Subscript(value=owner, ctx=ast.Store())
            | ast.Attribute(value=owner, attr="append" | "insert" | "extend")
        ):
            return last_name(owner) == "__path__"
        # Taking over the globals of a package that is chosen at run time takes its __path__ too.
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="globals")), attr="update"), args=[taken]):
            return last_name(getattr(taken, "func", taken)) in ("vars", "__dict__")
    return last_name(node) == "declare_namespace"


def _registered_name(node: ast.AST) -> ast.expr | None:
    """The key that it sets in sys.modules. A finder may serve any name, and stands for itself."""
    match node:
        case ast.Subscript(value=owner, slice=key, ctx=ast.Store()) if dotted(owner) == "sys.modules":
            return key
        case ast.Call(func=function, args=[key, *_]) if dotted(function) in (
            "sys.modules.setdefault",
            "sys.modules.update",
        ):
            return key
        case ast.Attribute(value=owner, attr="append" | "insert" | "extend") if last_name(owner) == "meta_path":
            return owner
        case ast.Attribute(attr="meta_path", ctx=ast.Store()):
            return node
    return None


def _parts(keys: list[ast.expr]) -> Iterator[ast.AST]:
    return (part for key in keys for part in ast.walk(key))
