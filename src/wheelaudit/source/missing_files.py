"""Files that the package's code names beside itself, and that were left out."""

import ast
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from wheelaudit.model.package import Package, is_library_name
from wheelaudit.source.guards import Runs
from wheelaudit.source.imports import ImportGraph
from wheelaudit.source.outline import Statement
from wheelaudit.source.paths import SITE, Paths
from wheelaudit.source.reader import Code, Reader
from wheelaudit.source.tree import Tree, lineage

_STARTS_A_PATH = ("__file__", "__path__", "files(", "get_data(", "resources.", "resource_")
# Code that looks whether the file is there, makes it, or only uses its name.
_DOES_NOT_NEED_IT = re.compile(
    r"exists|is_?file|is_?dir|access\(|mkdir|makedirs|write|save|dump|touch|unlink|remove|rmtree|retrieve|download"
    r"""|\bout|_out|["'/]build["'/]|cache|sys\.path|startswith|["'][wax][bt+]?["']""",
    re.IGNORECASE,
)
_READS = re.compile(r"open\(|read|load|glob\(|listdir|iterdir|scandir")
# Functions such as get_include() return these for a compiler to read.
_FOLDERS_FOR_COMPILERS = ("include", "csrc", "cmake")
_PLAIN_PATH = re.compile(r"[\w./+@ -]+")
_LONGEST_PATH = 1000
_LONGEST_STATEMENT = 3000
_MOST_PARSED = 300
_MOST_USES = 1000
_LIBRARY_SUFFIXES = {"linux": ".so", "darwin": ".dylib", "win32": ".dll"}


class MissingFile(NamedTuple):
    name: str
    # The file that names it.
    path: str
    line: int | None = None


class _Mention(NamedTuple):
    # Below site-packages.
    target: str
    statement: Statement
    variable: str | None


def find_missing_files(
    package: Package, tree: Tree, reader: Reader, graph: ImportGraph, platform: str | None
) -> Iterator[MissingFile]:
    for module, path in tree.sources.items():
        if path in package.skims and package.skims[path].names_files and not tree.is_for_developers(module):
            search = _Search(tree, graph, module, package.site_path(path) or path, platform)
            found: list[MissingFile] = reader.study(path, search.missing_in, [])
            for missing in found:
                yield missing._replace(path=path)


