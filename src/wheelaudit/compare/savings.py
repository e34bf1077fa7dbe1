"""What could be taken out of a package, and how many bytes each step would save."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from wheelaudit.compare.tree import GPU_CODE, file_leaves
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.binary import is_dwarf
from wheelaudit.model.report import FileSize, PackageReport
from wheelaudit.model.sizes import Saving

LARGE_BINARY = 500_000


def savings(report: PackageReport, knowledge: Knowledge) -> tuple[Saving, ...]:
    """Those worth a hundredth of the package, largest first. They overlap, so they do not add up."""
    found = [
        _sections("strip debug info (strip --strip-debug)", report, is_dwarf),
        _sections("strip symbol tables (strip --strip-unneeded)", report, (".symtab", ".strtab").__contains__),
        _sections("remove relocatable device code, if nothing links to it", report, "__nv_relfatbin".__eq__),
        *(_files(f"remove the copies of {group[0].path}", group[1:]) for group in duplicates(report)),
        *_unbundling(report, knowledge),
        *_dropping_targets(report),
    ]
    worthwhile = (saving for saving in found if saving.unpacked * 100 >= max(report.size.unpacked, 1))
    return tuple(sorted(worthwhile, key=lambda saving: (-saving.download, saving.action)))


def duplicates(report: PackageReport) -> list[list[FileSize]]:
    """Groups of large binaries with the same bytes."""
    digests = {binary.path: binary.sha256 for binary in report.binaries}
    groups = defaultdict(list)
    for file in report.contents:
        if digests.get(file.path) and file.unpacked >= LARGE_BINARY:
            groups[digests[file.path]].append(file)
    return [group for group in groups.values() if len(group) > 1]


def _sections(action: str, report: PackageReport, wanted: Callable[[str], bool]) -> Saving:
    sections = [s for b in report.binaries if b.kind != "object" for s in b.sections if wanted(s.name)]
    return Saving(action, sum(s.download for s in sections), sum(s.unpacked for s in sections), True)


def _files(action: str, files: list[FileSize]) -> Saving:
    return Saving(action, sum(file.download for file in files), sum(file.unpacked for file in files), False)


def _unbundling(report: PackageReport, knowledge: Knowledge) -> Iterator[Saving]:
    for library in report.gpu_libraries:
        known = knowledge.library.get(library.name)
        if library.linkage == "bundled" and known and known.projects and not known.comes_with(report.name):
            files = [file for file in report.contents if file.path in library.files]
            yield _files(f"depend on {known.projects[0]} instead of bundling {library.name}", files)


def _dropping_targets(report: PackageReport) -> Iterator[Saving]:
    binaries = {binary.path: binary for binary in report.binaries if binary.device_code}
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for file in report.contents:
        if file.path in binaries:
            for key, (download, unpacked) in file_leaves(file, binaries[file.path]).items():
                if key[0] == GPU_CODE and key[-1].startswith(("sm_", "PTX ", "gfx")):
                    totals[key[-1]][0] += download
                    totals[key[-1]][1] += unpacked
    if len(totals) > 1:
        for name, (download, unpacked) in totals.items():
            yield Saving(f"drop the target {name}", download, unpacked, True)
