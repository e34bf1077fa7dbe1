"""Finding the earlier package that a new one is held against."""

import contextlib
from pathlib import Path

from wheelaudit.archive.finding import SUFFIXES
from wheelaudit.baselines.candidates import (
    Baseline,
    Candidate,
    NoBaseline,
    Search,
    local_label,
    read_baseline,
    same_backend,
    same_project,
)
from wheelaudit.baselines.on_disk import OnDisk
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.release_pins import is_published, is_url, public_version
from wheelaudit.model.report import PackageReport
from wheelaudit.support.errors import Unavailable


def is_remote(place: str) -> bool:
    """Whether a baseline is looked up on an index or fetched, rather than read from a path."""
    return place.partition(":")[0] == "index" or is_published(place)


class Baselines:
    """Downloads last until `close`."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._on_disk = OnDisk(knowledge)
        self._downloads = contextlib.ExitStack()

    def close(self) -> None:
        self._downloads.close()

    def find(self, search: Search) -> Baseline:
        """Raises NoBaseline for what may be a first release, and Unavailable for every other lack of one."""
        if not is_remote(search.place):
            return self._among_files(search, search.place, shown=search.place)
        # Imported only now: the HTTP library takes longer to load than a small wheel takes to audit.
        from wheelaudit.baselines.on_index import OnIndex

        on_index = OnIndex(search, self._knowledge, self._downloads)
        if is_url(search.place):
            file = on_index.download_url()
            return self._among_files(search, str(file), shown=file.name)
        baseline = _best(on_index.candidates(), search)
        if baseline is None:
            raise NoBaseline(
                f"the index has no baseline for {search.line}: that takes an earlier wheel, and an sdist is none"
            )
        return baseline

    def _among_files(self, search: Search, place: str, shown: str) -> Baseline:
        path = Path(place).expanduser()
        if search.only_input and place.endswith(SUFFIXES) and path.is_file():
            return self._named_package(search, path)
        found = self._on_disk.search(place, search)
        baseline = _best(found.candidates, search)
        if baseline:
            return baseline
        if search.for_display and found.itself:
            return found.itself[0].load()
        if found.itself_had_a_baseline:
            raise Unavailable(f"{shown} has only this package's own report, in place of its baseline; restore that")
        if found.itself:
            raise NoBaseline(f"{shown} has only this same package, which cannot be its own baseline")
        for candidate in found.candidates:
            if _is_later(candidate, search.new):
                raise Unavailable(f"{shown} has only a later version, {candidate.version}, which is no baseline")
        self._on_disk.require_no_typo(place, search)
        raise NoBaseline(f"{shown} has no baseline for {search.line}")

    def _named_package(self, search: Search, path: Path) -> Baseline:
        """One file named for one package is meant for it, whatever its version, Python or platform."""
        baseline = read_baseline(path, self._knowledge)
        if search.for_display:
            return baseline
        old, new = baseline.report, search.new
        if old.sha256 == new.sha256:
            raise Unavailable(f"{path.name} is this same package, which cannot be its own baseline")
        if not same_project(old.name, new.name):
            raise Unavailable(f"{path.name} is no baseline for {new.name}: it is another project")
        if not same_backend(old, new):
            raise NoBaseline(f"{path.name} is no baseline for {search.line}: it is another variant")
        return baseline


def _best(candidates: list[Candidate], search: Search) -> Baseline | None:
    new = search.new
    for candidate in sorted(candidates, key=lambda each: _preference(each, new), reverse=True):
        if _is_later(candidate, new) and not (candidate.chosen or search.for_display):
            continue
        baseline = candidate.load()
        if baseline.report.listed:  # saved by `history`, so it has the download size alone
            baseline = Baseline(baseline.report, binaries_known=False)
        if baseline.binaries_known and not baseline.report.variant.found:
            raise Unavailable(f"the baseline {baseline.report.file} was corrupt")
        if same_backend(baseline.report, new):
            return baseline
    return None


def _is_later(candidate: Candidate, new: PackageReport) -> bool:
    return public_version(candidate.version) > public_version(new.version)


def _preference(candidate: Candidate, new: PackageReport) -> tuple[object, ...]:
    """The latest that is not later than the package; then the same label, and the same tags."""
    return (
        not _is_later(candidate, new),
        not candidate.doubtful,
        public_version(candidate.version),
        local_label(candidate.version) == local_label(new.version),
        candidate.tags.abi == new.tags.abi,
        candidate.tags == new.tags,
    )
