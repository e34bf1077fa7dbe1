"""A .conda or .tar.bz2 file as a Package."""

import bz2
import contextlib
import hashlib
import io
import json
import posixpath
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import zstandard

from wheelaudit.archive.contents import Contents, Examiner, assemble, examine_source
from wheelaudit.archive.zip_reader import file_sha256
from wheelaudit.binary.container import prorate
from wheelaudit.binary.reader import may_be_binary
from wheelaudit.binary.source import BLOCK_BYTES, FileSource, Source
from wheelaudit.model.findings import Evidence
from wheelaudit.model.package import Member, Package, Tags
from wheelaudit.support import limits
from wheelaudit.support.errors import Malformed

# A tar is one stream with no way back, so a binary larger than this is held in a temporary file.
_HELD_IN_MEMORY = 64 << 20
_INFO_FILES = ("info/index.json", "info/paths.json")
_DAMAGE = (Malformed, tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, EOFError, ValueError, RuntimeError)


def read_conda(path: Path, examine: Examiner) -> Package:
    stem = path.name.removesuffix(".conda").removesuffix(".tar.bz2")
    name, version, build = (*stem.rsplit("-", 2), "", "")[:3]
    package = Package(path, path.name, name, version, "conda", label=build)
    package = replace(package, sha256=file_sha256(path), download=path.stat().st_size)
    readings: list[tuple[Member, Contents]] = []
    info: dict[str, bytes] = {}
    try:
        for entry, stream in tar_entries(path):
            if entry.name.startswith("info/") and stream:
                info[entry.name] = stream.read(limits.METADATA_BYTES) if entry.name in _INFO_FILES else b""
            else:
                readings.append(_read_entry(entry, stream, examine))
        package = with_record(package, _json(info, "info/index.json"))
        defects = tuple(_disagreements(info, {member.path: member for member, _ in readings}))
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk, not the data
            raise
        return replace(package, defects=(Evidence(path.name, f"not a sound conda package: {error}"),), readable=False)
    return assemble(replace(package, defects=defects), with_shares(readings, package.download))


def with_record(package: Package, record: dict[str, Any]) -> Package:
    """Add what index.json, or the same record in conda-meta, says. Raises Malformed."""
    name, version, build, subdir = (record.get(key, "") for key in ("name", "version", "build", "subdir"))
    depends = record.get("depends") or []
    texts = (name, version, build, subdir, *(depends if isinstance(depends, list) else [None]))
    if not name or not version or not all(isinstance(text, str) for text in texts):
        raise Malformed("its index.json lacks a name or a version, or has a field of the wrong type")
    if any("/" in text or "\\" in text or text == ".." for text in texts[:4]):
        raise Malformed("its index.json has a path in place of a name")
    pinned = next((spec.split()[-1] for spec in depends if spec.startswith("python_abi ")), "")
    python = pinned.rpartition("_")[2] if "_cp" in pinned else ""
    tags = Tags(python, python, subdir or "noarch")
    return replace(package, name=name, version=version, label=build, tags=tags, requirements=tuple(depends))


def with_shares(readings: list[tuple[Member, Contents]], download: int) -> list[tuple[Member, Contents]]:
    """The files are compressed together, so each one's download is its share by size."""
    shares = prorate(download, [*(member.size for member, _ in readings), 0])
    return [
        (member._replace(compressed=share), contents)
        for (member, contents), share in zip(readings, shares, strict=False)
    ]


def tar_entries(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Files and links in order; each stream is good until the next entry is taken."""
    count = unpacked = 0
    for stream in _tar_streams(path):
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
            for entry in tar:
                count = limits.within("the number of members", count + 1, limits.MEMBERS)
                unpacked = limits.within("the unpacked size", unpacked + entry.size, limits.UNPACKED_BYTES)
                entry.name = entry.name.removeprefix("./")
                if not entry.isdir():
                    yield entry, tar.extractfile(entry) if entry.isfile() else None
        while stream.read(BLOCK_BYTES):  # the checksum comes last
            unpacked = limits.within("the unpacked size", unpacked + BLOCK_BYTES, limits.UNPACKED_BYTES)


def _tar_streams(path: Path) -> Iterator[IO[bytes]]:
    if not path.name.endswith(".conda"):
        with bz2.open(path) as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as outer:
        parts = sorted(name for name in outer.namelist() if name.endswith(".tar.zst"))
        if [part.partition("-")[0] for part in parts] != ["info", "pkg"]:
            raise Malformed("it should hold one info-*.tar.zst and one pkg-*.tar.zst")
        for part in parts:
            decoder = zstandard.ZstdDecompressor(max_window_size=limits.WINDOW_BYTES)
            with outer.open(part) as raw, decoder.stream_reader(raw, read_across_frames=True) as reader:
                yield reader


@contextlib.contextmanager
def buffered(stream: IO[bytes], size: int, head: bytes = b"") -> Iterator[Source]:
    """The rest of a stream, after `head`, with random access."""
    with io.BytesIO() if size <= _HELD_IN_MEMORY else tempfile.TemporaryFile() as file:
        file.write(head)
        shutil.copyfileobj(stream, file, BLOCK_BYTES)
        yield FileSource(file, size)


def _read_entry(entry: tarfile.TarInfo, stream: IO[bytes] | None, examine: Examiner) -> tuple[Member, Contents]:
    member = Member(entry.name, 0, 0, mode=entry.mode, modified=int(entry.mtime), method="tar")
    if stream is None:
        # A hard link names its target from the root, a symlink from its own folder.
        target = (
            posixpath.relpath(f"/{entry.linkname}", f"/{posixpath.dirname(entry.name)}")
            if entry.islnk()
            else entry.linkname
        )
        return member._replace(link=target), Contents()
    head = stream.read(BLOCK_BYTES)
    if entry.size > _HELD_IN_MEMORY and not may_be_binary(head):
        digest = hashlib.sha256(head)
        while block := stream.read(BLOCK_BYTES):
            digest.update(block)
        return member._replace(size=entry.size, sha256=digest.hexdigest()), Contents()
    with buffered(stream, entry.size, head) as source:
        return examine_source(member, source, examine)


def _json(info: dict[str, bytes], name: str) -> dict[str, Any]:
    if not isinstance(record := json.loads(info.get(name, b"null")), dict):
        raise Malformed(f"{name} is missing or is not an object")
    return record


def _disagreements(info: dict[str, bytes], members: dict[str, Member]) -> Iterator[Evidence]:
    listed = _json(info, "info/paths.json").get("paths") if "info/paths.json" in info else []
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and entry.get("path_type") == "hardlink":
            if (member := members.get(path := str(entry.get("_path")))) is None:
                yield from (
                    [] if path.startswith("info/") else [Evidence(path, "in paths.json, but not in the package")]
                )
            elif member.sha256 and entry.get("sha256") not in (None, member.sha256):
                yield Evidence(path, "its hash differs from that in paths.json")
