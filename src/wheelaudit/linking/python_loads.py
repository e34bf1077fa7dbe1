"""Which libraries the package's Python loads by hand, as far as its text tells."""

import re
from collections.abc import Iterator
from functools import cached_property

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.model.package import Package

# A word that ends as a file name, a string or a pattern does, perhaps where a number is filled in.
_LIBRARY_WORD = re.compile(r"""(?<![\w+-])[\w+-]+(?=\.(?:so|dylib|dll)|["'{*])""", re.ASCII)
_TOP_LEVEL_STATEMENT = re.compile(r"^(?=[A-Za-z_])", re.MULTILINE)
_DEFINITION = re.compile(r"(?:async +)?(?:def|class) +(\w+)")
_CALL = re.compile(r"(?<!\w)(\w+)\(")


class PythonLoads:
    def __init__(self, package: Package) -> None:
        self._package = package

    @property
    def exist(self) -> bool:
        return bool(self._package.loader_code)

    def names(self, file_name: str) -> bool:
        """Whether the loading code spells this library's name."""
        return _unnumbered_stem(file_name) in self._words

    def names_on_import(self, file_name: str) -> bool:
        """The same, in code that runs on import: not only in a function that waits to be called."""
        return _unnumbered_stem(file_name) in self._words_on_import

    @cached_property
    def _words(self) -> set[str]:
        return _library_words(self._package.loader_code)

    @cached_property
    def _words_on_import(self) -> set[str]:
        return _library_words("\n".join(_run_on_import(self._package.loader_code)))


def _unnumbered_stem(file_name: str) -> str:
    return parse_library_name(file_name).stem.partition(".")[0].rstrip("0123456789")


def _library_words(code: str) -> set[str]:
    words = {word.rstrip("0123456789") for word in _LIBRARY_WORD.findall(code)}
    words |= {word.removeprefix("lib") for word in words}
    return words - {""}


def _run_on_import(code: str) -> Iterator[str]:
    """The top-level statements, and the definitions that they call, directly or not."""
    definitions: dict[str, list[str]] = {}
    pending = []
    for statement in _TOP_LEVEL_STATEMENT.split(code):
        if definition := _DEFINITION.match(statement):
            definitions.setdefault(definition[1], []).append(statement)
        else:
            pending.append(statement)
    while pending:
        statement = pending.pop()
        yield statement
        for called in _CALL.findall(statement):
            pending += definitions.pop(called, [])
