"""Reading a tar stream within the limits. tarfile alone would hold a header of any size in memory."""

import math
import tarfile
from collections.abc import Iterator
from typing import IO, cast

from wheelaudit.binary.source import BLOCK_BYTES
from wheelaudit.support import limits
from wheelaudit.support.errors import Malformed

_BUFFER_BYTES = 1 << 16
# A member's own header, and a pax header with one block of data.
_USUAL_HEADER_BYTES = 3 * tarfile.BLOCKSIZE
# What each member counts for besides its name, which also bounds their number.
_BYTES_PER_MEMBER = 128


class BoundedTarReader:
    """The limits hold for all the streams of one package together. Raises Malformed past one."""

    def __init__(self) -> None:
        self._unpacked = 0
        self._names = 0

    def entries(self, stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
        """Each file with its data, and each link with None."""
        fenced = _FencedStream(stream)
        with tarfile.open(fileobj=cast(IO[bytes], fenced), mode="r|", bufsize=_BUFFER_BYTES) as tar:
            while (entry := tar.next()) is not None:
                tar.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
                self._count(entry)
                entry.name = entry.name.removeprefix("./")
                fenced.fence = math.inf
                if entry.isfile():
                    yield entry, tar.extractfile(entry)
                elif not entry.isdir():
                    yield entry, None
                fenced.fence = tar.offset + limits.TAR_HEADER_BYTES
        while block := stream.read(BLOCK_BYTES):  # the checksum comes last
            self._count_unpacked(len(block))

    def _count(self, entry: tarfile.TarInfo) -> None:
        self._count_unpacked(entry.size)
        unusual = max(0, entry.offset_data - entry.offset - _USUAL_HEADER_BYTES)
        self._names += _BYTES_PER_MEMBER + max(len(entry.name) + len(entry.linkname), unusual)
        self._names += len(entry.pax_headers)  # a global pax header is copied into every member that follows it
        limits.within("the size of the tar's names and headers", self._names, limits.TAR_NAMES_BYTES)

    def _count_unpacked(self, size: int) -> None:
        self._unpacked = limits.within("the unpacked size", self._unpacked + size, limits.UNPACKED_BYTES)


class _FencedStream:
    """Refuses to be read past a position. That bounds long names, pax headers and sparse maps alike."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = 0
        self.fence: float = limits.TAR_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if self._position > self.fence:
            limit = limits.TAR_HEADER_BYTES
            raise Malformed(f"a member's name or header is past wheelaudit's limit of {limit:,} bytes")
        data = self._stream.read(size)
        self._position += len(data)
        return data
