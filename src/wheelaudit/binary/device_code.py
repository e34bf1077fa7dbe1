"""Match the containers of a scan with the sections that hold them, and total them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelaudit.binary import search
from wheelaudit.binary.container import Container
from wheelaudit.binary.scan import Scan
from wheelaudit.binary.source import Source
from wheelaudit.model.binary import Binary, Section
from wheelaudit.model.device_code import CodeKind, CodePlace, DeviceCode, Target
from wheelaudit.support.errors import Malformed
from wheelaudit.support.units import version_key

# PE cuts section names to eight characters.
DEVICE_SECTIONS: dict[str, CodePlace] = {
    ".nv_fatbin": "main",
    ".nv_fatb": "main",
    ".hip_fatbin": "main",
    ".hip_fat": "main",
    "__nv_relfatbin": "relocatable",
    "__nv_rel": "relocatable",
}
_KPACK_SECTIONS = (".rocm_kpack_ref", ".kpackrf")

Placed = tuple[CodePlace, str, Container]


def walk(source: Source, section: Section, scan: Scan) -> Iterator[Container]:
    """The containers that tile a section, zeros apart. Raises Malformed where they do not."""
    position = section.offset
    while position < section.end:
        if position not in scan.containers:
            position = _skip_padding(source, position, section.end, scan)
            if position >= section.end:
                return
        container = scan.container_at(source, position)
        if container.end > section.end:
            raise Malformed(f"the container at offset {position:,} runs past the section")
        yield container
        position = container.end


def _skip_padding(source: Source, position: int, end: int, scan: Scan) -> int:
    # Alignment gaps before a container that the scan met are not worth inflating again.
    for alignment in (8, 16, 4096):
        aligned = position + -position % alignment
        if aligned in scan.containers or aligned == end:
            return aligned
    return skip_zeros(source, position, end)


def skip_zeros(source: Source, position: int, end: int) -> int:
    while position < end:
        data = source.read(position, min(end, search.block_end(source, position), position + 8192) - position)
        position += len(data) - len(rest := data.lstrip(b"\0"))
        if rest:
            break
    return position


def attach(binary: Binary, source: Source, scan: Scan) -> Binary:
    """Add the device code of a host binary."""
    external = any(section.name in _KPACK_SECTIONS for section in binary.sections)
    placed: list[Placed] = []
    unreadable = list(binary.unreadable)
    for section in binary.sections:
        if place := DEVICE_SECTIONS.get(section.name):
            try:
                for container in walk(source, section, scan):
                    placed.append((place, section.name, container))
            except Malformed as error:
                if not external:
                    unreadable.append(f"device code in {section.name}: {error}")
    claimed = {container.offset for _, _, container in placed}
    for offset, container in scan.containers.items():
        if offset not in claimed:
            home = next((s.name for s in binary.sections if s.offset <= offset < s.end), "")
            # With no section table, nothing says that the code is not the main code.
            place = DEVICE_SECTIONS.get(home, "embedded") if binary.sections else "main"
            placed.append((place, home, container))
    return totalled(replace(binary, device_code_external=external, unreadable=tuple(unreadable)), placed)


def totalled(binary: Binary, placed: Sequence[Placed]) -> Binary:
    totals: dict[tuple[CodePlace, str, CodeKind, str], list[int]] = {}
    units: Counter[frozenset[tuple[CodeKind, str]]] = Counter()
    toolkits: set[str] = set()
    for place, section, container in placed:
        toolkits |= container.toolkits
        if place == "main" and container.entries:
            units[frozenset((entry.kind, entry.arch) for entry in container.entries)] += 1
        for kind, arch, stored, expanded, prorated in container.entries:
            total = totals.setdefault((place, section, kind, arch), [0, 0, 0, 0])
            total[0] += 1
            total[1] += stored
            total[2] += expanded
            total[3] |= prorated
    code = (DeviceCode(*key, n, stored, full, bool(share)) for key, (n, stored, full, share) in totals.items())
    return replace(
        binary,
        device_code=tuple(sorted(code)),
        units=tuple((frozenset(Target(*target) for target in unit), n) for unit, n in units.items()),
        cuda_toolkits=tuple(sorted(toolkits, key=version_key)),
    )
