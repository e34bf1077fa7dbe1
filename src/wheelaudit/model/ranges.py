"""The releases of its requirements, and the Pythons, that a package works with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Compatibility:
    """Whether the package links against one release of a requirement. None if that release could not be read."""

    project: str
    version: str
    links: bool | None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ranges:
    """What was learnt of the ends of the range that the metadata admits."""
