"""What a platform tag promises, by auditwheel's policy files."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge, has_stem
from wheelaudit.model.binary import Binary
from wheelaudit.model.package import Ecosystem, Package, Tags
from wheelaudit.support.units import version_key

System = Literal["manylinux", "musllinux", "linux", "macosx", "win", "any", "other"]

_LEGACY = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
_TAG = re.compile(r"(manylinux|musllinux|macosx)_(\d{1,4})_(\d{1,4})_(.+)|(linux|win|osx)[_-]?(.+)")
_MACHINES = {
    **dict.fromkeys(("amd64", "64"), ("x86_64",)),
    **dict.fromkeys(("32", "i386"), ("i686",)),
    "arm64": ("aarch64",),
    "armv6l": ("armv7l",),
    "universal2": ("x86_64", "aarch64"),
    **dict.fromkeys(("intel", "universal", "fat", "fat3", "fat32", "fat64"), ()),
}
_LOADER = re.compile(r"ld(?:-linux[\w-]*|64|-musl-\w+)?\.so\.\d|libc\.musl-\w+\.so\.1|linux-vdso\.so\.1")
# All that a conda package may take from a Linux system, beside the loader.
_GLIBC_LIBRARIES = frozenset((
    "libc.so.6", "libm.so.6", "libmvec.so.1", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1",
    "libresolv.so.2", "libanl.so.1", "libnsl.so.1", "libBrokenLocale.so.1", "libthread_db.so.1",
))  # fmt: skip
_DATA = Path(__file__).parent.parent / "data"
_NUMBERED_NODE = re.compile(r"([A-Z]+)_(\d[\d.]*)")
# Version nodes without a number, and the glibc that brought each.
_NAMED_NODES = {"GLIBC_ABI_DT_RELR": "2.36"}


@dataclass(frozen=True)
class Platform:
    tag: str
    system: System
    version: tuple[int, ...] = ()
    machines: tuple[str, ...] = ()
    # The newest version node allowed in each family: GLIBC, GLIBCXX and so on.
    ceilings: Mapping[str, str] = field(default_factory=dict)

    @property
    def binary_format(self) -> str | None:
        return {"macosx": "macho", "win": "pe", "any": None, "other": None}.get(self.system, "elf")

    def fits(self, binary: Binary) -> bool:
        """Whether the binary is for this system and processor at all."""
        if self.binary_format is None:
            return True
        same_machine = not self.machines or not binary.machines or set(self.machines) & set(binary.machines)
        return binary.format == self.binary_format and bool(same_machine)


@cache
def parse_platform(tag: str) -> Platform:
    """A wheel's platform tag, or a conda subdirectory such as linux-64."""
    head, _, rest = tag.partition("_")
    if not (match := _TAG.fullmatch(f"{_LEGACY[head]}_{rest}" if head in _LEGACY else tag)):
        return Platform(tag, "any" if tag in ("any", "noarch") else "other")
    machine = match[4] or match[6]
    machines = _MACHINES.get(machine, (machine,))
    system: Any = match[1] or match[5].replace("osx", "macosx")
    version = (int(match[2]), int(match[3])) if match[1] else ()
    return Platform(tag, system, version, machines, _ceilings(version, machine) if system == "manylinux" else {})


def platforms_of(package: Package) -> list[Platform]:
    """Oldest first: that one promises the most."""
    return sorted(map(parse_platform, package.tags.platforms), key=lambda platform: platform.version)


def machines_of(tags: Tags) -> set[tuple[str, str]]:
    """The systems and processors that a tag is for, whatever their versions."""
    platforms = map(parse_platform, tags.platforms)
    return {(p.system.removeprefix("many"), machine) for p in platforms for machine in p.machines or ("",)}


def native_binaries(package: Package) -> list[Binary]:
    """The loadable files that are meant for the package's platform."""
    platforms = platforms_of(package)
    return [b for b in package.loadables if not platforms or any(platform.fits(b) for platform in platforms)]


