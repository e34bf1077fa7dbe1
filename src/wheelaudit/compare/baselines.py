"""Finding the earlier package that a new one is held against."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelaudit.accelerators.variants import variant_in_label
from wheelaudit.archive.finding import SUFFIXES, packages_in
from wheelaudit.archive.reader import read_package
from wheelaudit.compare.saved import load_report
from wheelaudit.compare.summary import summarise
from wheelaudit.config.options import Options
from wheelaudit.knowledge.platforms import machines_of
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.gpu import Variant
from wheelaudit.model.metadata import parse_wheel_name
from wheelaudit.model.package import Package, Tags
from wheelaudit.model.report import FileSize, PackageReport
from wheelaudit.model.sizes import Size
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable, UsageError

if TYPE_CHECKING:
    from wheelaudit.archive.index import Indexes
    from wheelaudit.archive.listing import IndexWheel


class NoBaseline(Unavailable):
    """The place could be searched, and holds no match: as for a first release."""


class Baseline(NamedTuple):
    report: PackageReport
    # None for a saved report, and where only the file list was fetched.
    package: Package | None = None
    binaries_known: bool = True


class _Candidate(NamedTuple):
    name: str
    version: str
    tags: Tags
    variant: Variant | None
    load: Callable[[], Baseline]


class Baselines:
    """Downloads live until `close`."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._held = contextlib.ExitStack()
        self._saved = cache(load_report)

    def close(self) -> None:
        self._held.close()

    def find(
        self, new: PackageReport, path: Path, options: Options, *, only_input: bool, whole: bool = False
    ) -> Baseline:
        """Raises NoBaseline, or Unavailable if the search itself failed. `whole` asks for the binaries."""
        place = options.baseline or ""
        from_index = place == "index" or place.startswith("index:")
        if from_index:
            candidates = self._on_index(new, place.partition(":")[2], options, whole)
        else:
            candidates = list(self._on_disk(Path(place).expanduser(), path, new.name))
        # One file named for one package is meant for it, whatever its Python or platform.
        named = only_input and place.endswith(SUFFIXES)
        matches = [
            c
            for c in candidates
            if canonicalize_name(c.name) == canonicalize_name(new.name) and (named or _same_line(c, new))
        ]
        for candidate in sorted(matches, key=lambda match: _preference(match, new), reverse=True):
            baseline = candidate.load()
            if baseline.binaries_known and not baseline.report.variant.found:
                raise Unavailable(f"the baseline {baseline.report.file} was corrupt")
            if _same_backend(baseline.report, new):
                return baseline
        where = "the index" if from_index else place
        wanted = " ".join(filter(None, (new.name, str(new.variant.target), new.tags.python, new.tags.platform)))
        raise NoBaseline(f"{where} has no baseline for {wanted}; for a first release, pass --allow-missing-baseline")

    def _on_disk(self, place: Path, own: Path, project: str) -> Iterator[_Candidate]:
        if place.is_dir():
            files = [
                *(file for file in packages_in(place) if file.resolve() != own.resolve()),
                *sorted(place.glob("*.json")),
            ]
        else:
            files = [place] if place.exists() else []
        for file in files:
            if not file.name.endswith(SUFFIXES):
                yield from self._in_report(file, strict=file == place)
            elif named := parse_wheel_name(file.name):
                yield _Candidate(
                    named.name,
                    named.version,
                    named.tags,
                    _labelled(named.version, named.label),
                    partial(self.read, file),
                )
            elif not file.name.endswith(".whl") and file.name.startswith(f"{project}-"):
                yield _candidate_of(self.read(file))  # a conda file name does not give the platform

    def _in_report(self, file: Path, *, strict: bool) -> list[_Candidate]:
        try:
            return [_candidate_of(Baseline(report)) for report in self._saved(file).wheels]
        except UsageError:
            if strict:
                raise
            return []  # a folder may hold other JSON files

    def read(self, file: Path) -> Baseline:
        package = read_package(file, self._knowledge)
        if not package.readable:
            raise Unavailable(f"the baseline {file.name} is corrupt: {package.defects[0].detail}")
        return Baseline(summarise(package, None, self._knowledge), package)

    def _on_index(self, new: PackageReport, pinned: str, options: Options, whole: bool) -> list[_Candidate]:
        from wheelaudit.archive.index import Indexes
        from wheelaudit.config.pip import pip_settings

        if new.ecosystem == "conda":
            raise Unavailable("conda channels are not searched for baselines; give a package file or a saved report")
        indexes = self._held.enter_context(contextlib.closing(Indexes(pip_settings(options))))
        with progress.step(f"looking up {new.name} on the index"):
            links = indexes.files_of(new.name)
        # arch-dropped and the CUDA floor need the baseline's binaries; sizes need only its file list.
        whole = whole or (
            new.variant.target.backend != "cpu"
            and not (options.ignores("arch-dropped") and options.ignores("floor-raised"))
        )
        candidates = []
        for link in links:
            if (named := parse_wheel_name(link.filename)) and _is_wanted(
                named.version, link.yanked, pinned, new, options
            ):
                variant = _labelled(named.version, named.label)
                unsure = variant is None and _labelled(new.version, None) is not None
                candidates.append(
                    _Candidate(
                        named.name,
                        named.version,
                        named.tags,
                        variant,
                        partial(self._fetch, indexes, link, whole or unsure),
                    )
                )
        return candidates

    def _fetch(self, indexes: "Indexes", link: "IndexWheel", whole: bool) -> Baseline:
        if link.local_path:
            return self.read(link.local_path)
        with progress.step(f"fetching {link.filename}"):
            listing = None if whole else indexes.directory_of(link)
            if listing is None:
                folder = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="wheelaudit-")))
                file = indexes.download(link, folder)
        if listing is None:
            return self.read(file)
        named = parse_wheel_name(link.filename)
        assert named is not None
        contents = tuple(
            sorted(FileSize(e.name, e.compressed, e.size) for e in listing[1].entries if not e.is_directory)
        )
        size = Size(listing[0], sum(file.unpacked for file in contents), len(contents))
        return Baseline(
            PackageReport(link.filename, named.name, named.version, "", size, tags=named.tags, contents=contents),
            None,
            False,
        )


