"""Whether a name can exist although no file provides it. Every doubt is settled in the package's favour."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from wheelaudit.model.binary import Binary
from wheelaudit.model.package import Package
from wheelaudit.model.skim import Skim
from wheelaudit.source.import_statements import Import, parse_import
from wheelaudit.source.reader import Code, Reader
from wheelaudit.source.skim import is_cython
from wheelaudit.source.tree import Tree, lineage

# Signs that a module binds names which only running it would show.
_COMPUTES_NAMES = (
    "globals()", "locals()", "vars()", "exec(", "__dict__", "__class__ =", "setattr(",
    "sys.modules[__name__]",
)  # fmt: skip
_EXTENDS_PATH = re.compile(r"__path__(?:\s*\+?=[^=]|\.(?:append|insert|extend)|\[[^]\n]{0,20}\]\s*=)")
_TAKES_OVER_GLOBALS = re.compile(rb"globals\(\)\.update\((?:vars\(|[\w.]+\.__dict__)")
_REGISTERS = re.compile(r"sys\.modules(?:\[(?!__name__\])([^\n=]{1,200})\]\s*=[^=]|\.(?:setdefault|update)\(([^\n,]*))")
_ADDS_A_FINDER = re.compile(r"meta_path\s*(?:\.(?:append|insert|extend)|\+?=[^=])")
_CALL = re.compile(r"(?!(?:logging|warnings|os|sys|atexit|ctypes|__all__)\.)[\w.]+\(")
_FREE_WORD = re.compile(r"(?<![\w.])([^\W\d]\w*)(?![\w.])")
_WORD = re.compile(r"\w+")
_LITERAL = re.compile(r'"\s*"')
_MOST_STAR_IMPORTS = 500


class Namespace(NamedTuple):
    """What a module's code may bind."""

    words: frozenset[str] = frozenset()
    # It binds names that only running it would show.
    is_open: bool = True
    # It calls a function on import, which may give it attributes.
    makes_calls: bool = False


class Registry(NamedTuple):
    """What one module does to the import system."""

    # The words in its strings, from which it may make the names of modules.
    words: frozenset[str] = frozenset()
    # It registers names that it computes, or a finder of its own.
    is_open: bool = False


