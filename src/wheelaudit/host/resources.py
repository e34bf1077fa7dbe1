"""Processor and memory, with the limits of cgroup v1 and v2."""

import re
from collections.abc import Iterator
from pathlib import Path

from wheelaudit.support.errors import Unavailable

_VECTOR_FEATURES = re.compile(r"s?sse.*|avx.*|amx.*|fma|f16c|bmi\d|sha_ni|asimd.*|neon|sve.*|sme.*|bf16|i8mm")
# cgroup v1 spells "no limit" as a number near 2**63.
_UNLIMITED = 1 << 60


def cpu_model(root: Path = Path("/")) -> str:
    return _field(root / "proc/cpuinfo", "model name|Model|cpu|CPU part")


def cpu_features(root: Path = Path("/")) -> str:
    return " ".join(sorted(filter(_VECTOR_FEATURES.fullmatch, _field(root / "proc/cpuinfo", "flags|Features").split())))


def memory(name: str, root: Path = Path("/")) -> int:
    return int(_field(root / "proc/meminfo", name).split()[0]) * 1024


def cpu_limit(root: Path = Path("/")) -> float | str:
    """In cores."""
    quotas = [text.split() for text in _settings(root, "", "cpu.max")]
    quotas += map(
        list, zip(_settings(root, "cpu", "cpu.cfs_quota_us"), _settings(root, "cpu", "cpu.cfs_period_us"), strict=False)
    )
    limits = [int(quota) / int(period) for quota, period in quotas if quota not in ("max", "-1")]
    return min(limits) if limits else "none"


def memory_limit(root: Path = Path("/")) -> int | str:
    texts = (*_settings(root, "", "memory.max"), *_settings(root, "memory", "memory.limit_in_bytes"))
    limits = [int(text) for text in texts if text != "max" and int(text) < _UNLIMITED]
    return min(limits) if limits else "none"


def _field(path: Path, names: str) -> str:
    if not (match := re.search(rf"^(?:{names})\s*:\s*(.+)$", path.read_text(), re.MULTILINE)):
        raise Unavailable(f"{path} does not give it")
    return match[1]


def _settings(root: Path, controller: str, file: str) -> Iterator[str]:
    """The file's text in this process's cgroup and each one above: any of them may set the limit."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            mount, own = root / "sys/fs/cgroup" / controller, Path(group.lstrip("/"))
            yield from (
                path.read_text().strip() for level in (own, *own.parents) if (path := mount / level / file).is_file()
            )
