"""The size tree: category, file, section, architecture. Every level adds up to the one above."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wheelaudit.binary.container import prorate
from wheelaudit.binary.device_code import DEVICE_SECTIONS
from wheelaudit.model.binary import is_dwarf
from wheelaudit.model.device_code import DeviceCode
from wheelaudit.model.report import BinaryReport, FileSize, PackageReport, SectionSize
from wheelaudit.model.sizes import Node

GPU_CODE, HOST_CODE, BUNDLED, SYMBOLS, PYTHON, OTHER = (
    "GPU code", "host code", "bundled libraries", "symbols and debug", "Python", "other",
)  # fmt: skip
OVERHEAD = "(archive overhead)"
PADDING = "(headers and padding)"

# A path through the tree, to (download, unpacked).
Leaves = dict[tuple[str, ...], tuple[int, int]]
_Part = tuple[str, tuple[str, ...], int, int]

_SYMBOL_SECTIONS = (".symtab", ".strtab", ".dynsym", ".dynstr", ".gnu.hash", ".hash", ".gnu.version", ".gdb_index")
_KERNEL_FILES = (".ptx", ".kpack", ".metallib", ".spv")


def size_tree(report: PackageReport) -> Node:
    binaries = {binary.path: binary for binary in report.binaries}
    leaves = {key: size for file in report.contents for key, size in file_leaves(file, binaries.get(file.path)).items()}
    leaves[OTHER, OVERHEAD] = (overhead(report), 0)
    return build_tree(report.file, leaves)


def overhead(report: PackageReport) -> int:
    return report.size.download - sum(file.download for file in report.contents)


def file_leaves(file: FileSize, binary: BinaryReport | None) -> Leaves:
    """The parts of one file, which add up to it exactly."""
    if binary is None:
        return {(_plain_category(file.path), file.path): (file.download, file.unpacked)}
    leaves: Leaves = {}
    for category, branch, download, unpacked in _parts(file, binary):
        _add(leaves, (BUNDLED if binary.bundled else category, file.path, *branch), download, unpacked)
    return leaves


def build_tree(name: str, leaves: Mapping[tuple[str, ...], tuple[int, int]]) -> Node:
    """Largest first; branches with nothing in them are left out."""
    groups: dict[str, Leaves] = defaultdict(dict)
    for key, size in leaves.items():
        if any(size):
            # In a diff, one side may have sections where the other has only a whole file.
            _add(groups[key[0] if key else PADDING], key[1:], *size)
    if all(not key for key in leaves):
        return Node(name, *leaves.get((), (0, 0)))
    children = [build_tree(child, below) for child, below in groups.items()]
    children.sort(key=lambda node: (-abs(node.unpacked), -abs(node.download), node.name))
    return Node(name, sum(c.download for c in children), sum(c.unpacked for c in children), tuple(children))


def largest(nodes: Sequence[Node], limit: int) -> list[Node]:
    """The first `limit` nodes, and one that stands for the rest."""
    if len(nodes) <= limit + 1:
        return list(nodes)
    rest = nodes[limit:]
    others = Node(f"{len(rest):,} others", sum(n.download for n in rest), sum(n.unpacked for n in rest))
    return [*nodes[:limit], others]


def code_name(code: DeviceCode) -> str:
    return {"ptx": f"PTX {code.arch[3:]}", "lto": f"LTO {code.arch[3:]}"}.get(code.kind, code.arch)


def _add(leaves: Leaves, key: tuple[str, ...], download: int, unpacked: int) -> None:
    before = leaves.get(key, (0, 0))
    leaves[key] = (before[0] + download, before[1] + unpacked)


def _plain_category(path: str) -> str:
    if path.endswith((".py", ".pyi", ".pyc", ".pyx", ".pxd", "py.typed")):
        return PYTHON
    return GPU_CODE if path.endswith(_KERNEL_FILES) else OTHER


def _parts(file: FileSize, binary: BinaryReport) -> Iterator[_Part]:
    # Overlapping sections cannot add up; such a file is shown whole.
    sections = binary.sections if sum(s.unpacked for s in binary.sections) <= file.unpacked else ()
    downloads = [section.download for section in sections]
    if sum(downloads) > file.download:
        downloads = prorate(file.download, downloads)
    for section, download in zip(sections, downloads, strict=True):
        code = [entry for entry in binary.device_code if entry.section == section.name]
        yield from _split(section._replace(download=download), (section.name,), code, _category(section.name))
    rest = SectionSize("", file.download - sum(downloads), file.unpacked - sum(s.unpacked for s in sections))
    if sections:
        yield HOST_CODE, (PADDING,), rest.download, rest.unpacked
    else:
        yield from _split(rest, (), binary.device_code, GPU_CODE if binary.format == "device" else HOST_CODE)


def _split(whole: SectionSize, branch: tuple[str, ...], code: Sequence[DeviceCode], category: str) -> Iterator[_Part]:
    rest = whole.unpacked - sum(entry.stored for entry in code)
    if not code or rest < 0:
        yield category, branch, whole.download, whole.unpacked
        return
    *shares, rest_share = prorate(whole.download, [*(entry.stored for entry in code), rest])
    for entry, share in zip(code, shares, strict=True):
        yield GPU_CODE, (*branch, code_name(entry)), share, entry.stored
    yield category, (*branch, PADDING if category == GPU_CODE else "(other data)"), rest_share, rest


def _category(section: str) -> str:
    if section in DEVICE_SECTIONS:
        return GPU_CODE
    return SYMBOLS if section in _SYMBOL_SECTIONS or is_dwarf(section) else HOST_CODE
