"""What is installed in an environment, from its RECORD files or its conda-meta."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelaudit.environments.site import Site
from wheelaudit.model.findings import Evidence


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    # Each file's hash.
    files: dict[str, str]
    size: int


def installed_distributions(site: Site) -> list[Distribution]:
    found = {d.name: d for folder in reversed(site.site_packages) for d in _from_records(folder)}
    found |= {distribution.name: distribution for distribution in _from_conda(site.prefix)}
    return [found[name] for name in sorted(found)]


def collisions(distributions: Iterable[Distribution], audited: str) -> tuple[Evidence, ...]:
    """Between two other distributions, only a library counts: their READMEs are not this package's concern."""
    owners: dict[str, dict[str, str]] = defaultdict(dict)
    for distribution in distributions:
        for path, digest in distribution.files.items():
            if digest:
                owners[path][distribution.name] = digest
    return tuple(
        Evidence(path, " and ".join(digests))
        for path, digests in sorted(item for item in owners.items() if len(item[1]) > 1)
        if len(set(digests.values())) > 1 and (canonicalize_name(audited) in digests or ".so" in path)
    )


def _from_records(folder: Path) -> Iterator[Distribution]:
    for info in folder.glob("*.dist-info"):
        name, _, version = info.stem.rpartition("-")
        try:
            rows = [
                row for row in csv.reader(io.StringIO((info / "RECORD").read_text(errors="replace"))) if len(row) == 3
            ]
        except (OSError, csv.Error):
            rows = []
        size = sum(int(row[2]) for row in rows if row[2].isdecimal())
        yield Distribution(canonicalize_name(name), version, {row[0]: row[1] for row in rows}, size)


def _from_conda(prefix: Path) -> Iterator[Distribution]:
    for path in (prefix / "conda-meta").glob("*.json"):
        try:
            record = json.loads(path.read_bytes())
            entries = record.get("paths_data", {}).get("paths", [])
            files = {entry["_path"]: entry.get("sha256", "") for entry in entries}
            size = sum(entry.get("size_in_bytes") or 0 for entry in entries)
            yield Distribution(canonicalize_name(record["name"]), record["version"], files, size)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue
