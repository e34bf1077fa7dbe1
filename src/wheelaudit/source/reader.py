"""A close look at the few files that the skim gives a reason to suspect."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

from wheelaudit.model.package import Package
from wheelaudit.source.guards import Guards, Target
from wheelaudit.source.outline import Outline
from wheelaudit.source.strings import NotPython

T = TypeVar("T")

# These bound the time that any package can take. A token here is a line, a quote, a brace or an escape.
_MOST_BYTES = 128 << 20
_MOST_TOKENS = 4_000_000
_MOST_TOKENS_OF_A_FILE = 300_000
_HELD = 8


class Code:
    def __init__(self, data: bytes, target: Target) -> None:
        self.outline = Outline(data)
        self.guards = Guards(self.outline, target)


class Reader:
    def __init__(self, package: Package, target: Target) -> None:
        self._package, self._target = package, target
        self._bytes_left, self._tokens_left = _MOST_BYTES, _MOST_TOKENS
        self._binary_bytes_left = _MOST_BYTES
        self._recent: OrderedDict[str, Code] = OrderedDict()
        # Files that needed a close look and did not get one.
        self.unread: set[str] = set()

    def data(self, path: str) -> bytes | None:
        read_again = self._package.second_looks.get(path)
        if read_again is None:
            return None
        data = read_again() if self._bytes_left > 0 else None
        if data is None:
            self.unread.add(path)
            return None
        self._bytes_left -= len(data)
        return data

    def binary_data(self, path: str) -> bytes:
        """Empty for a binary that is too large to search."""
        read_again = self._package.second_looks.get(path)
        if read_again is None or self._binary_bytes_left <= 0:
            return b""
        data = read_again() or b""
        self._binary_bytes_left -= len(data)
        return data

    def study(self, path: str, question: Callable[[Code], T], otherwise: T) -> T:
        """The answer for one file, or `otherwise` if it is not Python or could not be read."""
        try:
            code = self._code(path)
            return otherwise if code is None else question(code)
        except NotPython:
            return otherwise

    def study_text(self, text: str, question: Callable[[Code], T], otherwise: T) -> T:
        """The same for a file whose text was kept."""
        try:
            return question(Code(text.encode(), self._target))
        except NotPython:
            return otherwise

    def _code(self, path: str) -> Code | None:
        if path in self._recent:
            return self._recent[path]
        data = self.data(path)
        if data is None:
            return None
        tokens = sum(map(data.count, (b"\n", b";", b'"', b"'", b"{", b"\\")))
        if tokens > min(self._tokens_left, _MOST_TOKENS_OF_A_FILE):
            self.unread.add(path)
            return None
        self._tokens_left -= tokens
        self._recent[path] = Code(data, self._target)
        if len(self._recent) > _HELD:
            self._recent.popitem(last=False)
        return self._recent[path]
