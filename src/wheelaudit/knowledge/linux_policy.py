"""What manylinux and musllinux promise, from data/linux_policy.json, which holds the facts of auditwheel's policy."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from wheelaudit.support.units import version_key

Glibc = tuple[int, ...]


@cache
def _data() -> Any:
    return json.loads((Path(__file__).parent.parent / "data" / "linux_policy.json").read_bytes())


@cache
def system_libraries(system: str) -> frozenset[str]:
    return frozenset(_data()["libraries"][system])


def _policies(machine: str) -> dict[Glibc, dict[str, str]]:
    """The newest version node of each family, such as GLIBCXX, by the policy's glibc. Oldest first."""
    return {version_key(glibc): newest for glibc, newest in _data()["ceilings"].get(machine, {}).items()}


def _policy_for(glibc: Glibc, machine: str) -> Glibc | None:
    """A tag between two policies is held to the later one. None for a tag that is newer than them all."""
    for policy in _policies(machine):
        if policy >= glibc:
            return policy
    return None


def ceilings(glibc: Glibc, machine: str) -> dict[str, str]:
    """The newest numbered node that a manylinux tag allows in each family. For GLIBC it is the tag's own number."""
    policy = _policy_for(glibc, machine)
    others = {} if policy is None else _policies(machine)[policy]
    return {**others, "GLIBC": ".".join(map(str, glibc))}


def first_glibc_with(node: str, machine: str) -> str | None:
    """The first policy to allow a node without a number, such as GLIBC_ABI_DT_RELR. None allows GLIBC_PRIVATE."""
    named: dict[str, str] = _data()["named_nodes"].get(machine, {})
    return named.get(node)


def allows_named_node(node: str, glibc: Glibc, machine: str) -> bool:
    """As for auditwheel, a node in a family that the policy covers must be on the policy's list."""
    policy = _policy_for(glibc, machine)
    if policy is None or node.partition("_")[0] not in _policies(machine)[policy]:
        return True
    first = first_glibc_with(node, machine)
    return first is not None and version_key(first) <= policy


def oldest_tag_for(needs: Mapping[str, str], machine: str, named_nodes: Iterable[str] = ()) -> str | None:
    """The oldest policy that allows these versions of each family, and these nodes without a number."""
    for glibc in _policies(machine):
        if exceeding(needs, ceilings(glibc, machine)):
            continue
        if all(allows_named_node(node, glibc, machine) for node in named_nodes):
            return f"manylinux_{glibc[0]}_{glibc[1]}_{machine}"
    return None


def exceeding(needs: Mapping[str, str], allowed: Mapping[str, str]) -> dict[str, str]:
    over = {}
    for family, version in needs.items():
        if family in allowed and version_key(version) > version_key(allowed[family]):
            over[family] = version
    return over
