"""The GPU libraries that a package bundles, compiles in, or expects from outside."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.gpu.file_names import parse_library_name
from wheelaudit.gpu.knowledge import Knowledge
from wheelaudit.gpu.ownership import gpu_library_in
from wheelaudit.model.binary import Binary
from wheelaudit.model.gpu import GpuLibrary
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.support.units import major, version_key

SYSTEM = "the system"
_LINKAGES = ("bundled", "static", "external")


def gpu_libraries(package: Package, knowledge: Knowledge) -> tuple[GpuLibrary, ...]:
    found = (*_bundled(package, knowledge), *_static(package, knowledge), *_external(package, knowledge))
    return tuple(sorted(found, key=lambda g: (_LINKAGES.index(g.linkage), g.name, version_key(g.version or ""))))


def external_needs(package: Package) -> dict[str, list[str]]:
    """Each needed name that no member bears, with the files that need it."""
    needs = defaultdict(list)
    for binary in package.binaries:
        for name in (*binary.needs, *binary.optional_needs):
            if posixpath.basename(name) not in package.file_names:
                needs[name].append(binary.path)
    return needs


def linked_frameworks(package: Package, knowledge: Knowledge) -> tuple[str, ...]:
    names = {knowledge.framework_of(name) for name in external_needs(package)}
    return tuple(sorted(n for n in names if n and package.name not in knowledge.framework[n].projects))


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
        yield GpuLibrary(name, version, "bundled", path, evidence, files, size, "this package")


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
        yield GpuLibrary(name, version, "static", files[0], evidence, tuple(files), None, "this package")


def _external(package: Package, knowledge: Knowledge) -> Iterator[GpuLibrary]:
    users: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
    for needed, paths in sorted(external_needs(package).items(), reverse=True):
        if name := knowledge.library_of(needed):
            version = parse_library_name(needed).version
            users[name, version and major(version)].update(dict.fromkeys(paths, needed))
    suppliers = _Suppliers(package, knowledge) if users else None
    for (name, version), needs in users.items():
        path = min(needs)
        provider = suppliers.of(name) if suppliers else None
        yield GpuLibrary(name, version, "external", path, f"needs {needs[path]}", tuple(sorted(needs)), None, provider)


class _Suppliers:
    def __init__(self, package: Package, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._required = required_projects(package)
        self._optional = required_projects(package, extras=True)
        requires_torch = not self._required.keys().isdisjoint(knowledge.framework["torch"].projects)
        self._has_torch = requires_torch or "torch" in linked_frameworks(package, knowledge)

    def of(self, name: str) -> str:
        library = self._knowledge.library[name]
        if library.origin == "driver":
            return "the driver"
        if project := project_bringing(name, self._required, self._knowledge):
            return f"requirement {project}"
        if library.with_torch and self._has_torch:
            return "torch"
        if project := project_bringing(name, self._optional, self._knowledge):
            return f"optional requirement {project}"
        return SYSTEM


def project_bringing(name: str, projects: dict[str, tuple[str, ...]], knowledge: Knowledge) -> str | None:
    """The one among `projects` that installs a GPU library, itself or through its own requirements."""
    carriers = [name, *(other for other, library in knowledge.library.items() if name in library.brings)]
    for carrier in carriers:
        library = knowledge.library[carrier]
        for project, extras in projects.items():
            metapackage = re.fullmatch(r"cuda-?toolkit", project) and library.backend == "cuda"
            if library.comes_with(project) or (metapackage and ({carrier, "all"} & set(extras) or "-" not in project)):
                return project
            if project == "rocm" and "libraries" in extras and library.backend == "rocm":
                return project
    return None
