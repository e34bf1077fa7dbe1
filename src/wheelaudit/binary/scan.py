"""The forward pass over a binary: hop through device code, and look for signatures around it.

Section names come last in an ELF, so containers are found by their magic as they go by and are
matched with sections afterwards. Going back would mean inflating gigabytes again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from wheelaudit.binary import fatbin, hip, search, signatures
from wheelaudit.binary.container import Container
from wheelaudit.binary.source import Source
from wheelaudit.support import limits
from wheelaudit.support.errors import Malformed

_BUNDLE_ALIGNMENT = 4096
_MOST_MENTIONS = 64


@dataclass
class Scan:
    containers: dict[int, Container] = field(default_factory=dict)
    # The needles that were seen: their offsets, with the text that follows each.
    mentions: dict[bytes, list[tuple[int, bytes]]] = field(default_factory=dict)
    _next_sample: int = 0
    _entries: int = 0

    def container_at(self, source: Source, offset: int) -> Container:
        if offset not in self.containers:
            if hip.starts_bundle(source.peek(offset, len(hip.PLAIN_MAGIC))):
                found = hip.read(source, offset)
            else:
                # One library can mix toolkits, so sample ever more thinly all the way through.
                sample = len(self.containers) >= self._next_sample
                found = fatbin.read(source, offset, sample_toolkit=sample)
                if sample and (found.toolkits or len(self.containers) > 8):
                    self._next_sample = 16 * len(self.containers) + 1
            self._entries += len(found.entries) + 1
            limits.within("the number of device code entries", self._entries, limits.TABLE_ENTRIES)
            self.containers[offset] = found
        return self.containers[offset]


def scan(source: Source, ranges: Iterable[tuple[int, int]]) -> Scan:
    """Search the given (start, end) ranges, in order."""
    result = Scan()
    position = 0
    for start, end in ranges:
        position, end = max(position, start), min(end, source.size)
        while position < end:
            position = _scan_block(source, position, min(end, search.block_end(source, position)), result)
    return result


def _scan_block(source: Source, start: int, end: int, result: Scan) -> int:
    """Scan up to the first container and through it, or to `end`. Returns where to go on."""
    if (container := _try_container(source, start, result)) is not None:
        return container.end
    for candidate in _candidates(source, start, end):
        _note_mentions(source, start, candidate, result)
        start = candidate
        if (container := _try_container(source, candidate, result)) is not None:
            return container.end
    _note_mentions(source, start, end, result)
    return end


def _candidates(source: Source, start: int, end: int) -> Iterator[int]:
    block_start, data = source.block(start)
    first = start + -start % _BUNDLE_ALIGNMENT
    for aligned in range(first, end, _BUNDLE_ALIGNMENT):
        if data.startswith((b"__CLANG_", hip.COMPRESSED_MAGIC), aligned - block_start):
            yield from search.in_block(source, fatbin.MAGIC, start, aligned)
            yield (start := aligned)
    yield from search.in_block(source, fatbin.MAGIC, start, end)


def _try_container(source: Source, offset: int, result: Scan) -> Container | None:
    head = source.peek(offset, len(hip.PLAIN_MAGIC))
    if not (head.startswith(fatbin.MAGIC) or hip.starts_bundle(head)):
        return None
    try:
        return result.container_at(source, offset)
    except Malformed:  # the magics also occur in host code
        return None


def _note_mentions(source: Source, start: int, end: int, result: Scan) -> None:
    if start >= end:
        return
    for needle in signatures.NEEDLES:
        for offset in islice(search.in_block(source, needle, start, end), _MOST_MENTIONS):
            seen = result.mentions.setdefault(needle, [])
            if len(seen) < _MOST_MENTIONS:
                seen.append((offset, source.peek(offset, 96)))
