"""The packages that are judged together. What rules ask of them is worked out once, so a release costs linear time."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelaudit.accelerators.claims import without_variant
from wheelaudit.knowledge.platforms import machines_of
from wheelaudit.model.findings import Finding
from wheelaudit.model.metadata import parse_wheel_name, valid_requirements
from wheelaudit.model.report import PackageReport
from wheelaudit.sizes.diff import stable_name
from wheelaudit.support.units import version_key

_PYTHON_IN_VERSION = re.compile(r"[._]?(?:py|cp)\d+")
_ONLY_AN_EXTRA = re.compile(r'extra == "[^"]*"')


class Aspect(Enum):
    """Something on which wheels should agree."""

    # Among wheels that differ only in their Python.
    REQUIREMENTS = auto()
    BINARIES = auto()
    GPUS = auto()
    # Among wheels for different platforms.
    UNMARKED_REQUIREMENTS = auto()


class Disagreement(NamedTuple):
    aspect: Aspect
    # The other wheel's file name.
    other: str
    lacks: frozenset[str]
    adds: frozenset[str]


@dataclass(frozen=True)
class Release:
    packages: tuple[PackageReport, ...]

    def disagreements_of(self, package: PackageReport) -> list[Disagreement]:
        return self._disagreements.get(id(package), [])

    @cached_property
    def file_names(self) -> dict[str, list[str]]:
        """By project, those of its latest version that were audited, and not only measured or compared."""
        projects = defaultdict(list)
        for package in self.packages:
            projects[without_variant(package.name)].append(package)
        names = {}
        for project, packages in projects.items():
            latest = max(map(_age, packages))
            names[project] = [_file_name(each) for each in packages if _age(each) == latest and was_audited(each)]
        return names

    @cached_property
    def ignored(self) -> dict[str, list[Finding]]:
        """The findings that were ignored in any package, by rule."""
        by_rule = defaultdict(list)
        for package in self.packages:
            for entry in package.ignored:
                by_rule[entry.finding.rule].append(entry.finding)
        return dict(by_rule)

    @cached_property
    def skipped_rules(self) -> frozenset[str]:
        """Those that did not run, or not wholly, on some package."""
        rules: set[str] = set()
        for package in self.packages:
            rules.update(skip.rule for skip in package.skipped)
        return frozenset(rules)

    @cached_property
    def _disagreements(self) -> dict[int, list[Disagreement]]:
        """By the identity of the package, since hashing a report would read all of it."""
        found: dict[int, list[Disagreement]] = defaultdict(list)
        readable = [package for package in self.packages if package.variant.found]
        for siblings in _grouped(readable, _line):
            _outvote(siblings, Aspect.REQUIREMENTS, _requirements, found)
            _outvote(siblings, Aspect.BINARIES, _binaries, found)
            _outvote(siblings, Aspect.GPUS, _gpus, found)
        for wheels in _sets_that_a_locker_reads_as_one(readable):
            # A wheel that its own siblings outvoted has its finding already.
            sound = [wheel for wheel in wheels if not _has_other_requirements(found.get(id(wheel), []))]
            _outvote(sound, Aspect.UNMARKED_REQUIREMENTS, _unmarked_requirements, found)
        return dict(found)


def _outvote(
    group: list[PackageReport],
    aspect: Aspect,
    describe: Callable[[PackageReport], frozenset[str]],
    found: dict[int, list[Disagreement]],
) -> None:
    """Each package that differs from the majority gets a disagreement. In a tie, all do."""
    if len(group) < 2:
        return
    descriptions = [describe(package) for package in group]
    votes = Counter(descriptions)
    examples: dict[frozenset[str], str] = {}
    for package, description in zip(group, descriptions, strict=True):
        examples.setdefault(description, package.file)
    leaders = votes.most_common(2)
    for package, own in zip(group, descriptions, strict=True):
        for theirs, count in leaders:
            if theirs != own and count >= votes[own]:
                found[id(package)].append(Disagreement(aspect, examples[theirs], theirs - own, own - theirs))
                break


def _grouped(packages: Iterable[PackageReport], key: Callable[[PackageReport], Hashable]) -> list[list[PackageReport]]:
    groups = defaultdict(list)
    for package in packages:
        groups[key(package)].append(package)
    return list(groups.values())


def _sets_that_a_locker_reads_as_one(packages: list[PackageReport]) -> list[list[PackageReport]]:
    """The wheels of one version, on all platforms. Variants that share a platform must be for different indexes."""
    sets = []
    wheels = [package for package in packages if package.ecosystem == "wheel"]
    for version in _grouped(wheels, _version):
        platforms = _grouped(version, _machines)
        has_several_indexes = any(len(_grouped(platform, _claim)) > 1 for platform in platforms)
        if has_several_indexes:
            sets += _grouped(version, _claim)
        else:
            sets.append(version)
    return sets


def _line(package: PackageReport) -> Hashable:
    return (_version(package), _claim(package), _machines(package), package.ecosystem)


def _version(package: PackageReport) -> Hashable:
    return (canonicalize_name(package.name), _PYTHON_IN_VERSION.sub("", package.version))


def _claim(package: PackageReport) -> Hashable:
    if not package.variant.claims:
        return None
    return package.variant.claims[0].variant


def _machines(package: PackageReport) -> Hashable:
    return frozenset(machines_of(package.tags))


def _has_other_requirements(disagreements: list[Disagreement]) -> bool:
    return any(disagreement.aspect is Aspect.REQUIREMENTS for disagreement in disagreements)


def _requirements(package: PackageReport) -> frozenset[str]:
    if package.ecosystem == "conda":  # each build pins its own Python
        return frozenset()
    return frozenset(map(_spelled, valid_requirements(package.requirements)))


def _unmarked_requirements(package: PackageReport) -> frozenset[str]:
    lines = set()
    for requirement in valid_requirements(package.requirements):
        if requirement.marker is None or _ONLY_AN_EXTRA.fullmatch(str(requirement.marker)):
            lines.add(_spelled(requirement))
    return frozenset(lines)


def _spelled(requirement: Requirement) -> str:
    """Builds with different tools spell one name differently."""
    return canonicalize_name(requirement.name) + str(requirement).removeprefix(requirement.name)


def _binaries(package: PackageReport) -> frozenset[str]:
    return frozenset(stable_name(binary.path) for binary in package.binaries)


def _gpus(package: PackageReport) -> frozenset[str]:
    return frozenset(device.arch for device in package.gpu_support.devices if device.served)


def _age(package: PackageReport) -> tuple[Version, tuple[int, ...]]:
    try:
        return Version(Version(package.version).public), ()
    except InvalidVersion:  # conda's versions are freer
        return Version("0"), version_key(package.version)


def was_audited(package: PackageReport) -> bool:
    """An audit imports the package, or says why not."""
    return package.run is not None or any(skip.rule == "import-failed" for skip in package.skipped)


def _file_name(package: PackageReport) -> str:
    """An installed wheel is given the name that its file had."""
    if package.ecosystem == "conda" or not package.installed or parse_wheel_name(package.file):
        return package.file
    name = canonicalize_name(package.name).replace("-", "_")
    return f"{name}-{package.version}-{package.tags.python}-{package.tags.abi}-{package.tags.platform}.whl"
