"""A wheel file as a Package."""

from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelaudit.archive.contents import Examiner, assemble
from wheelaudit.archive.zip_reader import read_zip
from wheelaudit.model.metadata import parse_headers, parse_wheel_name
from wheelaudit.model.package import Package


def read_wheel(path: Path, examine: Examiner) -> Package:
    """Faults of the wheel are recorded in the Package; only an unreadable file raises, with OSError."""
    archive = read_zip(path, examine)
    package = Package(
        path,
        file=path.name,
        name=path.stem,
        version="",
        sha256=archive.sha256,
        download=path.stat().st_size,
        layout=archive.layout,
        defects=archive.defects,
        readable=archive.readable,
    )
    package = assemble(package, [(reading.member, reading.contents) for reading in archive.readings])
    if named := parse_wheel_name(path.name):
        package = replace(package, name=named.name, version=named.version, tags=named.tags, label=named.label)
    package = replace(package, dist_info=_dist_info(package.name, package.dist_infos))
    return with_metadata(package, trust_name=named is None)


def with_metadata(package: Package, *, trust_name: bool) -> Package:
    """Add what METADATA says. Its name and version stand only with `trust_name`, or to mend spelling."""
    metadata = parse_headers(package.texts.get(f"{package.dist_info}/METADATA", ""))
    name, version = (next(iter(metadata.get(key, ())), "") for key in ("name", "version"))
    same_name = canonicalize_name(name) == canonicalize_name(package.name)
    return replace(
        package,
        name=name if name and (trust_name or same_name) else package.name,
        version=version if version and trust_name else package.version,
        requirements=tuple(metadata.get("requires-dist", ())),
        requires_python=next(iter(metadata.get("requires-python", ())), None),
    )


def _dist_info(name: str, folders: list[str]) -> str | None:
    wanted = canonicalize_name(name)
    matching = (f for f in folders if canonicalize_name(f.removesuffix(".dist-info").rpartition("-")[0]) == wanted)
    return next(matching, next(iter(folders), None))
