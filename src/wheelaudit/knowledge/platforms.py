"""What a platform tag promises, by auditwheel's policy files."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from wheelaudit.knowledge.tables import Knowledge, has_stem
from wheelaudit.model.binary import Binary
from wheelaudit.model.package import Package, Tags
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


def provided_by_platform(name: str, binary: Binary, knowledge: Knowledge, *, musl: bool = False) -> bool:
    if binary.format == "pe":
        return has_stem(name, *knowledge.names.windows_libraries) or not name.endswith(".dll")
    if binary.format == "macho":
        return name.startswith(("/usr/lib/", "/System/"))
    return bool(_LOADER.fullmatch(name)) or name in _system_libraries("musllinux" if musl else "manylinux")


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
