"""Headers that shipped C, C++ and GPU sources include in quotes, and that were left out."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.knowledge.headers import is_foreign_header
from wheelaudit.knowledge.roles import is_product
from wheelaudit.model.package import Package
from wheelaudit.python.missing_files import MissingFile
from wheelaudit.python.reader import Reader
from wheelaudit.python.skim import NATIVE_SOURCES
from wheelaudit.python.tree import Tree


def find_missing_headers(package: Package, tree: Tree, reader: Reader) -> Iterator[MissingFile]:
    """A header whose name the package's Python spells is one that it generates."""
    missing = list(_absent_includes(package, tree))
    names = {posixpath.basename(header.name) for header in missing}
    for path in tree.sources.values() if names else ():
        data = reader.data(path)
        if any(name.encode() in data for name in names) and (code := reader.code(path)):
            names.difference_update(map(posixpath.basename, code.strings()))
    return (header for header in missing if posixpath.basename(header.name) in names)


def _absent_includes(package: Package, tree: Tree) -> Iterator[MissingFile]:
    """Follows the includes from each source."""
    pending = _compiled_by_users(package, tree)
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
            if not namesakes and _is_own(header, package.site_path(beside), tree) and not is_foreign_header(header):
                yield MissingFile(header, path)
            elif beside in package.skims and beside not in seen:
                seen.add(beside)
                pending.append(beside)


def _compiled_by_users(package: Package, tree: Tree) -> list[str]:
    """Beside libraries, sources are usually left over from the build. Then only those count that Python names."""
    named: set[str] = set()
    for module, path in tree.sources.items():
        if path in package.skims and package.skims[path].named_sources and tree.is_product(module):
            named.update(package.skims[path].named_sources)
    sources = []
    for inside, path in tree.files.items():
        if not path.endswith(NATIVE_SOURCES) or path not in package.skims:
            continue
        file = posixpath.basename(path)
        is_named = file in named or f"*{posixpath.splitext(file)[1]}" in named
        if (is_named or not package.libraries) and is_product(inside, package.name):
            sources.append(path)
    return sources


def _is_own(header: str, beside: str | None, tree: Tree) -> bool:
    """A path such as cutlass/gemm.h may start from another project's folder, unless it is one beside the source."""
    return "/" not in header or header.startswith(("./", "../")) or posixpath.dirname(beside or "") in tree.folders
