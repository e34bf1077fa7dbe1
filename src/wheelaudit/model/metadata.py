"""Wheel file names and core metadata, read leniently: rules say what is wrong with them."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from wheelaudit.model.package import Package, Tags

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


def is_extra(requirement: Requirement) -> bool:
    return requirement.marker is not None and bool(re.search(r"\bextra\b", str(requirement.marker)))


def conda_name(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec, maxsplit=1)[0]


def required_projects(package: Package, *, extras: bool = False) -> dict[str, tuple[str, ...]]:
    """The projects that installing the package brings on its platform, each with the extras asked of it."""
    if package.ecosystem == "conda":
        return {conda_name(line): () for line in package.requirements}
    projects: dict[str, tuple[str, ...]] = {}
    for requirement in valid_requirements(package.requirements):
        if (extras or not is_extra(requirement)) and _may_apply(requirement, package.tags.platform):
            name = canonicalize_name(requirement.name)
            projects[name] = (*projects.get(name, ()), *sorted(requirement.extras))
    return projects


def _may_apply(requirement: Requirement, platform: str) -> bool:
    """Only markers on the operating system are judged, so that the answer is the same on every machine."""
    marker = str(requirement.marker or "").lower()
    system = "win" if platform.startswith("win") else "darwin" if platform.startswith("macosx") else "linux"
    if platform in ("", "any") or " or " in marker:
        return True
    tests = re.findall(r'(?:platform_system|sys_platform) (==|!=) "(\w*)"', marker)
    return all(value.startswith(system) == (operator == "==") for operator, value in tests)
