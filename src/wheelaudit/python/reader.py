"""Syntax trees for the few files that the skim gives a reason to suspect."""

import ast
import sys
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wheelaudit.model.package import Package
from wheelaudit.python.flow import Place, Target, expressions, placed_statements

# A tree takes some fifty times the memory of its source. These bound that, and the time that a package can take.
_LARGEST_PARSED = 1 << 20
_MOST_PARSED = 64 << 20
_SURELY_SHALLOW = 1 << 15
# The filters of warnings are shared by all threads.
_PARSING = threading.Lock()


class Unread(NamedTuple):
    path: str
    reason: str
    # Where the parser stopped, for a syntax error.
    line: int | None = None


@dataclass(frozen=True)
class Code:
    data: bytes
    tree: ast.Module
    target: Target

    @cached_property
    def statements(self) -> list[tuple[ast.stmt, Place]]:
        return list(placed_statements(self.tree, self.target))

    def nodes(self) -> Iterator[ast.AST]:
        """All of each statement, without docstrings."""
        for statement, _ in self.statements:
            yield statement
            yield from (node for node, _, _ in expressions(statement))

    def strings(self) -> Iterator[str]:
        return (node.value for node in self.nodes() if isinstance(node, ast.Constant) and isinstance(node.value, str))


def parse(path: str, data: bytes, target: Target) -> Code | Unread:
    if len(data) > _LARGEST_PARSED:
        return Unread(path, "it is too large")
    try:
        with _PARSING, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if sys.version_info < (3, 11) and len(data) > _SURELY_SHALLOW:
                # Its `ast` overflows the stack on a very long expression, where its compiler raises.
                with suppress(SyntaxError):
                    compile(data, path, "exec", dont_inherit=True)
            return Code(data, ast.parse(data), target)
    except (SyntaxError, ValueError) as error:
        return Unread(path, getattr(error, "msg", str(error)), getattr(error, "lineno", None) or 1)
    except (RecursionError, MemoryError):
        return Unread(path, "it is nested too deeply")


class Reader:
    def __init__(self, package: Package, target: Target) -> None:
        self._package, self.target = package, target
        self._bytes_left = _MOST_PARSED
        self._recent: OrderedDict[str, Code] = OrderedDict()
        self._recent_bytes = 0
        # The files that needed a close look and did not get one.
        self.unread: dict[str, Unread] = {}

    def data(self, path: str) -> bytes:
        """Empty for a file that the skim did not get to."""
        read_again = self._package.second_looks.get(path)
        return (read_again and read_again()) or b""

    def code(self, path: str) -> Code | None:
        """None for a file that is then in `unread`."""
        if path not in self._recent and path not in self.unread:
            result = self._parse(path)
            if isinstance(result, Unread):
                self.unread[path] = result
            else:
                self._hold(path, result)
        return self._recent.get(path)

    def _parse(self, path: str) -> Code | Unread:
        if path not in self._package.skims:
            return Unread(path, "it is too large")
        if self._bytes_left <= 0:
            return Unread(path, "the package has too much Python")
        data = self.data(path)
        self._bytes_left -= len(data)
        return parse(path, data, self.target)

    def _hold(self, path: str, code: Code) -> None:
        self._recent[path] = code
        self._recent_bytes += len(code.data)
        while self._recent_bytes > _LARGEST_PARSED:
            self._recent_bytes -= len(self._recent.popitem(last=False)[1].data)
