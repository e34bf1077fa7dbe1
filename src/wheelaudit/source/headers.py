"""Headers that shipped C, C++ and GPU sources include in quotes, and that were left out."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from wheelaudit.knowledge.headers import is_foreign_header
from wheelaudit.model.package import Package
from wheelaudit.source.missing_files import MissingFile
from wheelaudit.source.skim import DEVICE_SOURCES, NATIVE_SOURCES
from wheelaudit.source.tree import Tree


def find_missing_headers(package: Package, tree: Tree) -> Iterator[MissingFile]:
    """Follows the includes from each source."""
    pending = []
    suffixes = DEVICE_SOURCES if _host_sources_are_left_over(package) else NATIVE_SOURCES
    for path in package.skims:
        inside = package.site_path(path)
        if inside and path.endswith(suffixes) and not tree.is_for_developers(inside.replace("/", ".")):
            pending.append(path)
    if not pending:
        return
    by_name: dict[str, list[str]] = defaultdict(list)
    for member in package.members:
        by_name[posixpath.basename(member.path)].append(member.path)
    seen = set(pending)
    while pending:
        path = pending.pop()
        for header in package.skims[path].includes:
            namesakes = by_name.get(posixpath.basename(header), [])
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), header))
            if not namesakes and _is_own(header) and not is_foreign_header(header):
                yield MissingFile(header, path)
            elif beside in package.skims and beside not in seen:
                seen.add(beside)
                pending.append(beside)


def _host_sources_are_left_over(package: Package) -> bool:
    """Builds often ship the C and C++ of their extension modules, which no user compiles."""
    if not any(binary.is_extension for binary in package.libraries):
        return False
    statements = chain.from_iterable(skim.imports for skim in package.skims.values())
    return not any("cpp_extension" in statement for statement in statements)


def _is_own(header: str) -> bool:
    """A path such as cutlass/gemm.h starts from an include folder, which may be another project's."""
    return "/" not in header or header.startswith(("./", "../"))
