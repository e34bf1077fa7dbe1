"""Wheel file names and core metadata, read leniently: rules say what is wrong with them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from wheelaudit.model.markers import marker_reach
from wheelaudit.model.package import Ecosystem, Tags

_DOWNLOAD_COPY = re.compile(r"(?: ?\(\d+\)| - Copy| copy(?: \d+)?)+(?=\.whl$)", re.IGNORECASE)
_FIELD_NAME, _FIELD_END = re.compile(r"([!-9;-~]+):"), re.compile(r"\n(?![ \t])|\Z")


class WheelName(NamedTuple):
    name: str
    version: str
    tags: Tags
    label: str | None
    # The name that installers accept: no variant label, and no marks of a download.
    installable: str


def undo_download_renaming(file_name: str) -> str:
    return _DOWNLOAD_COPY.sub("", unquote(file_name))


def parse_wheel_name(file_name: str) -> WheelName | None:
    parts = undo_download_renaming(file_name).removesuffix(".whl").split("-")
    # A build tag starts with a digit and a Python tag does not, which tells a sixth part from a label.
    labelled = len(parts) == 7 or (len(parts) == 6 and not parts[2][:1].isdigit())
    label = parts.pop() if labelled else None
    installable = "-".join(parts) + ".whl"
    try:
        parse_wheel_filename(installable)
    except (InvalidWheelFilename, ValueError):
        return None
    return WheelName(parts[0], parts[1], Tags(*parts[-3:]), label, installable)


def parse_headers(text: str) -> dict[str, list[str]]:
    """METADATA or WHEEL, by lower-case field name. As for installers, they end at the first line that is no field."""
    fields: dict[str, list[str]] = {}
    text, position = re.sub(r"\r\n?", "\n", text), 0
    while (name := _FIELD_NAME.match(text, position)) and (end := _FIELD_END.search(text, position)):
        fields.setdefault(name[1].lower(), []).append(" ".join(text[name.end() : end.start()].split()))
        position = end.end()
    return fields


def valid_requirements(lines: Iterable[str]) -> list[Requirement]:
    parsed = []
    for line in lines:
        try:
            parsed.append(Requirement(line))
        except (InvalidRequirement, RecursionError):
            continue
    return parsed


def conda_name(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec, maxsplit=1)[0]


class Declaration(Protocol):
    """What a Package and a PackageReport both say of their requirements."""

    @property
    def ecosystem(self) -> Ecosystem: ...
    @property
    def tags(self) -> Tags: ...
    @property
    def requirements(self) -> tuple[str, ...]: ...
    @property
    def requires_python(self) -> str | None: ...


def applicable_requirements(package: Declaration, *, extras: bool = False) -> tuple[Requirement, ...]:
    """Those that apply in some environment that the tags admit; with `extras`, also those that an extra adds.

    The objects are shared between calls: do not change them. A conda package has none, as its specs are not PEP 508.
    """
    if package.ecosystem == "conda":
        return ()
    return _applicable(package.requirements, package.tags, package.requires_python, extras)


@lru_cache(maxsize=256)
def _applicable(
    lines: tuple[str, ...], tags: Tags, requires_python: str | None, extras: bool
) -> tuple[Requirement, ...]:
    applicable = []
    for requirement in _shared_requirements(lines):
        marker = requirement.marker
        if marker is None or marker_reach(marker, tags, requires_python, extras=extras).somewhere:
            applicable.append(requirement)
    return tuple(applicable)


_shared_requirements = lru_cache(maxsize=128)(valid_requirements)


def always_applies(requirement: Requirement, package: Declaration) -> bool:
    """Whether every environment that the tags admit gets it, with no extra asked for."""
    if requirement.marker is None:
        return True
    return marker_reach(requirement.marker, package.tags, package.requires_python, extras=False).everywhere


def is_extra(requirement: Requirement) -> bool:
    """Whether only an extra brings it, on whatever platform."""
    if requirement.marker is None:
        return False
    anywhere = Tags("py2.py3", "none", "any")
    if marker_reach(requirement.marker, anywhere, None, extras=False).somewhere:
        return False
    return marker_reach(requirement.marker, anywhere, None, extras=True).somewhere


def required_projects(package: Declaration, *, extras: bool = False) -> dict[str, tuple[str, ...]]:
    """The projects that installing the package can bring on its platform, each with the extras asked of it."""
    if package.ecosystem == "conda":
        return {conda_name(line): () for line in package.requirements}
    projects: dict[str, tuple[str, ...]] = {}
    for requirement in applicable_requirements(package, extras=extras):
        name = canonicalize_name(requirement.name)
        projects[name] = (*projects.get(name, ()), *sorted(requirement.extras))
    return projects
