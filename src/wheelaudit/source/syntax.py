"""Code that an older Python cannot compile, or fails on as soon as it is imported."""

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from wheelaudit.model.package import Package
from wheelaudit.source.guards import Runs
from wheelaudit.source.imports import ImportGraph, Route
from wheelaudit.source.outline import Outline, Statement
from wheelaudit.source.reader import Code, Reader
from wheelaudit.source.strings import Feature, Use
from wheelaudit.source.tree import Tree

_MATCH = Feature(10, "a match statement")
_UNION = Feature(10, "X | Y between types, evaluated on import")
_BUILTIN_GENERIC = Feature(9, "a subscripted built-in type such as list[int], evaluated on import")
_PARENTHESISED_WITH = Feature(9, "parentheses around the items of a with statement")
_PARAMETER_DEFAULT = Feature(13, "a default for a type parameter")
_TYPE_PARAMETERS = Feature(12, "type parameters")

_NOT_AFTER_A_KEYWORD = r"(?<!\bin\[)(?<!\bor\[)(?<!\band\[)(?<!\belse\[)(?<!return\[)(?<!yield\[)"

# Searched for in code whose strings and comments are blanked. Each starts with plain text, for speed.
_PATTERNS = (
    (Feature(14, "except without parentheses"), r"except +[\w.]+ *, *[\w.]+(?:Error|Exception|Exit|Interrupt)\b"),
    (_PARAMETER_DEFAULT, r"def(?<!\wdef) +\w+\[[^][=]{1,200}="),
    (_PARAMETER_DEFAULT, r"class(?<!\wclass) +\w+\[[^][=]{1,200}="),
    (_TYPE_PARAMETERS, r"def(?<!\wdef) +\w+\["),
    (_TYPE_PARAMETERS, r"class(?<!\wclass) +\w+\["),
    (Feature(12, "a type statement"), r"type(?<![\w.]type) +(?!(?:in|is|and|or|if|else|for|not)\b)\w+ *[=\[]"),
    (Feature(11, "except*"), r"except(?<!\wexcept) *\*"),
    (Feature(11, "* in a subscript"), rf"\[(?<=[\w\]]\[){_NOT_AFTER_A_KEYWORD}(?:[\w., ]{{1,100}}, *)?\*\w"),
    (Feature(11, "* in an annotation"), r"\*\w+ *: *\*\w"),
    (Feature(8, "an assignment expression (:=)"), r":="),
    (Feature(8, "positional-only parameters"), r"/\s{0,200}[,)]"),
    (Feature(7, "from __future__ import annotations"), r"from __future__ import[^\n]{0,200}\bannotations\b"),
)
_POSTPONES_ANNOTATIONS = re.compile(r"from\s+__future__\s+import\s+(?:\([^)]{0,400}|[^\n]{0,200})\bannotations\b")
_GENERIC_BUILTINS = ("list", "dict", "tuple", "set", "frozenset", "type")
_BUILTIN_TYPES = (*_GENERIC_BUILTINS, "int", "float", "complex", "str", "bytes", "bytearray", "bool", "object")
_MAY_HOLD_A_NEW_TYPE = re.compile(r"\||\[(?:(?<=list\[)|(?<=dict\[)|(?<=tuple\[)|(?<=set\[)|(?<=type\[))")
_CASE = re.compile(r"case(?<=\scase)\b")
_WITH_A_PARENTHESIS = re.compile(r"with *\(")
_MOST_PARSED = 300


class NewSyntax(NamedTuple):
    """The newest thing that one file uses."""

    feature: Feature
    path: str
    line: int
    route: Route | None


def find_new_syntax(
    package: Package, tree: Tree, reader: Reader, graph: ImportGraph, oldest: int
) -> Iterator[NewSyntax]:
    for module, path in tree.sources.items():
        if path not in package.skims or package.skims[path].may_need_python <= oldest:
            continue
        if tree.is_for_developers(module) and not graph.may_reach(module):
            continue
        found = reader.study(path, lambda code: _newest(code, oldest), None)
        if found is None:
            continue
        route = graph.route_to(module)
        if route is None and (tree.is_for_developers(module) or graph.is_behind_a_guard(module)):
            continue
        yield found._replace(path=path, route=route)


def _newest(code: Code, oldest: int) -> NewSyntax | None:
    uses = [use for use in _uses(code, oldest) if use.feature.minor > oldest]
    if not uses:
        return None
    newest = max(uses, key=lambda use: use.feature.minor)
    return NewSyntax(newest.feature, "", code.outline.line_of(newest.offset), None)


