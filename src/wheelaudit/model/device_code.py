"""The GPU code inside a native file."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

CodeKind = Literal["sass", "ptx", "lto", "gfx", "other"]
# Only "main" code is what the runtime launches from this file.
CodePlace = Literal["main", "relocatable", "embedded", "archive"]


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


# How many compilation units carry each set of targets: a union over them overstates support.
Units = tuple[tuple[frozenset[Target], int], ...]


class Signature(NamedTuple):
    """Proof that the code of a GPU library is inside a file."""

    library: str
    version: str | None
    evidence: str


def arch_key(arch: str) -> tuple[str, int, str]:
    """Sorts sm_90 before sm_100, and gfx90a before gfx942 before gfx1030."""
    if match := re.match(r"(sm_)(\d{1,9})|(gfx)(9|\d\d)", arch):
        return (match[1] or match[3], int(match[2] or match[4]), arch)
    return (arch, 0, "")