def _candidate_of(baseline: Baseline) -> _Candidate:
    report = baseline.report
    return _Candidate(report.name, report.version, report.tags, _labelled(report.version, None), lambda: baseline)


def _labelled(version: str, label: str | None) -> Variant | None:
    return variant_in_label(version.partition("+")[2]) or variant_in_label(label or "")


def _public(version: str) -> Version:
    try:
        return Version(Version(version).public)
    except InvalidVersion:
        return Version("0")


def _is_wanted(version: str, yanked: bool, pinned: str, new: PackageReport, options: Options) -> bool:
    if pinned:
        return _public(version) == _public(pinned) and pinned.partition("+")[2] in ("", version.partition("+")[2])
    return (
        not yanked and _public(version) < _public(new.version) and (options.pre or not _public(version).is_prerelease)
    )


def _same_line(candidate: _Candidate, new: PackageReport) -> bool:
    """Whether users of the one would get the other on upgrading."""
    theirs, ours = candidate.tags, new.tags
    target = _labelled(new.version, None) or new.variant.target
    if candidate.variant and (
        candidate.variant.backend != target.backend or len({candidate.variant.version, target.version} - {None}) > 1
    ):
        return False
    any_python = [tags.abi == "abi3" or not tags.python.startswith(("cp", "pp")) for tags in (theirs, ours)]
    same_python = any(any_python) or (theirs.python, theirs.abi) == (ours.python, ours.abi)
    return same_python and not machines_of(theirs).isdisjoint(machines_of(ours))


def _same_backend(old: PackageReport, new: PackageReport) -> bool:
    """A build that lost its GPU code by accident must still meet its baseline, so only a claim rules one out."""
    return not (new.variant.claimed and old.variant.found) or new.variant.claimed in (
        old.variant.claimed,
        *(() if old.variant.claimed else old.variant.found),
    )


def _preference(candidate: _Candidate, new: PackageReport) -> tuple[object, ...]:
    """The latest that is not newer than the package; then the same label, and the same tags."""
    tags = candidate.tags
    same_label = candidate.version.partition("+")[2] == new.version.partition("+")[2]
    version = _public(candidate.version)
    return (version <= _public(new.version), version, same_label, tags.abi == new.tags.abi, tags == new.tags)
