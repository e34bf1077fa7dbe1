"""What one native file holds."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from wheelaudit.model.symbols import SymbolTable

CodeKind = Literal["sass", "ptx", "lto", "gfx", "other"]
# Only "main" code is what the runtime launches from this file.
CodePlace = Literal["main", "relocatable", "embedded", "archive"]
BinaryFormat = Literal["elf", "pe", "macho", "archive", "device"]
BinaryKind = Literal["library", "executable", "object"]

_EXTENSION_SUFFIX = re.compile(r"\.(?:abi3t?\.so|(?:cpython|pypy|graalpy)[^/]*\.so|pyd)$")


class Section(NamedTuple):
    name: str
    offset: int
    size: int
    # An estimate of what it takes in the archive, where the reader can tell.
    download: int | None = None

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True, order=True)
class DeviceCode:
    """All entries of one kind and architecture in one section. `stored` is a share if `prorated`."""

    place: CodePlace
    section: str
    kind: CodeKind
    arch: str
    entries: int
    stored: int
    expanded: int
    prorated: bool = False


class Target(NamedTuple):
    kind: CodeKind
    arch: str


class Signature(NamedTuple):
    """Proof that the code of a GPU library is inside a file."""

    library: str
    version: str | None
    evidence: str


@dataclass(frozen=True)
class Binary:
    path: str
    size: int
    format: BinaryFormat
    kind: BinaryKind = "object"
    machines: tuple[str, ...] = ()
    soname: str | None = None
    needs: tuple[str, ...] = ()
    # Delay-loaded DLLs and weak dylibs: the file loads without them.
    optional_needs: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    # (library, version node), as in ("libc.so.6", "GLIBC_2.27").
    version_needs: tuple[tuple[str, str], ...] = ()
    interpreter: str | None = None
    # (machine, least macOS version) for each slice.
    min_macos: tuple[tuple[str, str], ...] = ()
    executable_stack: bool = False
    sections: tuple[Section, ...] = ()
    symbols: SymbolTable = field(default_factory=SymbolTable, repr=False, compare=False)
    device_code: tuple[DeviceCode, ...] = ()
    # How many compilation units carry each set of targets: a union over them overstates support.
    units: tuple[tuple[frozenset[Target], int], ...] = ()
    # Kernels were split off into kpack archives.
    device_code_external: bool = False
    cuda_toolkits: tuple[str, ...] = ()
    rocm_toolkits: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()
    # Why the loader would refuse the file, and what this reader could not make out.
    damage: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def loadable(self) -> bool:
        return self.kind != "object"

    @property
    def search_path(self) -> tuple[str, ...]:
        """The loader ignores RPATH when there is a RUNPATH."""
        return self.runpath or self.rpath

    @cached_property
    def is_extension(self) -> bool:
        """Whether Python can import it as a module."""
        if self.kind != "library":
            return False
        if self.format == "elf":
            stem = self.name.partition(".")[0]
            return any(self.symbols.defines(f"{hook}_{stem}") for hook in ("PyInit", "PyModExport"))
        return self.has_extension_suffix

    @property
    def has_extension_suffix(self) -> bool:
        return self.kind == "library" and bool(_EXTENSION_SUFFIX.search(self.name))

    def archs(self, kind: CodeKind, place: CodePlace = "main") -> tuple[str, ...]:
        found = {code.arch for code in self.device_code if code.kind == kind and code.place == place}
        return tuple(sorted(found, key=arch_key))


def is_dwarf(section: str) -> bool:
    return section.startswith((".debug_", ".zdebug_", "__debug_")) and "gdb_scripts" not in section


def arch_key(arch: str) -> tuple[str, int, str]:
    """Sorts sm_90 before sm_100, and gfx90a before gfx942 before gfx1030."""
    if match := re.match(r"(sm_)(\d{1,9})|(gfx)(9|\d\d)", arch):
        return (match[1] or match[3], int(match[2] or match[4]), arch)
    return (arch, 0, "")
