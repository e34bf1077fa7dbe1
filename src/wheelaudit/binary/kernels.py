"""The GPU kernels inside a binary, with the size of their machine code."""

import re
import struct
from collections.abc import Iterator

from wheelaudit.binary import code_object, elf, fatbin, hip
from wheelaudit.binary.device_code import DEVICE_SECTIONS, skip_zeros
from wheelaudit.binary.mangling import scope
from wheelaudit.binary.source import Source, c_string
from wheelaudit.model.binary import Binary, Section

_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION = 2
_ANONYMOUS = re.compile(r"_GLOBAL__N_.*|_INTERNAL_.*")


def kernels(binary: Binary, source: Source) -> Iterator[tuple[str, str, int]]:
    """(symbol, architecture, bytes) for the code that the runtime launches. Raises Malformed."""
    if binary.format == "device" and source.peek(0, 4) == elf.MAGIC:
        yield from _in_code_object(binary.device_code[0].arch, source)
        return
    sections = [section for section in binary.sections if DEVICE_SECTIONS.get(section.name) == "main"]
    for section in [Section("", 0, source.size)] if binary.format == "device" else sections:
        position = section.offset
        while (position := skip_zeros(source, position, section.end)) < section.end:
            if hip.starts_bundle(source.peek(position, len(hip.PLAIN_MAGIC))):
                end, objects = hip.read(source, position).end, hip.code_objects(source, position)
            else:
                end, objects = fatbin.container_end(source, position), _cubins(source, position)
            for arch, image in objects:
                if image.startswith(elf.MAGIC):
                    yield from _in_code_object(arch, Source(image))
            position = end


def template_name(symbol: str) -> str:
    """The qualified name without template arguments, which all instances of a template share."""
    # nvcc prefixes a static kernel's symbol in relocatable code.
    parts = scope(symbol[symbol.find("_Z") :]) if symbol.startswith(("_Z", "__nv_static")) else ()
    return "::".join(_ANONYMOUS.sub("(anonymous namespace)", part) for part in parts) or symbol


def _cubins(source: Source, offset: int) -> Iterator[tuple[str, bytes]]:
    for payload in fatbin.payloads(source, offset):
        if cubins := [(start, entry) for start, entry in payload.entries if entry.kind == "sass"]:
            data = payload.load(source)
            yield from ((entry.arch, data[start : start + entry.expanded]) for start, entry in cubins)


def _in_code_object(arch: str, source: Source) -> Iterator[tuple[str, str, int]]:
    image = elf.Elf(source)
    headers = image.section_headers
    if image.machine_number == code_object.NVIDIA_MACHINE:
        yield from ((s.name.removeprefix(".text."), arch, s.size) for s in headers if s.name.startswith(".text."))
        return
    for table in (section for section in headers if section.type == elf.SHT_DYNSYM and section.link < len(headers)):
        names = source.table("the symbol names", headers[table.link].offset, headers[table.link].size)
        rows = _SYMBOL.iter_unpack(source.table("the symbols", table.offset, table.size - table.size % _SYMBOL.size))
        yield from ((c_string(names, row[0]), arch, row[5]) for row in rows if row[1] & 0xF == _FUNCTION and row[3])