def _uses(code: Code, oldest: int) -> Iterator[Use]:
    outline = code.outline
    yield from outline.string_features
    for feature, pattern in _PATTERNS:
        if feature.minor > oldest and (match := re.search(pattern, outline.code)):
            yield Use(feature, match.end() - 1)
    if oldest < _MATCH.minor:
        yield from _match_statements(outline)
        yield from _new_types(code)
    if oldest < _PARENTHESISED_WITH.minor:
        yield from _parenthesised_withs(outline)


def _match_statements(outline: Outline) -> Iterator[Use]:
    for statement in outline.statements_with(_CASE):
        parent = statement.parent
        if statement.keyword == "case" and parent is not None and parent.keyword == "match":
            yield Use(_MATCH, parent.start)


def _parenthesised_withs(outline: Outline) -> Iterator[Use]:
    for statement in outline.statements_with(_WITH_A_PARENTHESIS):
        if statement.keyword == "with" and _names_inside_parentheses(statement.text):
            yield Use(_PARENTHESISED_WITH, statement.start)


def _names_inside_parentheses(header: str) -> bool:
    """As in `with (a as b):`."""
    before, found, _ = header.partition(" as ")
    return bool(found) and before.count("(") > before.count(")")


def _new_types(code: Code) -> Iterator[Use]:
    outline = code.outline
    evaluates_annotations = not _POSTPONES_ANNOTATIONS.search(outline.code)
    statements = list(islice(_statements_with_types(code, evaluates_annotations), _MOST_PARSED))
    if not statements:
        return
    rebound = {name for name in _GENERIC_BUILTINS if _is_rebound(name, outline.code)}
    for statement in statements:
        node = outline.parse(statement)
        annotations = _annotations(node) if evaluates_annotations else []
        if any(map(_is_a_union, annotations)):
            yield Use(_UNION, statement.start)
            return
        for expression in (*annotations, *_values(node)):
            feature = _new_type_in(expression, rebound)
            if feature is not None:
                yield Use(feature, statement.start)
            if feature is _UNION:
                return


def _is_rebound(name: str, code: str) -> bool:
    spellings = (f" as {name}\n", f"import {name}\n", f"class {name}(", f"\n{name} = ", f"\n    {name} = ")
    return any(spelling in code for spelling in spellings)


def _statements_with_types(code: Code, evaluates_annotations: bool) -> Iterator[Statement]:
    for statement in code.outline.statements_with(_MAY_HOLD_A_NEW_TYPE):
        if statement.function is not None or (statement.keyword == "def" and not evaluates_annotations):
            continue
        if code.guards.runs(statement) is Runs.ON_IMPORT:
            yield statement


def _annotations(node: ast.stmt | None) -> list[ast.expr]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            annotations = [child.annotation for child in ast.walk(node.args) if isinstance(child, ast.arg)]
            return list(filter(None, [*annotations, node.returns]))
        case ast.AnnAssign():
            return [node.annotation]
    return []


def _values(node: ast.stmt | None) -> list[ast.expr]:
    """The expressions of a statement, annotations apart, that may be types."""
    match node:
        case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
            return [value]
        case ast.ClassDef():
            return node.bases
    return []


def _is_a_union(annotation: ast.expr) -> bool:
    """A whole annotation is a type, whatever its operands are."""
    return isinstance(annotation, ast.BinOp) and isinstance(annotation.op, ast.BitOr)


def _new_type_in(expression: ast.expr, rebound: set[str]) -> Feature | None:
    found = None
    pending: list[ast.AST] = [expression]
    while pending:
        node = pending.pop()
        match node:
            case ast.Lambda() | ast.IfExp() | ast.BoolOp() | ast.GeneratorExp():
                # Its parts may never be evaluated.
                continue
            case ast.BinOp(op=ast.BitOr()) if _is_plain_type(node.left) or _is_plain_type(node.right):
                return _UNION
            case ast.Subscript(value=ast.Name(id=name)) if name in _GENERIC_BUILTINS and name not in rebound:
                found = _BUILTIN_GENERIC
        pending += ast.iter_child_nodes(node)
    return found


def _is_plain_type(node: ast.expr) -> bool:
    """None or a built-in type, which had no `|` before Python 3.10."""
    match node:
        case ast.Constant(value=None):
            return True
        case ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name)):
            return name in _BUILTIN_TYPES
    return False