def provided_by_platform(
    name: str, binary: Binary, knowledge: Knowledge, *, musl: bool = False, ecosystem: Ecosystem = "wheel"
) -> bool:
    """Whether every machine that the package is for has this library that the binary needs."""
    if binary.format == "pe":
        return _provided_by_windows(name, knowledge)
    if binary.format == "macho":
        return name.startswith(("/usr/lib/", "/System/"))
    if _LOADER.fullmatch(name):
        return True
    if ecosystem == "conda":
        return name in _GLIBC_LIBRARIES
    return name in _system_libraries("musllinux" if musl else "manylinux")


def comes_with_redistributable(name: str, knowledge: Knowledge) -> bool:
    """Whether a Visual C++ redistributable installs the DLL, where Python does not."""
    return _is_listed_dll(name, knowledge.names.redistributable_libraries)


def comes_with_build_tools(name: str, knowledge: Knowledge) -> bool:
    """Whether only a machine with the compiler has the DLL."""
    return _is_listed_dll(name, knowledge.names.build_tool_libraries)


def _provided_by_windows(name: str, knowledge: Knowledge) -> bool:
    # What is imported under another extension is a driver or control of the system, or the hosting program.
    if not name.lower().endswith(".dll"):
        return True
    if name.lower().removesuffix(".dll") in _windows_dlls():
        return True
    return _is_listed_dll(name, knowledge.names.windows_libraries)


def _is_listed_dll(name: str, patterns: tuple[str, ...]) -> bool:
    """No installer brings a copy that a repair tool has renamed with a hash."""
    return name.lower().endswith(".dll") and not parse_library_name(name).hashed and has_stem(name, *patterns)


@cache
def _windows_dlls() -> frozenset[str]:
    names: set[str] = set()
    for line in (_DATA / "windows_dlls.txt").read_text(encoding="ascii").splitlines():
        if not line.startswith("#"):
            names.update(line.split())
    return frozenset(names)


def needed_versions(binary: Binary) -> dict[str, str]:
    """The newest node of each family that the binary asks of the system's libraries."""
    newest: dict[str, str] = {}
    for library, node in binary.version_needs:
        match = _NUMBERED_NODE.fullmatch(f"GLIBC_{_NAMED_NODES[node]}" if node in _NAMED_NODES else node)
        if match and (library in _system_libraries("manylinux") or _LOADER.fullmatch(library)):
            newest[match[1]] = max(newest.get(match[1], "0"), match[2], key=version_key)
    return newest


def oldest_tag_for(needs: Mapping[str, str], machine: str) -> str | None:
    for policy in _policies("manylinux"):
        ceilings = _ceilings(version_key(policy["name"]), machine)
        if all(version_key(v) <= version_key(ceilings.get(family, v)) for family, v in needs.items()):
            return f"{policy['name']}_{machine}"
    return None


def _ceilings(glibc: tuple[int, ...], machine: str) -> dict[str, str]:
    """A tag between two policies is held to its own glibc, and to the later policy for the rest."""
    later = (p for p in _policies("manylinux") if version_key(p["name"]) >= glibc and machine in p["symbol_versions"])
    families: dict[str, list[str]] = next((policy["symbol_versions"][machine] for policy in later), {})
    ceilings = {
        family: max(numbered, key=version_key)
        for family, nodes in families.items()
        if (numbered := [node for node in nodes if node[0].isdigit()])
    }
    return {**ceilings, "GLIBC": ".".join(map(str, glibc))}


@cache
def _system_libraries(system: str) -> frozenset[str]:
    return frozenset(name for policy in _policies(system) for name in policy["lib_whitelist"])


@cache
def _policies(system: str) -> list[dict[str, Any]]:
    """auditwheel has no public API, and importing it is slow: its policy is read as data."""
    spec = find_spec("auditwheel")
    assert spec is not None and spec.origin is not None, "auditwheel is a requirement of wheelaudit"
    policies = json.loads((Path(spec.origin).parent / "policy" / f"{system}-policy.json").read_bytes())
    return sorted((p for p in policies if p["name"] != "linux"), key=lambda p: version_key(p["name"]))
