"""Python's strings and comments blanked out, so that plain searches see only code.

The standard tokenizer will not do: it knows only the syntax of the Python that runs it.
"""

import re
from functools import cache
from typing import NamedTuple

_OPENING = re.compile(r"#[^\n]*|\\\n|\"\"\"|'''|[\"']")
_PREFIX = re.compile(r"(?<!\w)(?:[fFtT][rR]?|[rR][fFtT])\Z")
_IN_FIELD = re.compile(r"\"\"\"|'''|#[^\n]*|[][(){}\"':]")
_BRACE = re.compile(r"[{}]")
_ECHOING_FIELD = re.compile(r"[^=!<>]=\s*(?:![rsa])?\Z")
_DEEPEST_FIELD = 20


class NotPython(Exception):
    """No Python could read the text, so it is a template or a test's sample."""


class Feature(NamedTuple):
    """A piece of syntax, and the minor version of Python 3 that brought it."""

    minor: int
    name: str


class Use(NamedTuple):
    feature: Feature
    offset: int


F_STRING = Feature(6, "an f-string")
ECHOING_FIELD = Feature(8, "= in an f-string")
FREE_FIELD = Feature(12, "an f-string with its own quote, a backslash or a line break between braces")
T_STRING = Feature(14, "a t-string")


class Blanked(NamedTuple):
    # As long as the original. Each string is a pair of double quotes around spaces, on one line.
    text: str
    uses: list[Use]


def blank(text: str) -> Blanked:
    """Raises NotPython."""
    scanner = _Scanner(text)
    pieces = []
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        pieces.append(text[position:start])
        if opening[0][0] in "#\\":
            position = opening.end()
            pieces.append(" " * (position - start))
        else:
            position = scanner.string_end(start, opening[0], 0)
            pieces.append('"' + " " * (position - start - 2) + '"')
    pieces.append(text[position:])
    return Blanked("".join(pieces), scanner.uses)


@cache
def _stops(quote: str, has_fields: bool) -> re.Pattern[str]:
    """What matters inside a string."""
    stops = [quote]
    if len(quote) == 1:
        stops.append(r"\n")
    if has_fields:
        stops += [r"\\[^{]", r"\{\{?"]
    else:
        stops.append(r"\\.")
    return re.compile("|".join(stops), re.DOTALL)


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.uses: list[Use] = []

    def string_end(self, start: int, quote: str, depth: int) -> int:
        prefix = None
        if self.text[start - 1 : start].isalpha():
            prefix = _PREFIX.search(self.text, max(0, start - 2), start)
        if prefix is not None:
            self.uses.append(Use(T_STRING if "t" in prefix[0].lower() else F_STRING, start))
        stops = _stops(quote, prefix is not None)
        position = start + len(quote)
        while stop := stops.search(self.text, position):
            position = stop.end()
            if stop[0] == quote:
                return position
            if stop[0] == "\n":
                break
            if stop[0] == "{":
                position = self._field_end(position, quote, depth + 1)
        raise NotPython

    def _field_end(self, start: int, quote: str, depth: int) -> int:
        """The end of a replacement field: its expression, then any format after a colon."""
        if depth > _DEEPEST_FIELD:
            raise NotPython
        end = self._expression_end(start, depth)
        expression = self.text[start:end]
        breaks_the_line = len(quote) == 1 and "\n" in expression
        if quote in expression or "\\" in expression or breaks_the_line:
            self.uses.append(Use(FREE_FIELD, start))
        if _ECHOING_FIELD.search(expression[-20:]):
            self.uses.append(Use(ECHOING_FIELD, start))
        while brace := _BRACE.search(self.text, end):
            if brace[0] == "}":
                return brace.end()
            end = self._field_end(brace.end(), quote, depth + 1)
        raise NotPython

    def _expression_end(self, position: int, depth: int) -> int:
        open_brackets = 0
        while token := _IN_FIELD.search(self.text, position):
            position = token.end()
            first = token[0][0]
            if first in "\"'":
                position = self.string_end(token.start(), token[0], depth)
            elif first in ":}" and not open_brackets:
                return token.start()
            elif first in "([{":
                open_brackets += 1
            elif first in ")]}":
                open_brackets -= 1
        raise NotPython
