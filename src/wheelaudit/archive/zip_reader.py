"""One pass over a zip on all cores: every member is verified, hashed and examined."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wheelaudit.archive.contents import Contents, Examiner
from wheelaudit.archive.inflate import Cancelled, Corrupt, MemberSource
from wheelaudit.archive.zip_directory import (
    LOCAL_HEADER,
    METHOD_NAMES,
    ZipDirectory,
    ZipEntry,
    read_directory,
    read_local_header,
)
from wheelaudit.binary.source import BLOCK_BYTES, FileSource
from wheelaudit.model.findings import Evidence
from wheelaudit.model.package import Member, ZipLayout
from wheelaudit.support.errors import Malformed
from wheelaudit.support.process import usable_cores

# Each thread holds up to 25 MB, and past this many the largest member sets the pace anyway.
_MOST_THREADS = 16
_HEADER_BLOCK = 1 << 12
_SMALL = BLOCK_BYTES // 4
# Rough costs against inflating, only to order the work.
_COST_OF_A_MEMBER, _HASHING_SPEED_UP = 20_000, 3


class Reading(NamedTuple):
    member: Member
    contents: Contents
    fault: str | None


class ZipContents(NamedTuple):
    sha256: str
    readings: tuple[Reading, ...] = ()
    layout: ZipLayout = ZipLayout()
    defects: tuple[Evidence, ...] = ()
    readable: bool = True


def read_zip(path: Path, examine: Examiner) -> ZipContents:
    size = path.stat().st_size
    try:
        with path.open("rb", buffering=0) as file:
            directory = read_directory(FileSource(file, size))
        _refuse_overlaps(directory)
    except Malformed as error:
        return ZipContents(file_sha256(path), defects=(Evidence(path.name, str(error)),), readable=False)
    files = [entry for entry in directory.entries if not entry.is_directory]
    digest, readings = _read_all(path, size, files, examine)
    defects = [Evidence(name, fault) for name, fault in directory.faults]
    defects += [Evidence(reading.member.path, reading.fault) for reading in readings if reading.fault]
    names = Counter(entry.name for entry in files)
    defects += [Evidence(name, f"the name occurs {times} times") for name, times in names.items() if times > 1]
    layout = ZipLayout(
        directory.leading_bytes,
        directory.trailing_bytes,
        data_descriptors=tuple(entry.name for entry in directory.entries if entry.has_data_descriptor),
        directories=tuple(entry.name for entry in directory.entries if entry.is_directory),
    )
    readable = all(reading.member.sha256 for reading in readings)
    return ZipContents(digest, readings, layout, tuple(defects), readable)


def listed_member(entry: ZipEntry, sha256: str = "") -> Member:
    method = METHOD_NAMES.get(entry.method, f"method {entry.method}")
    return Member(entry.name, entry.size, entry.compressed, sha256, entry.mode, entry.modified, method)


def file_sha256(path: Path, stop: threading.Event | None = None) -> str:
    digest, buffer = hashlib.sha256(), memoryview(bytearray(BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while length := file.readinto(buffer):
            if stop is not None and stop.is_set():
                raise Cancelled
            digest.update(buffer[:length])
    return digest.hexdigest()


def _refuse_overlaps(directory: ZipDirectory) -> None:
    """Members that share their data make a small file unpack without end."""
    end = 0
    for entry in sorted(directory.entries, key=lambda entry: entry.offset):
        if entry.offset < end:
            raise Malformed(f"the data of {entry.name} overlaps another member's")
        end = entry.offset + LOCAL_HEADER.size + len(entry.raw_name) + entry.compressed
        if end > directory.start:
            raise Malformed(f"the data of {entry.name} runs into the zip's directory")


def _read_all(path: Path, size: int, entries: Sequence[ZipEntry], examine: Examiner) -> tuple[str, tuple[Reading, ...]]:
    stop = threading.Event()

    def read_batch(batch: list[int]) -> list[tuple[int, Reading]]:
        with path.open("rb", buffering=0) as file:
            headers = FileSource(file, size, block_bytes=_HEADER_BLOCK)
            return [(index, _read_member(file, headers, entries[index], examine, stop)) for index in batch]

    batches = sorted(_batches(entries), reverse=True)
    # Longest first, so that no core is left with a long job at the end.
    longer = sum(cost > size // _HASHING_SPEED_UP for cost, _ in batches)
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        try:
            work = [pool.submit(read_batch, batch) for _, batch in batches[:longer]]
            digest = pool.submit(file_sha256, path, stop)
            work += [pool.submit(read_batch, batch) for _, batch in batches[longer:]]
            readings = dict(pair for future in work for pair in future.result())
            return digest.result(), tuple(readings[index] for index in range(len(entries)))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _batches(entries: Sequence[ZipEntry]) -> Iterator[tuple[int, list[int]]]:
    """Members for one thread, with their cost in bytes to inflate.

    All small members go to one thread: they are bound by the GIL, and two threads would fight over it.
    """
    small = [index for index, entry in enumerate(entries) if entry.size < _SMALL]
    yield sum(entries[index].size + _COST_OF_A_MEMBER for index in small), small
    yield from ((entry.size, [index]) for index, entry in enumerate(entries) if entry.size >= _SMALL)


def _read_member(
    file: BinaryIO, headers: FileSource, entry: ZipEntry, examine: Examiner, stop: threading.Event
) -> Reading:
    try:
        start, disagreement = read_local_header(headers, entry)
        source = MemberSource(file, entry, start, stop)
        contents = examine(entry.name, source)
        member = listed_member(entry, source.finish())
        if binary := contents.binary:
            stored = source.stored_before
            sections = tuple(s._replace(download=stored(s.end) - stored(s.offset)) for s in binary.sections)
            contents = Contents(replace(binary, sections=sections))
        return Reading(member, contents, disagreement)
    except (Corrupt, Malformed) as error:
        return Reading(listed_member(entry), Contents(), str(error))
