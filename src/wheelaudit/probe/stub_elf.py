"""Writes a shared library from a list of symbols, with no compiler: for x86-64 and aarch64."""

import struct
from collections.abc import Sequence
from typing import Literal, NamedTuple

from wheelaudit.binary import elf
from wheelaudit.binary import elf_dynamic as dynamic

MACHINES = {"x86_64": 62, "aarch64": 183}
NO_DEVICE_TEXT = b"no device (wheelaudit stub)\0"

_PAGE = 1 << 16  # the largest page size of either machine
_HEADER_BYTES, _SEGMENT_BYTES, _SEGMENTS = 64, 56, 4
_DATA_BYTES = 256
_READ, _WRITE, _EXECUTE = 4, 2, 1
_GLOBAL_OBJECT, _GLOBAL_FUNCTION = 0x11, 0x12


class StubSymbol(NamedTuple):
    name: str
    version: str | None
    # A function that returns the error status, one that returns a message, or a variable.
    kind: Literal["status", "text", "data"]


def stub_library(
    soname: str, symbols: Sequence[StubSymbol], versions: Sequence[str], status: int, machine: str
) -> bytes:
    """Every function returns `status`, or a pointer to a message. Addresses equal file offsets."""
    nodes = [soname, *sorted({*versions, *(symbol.version for symbol in symbols if symbol.version)})]
    strings, offsets = bytearray(b"\0"), {}
    for name in dict.fromkeys((*nodes, *(symbol.name for symbol in symbols))):
        offsets[name] = len(strings)
        strings += name.encode() + b"\0"
    image = bytearray(_HEADER_BYTES + _SEGMENTS * _SEGMENT_BYTES)

    def place(data: bytes | bytearray, alignment: int = 16) -> int:
        image.extend(bytes(-len(image) % alignment))
        image.extend(data)
        return len(image) - len(data)

    status_code, text_code = _code(machine, status)
    addresses = {"status": place(status_code), "text": place(text_code), "data": 0}
    table_at = place(bytes(24 * (len(symbols) + 1)))
    tags = {
        dynamic.DT_SONAME: offsets[soname],
        dynamic.DT_SYMTAB: table_at,
        dynamic.DT_SYMENT: 24,
        dynamic.DT_STRTAB: place(strings),
        dynamic.DT_STRSZ: len(strings),
        dynamic.DT_HASH: place(_hash_table([symbol.name for symbol in symbols])),
    }
    if len(nodes) > 1:
        indexes = [0, *(nodes.index(symbol.version) + 1 if symbol.version else 1 for symbol in symbols)]
        tags[dynamic.DT_VERSYM] = place(struct.pack(f"<{len(indexes)}H", *indexes))
        tags[dynamic.DT_VERDEF] = place(_version_definitions(nodes, offsets))
        tags[dynamic.DT_VERDEFNUM] = len(nodes)
    code_end = len(image)
    entries = b"".join(struct.pack("<QQ", *entry) for entry in (*tags.items(), (0, 0)))
    dynamic_at = place(entries, _PAGE)
    for index, symbol in enumerate(symbols, 1):
        is_data = symbol.kind == "data"
        address = place(bytes(_DATA_BYTES)) if is_data else addresses[symbol.kind]
        info, size = (_GLOBAL_OBJECT, _DATA_BYTES) if is_data else (_GLOBAL_FUNCTION, 0)
        struct.pack_into("<IBBHQQ", image, table_at + 24 * index, offsets[symbol.name], info, 0, 1, address, size)
    segments = (
        (elf.PT_LOAD, _READ | _EXECUTE, 0, code_end, _PAGE),
        (elf.PT_LOAD, _READ | _WRITE, dynamic_at, len(image) - dynamic_at, _PAGE),
        (elf.PT_DYNAMIC, _READ | _WRITE, dynamic_at, len(entries), 8),
        (elf.PT_GNU_STACK, _READ | _WRITE, 0, 0, 16),
    )
    header = (3, MACHINES[machine], 1, 0, _HEADER_BYTES, 0, 0, _HEADER_BYTES, _SEGMENT_BYTES, _SEGMENTS, 64, 0, 0)
    struct.pack_into("<16sHHIQQQIHHHHHH", image, 0, elf.MAGIC + b"\2\1\1", *header)
    for index, (kind, flags, start, size, alignment) in enumerate(segments):
        at = _HEADER_BYTES + index * _SEGMENT_BYTES
        struct.pack_into("<IIQQQQQQ", image, at, kind, flags, start, start, start, size, size, alignment)
    return bytes(image)


def _code(machine: str, status: int) -> tuple[bytes, bytes]:
    if machine == "x86_64":
        # mov eax, status; ret  and  lea rax, [rip + 1]; ret
        return b"\xb8" + struct.pack("<I", status) + b"\xc3", b"\x48\x8d\x05\1\0\0\0\xc3" + NO_DEVICE_TEXT
    # movz w0, #status; ret  and  adr x0, +8; ret
    ret = 0xD65F03C0
    return struct.pack("<II", 0x52800000 | (status & 0xFFFF) << 5, ret), struct.pack(
        "<II", 0x10000040, ret
    ) + NO_DEVICE_TEXT


def _hash_table(names: Sequence[str]) -> bytes:
    buckets, chain = [0] * (len(names) + 1), [0] * (len(names) + 1)
    for index, name in enumerate(names, 1):
        slot = _elf_hash(name) % len(buckets)
        chain[index], buckets[slot] = buckets[slot], index
    return struct.pack(f"<{2 + 2 * len(chain)}I", len(buckets), len(chain), *buckets, *chain)


def _version_definitions(nodes: Sequence[str], offsets: dict[str, int]) -> bytes:
    """The first node is the library's own name, and is flagged as the base."""
    return b"".join(
        struct.pack(
            "<HHHHIIIII", 1, index == 1, index, 1, _elf_hash(node), 20, 28 * (index < len(nodes)), offsets[node], 0
        )
        for index, node in enumerate(nodes, 1)
    )


def _elf_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value
