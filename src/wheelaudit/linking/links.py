"""How the binaries of a package reach one another, and who is to supply the rest."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.platforms import native_binaries, provided_by_platform
from wheelaudit.knowledge.tables import Knowledge, has_stem
from wheelaudit.linking.gpu_libraries import linked_frameworks
from wheelaudit.linking.loader import closure, search_folders
from wheelaudit.model.binary import Binary
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package

_LONGEST_LINK_CHAIN = 16
_NAME_ENDS = re.compile(r"""\d*(?:\.(?:so|dylib|dll)|["'{*])""")


class Supply(Enum):
    PLATFORM = auto()
    # A framework, a GPU library, or one that the configuration calls external.
    KNOWN = auto()
    # In the package, where the loader does not look.
    OUT_OF_REACH = auto()
    VENDORED_BUT_ABSENT = auto()
    COMMON = auto()
    # By its name or the search path, a requirement seems to bring it.
    REQUIREMENT = auto()
    UNKNOWN = auto()


class Need(NamedTuple):
    """A library that the loader will not find inside the package."""

    binary: Binary
    name: str
    supply: Supply
    # For OUT_OF_REACH: the file that it means.
    shipped: Binary | None = None


@dataclass(frozen=True)
class Links:
    needs: tuple[Need, ...]
    # The paths that extension modules and the package's own loading code pull in.
    essential: frozenset[str]
    # Each binary's path to the package's binaries that loading it brings, itself among them.
    brings: dict[str, tuple[Binary, ...]]
    # Requirements that might install a library for this package to link.
    suppliers: tuple[str, ...]


def analyse_links(package: Package, knowledge: Knowledge, external: tuple[str, ...] = ()) -> Links:
    binaries = [binary for binary in native_binaries(package) if not binary.damage]
    originals = {package.installed_path(binary.path): binary for binary in binaries}
    placed = {path: replace(binary, path=path) for path, binary in originals.items()}
    symlinks = {m.path: posixpath.join(posixpath.dirname(m.path), m.link) for m in package.members if m.link}
    dlls = {binary.name.lower(): path for path, binary in originals.items() if binary.format == "pe"}

    def open_binary(path: str) -> Binary | None:
        for _ in range(_LONGEST_LINK_CHAIN):
            path = posixpath.normpath(symlinks[path]) if path in symlinks else path
        return placed.get(path)

    def fallback(name: str) -> str | None:
        # Windows packages add their DLL folders at import; conda's Python searches the prefix's lib.
        return dlls.get(name) or (f"lib/{name}" if package.ecosystem == "conda" else None)

    closures = {path: closure(binary, open_binary, system=fallback) for path, binary in placed.items()}
    pulled_in = {other for path, found in closures.items() for other in found.loaded if other != path}
    extensions = [path for path, binary in originals.items() if binary.is_extension or binary.has_extension_suffix]
    by_hand = [path for path, binary in originals.items() if _is_loaded_by_hand(binary, package)]
    # A library that others pull in inherits their RPATH, so it is judged as they load it.
    roots = {*extensions, *(placed.keys() - pulled_in)}
    roots |= placed.keys() - {path for root in roots for path in closures[root].loaded}
    missing = sorted({link for root in roots for link in closures[root].missing})
    suppliers = tuple(sorted(required_projects(package).keys() - set(knowledge.names.projects_without_libraries)))
    classifier = _Classifier(package, knowledge, external, suppliers)
    return Links(
        needs=tuple(classifier.need(originals[path], placed[path], name) for path, name in missing),
        essential=frozenset(originals[path].path for root in (*extensions, *by_hand) for path in closures[root].loaded),
        brings={originals[path].path: tuple(map(originals.__getitem__, c.loaded)) for path, c in closures.items()},
        suppliers=suppliers,
    )


def is_named_in_python(name: str, package: Package) -> bool:
    """Whether the package's loading code spells a library's name, perhaps with a number filled in."""
    stem = parse_library_name(name).stem.partition(".")[0].rstrip("0123456789")
    code, start = package.loader_code, -1
    while stem and (start := code.find(stem, start + 1)) >= 0:
        before = code[max(0, start - 4) : start].removesuffix("lib")[-1:]
        if not (before.isalnum() or before in ("_", "-")) and _NAME_ENDS.match(code, start + len(stem)):
            return True
    return False


def _is_loaded_by_hand(binary: Binary, package: Package) -> bool:
    """Of several numbered builds, a user needs only one."""
    if binary.kind != "library" or len(package.libraries) == 1:
        return binary.kind == "library"
    unnumbered = re.sub(r"\d+", "", binary.path)
    return (
        is_named_in_python(binary.name, package)
        and sum(re.sub(r"\d+", "", other.path) == unnumbered for other in package.libraries) == 1
    )


class _Classifier:
    def __init__(
        self, package: Package, knowledge: Knowledge, external: tuple[str, ...], suppliers: tuple[str, ...]
    ) -> None:
        self._package, self._knowledge = package, knowledge
        self._external, self._suppliers = external, suppliers
        self._by_name = {binary.name: binary for binary in package.binaries}
        self._by_soname = {binary.soname: binary for binary in package.libraries if binary.soname}
        self._top_levels = {package.installed_path(binary.path).partition("/")[0] for binary in package.binaries}
        required = required_projects(package)
        frameworks = {name for name, known in knowledge.framework.items() if required.keys() & set(known.projects)}
        frameworks.update(linked_frameworks(package, knowledge))
        self._loaded_by_frameworks = [knowledge.framework[name].also_loads for name in frameworks]

    def need(self, binary: Binary, placed: Binary, name: str) -> Need:
        knowledge, file_name = self._knowledge, posixpath.basename(name)
        musl = self._package.tags.platform.startswith("musllinux")
        if provided_by_platform(name, binary, knowledge, musl=musl):
            return Need(binary, name, Supply.PLATFORM)
        is_external = any(fnmatchcase(file_name, glob) for glob in self._external)
        if is_external or has_stem(file_name, *self._loaded_by_frameworks):
            return Need(binary, name, Supply.KNOWN)
        if shipped := self._by_name.get(file_name):
            return Need(binary, name, Supply.KNOWN if shipped.damage else Supply.OUT_OF_REACH, shipped)
        searches_others = bool(self._suppliers) and any(self._other_projects(placed))
        if parse_library_name(file_name).hashed and not searches_others:
            return Need(binary, name, Supply.VENDORED_BUT_ABSENT)
        if knowledge.library_of(file_name) or knowledge.framework_of(file_name):
            return Need(binary, name, Supply.KNOWN)
        if shipped := self._by_soname.get(name):
            return Need(binary, name, Supply.OUT_OF_REACH, shipped)
        word = re.split(r"[\W_\d]", parse_library_name(file_name).stem.lower())[0]
        if searches_others or (len(word) > 2 and any(word in project for project in self._suppliers)):
            return Need(binary, name, Supply.REQUIREMENT)
        common = has_stem(file_name, *knowledge.names.common_libraries)
        return Need(binary, name, Supply.COMMON if common else Supply.UNKNOWN)

    def _other_projects(self, placed: Binary) -> Iterator[str]:
        """Folders of other projects that the binary searches, where their vendored libraries lie."""
        own = self._package.name.lower().replace("-", "_")
        for folder in search_folders(placed):
            top = folder.partition("/")[0]
            if top.strip(".") and top not in self._top_levels and top.lower().removesuffix(".libs") != own:
                yield folder