class Names:
    def __init__(self, package: Package, tree: Tree, reader: Reader) -> None:
        self._package, self._tree, self._reader = package, tree, reader
        self._namespaces: dict[str, Namespace] = {}
        self._registries: dict[str, Registry] = {}
        self._texts: dict[str, bytes] = {}
        self._imports: dict[str, list[Import]] = {}
        self._names_in_extensions: dict[str, bytes] = {}
        self._star_sources: dict[str, list[str]] = {}
        self._path_extenders: dict[str, bool] = {}

    def may_define(self, module: str, name: str, *, through_calls: bool = False) -> bool:
        """Whether `from module import name` can find an attribute."""
        if _is_special(name) or self._tree.exists(f"{module}.{name}"):
            return True
        modules = self._with_star_imports(module)
        # Most names are settled without a close look.
        if any(self._seems_to_define(source, name) for source in modules):
            return True
        for source in modules:
            namespace = self._namespace(source)
            if namespace.is_open or name in namespace.words or (through_calls and namespace.makes_calls):
                return True
        return False

    def may_be_bound(self, module: str) -> bool:
        """Whether its package gives the name to something else, such as the library loaded by its path."""
        parent, _, name = module.rpartition(".")
        if parent not in self._tree.sources:
            return False
        namespace = self._namespace(parent)
        return namespace.is_open or name in namespace.words

    def may_be_made(self, module: str) -> bool:
        """Whether code of the package may provide the module at run time."""
        parent, _, name = module.rpartition(".")
        if any(self._extends_path(above) for above in lineage(parent)):
            return True
        for maker in self._makers:
            is_near = parent in (maker, self._tree.package_of(maker))
            if not is_near and name.encode() not in self._text(maker):
                continue
            registry = self._registry(maker)
            if name in registry.words or (is_near and registry.is_open):
                return True
        return False

    def may_be_made_by_an_extension(self, module: str) -> bool:
        top = module.partition(".")[0]
        # One library may hold several modules, and a finder to go with them.
        init_function = f"PyInit_{module.rpartition('.')[2]}"
        if any(extension.symbols.defines(init_function) for extension in self._extensions_below(top)):
            return True
        if top not in self._names_in_extensions:
            self._names_in_extensions[top] = b" ".join(self._dotted_names(top))
        return module.encode() in self._names_in_extensions[top]

    def _dotted_names(self, top: str) -> Iterator[bytes]:
        """Those that the extension modules of a top-level package hold as text."""
        pattern = re.compile(re.escape(top.encode()) + rb"\.[\w.]{1,300}")
        for binary in self._extensions_below(top):
            data = self._reader.binary_data(binary.path)
            # Cython also keeps the names of the modules that it imports.
            if not is_cython(data):
                yield from set(pattern.findall(data))

    def _extensions_below(self, top: str) -> Iterator[Binary]:
        for binary in self._package.libraries:
            if binary.is_extension and (self._package.site_path(binary.path) or "").startswith(f"{top}/"):
                yield binary

    @cached_property
    def _makers(self) -> list[str]:
        makers = []
        for module, path in self._tree.sources.items():
            if path in self._package.skims and self._package.skims[path].makes_modules:
                makers.append(module)
        return makers

    def _text(self, module: str) -> bytes:
        if module not in self._texts:
            self._texts[module] = self._reader.data(self._tree.sources.get(module, "")) or b""
        return self._texts[module]

    def _skimmed_imports(self, module: str) -> list[Import]:
        if module not in self._imports:
            skim = self._package.skims.get(self._tree.sources.get(module, ""), Skim())
            self._imports[module] = []
            for statement in skim.imports:
                self._imports[module] += parse_import(statement, self._tree.package_of(module))
        return self._imports[module]

    def _with_star_imports(self, module: str) -> list[str]:
        """The module, and all whose names it takes with `import *`."""
        if module in self._star_sources:
            return self._star_sources[module]
        modules = self._star_sources[module] = [module]
        for source in modules:
            for imported in self._skimmed_imports(source):
                if "*" in imported.names and imported.module not in modules and len(modules) < _MOST_STAR_IMPORTS:
                    modules.append(imported.module)
        return modules

    def _seems_to_define(self, module: str, name: str) -> bool:
        if self._tree.exists(f"{module}.{name}"):
            return True
        for imported in self._skimmed_imports(module):
            if name in imported.names and imported.module != module:
                return True
        text = self._text(module)
        return any(spelling.encode() in text for spelling in (f"\ndef {name}(", f"\nclass {name}", f"\n{name} = "))

    def _extends_path(self, package: str) -> bool:
        if package not in self._path_extenders:
            text = self._text(package)
            # Taking over the globals of a package that is chosen at run time takes its __path__ too.
            takes_over = b"import_module" in text and _TAKES_OVER_GLOBALS.search(text) is not None
            extends = takes_over or b"declare_namespace" in text
            if b"__path__" in text:
                extends = extends or self._reader.study(self._tree.sources[package], _assigns_path, True)
            self._path_extenders[package] = extends
        return self._path_extenders[package]

    def _namespace(self, module: str) -> Namespace:
        if module not in self._namespaces:
            self._namespaces[module] = self._read_namespace(module)
        return self._namespaces[module]

    def _read_namespace(self, module: str) -> Namespace:
        if module in self._tree.compiled or not self._tree.exists(module):
            return Namespace()
        if module not in self._tree.sources:
            return Namespace(is_open=not self._tree.is_folder(module))
        package = self._tree.package_of(module)
        path = self._tree.sources[module]
        return self._reader.study(path, lambda code: _namespace_of(code, module, package), Namespace())

    def _registry(self, module: str) -> Registry:
        if module not in self._registries:
            self._registries[module] = self._reader.study(self._tree.sources[module], _registry_of, Registry())
        return self._registries[module]


def _is_special(name: str) -> bool:
    """One that Python gives every module."""
    return name in ("__name__", "__doc__", "__file__", "__path__", "__package__", "__spec__", "__loader__")


def _assigns_path(code: Code) -> bool:
    return _EXTENDS_PATH.search(code.outline.code) is not None


def _namespace_of(code: Code, module: str, package: str) -> Namespace:
    text = f"\n{code.outline.code}"
    if any(sign in text for sign in _COMPUTES_NAMES):
        return Namespace(is_open=True)
    words: set[str] = set()
    makes_calls = False
    for statement in code.outline.statements:
        if statement.keyword == "from":
            for imported in parse_import(statement.text, package):
                if imported.module != module:
                    words.update(imported.names)
            words.update(re.findall(r"\bas\s+(\w+)", statement.text))
        elif statement.keyword == "import":
            words.update(_WORD.findall(statement.text))
        elif statement.keyword == "global" or statement.definition is None:
            words.update(_bound_words(statement.text, statement.keyword))
            makes_calls = makes_calls or _CALL.match(statement.text) is not None
    return Namespace(frozenset(words), is_open="__getattr__" in words, makes_calls=makes_calls)


def _bound_words(text: str, keyword: str) -> list[str]:
    if keyword in ("def", "class"):
        return _FREE_WORD.findall(text.partition("(")[0])
    if keyword in ("global", "for", "with", "except", "case", "type"):
        return _FREE_WORD.findall(text)
    return _FREE_WORD.findall(text.rpartition("=")[0])


def _registry_of(code: Code) -> Registry:
    text = code.outline.code
    keys = [match[1] or match[2] for match in _REGISTERS.finditer(text)]
    adds_a_finder = _ADDS_A_FINDER.search(text) is not None
    if not keys and not adds_a_finder:
        return Registry()
    words = set()
    for string in _LITERAL.finditer(text):
        words.update(_WORD.findall(code.outline.original, string.start(), string.end()))
    computes_names = any(not _LITERAL.fullmatch(key.strip().removeprefix("__name__ + ")) for key in keys)
    return Registry(frozenset(words), is_open=adds_a_finder or computes_names)
