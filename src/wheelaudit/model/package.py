"""What one wheel, conda package or installed distribution holds."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from wheelaudit.model.binary import Binary
from wheelaudit.model.findings import Evidence
from wheelaudit.model.skim import Skim

Ecosystem = Literal["wheel", "conda"]
# Gives a member's bytes again, or None if the archive has changed since.
SecondLook = Callable[[], bytes | None]

_IN_SITE_PACKAGES = re.compile(
    r"[^/]+\.data/(?:purelib|platlib)/|lib(?:64)?/python[\d.]+t?/site-packages/|(?:Lib/)?site-packages/"
)
_LIBRARY_NAME = re.compile(r"\.(?:so(?:\.\d+)*|dylib|dll|pyd)\Z", re.IGNORECASE)

LOADING_CALLS = ("CDLL", "load_library", "LoadLibrary", "add_dll_directory")


def is_library_name(path: str) -> bool:
    return _LIBRARY_NAME.search(path) is not None


class Member(NamedTuple):
    """One file. `sha256` is empty when its bytes were not, or could not be, read."""

    path: str
    size: int
    compressed: int
    sha256: str = ""
    mode: int = 0
    # Seconds since the epoch; a zip's local time is read as UTC.
    modified: int = 0
    method: str = "stored"
    link: str | None = None


@dataclass(frozen=True)
class Tags:
    """The three parts of a wheel's tag, each as the file name spells it: several are joined by dots."""

    python: str = ""
    abi: str = ""
    platform: str = ""

    @property
    def platforms(self) -> tuple[str, ...]:
        return tuple(filter(None, self.platform.split(".")))

    def expanded(self) -> frozenset[str]:
        pythons, abis = self.python.split("."), self.abi.split(".")
        return frozenset(f"{p}-{a}-{o}".lower() for p in pythons for a in abis for o in self.platforms)


class ZipLayout(NamedTuple):
    """Legal features of a zip that some readers refuse."""

    leading_bytes: int = 0
    trailing_bytes: int = 0
    data_descriptors: tuple[str, ...] = ()
    directories: tuple[str, ...] = ()


class Neighbours(NamedTuple):
    """The libraries in a conda prefix, by file name, each with the package that owns it."""

    of_dependencies: Mapping[str, str]
    of_others: Mapping[str, str]


@dataclass(frozen=True)
class Package:
    # The archive, or the folder that member paths start from when `installed`.
    path: Path
    file: str
    name: str
    version: str
    ecosystem: Ecosystem = "wheel"
    installed: bool = False
    # Empty while `hashing` is set.
    sha256: str = ""
    hashing: Future[str] | None = field(default=None, repr=False, compare=False)
    download: int = 0
    tags: Tags = Tags()
    # A wheel variant's label, or a conda package's build string.
    label: str | None = None
    # Requires-Dist lines, or a conda package's run dependencies.
    requirements: tuple[str, ...] = ()
    requires_python: str | None = None
    # In archive order, without directory entries.
    members: tuple[Member, ...] = ()
    binaries: tuple[Binary, ...] = ()
    # The few files that rules read: metadata, version stamps, and Python that loads libraries.
    texts: Mapping[str, str] = field(default_factory=dict, repr=False)
    # By path, for Python and for native sources.
    skims: Mapping[str, Skim] = field(default_factory=dict, repr=False)
    # By path, for Python and for extension modules. Rules do not use them.
    second_looks: Mapping[str, SecondLook] = field(default_factory=dict, repr=False, compare=False)
    # Members that are Git LFS pointers, in place of the files that they stand for.
    lfs_pointers: tuple[str, ...] = ()
    dist_info: str | None = None
    layout: ZipLayout = ZipLayout()
    defects: tuple[Evidence, ...] = ()
    # False when the defects left contents unread, so that nothing else can be judged.
    readable: bool = True

    def wait_for_sha256(self) -> str:
        if self.hashing is None:
            return self.sha256
        return self.hashing.result()

    @property
    def is_wheel_file(self) -> bool:
        return self.ecosystem == "wheel" and not self.installed

    @cached_property
    def unpacked(self) -> int:
        return sum(member.size for member in self.members)

    @cached_property
    def libraries(self) -> tuple[Binary, ...]:
        return tuple(binary for binary in self.binaries if binary.kind == "library")

    @cached_property
    def loadables(self) -> tuple[Binary, ...]:
        return tuple(binary for binary in self.binaries if binary.loadable)

    @cached_property
    def dist_infos(self) -> list[str]:
        """The top-level .dist-info folders, of which a sound wheel has one."""
        folders = {member.path.partition("/")[0] for member in self.members if ".dist-info/" in member.path}
        return sorted(folder for folder in folders if folder.endswith(".dist-info"))

    @cached_property
    def file_names(self) -> frozenset[str]:
        """The members' names without their folders; a DLL's also in lower case, as imports spell it."""
        dlls = (binary.name.lower() for binary in self.binaries if binary.format == "pe")
        return frozenset((*(member.path.rpartition("/")[2] for member in self.members), *dlls))

    @cached_property
    def loader_code(self) -> str:
        """The package's Python that loads libraries by hand, joined."""
        return "\n".join(
            text for path, text in self.texts.items() if path.endswith(".py") and any(c in text for c in LOADING_CALLS)
        )

    def site_path(self, path: str) -> str | None:
        """Where a member lands below site-packages, or None if it lands elsewhere."""
        if match := _IN_SITE_PACKAGES.match(path):
            return path[match.end() :]
        elsewhere = self.ecosystem == "conda" or path.partition("/")[0].endswith((".data", ".."))
        return None if elsewhere else path

    def installed_path(self, path: str) -> str:
        """A member's place in the tree that `$ORIGIN` moves through."""
        if self.ecosystem == "conda":
            return path
        if (inside := self.site_path(path)) is not None:
            return inside
        if match := re.match(r"[^/]+\.data/(scripts|data)/(.*)", path):
            return f"../../../{'bin/' if match[1] == 'scripts' else ''}{match[2]}"
        return path
