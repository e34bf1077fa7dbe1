"""A file of Python as nested statements, found from its brackets and indentation.

This is many times quicker than a full parse, and gives the same result whichever Python runs it.
"""

import ast
import bisect
import re
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from wheelaudit.source.strings import FREE_FIELD, NotPython, blank

_KEYWORD = re.compile(r"(?:async\s+)?(\w*)")
_DEFINITION = re.compile(r"(?:async\s+)?(?:def|class)\s+(\w+)")
_BLOCK_KEYWORDS = {"if", "elif", "else", "try", "except", "finally", "for", "while", "with", "def", "class"}
_SEPARATOR = re.compile(r"[][(){};]|:(?!=)")
_PARENTHESES = str.maketrans("[]{}", "()()")
# Python's own limit.
_DEEPEST_BLOCK = 100
# This bounds the depth of a parsed tree too.
_LONGEST_PARSED = 8000
# The oldest Python that runs wheelaudit.
_GRAMMAR = (3, 10)
# The filters of warnings are shared by all threads.
_PARSING = threading.Lock()


@dataclass(eq=False, slots=True)
class Statement:
    """A simple statement, or the header of a block up to its colon."""

    start: int
    # With its strings and comments blanked.
    text: str
    indent: int
    parent: "Statement | None" = None
    # Its neighbours in the same block.
    previous: "Statement | None" = None
    next: "Statement | None" = None

    @property
    def keyword(self) -> str:
        """Its first word, after any `async`."""
        return _keyword(self.text)

    def ancestors(self) -> Iterator["Statement"]:
        parent = self.parent
        while parent is not None:
            yield parent
            parent = parent.parent

    @property
    def function(self) -> "Statement | None":
        """The innermost function that holds it."""
        header = self.parent
        while header is not None and header.keyword != "def":
            header = header.parent
        return header

    @property
    def definition(self) -> str | None:
        """The functions and classes that hold it, as `Class.method`."""
        names = []
        for header in self.ancestors():
            if match := _DEFINITION.match(header.text):
                names.append(match[1])
        return ".".join(reversed(names)) or None


class Outline:
    """Raises NotPython, also when `statements` is first read."""

    def __init__(self, data: bytes) -> None:
        self.original = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        self.code, self.string_features = blank(self.original)

    @cached_property
    def statements(self) -> list[Statement]:
        statements: list[Statement] = []
        # The latest statement at each depth, outermost first.
        latest: list[Statement] = []
        for statement in _statements(self.code):
            while latest and latest[-1].indent >= statement.indent:
                statement.previous = latest.pop()
            if statement.previous is not None:
                statement.previous.next = statement
            if latest:
                statement.parent = latest[-1]
            latest.append(statement)
            statements.append(statement)
            if len(latest) > _DEEPEST_BLOCK:
                raise NotPython
        return statements

    @cached_property
    def words(self) -> frozenset[str]:
        """Those outside strings and comments."""
        return frozenset(re.findall(r"\w+", self.code))

    def statement_at(self, offset: int) -> Statement:
        index = bisect.bisect_right(self.statements, offset, key=lambda statement: statement.start)
        return self.statements[max(0, index - 1)]

    def statements_with(self, pattern: re.Pattern[str]) -> Iterator[Statement]:
        """Those whose code matches. The file is not split into statements unless one does."""
        position = 0
        while match := pattern.search(self.code, position):
            statement = self.statement_at(match.start())
            position = max(match.end(), statement.start + len(statement.text))
            yield statement

    def line_of(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    def written(self, statement: Statement) -> str:
        """The statement with its strings."""
        return self.original[statement.start : statement.start + len(statement.text)]

    def parse(self, statement: Statement) -> ast.stmt | None:
        """One statement's tree. None if it is very long, or needs more than Python 3.10's grammar."""
        if len(statement.text) > _LONGEST_PARSED:
            return None
        text = self.written(statement)
        if statement.keyword == "elif":
            text = text.removeprefix("el")
        if text.endswith(":"):
            text += " pass"
        try:
            if any(use.feature == FREE_FIELD for use in blank(text).uses):
                return None
            with _PARSING, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(text, feature_version=_GRAMMAR).body[0]
        except (NotPython, SyntaxError, ValueError, RecursionError, MemoryError, IndexError):
            return None

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.original)]


def _keyword(text: str) -> str:
    match = _KEYWORD.match(text)
    return match[1] if match else ""


def _statements(code: str) -> Iterator[Statement]:
    start = end = open_brackets = 0
    for line in code.translate(_PARENTHESES).split("\n"):
        end += len(line) + 1
        if "(" in line or ")" in line:
            open_brackets += line.count("(") - line.count(")")
        if open_brackets > 0:
            continue
        logical_line = code[start:end].rstrip()
        text = logical_line.lstrip()
        indent = len(logical_line) - len(text)
        if ";" in text or (":" in text and text[-1] != ":" and _keyword(text) in _BLOCK_KEYWORDS):
            yield from _split_line(start + indent, text, indent)
        elif text:
            yield Statement(start + indent, text, indent)
        start, open_brackets = end, 0
    if open_brackets:
        raise NotPython


def _split_line(offset: int, line: str, indent: int) -> Iterator[Statement]:
    """The statements of a line such as `if x: y; z`."""
    in_header = _keyword(line) in _BLOCK_KEYWORDS
    start = open_brackets = 0
    for separator in _SEPARATOR.finditer(line + ";"):
        if separator[0] in "([{":
            open_brackets += 1
        elif separator[0] in ")]}":
            open_brackets -= 1
        elif not open_brackets and in_header and separator[0] == ":":
            yield Statement(offset, line[: separator.end()], indent)
            start, indent, in_header = separator.end(), indent + 1, False
        elif not open_brackets and separator[0] == ";":
            text = line[start : separator.start()].lstrip()
            if text:
                yield Statement(offset + separator.start() - len(text), text.rstrip(), indent)
            start = separator.end()
