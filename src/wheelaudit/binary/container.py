"""What NVIDIA fatbins and AMD bundles have in common."""

from typing import NamedTuple

from wheelaudit.model.device_code import CodeKind


class Entry(NamedTuple):
    """The code of one compilation unit for one target. `stored` includes its header."""

    kind: CodeKind
    arch: str
    stored: int
    expanded: int
    prorated: bool = False


class Container(NamedTuple):
    offset: int
    end: int
    entries: tuple[Entry, ...]
    toolkits: frozenset[str] = frozenset()


def prorate(total: int, weights: list[int]) -> list[int]:
    """Shares of `total` that add up to it exactly."""
    whole = sum(weights) or 1
    shares = [total * weight // whole for weight in weights]
    if shares:
        shares[-1] += total - sum(shares)
    return shares
