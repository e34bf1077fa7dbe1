"""The releases that the indexes offer to one package, read a few at a time."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from wheelaudit.archive.index import Indexes
from wheelaudit.config.pip import PipSettings
from wheelaudit.model.report import PackageReport
from wheelaudit.ranges.published import PublishedWheel
from wheelaudit.ranges.releases import Release, releases_for
from wheelaudit.ranges.store import Store
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable

# Enough for one to download while another inflates. Each takes about 70 MB for a library like torch's.
_AT_ONCE = 2


class Shelf:
    """Close it, or an interrupted run goes on reading."""

    def __init__(self, summary: PackageReport, pip: PipSettings, store: Store) -> None:
        self._summary = summary
        self._indexes = Indexes(pip)
        self._store = store
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._releases: dict[str, list[Release]] = {}
        self._wheels: dict[Release, PublishedWheel] = {}

    def close(self) -> None:
        self._stop.set()
        self._indexes.close()
        self._pool.shutdown(cancel_futures=True)

    def releases(self, project: str) -> list[Release]:
        """Oldest first. Raises Unavailable."""
        if project not in self._releases:
            with progress.step(f"looking up {project} on the indexes"):
                self._releases[project] = releases_for(self._summary, self._indexes.files_of(project))
        return self._releases[project]

    def wheel(self, release: Release) -> PublishedWheel:
        if release not in self._wheels:
            self._wheels[release] = PublishedWheel(release, self._indexes, self._store, self._stop)
        return self._wheels[release]

    def read_each(
        self, releases: Sequence[Release], read: Callable[[Release], object], what: str
    ) -> dict[Release, str]:
        """Returns the releases for which `read` raised Unavailable, each with the reason."""
        futures = {release: self._pool.submit(read, release) for release in releases}
        failures = {}
        for number, (release, future) in enumerate(futures.items(), 1):
            name = f"{release.file.wheel.name} {release.version}"
            with progress.step(f"reading the {what} of {name} ({number} of {len(futures)})"):
                try:
                    future.result()
                except Unavailable as error:
                    failures[release] = str(error)
        return failures
