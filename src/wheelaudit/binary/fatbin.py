"""NVIDIA fatbins: a container header, then entries that each give their own length."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from wheelaudit.binary.compression import Codec, expand
from wheelaudit.binary.container import Container, Entry, prorate
from wheelaudit.binary.source import Source
from wheelaudit.model.device_code import CodeKind
from wheelaudit.support import limits
from wheelaudit.support.errors import Malformed

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"

_CONTAINER = struct.Struct("<8sQ")
_ENTRY = struct.Struct("<HHIQIIHHIIIQQQ")
_PAIR = struct.Struct("<II")
_KINDS: dict[int, CodeKind] = {1: "ptx", 2: "sass", 8: "lto"}
_GROUP = 0x100
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000
_LARGEST_SAMPLE = 8 << 20
_TOOLKIT_NOTE = re.compile(rb"Cuda compilation tools, release (\d{1,2}\.\d{1,2}),")


class _Header(NamedTuple):
    kind: int
    version: int
    length: int
    padded: int
    compressed: int
    options_at: int
    minor: int
    major: int
    sm: int
    name_at: int
    name_length: int
    flags: int
    reserved: int
    expanded: int

    @property
    def arch(self) -> str:
        suffix = "a" if self.flags & _ARCH_SPECIFIC else "f" if self.flags & _FAMILY_SPECIFIC else ""
        return f"sm_{self.sm}{suffix}"


class Payload(NamedTuple):
    """Stored bytes that expand to one entry, or to each member of a group at its offset."""

    offset: int
    length: int
    codec: Codec | None
    expanded: int
    entries: tuple[tuple[int, Entry], ...]

    def load(self, source: Source) -> bytes:
        limits.within("the size of one piece of device code", self.length, limits.DEVICE_CODE_BYTES)
        data = source.read(self.offset, self.length)
        return expand(self.codec, data, self.expanded) if self.codec else data


def container_end(source: Source, offset: int) -> int:
    magic, length = source.unpack(_CONTAINER, offset)
    if magic != MAGIC:
        raise Malformed(f"no fatbin at offset {offset:,}")
    source.require(offset + _CONTAINER.size, length)
    return int(offset + _CONTAINER.size + length)


def payloads(source: Source, offset: int) -> Iterator[Payload]:
    """The entries of the container at `offset`, from their headers alone."""
    end = container_end(source, offset)
    position = offset + _CONTAINER.size
    for _ in range(limits.TABLE_ENTRIES):
        if position >= end:
            return
        header = _Header(*source.unpack(_ENTRY, position))
        stored = header.length + header.padded
        if header.length < _ENTRY.size or position + stored > end or header.compressed > header.padded:
            raise Malformed(f"the fatbin entry at offset {position:,} does not fit its container")
        expanded = header.expanded or header.padded
        if header.kind == _GROUP:
            entries = _group_members(source.table("a fatbin group", position, header.length), header)
        else:
            entries = ((0, Entry(_KINDS.get(header.kind, "other"), header.arch, stored, expanded)),)
        codec: Codec | None = "zstd" if header.flags & _ZSTD else "lz4" if header.flags & _LZ4 else None
        yield Payload(position + header.length, header.compressed or header.padded, codec, expanded, entries)
        position += stored
    raise Malformed(f"a fatbin has more entries than wheelaudit's limit of {limits.TABLE_ENTRIES:,}")


def read(source: Source, offset: int, *, sample_toolkit: bool = False) -> Container:
    """With `sample_toolkit`, one cubin is opened to learn which toolkit built it."""
    entries: list[Entry] = []
    toolkit = None
    for payload in payloads(source, offset):
        entries.extend(entry for _, entry in payload.entries)
        if sample_toolkit and payload.expanded <= _LARGEST_SAMPLE:
            start, first = payload.entries[0]
            if first.kind == "sass":
                toolkit, sample_toolkit = _sampled_toolkit(source, payload, start), False
    end = offset + _CONTAINER.size + sum(entry.stored for entry in entries)
    return Container(offset, end, tuple(entries), frozenset([toolkit] if toolkit else []))


def cubin_toolkit(cubin: bytes) -> str | None:
    """Newer cubins carry a note; older ones put the toolkit in the ELF version field."""
    if cubin[:4] != b"\x7fELF" or len(cubin) < 24:
        return None
    if cubin[7] == 0x33:
        number = int.from_bytes(cubin[20:24], "little")
        return f"{number // 10}.{number % 10}" if 60 <= number < 200 else None
    match = _TOOLKIT_NOTE.search(cubin)
    return match[1].decode() if match else None


def _sampled_toolkit(source: Source, payload: Payload, start: int) -> str | None:
    try:
        return cubin_toolkit(payload.load(source)[start:])
    except Malformed:  # vendors obfuscate some payloads; the headers still stand
        return None


def _group_members(data: bytes, outer: _Header) -> tuple[tuple[int, Entry], ...]:
    """`nvcc --concat` compresses entries together, and lists their headers inside the outer one."""
    table = Source(data)
    count, _ = table.unpack(_PAIR, outer.options_at)
    position = outer.options_at + _PAIR.size
    members = []
    for _ in range(limits.within("the size of a fatbin group", count, limits.TABLE_ENTRIES)):
        member = _Header(*table.unpack(_ENTRY, position))
        ends = [_ENTRY.size]
        if member.name_at:
            ends.append(member.name_at + member.name_length + 1)
        if member.options_at:
            ends.append(member.options_at + _PAIR.size)
            options_at, options_length = table.unpack(_PAIR, position + member.options_at)
            ends.append(options_at + options_length + 1 if options_at else 0)
        members.append(member)
        position += (max(ends) + 7) & ~7
    if not members or position != len(data):
        raise Malformed("a fatbin group's table does not end with its header")
    shares = prorate(outer.length + outer.padded, [member.padded for member in members])
    return tuple(
        (member.length, Entry(_KINDS.get(member.kind, "other"), member.arch, share, member.padded, True))
        for member, share in zip(members, shares, strict=True)
    )
