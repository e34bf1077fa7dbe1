"""An ELF dynamic symbol table, kept as raw columns: most tables are never searched."""

from array import array
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, count
from operator import not_
from typing import NamedTuple

_LOCAL, _GLOBAL, _WEAK = 0, 1, 2
_OBJECT = 1
_LONGEST_NAME = 1 << 14
_MOST_OCCURRENCES = 16


class Import(NamedTuple):
    """A strong undefined symbol, with the library and version node that it is bound to, if any."""

    name: str
    library: str | None
    version: str | None
    is_data: bool


@dataclass(frozen=True)
class SymbolTable:
    strings: bytes = b""
    name_offsets: Sequence[int] = ()
    infos: Sequence[int] = ()
    section_indexes: Sequence[int] = ()
    version_indexes: Sequence[int] = ()
    # Version index to (library, version node).
    versions: Mapping[int, tuple[str, str]] = field(default_factory=dict)

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        """Weak undefined symbols are optional, and left out."""
        found = []
        for index in compress(count(), map(not_, self.section_indexes)):
            info = self.infos[index]
            if info >> 4 == _GLOBAL and (name := self._name(self.name_offsets[index])):
                node = self.version_indexes[index] & 0x7FFF if index < len(self.version_indexes) else 0
                library, version = self.versions.get(node, (None, None))
                found.append(Import(name, library, version, info & 0xF == _OBJECT))
        return tuple(found)

    def exports(self, *, weak: bool = True) -> Iterator[str]:
        hidden = (_LOCAL,) if weak else (_LOCAL, _WEAK)
        for offset, info, section in zip(self.name_offsets, self.infos, self.section_indexes, strict=True):
            if section and info >> 4 not in hidden:
                yield self._name(offset)

    def exports_containing(self, text: str, *, weak: bool = True) -> Iterator[str]:
        if text.encode(errors="replace") in self.strings:
            yield from (name for name in self.exports(weak=weak) if text in name)

    def defines(self, name: str) -> bool:
        # The linker stores a name that ends another only once, so any occurrence may be the one.
        spelled, offset = name.encode(errors="replace") + b"\0", -1
        for _ in range(_MOST_OCCURRENCES):
            if (offset := self.strings.find(spelled, offset + 1)) < 0:
                return False
            if offset in self._exported_offsets:
                return True
        return name in self.exports()

    def defined_among(self, names: Set[str]) -> set[str]:
        if len(names) < 8:
            return set(filter(self.defines, names))
        wanted, strings = {name.encode(errors="replace"): name for name in names}, self.strings
        ends = ((start, strings.find(0, start, start + _LONGEST_NAME)) for start in self._exported_offsets)
        return {wanted[name] for start, end in ends if end > 0 and (name := strings[start:end]) in wanted}

    @cached_property
    def _exported_offsets(self) -> Sequence[int]:
        rows = zip(self.name_offsets, self.infos, self.section_indexes, strict=True)
        return array("I", [offset for offset, info, section in rows if section and info >> 4 != _LOCAL])

    def _name(self, offset: int) -> str:
        end = self.strings.find(b"\0", offset, offset + _LONGEST_NAME)
        return self.strings[offset : end if end >= 0 else offset + _LONGEST_NAME].decode(errors="replace")
