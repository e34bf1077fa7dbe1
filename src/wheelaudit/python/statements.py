"""Import statements, calls that import by a literal name, and the lists by which a package offers modules."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from wheelaudit.python.flow import Runs, Target, dotted, expressions, last_name
from wheelaudit.python.reader import Code, parse

# The skim starts a call of __import__ at the word.
_IMPORTING_CALLS = ("import_module", "__import__", "import__")
_LAZY_LOADERS = ("LazyModule", "_LazyModule", "attach")


class Import(NamedTuple):
    # Absolute.
    module: str
    # What follows `import` in a `from` statement.
    names: tuple[str, ...] = ()
    # No statement imports it: a top-level package offers it in `__all__`, or loads it on first use.
    is_offered: bool = False

    @property
    def dotted_names(self) -> list[str]:
        """The module, and each name that is taken from it."""
        return [self.module, *(f"{self.module}.{name}" for name in self.names)]


class PlacedImport(NamedTuple):
    imported: Import
    line: int
    runs: Runs
    # The functions and classes that hold it, as `Class.method`.
    definition: str = ""


def skimmed_statement(text: str) -> Code | None:
    """None for what only looks like an import, as words in a comment may."""
    code = parse("", text.encode(), Target())
    return code if isinstance(code, Code) else None


def imports_in(code: Code, package: str) -> Iterator[PlacedImport]:
    """`package` is where relative names start."""
    for statement, place in code.statements_with(b"import"):
        imports = []
        match statement:
            case ast.Import(names=names):
                imports = [Import(alias.name) for alias in names]
            case ast.ImportFrom(names=names):
                imports = [Import(source_of(statement, package), tuple(alias.name for alias in names))]
            case _:
                imports = [
                    Import(_imported_by(node, package)) for node, _, is_sure in expressions(statement) if is_sure
                ]
        for imported in imports:
            if imported.module:
                yield PlacedImport(imported, statement.lineno, place.runs_unless(ModuleNotFoundError), place.definition)


def bindings_of(statement: ast.stmt, package: str) -> Iterator[tuple[str, str]]:
    """Each variable that an import statement binds, with the dotted name that it stands for."""
    match statement:
        case ast.Import(names=names):
            for alias in names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
                if alias.name != top and not alias.asname:
                    yield "", alias.name
        case ast.ImportFrom(names=names) if source := source_of(statement, package):
            yield from ((alias.asname or alias.name, f"{source}.{alias.name}") for alias in names if alias.name != "*")


def source_of(statement: ast.ImportFrom, package: str) -> str:
    return _absolute("." * statement.level + (statement.module or ""), package)


def offers_in(code: Code, package: str) -> Iterator[PlacedImport]:
    """The names of `__all__`, and of a list that `__getattr__` imports from, which the code itself never spells."""
    lazy_lists = set(_lazy_lists(code, package))
    spelled: set[str] = set()
    for statement in code.tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=variable)], value=value)
                | ast.AugAssign(target=ast.Name(id=variable), value=value)
                | ast.AnnAssign(target=ast.Name(id=variable), value=ast.expr() as value)
            ) if variable in lazy_lists or variable == "__all__":
                texts = [str(item.value) for item in getattr(value, "elts", ()) if isinstance(item, ast.Constant)]
            case _:
                continue
        names = [text for text in texts if text.isidentifier() and not text.startswith("__")]
        spelled = spelled or {_spelling(node) for node in code.nodes()}
        unspelled = tuple(name for name in names if name not in spelled)
        # Among the package's own functions and classes, an absent name may be a stale one of those.
        runs = Runs.ON_CALL if len(unspelled) == len(names) and "*" not in spelled else Runs.ON_CHOICE
        yield PlacedImport(Import(package, unspelled, is_offered=True), statement.lineno, runs)
        for name in unspelled if variable in lazy_lists else ():
            yield PlacedImport(Import(f"{package}.{name}", is_offered=True), statement.lineno, Runs.ON_CALL)


def names_loaded_on_demand(code: Code) -> Iterator[str]:
    """Every string of a package that imports by name, since any of them may stand for a submodule."""
    called = {last_name(node.func) for node in code.nodes(b"import_", b"Lazy", b"attach") if isinstance(node, ast.Call)}
    # A __getattr__ that imports nothing by name only serves aliases or warnings.
    has_getattr = any(getattr(statement, "name", "") == "__getattr__" for statement in code.tree.body)
    if (has_getattr and called.intersection(_IMPORTING_CALLS)) or called.intersection(_LAZY_LOADERS):
        yield from (text.lstrip(".") for text in code.strings())


def _spelling(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return getattr(node, "name", None) or last_name(node)


def _lazy_lists(code: Code, package: str) -> Iterator[str]:
    """The LIST of `if name in LIST: import_module("." + name)` in the package's `__getattr__`."""
    for statement, place in code.statements_with(b"import_"):
        match statement:
            case ast.If(test=ast.Compare(left=ast.Name(id=name), ops=[ast.In()], comparators=[ast.Name(id=listed)])):
                calls = (node for inner in statement.body for node, _, _ in expressions(inner))
                wanted = f"{package}.{{{name}}}"
                if place.definition == "__getattr__" and any(_template(call, package) == wanted for call in calls):
                    yield listed


def _imported_by(node: ast.AST, package: str) -> str:
    name = _template(node, package)
    return name if all(part.isidentifier() for part in name.split(".")) else ""


def _template(call: ast.AST, package: str) -> str:
    """The absolute name that a call imports, with each variable in braces. Empty for any other node."""
    if not isinstance(call, ast.Call) or last_name(call.func) not in _IMPORTING_CALLS or not call.args:
        return ""
    anchors = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "package")]
    return _absolute(_text(call.args[0], package), _text(anchors[0], package) if anchors else package)


def _text(node: ast.expr, package: str) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id="__name__" | "__package__"):
            return package
        case ast.FormattedValue(value=inner):
            return _text(inner, package)
        case ast.JoinedStr(values=parts):
            return "".join(_text(part, package) for part in parts)
        case ast.BinOp(left=ast.Name() | ast.Constant() as left, op=ast.Add(), right=right):
            return _text(left, package) + _text(right, package)
        case ast.BinOp(left=ast.BinOp(left=ast.Name()) as left, op=ast.Add(), right=right):
            return _text(left, package) + _text(right, package)
    return f"{{{dotted(node)}}}"


def _absolute(name: str, package: str) -> str:
    """Empty for a relative name that leads above the top."""
    below = name.lstrip(".")
    dots = len(name) - len(below)
    if not dots:
        return name
    parts = package.split(".")
    if not package or dots > len(parts):
        return ""
    return ".".join([*parts[: len(parts) - dots + 1], below]).rstrip(".")
