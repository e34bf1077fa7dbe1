"""Where the bytes are, how they changed, and whether two builds agree."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Size:
    download: int
    unpacked: int
    files: int


@dataclass(frozen=True)
class Node:
    """A branch of a size tree; its children add up to it exactly. In a diff the sizes are changes."""

    name: str
    download: int
    unpacked: int
    children: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Headroom:
    what: str
    used: int
    limit: int

    @property
    def left(self) -> int:
        return self.limit - self.used


@dataclass(frozen=True)
class Saving:
    """`unpacked` is exact."""

    action: str
    download: int
    unpacked: int
    download_is_estimate: bool


@dataclass(frozen=True)
class KernelGroup:
    """The instances of one kernel template in one file; `size` is their machine code, expanded."""

    path: str
    name: str
    instances: int
    size: int
    size_by_arch: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Breakdown:
    tree: Node
    savings: tuple[Saving, ...] = ()
    kernels: tuple[KernelGroup, ...] | None = None


@dataclass(frozen=True)
class FileChange:
    path: str
    status: Literal["added", "removed", "changed", "renamed"]
    download: int
    unpacked: int
    old_path: str | None = None
    # Where in the file most of the change lies.
    where: str | None = None


@dataclass(frozen=True)
class Change:
    """Gained when `old` is None, lost when `new` is."""

    topic: Literal["library", "requirement", "architecture", "floor"]
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Comparison:
    baseline: str
    version: str
    size: Size
    # False when only the baseline's file list was read.
    binaries_known: bool
    tree: Node
    files: tuple[FileChange, ...] = ()
    changes: tuple[Change, ...] = ()
    # Sizes and instances are changes.
    kernels: tuple[KernelGroup, ...] | None = None


@dataclass(frozen=True)
class Difference:
    path: str
    where: str
    cause: str
    remedy: str


@dataclass(frozen=True)
class Reproducibility:
    grade: Literal["identical", "archive", "content"]
    compared_with: tuple[str, ...]
    differences: tuple[Difference, ...] = ()
