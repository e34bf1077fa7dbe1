"""The `__version__` that a module states as plain text."""

import ast
import re
from functools import partial

from wheelaudit.source.import_statements import parse_import
from wheelaudit.source.reader import Code, Reader
from wheelaudit.source.tree import Tree

_BINDS_VERSION = re.compile(r"__version__(?<![\w.]__version__)\b")
_MOST_HOPS = 3
_UNKNOWN: tuple[str | None, str] = (None, "")


def stated_version(module: str, tree: Tree, reader: Reader) -> str | None:
    """Follows `from .version import __version__`. None if the code computes it, or sets it more than once."""
    for _ in range(_MOST_HOPS):
        if module not in tree.sources or module in tree.compiled:
            return None
        question = partial(_version_or_its_module, package=tree.package_of(module))
        version, module = reader.study(tree.sources[module], question, _UNKNOWN)
        if version is not None:
            return version
    return None


def _version_or_its_module(code: Code, package: str) -> tuple[str | None, str]:
    bindings = []
    for statement in code.outline.statements_with(_BINDS_VERSION):
        if statement.keyword == "from" or "__version__" in statement.text.rpartition("=")[0]:
            bindings.append(statement)
    if len(bindings) != 1 or bindings[0].parent is not None:
        return _UNKNOWN
    match code.outline.parse(bindings[0]):
        case ast.Assign(value=ast.Constant(value=str(text))) | ast.AnnAssign(value=ast.Constant(value=str(text))):
            return text, ""
        case ast.ImportFrom(names=names) if any(name.name == "__version__" and not name.asname for name in names):
            return None, next((found.module for found in parse_import(bindings[0].text, package)), "")
    return _UNKNOWN
