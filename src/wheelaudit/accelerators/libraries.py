"""The GPU libraries that a package bundles, compiles in, or expects from outside."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from wheelaudit.accelerators.ownership import gpu_library_in
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.binary import Binary
from wheelaudit.model.gpu import GpuLibrary, Supplier
from wheelaudit.model.package import Package
from wheelaudit.support.units import major, version_key

_LINKAGES = ("bundled", "static", "external")


def gpu_libraries(package: Package, external: Iterable[GpuLibrary], knowledge: Knowledge) -> tuple[GpuLibrary, ...]:
    found = (*_bundled(package, knowledge), *_static(package, knowledge), *external)
    return tuple(sorted(found, key=lambda g: (_LINKAGES.index(g.linkage), g.name, version_key(g.version or ""))))


def _bundled(package: Package, knowledge: Knowledge) -> Iterator[GpuLibrary]:
    groups: dict[tuple[str, str], list[Binary]] = defaultdict(list)
    for binary in package.binaries:
        if name := gpu_library_in(binary, knowledge):
            groups[name, major(_named_version(binary) or "")].append(binary)
    for name, number in [key for key in groups if not key[1]]:  # libfoo.so is a copy or part of libfoo.so.1
        if numbered := next((key for key in groups if key[0] == name and key[1]), None):
            groups[numbered] += groups.pop((name, number))
    for (name, _), binaries in groups.items():
        version, path, evidence = _best_version(name, binaries, package, knowledge)
        files, size = tuple(sorted(b.path for b in binaries)), sum(binary.size for binary in binaries)
        yield GpuLibrary(name, version, "bundled", path, evidence, files, size, "this package", Supplier.PACKAGE)


def _best_version(
    name: str, binaries: list[Binary], package: Package, knowledge: Knowledge
) -> tuple[str | None, str, str]:
    for binary in binaries:
        for signature in binary.signatures:
            if signature.library == name and signature.version:
                return signature.version, binary.path, signature.evidence
    main = min(binaries, key=lambda binary: (not _named_version(binary), len(binary.name)))
    named = _named_version(main)
    own_release = ".".join(package.version.split(".")[:3])
    if knowledge.library[name].comes_with(package.name) and major(own_release) == major(named or ""):
        return own_release, main.path, "the package's version"
    return named, main.path, "file name"


def _named_version(binary: Binary) -> str | None:
    versions = (parse_library_name(name).version for name in (binary.name, binary.soname or ""))
    version = max(filter(None, versions), key=len, default=None)
    return ".".join(version.split(".")[:3]) if version else None


def _static(package: Package, knowledge: Knowledge) -> Iterator[GpuLibrary]:
    holders = defaultdict(list)
    for binary in package.binaries:
        for signature in binary.signatures:
            if gpu_library_in(binary, knowledge) != signature.library:
                holders[signature].append(binary.path)
    for (name, version, evidence), files in holders.items():
        yield GpuLibrary(
            name, version, "static", files[0], evidence, tuple(files), None, "this package", Supplier.PACKAGE
        )