class _Search:
    def __init__(self, tree: Tree, graph: ImportGraph, module: str, file: str, platform: str | None) -> None:
        self._tree, self._graph, self._module, self._platform = tree, graph, module, platform
        self._variables: dict[str, str] = {}
        self._paths = Paths(file, tree.package_of(module), self._variables)

    def missing_in(self, code: Code) -> list[MissingFile]:
        mentions = list(islice(self._mentions(code), _MOST_USES))
        excused = set()
        absent = [mention for mention in mentions if self._is_absent(mention.target)]
        for mention in absent:
            if _is_optional(mention, code, is_imported=self._is_imported(mention.variable)):
                excused.add(mention.target)
        missing: dict[str, MissingFile] = {}
        for mention in absent:
            if excused.isdisjoint(_folders_and_self(mention.target)):
                line = code.outline.line_of(mention.statement.start)
                missing.setdefault(mention.target, MissingFile(mention.target, "", line))
        return list(missing.values())

    def _mentions(self, code: Code) -> Iterator[_Mention]:
        for statement in islice(self._statements_with_paths(code), _MOST_PARSED):
            node = code.outline.parse(statement)
            if node is not None:
                yield from self._mentions_in(node, statement)

    def _statements_with_paths(self, code: Code) -> Iterator[Statement]:
        """In order, and lazily, since each may set a variable that a later one uses."""
        outline = code.outline
        position = 0
        next_uses: dict[str, int] = {}
        for _ in range(_MOST_USES):
            for name in (*_STARTS_A_PATH, *self._variables):
                if next_uses.get(name, -1) < position:
                    next_uses[name] = _find_word(outline.original, name, position)
            nearest = min(next_uses.values())
            if nearest >= len(outline.original) or not outline.statements:
                return
            statement = outline.statement_at(nearest)
            end = statement.start + len(statement.text)
            if statement.start <= nearest < end and len(statement.text) <= _LONGEST_STATEMENT:
                yield statement
            position = max(end, nearest + 1)
            next_uses = {name: offset for name, offset in next_uses.items() if offset >= position}

    def _mentions_in(self, node: ast.stmt, statement: Statement) -> Iterator[_Mention]:
        variable = _assigned_name(node)
        try:
            values = list(self._outermost_paths(node))
            assigned = (
                self._paths.value(node.value) if isinstance(node, ast.Assign | ast.AnnAssign) and node.value else None
            )
        except RecursionError:
            return
        if variable is not None:
            self._variables.pop(variable, None)
            if assigned and assigned.startswith(SITE) and len(assigned) < _LONGEST_PATH:
                self._variables[variable] = assigned
        for value in values:
            target = posixpath.normpath(value)
            if target.startswith(f"{SITE}/") and len(target) < _LONGEST_PATH:
                yield _Mention(target.removeprefix(f"{SITE}/"), statement, variable)

    def _outermost_paths(self, node: ast.AST) -> Iterator[str]:
        value = self._paths.value(node) or self._paths.known_folder(node)
        if value is not None:
            yield value
        elif not _extends_a_name(node):
            for child in ast.iter_child_nodes(node):
                if not isinstance(getattr(child, "ctx", None), ast.Store):
                    yield from self._outermost_paths(child)

    def _is_imported(self, variable: str | None) -> bool:
        importers = self._graph.seeming_importers(f"{self._module}.{variable}")
        return not all(map(self._tree.is_for_developers, importers))

    def _is_absent(self, target: str) -> bool:
        tree = self._tree
        if target in tree.files or target in tree.folders or not _PLAIN_PATH.fullmatch(target):
            return False
        folders = list(_folders_and_self(posixpath.dirname(target)))
        is_beside_a_lone_module = not tree.packages and "." in target and not folders
        if not is_beside_a_lone_module and not any(folder.replace("/", ".") in tree.packages for folder in folders):
            return False
        if not tree.links.isdisjoint(folders) or any(
            tree.has_file(name) and name not in tree.packages for name in lineage(target.replace("/", "."))
        ):
            return False
        if tree.is_for_developers(target.replace("/", ".")):
            return False
        if is_library_name(target):
            return _LIBRARY_SUFFIXES[self._platform or "linux"] in target
        # The start of a name, which the code completes.
        return not tree.has_path_starting(target)


def _find_word(text: str, word: str, position: int) -> int:
    """Where it next stands, or the text's length."""
    pattern = re.escape(word)
    if word not in _STARTS_A_PATH:
        pattern += rf"(?!\w)(?<![\w.]{pattern})"
    match = re.compile(pattern).search(text, position)
    return match.start() if match else len(text)


def _folders_and_self(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _assigned_name(node: ast.stmt) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
        case ast.AugAssign(target=ast.Name(id=name)):
            return name
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self"), attr=name)]):
            return f"self.{name}"
    return None


def _extends_a_name(node: ast.AST) -> bool:
    """As `path + suffix` does, or only compares it, or gives a choice of places: a known part of it need not exist."""
    if isinstance(node, ast.BinOp):
        return not isinstance(node.op, ast.Div)
    return isinstance(node, ast.JoinedStr | ast.Set | ast.Compare | ast.IfExp | ast.BoolOp)


def _is_optional(mention: _Mention, code: Code, *, is_imported: bool) -> bool:
    if code.guards.runs(mention.statement) <= Runs.GUARDED:
        return True
    name = posixpath.basename(mention.target)
    is_folder = "." not in name
    written = code.outline.written(mention.statement)
    # A folder's name tells whether the code fills it. A file's, such as output_schema.json, does not.
    if _DOES_NOT_NEED_IT.search(written if is_folder else written.replace(name, "")):
        return True
    if mention.variable is None:
        return is_folder and not _READS.search(mention.statement.text) and name not in _FOLDERS_FOR_COMPILERS
    variable = re.escape(mention.variable)
    pattern = re.compile(rf"{variable}\b(?<![\w.]{variable})")
    uses = list(islice(code.outline.statements_with(pattern), _MOST_PARSED))
    is_unused = len(uses) == 1 and not is_imported
    if is_folder and is_unused and not _READS.search(mention.statement.text):
        return True
    for statement in uses:
        if _DOES_NOT_NEED_IT.search(code.outline.written(statement)[:_LONGEST_PATH].replace(name, "")):
            return True
        if any(header.keyword == "try" for header in statement.ancestors()):
            return True
    return False
