"""The names that a top-level package offers without importing them: in `__all__`, or through `__getattr__`."""

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from wheelaudit.source.outline import Outline, Statement
from wheelaudit.source.reader import Code

_LAZY_LOADERS = ("LazyModule(", "lazy.attach(", "lazy_loader.attach(")
_QUOTED_NAME = re.compile(r"""["']\.?([A-Za-z_][\w.]{0,200})["']""")
_IMPORT_CALL = re.compile(r"import_module\(")
_MOST_LISTS = 20
_MEMBERSHIP_TEST = re.compile(r"(?:el)?if (?P<name>\w+) in (?P<list>\w+):")


class Offer(NamedTuple):
    # Only those that the package's code never spells: the others it binds or imports itself.
    names: tuple[str, ...]
    line: int
    # Otherwise the list also holds the package's own functions and classes, and a name may be a stale one of those.
    lists_only_modules: bool
    # Each name is imported as a submodule when it is first used.
    is_lazy: bool


def offers_in(code: Code, package: str) -> list[Offer]:
    offers = list(_listed_in("__all__", code.outline, is_lazy=False))
    for statement in islice(code.outline.statements_with(_IMPORT_CALL), _MOST_LISTS):
        if variable := _list_of_submodules(statement, code.outline, package):
            offers += _listed_in(variable, code.outline, is_lazy=True)
    return offers


def names_loaded_on_demand(code: Code) -> list[str]:
    """Every string of a package that imports by name, since any of them may stand for a submodule."""
    text = f"\n{code.outline.code}"
    # A __getattr__ that imports nothing by name only serves aliases or warnings.
    imports_by_name = "\ndef __getattr__(" in text and ("import_module(" in text or "__import__(" in text)
    if imports_by_name or any(loader in text for loader in _LAZY_LOADERS):
        return _QUOTED_NAME.findall(code.outline.original)
    return []


def _list_of_submodules(statement: Statement, outline: Outline, package: str) -> str | None:
    """The LIST of `if name in LIST: import_module("." + name)` in the package's `__getattr__`."""
    if statement.definition != "__getattr__" or statement.parent is None:
        return None
    test = _MEMBERSHIP_TEST.fullmatch(statement.parent.text)
    if test is None:
        return None
    # Without quotes, braces and plus signs, an f-string and a sum of strings are spelled alike.
    call = re.sub(r"""f?["']|[\s{}+]""", "", outline.written(statement))
    submodule = rf"import_module\((?:__name__|__package__|{re.escape(package)})?\.{test['name']}[,)]"
    return test["list"] if re.search(submodule, call) else None


def _listed_in(variable: str, outline: Outline, *, is_lazy: bool) -> Iterator[Offer]:
    """The strings of each unconditional `variable = [...]` or `variable += [...]`."""
    assignments = outline.statements_with(re.compile(rf"{variable}\b[^\n=]{{0,40}}="))
    for statement in islice(assignments, _MOST_LISTS):
        if statement.parent is not None or statement.keyword != variable:
            continue
        value = getattr(outline.parse(statement), "value", None)
        if not isinstance(value, ast.List | ast.Tuple | ast.Set):
            continue
        texts = [str(item.value) for item in value.elts if isinstance(item, ast.Constant)]
        names = [text for text in texts if text.isidentifier() and not text.startswith("__")]
        unspelled = tuple(name for name in names if name not in outline.words)
        lists_only_modules = is_lazy or (outline.words.isdisjoint(names) and "import *" not in outline.code)
        yield Offer(unspelled, outline.line_of(statement.start), lists_only_modules, is_lazy)
