"""macOS libraries and programs, thin or universal.

macholib is not used because it reads every section into memory.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace

from wheelaudit.binary.source import Source, c_string
from wheelaudit.model.binary import Binary, BinaryKind, Section
from wheelaudit.support.errors import Malformed

_THIN = {b"\xcf\xfa\xed\xfe": 32, b"\xce\xfa\xed\xfe": 28}
_FAT = {b"\xca\xfe\xba\xbe": struct.Struct(">8xII4x"), b"\xca\xfe\xba\xbf": struct.Struct(">8xQQ8x")}
_HEADER = struct.Struct("<4xI4xIII")
_WORDS = struct.Struct("<II")
_SEGMENT_64 = struct.Struct("<64xI4x")
_SECTION_64 = struct.Struct("<16s24xQI28x")
_MACHINES = {7: "i686", 0x1000007: "x86_64", 0x100000C: "aarch64"}
_KINDS: dict[int, BinaryKind] = {2: "executable", 6: "library", 8: "library"}
# LC_LOAD_DYLIB, LC_REEXPORT_DYLIB and LC_LOAD_UPWARD_DYLIB.
_NEEDS = (0xC, 0x8000001F, 0x80000023)
_WEAK_NEED, _IDENTITY, _RPATH, _SEGMENT, _MIN_MACOS, _BUILD_VERSION = (0x80000018, 0xD, 0x8000001C, 0x19, 0x24, 0x32)
_PLATFORM_MACOS = 1


def is_macho(head: bytes) -> bool:
    # Java class files share the universal magic; their version is larger than any count of slices.
    return head[:4] in _THIN or (head[:4] in _FAT and 0 < int.from_bytes(head[4:8], "big") < 20)


def describe(binary: Binary, source: Source) -> Binary:
    for start in _slice_starts(source):
        if (header_size := _THIN.get(source.read(start, 4))) is not None:
            binary = _with_slice(binary, source, start, header_size)
    return binary


def _slice_starts(source: Source) -> list[int]:
    head = source.read(0, 8)
    if not (layout := _FAT.get(head[:4])):
        return [0]
    slices = list(layout.iter_unpack(source.read(8, int.from_bytes(head[4:], "big") * layout.size)))
    for offset, size in slices:
        source.require(offset, size)
    return sorted(offset for offset, _ in slices)


def _with_slice(binary: Binary, source: Source, start: int, header_size: int) -> Binary:
    cpu, file_type, count, length = source.unpack(_HEADER, start)
    machine = _MACHINES.get(cpu, f"machine {cpu:#x}")
    table = Source(source.table("the load commands", start + header_size, length))
    identity = binary.soname
    needs, weak_needs, rpath = list(binary.needs), list(binary.optional_needs), list(binary.rpath)
    min_macos, sections = list(binary.min_macos), list(binary.sections)
    for kind, body in _commands(table, count):
        if kind in _NEEDS:
            needs.append(_name(body))
        elif kind == _WEAK_NEED:
            weak_needs.append(_name(body))
        elif kind == _IDENTITY:
            identity = _name(body)
        elif kind == _RPATH:
            rpath.append(_name(body))
        elif kind == _MIN_MACOS:
            min_macos.append((machine, _version(_word(body, 8))))
        elif kind == _BUILD_VERSION and _word(body, 8) == _PLATFORM_MACOS:
            min_macos.append((machine, _version(_word(body, 12))))
        elif kind == _SEGMENT:
            sections.extend(_sections(Source(body), start))
    for section in sections:
        source.require(section.offset, section.size)
    return replace(
        binary,
        kind=_KINDS.get(file_type, "object"),
        machines=(*binary.machines, machine),
        soname=identity,
        needs=tuple(dict.fromkeys(needs)),
        optional_needs=tuple(dict.fromkeys(weak_needs)),
        rpath=tuple(dict.fromkeys(rpath)),
        min_macos=tuple(min_macos),
        sections=tuple(sections),
    )


def _name(command: bytes) -> str:
    return c_string(command, _word(command, 8))


def _version(packed: int) -> str:
    return f"{packed >> 16}.{packed >> 8 & 0xFF}"


def _commands(table: Source, count: int) -> Iterator[tuple[int, bytes]]:
    position = 0
    for _ in range(count):
        kind, length = table.unpack(_WORDS, position)
        if length < _WORDS.size:
            raise Malformed("a load command is shorter than its own header")
        yield kind, table.read(position, length)
        position += length


def _sections(segment: Source, start: int) -> Iterator[Section]:
    (count,) = segment.unpack(_SEGMENT_64, 0)
    for name, size, offset in _SECTION_64.iter_unpack(segment.read(_SEGMENT_64.size, count * _SECTION_64.size)):
        if offset and size:
            yield Section(c_string(name), start + offset, size)


def _word(body: bytes, offset: int) -> int:
    return int.from_bytes(body[offset : offset + 4], "little")
