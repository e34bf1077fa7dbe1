"""Wheels on package indexes, reached with pip's settings and credentials."""

import hashlib
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from packaging.utils import canonicalize_name
from unearth import Link, PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.collector import IndexPage, is_secure_origin, parse_html_page, parse_json_response
from unearth.fetchers import PyPIClient

from wheelaudit.archive.zip_directory import ZipDirectory, read_directory
from wheelaudit.binary.source import Source
from wheelaudit.config.pip import PipSettings
from wheelaudit.support.errors import Malformed, Unavailable
from wheelaudit.support.text import redact

T = TypeVar("T")

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504, 520, 527)
_TAIL_BYTES = 1 << 14
# Byte ranges and hashes are of the file itself.
_UNENCODED = {"Accept-Encoding": "identity"}


class _Status(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"HTTP {code}" + ("; check pip's credentials for it" if code in (401, 403) else ""))
        self.code = code


class Indexes:
    """Every method raises Unavailable, with no credentials in its message."""

    def __init__(self, pip: PipSettings) -> None:
        self._pip = pip
        default = PackageFinder().sources[0]["url"]
        self._indexes = [] if pip.no_index else [pip.index_url or default, *pip.extra_index_urls]
        try:
            folder = pip.cert if os.path.isdir(pip.cert or "") else None
            tls = ssl.create_default_context(cafile=None if folder else pip.cert, capath=folder)
            if pip.client_cert:
                tls.load_cert_chain(pip.client_cert)
            self._client: Any = PyPIClient(
                trusted_hosts=pip.trusted_hosts, verify=tls, timeout=pip.timeout, follow_redirects=True, proxy=pip.proxy
            )
        except (OSError, ValueError) as error:
            raise Unavailable(f"pip's certificate or proxy setting is unusable: {redact(str(error))}") from error
        self._client.auth = MultiDomainBasicAuth(prompting=False, index_urls=[*self._indexes, *pip.find_links])

    def close(self) -> None:
        self._client.close()

    def files_of(self, project: str) -> list[Link]:
        pages = [f"{url.rstrip('/')}/{canonicalize_name(project)}/" for url in self._indexes]
        links = [Link(place) if "://" in place else Link.from_path(place) for place in (*self._pip.find_links, *pages)]
        found = [file for link in links if link.is_file or not self._pip.offline for file in self._listing(link)]
        if not found and self._pip.offline:
            raise Unavailable("--offline leaves no index to take a baseline from")
        return [link for link in found if link.is_wheel]

    def directory_of(self, link: Link) -> tuple[int, ZipDirectory] | None:
        """A remote wheel's size and file list, or None if the server does not do ranges."""
        try:
            size = self._range(link, 0, 1)[1]
            return size, read_directory(_RemoteFile(size, lambda start, end: self._range(link, start, end)[0]))
        except Malformed:
            return None

    def download(self, link: Link, folder: Path) -> Path:
        path = folder / Path(link.filename).name

        def fetch() -> str:
            digest = hashlib.sha256()
            with (
                self._client.stream("GET", link.url_without_fragment, headers=_UNENCODED) as response,
                path.open("wb") as file,
            ):
                _require(response, 200)
                for chunk in response.iter_bytes(1 << 20):
                    digest.update(chunk)
                    file.write(chunk)
            return digest.hexdigest()

        if _sha256_of(link) not in ("", self._retrying(link, fetch)):
            raise Unavailable(f"{link.filename} does not have the hash that its index gives")
        return path

    def _listing(self, page: Link) -> Iterator[Link]:
        if page.is_wheel:
            yield page
        elif page.is_file:
            place = page.file_path
            yield from (Link.from_path(file) for file in sorted(place.glob("*.whl")))
            if (html := place / "index.html" if place.is_dir() else place).is_file():
                yield from _parse(IndexPage(Link.from_path(html), html.read_bytes(), None, "text/html"))
        elif not is_secure_origin(self._client, page):
            raise Unavailable(f"{redact(page.url)} is not HTTPS; add its host to pip's trusted-host")
        else:
            yield from self._retrying(page, lambda: self._fetch_listing(page))

    def _fetch_listing(self, page: Link) -> list[Link]:
        response = self._client.get(page.url, headers={"Accept": _ACCEPT})
        # Indexes kept in a storage bucket answer 403 for a project that they lack.
        if response.status_code == 404 or (response.status_code == 403 and b"<Code>AccessDenied" in response.content):
            return []
        _require(response, 200)
        kind = response.headers.get("Content-Type", "")
        return _parse(IndexPage(Link(str(response.url)), response.content, response.encoding, kind))

    def _range(self, link: Link, start: int, end: int) -> tuple[bytes, int]:
        def fetch() -> tuple[bytes, int] | None:
            headers = {**_UNENCODED, "Range": f"bytes={start}-{end - 1}"}
            with self._client.stream("GET", link.url_without_fragment, headers=headers) as response:
                if response.status_code in _WORTH_RETRYING:
                    raise _Status(response.status_code)
                span = re.fullmatch(rf"bytes {start}-{end - 1}/(\d+)", response.headers.get("Content-Range", ""))
                return (response.read(), int(span[1])) if response.status_code == 206 and span else None

        if (answer := self._retrying(link, fetch)) is None or len(answer[0]) != end - start:
            raise Malformed("the server does not serve ranges")
        return answer

    def _retrying(self, link: Link, fetch: Callable[[], T]) -> T:
        attempt = 0
        while True:
            try:
                return fetch()
            # Which HTTP library's errors these are depends on the version of unearth.
            except Exception as error:
                lasting = isinstance(error, (OSError, ValueError, AttributeError, TypeError)) or "CERTIFICATE" in str(
                    error
                )
                lasting = error.code not in _WORTH_RETRYING if isinstance(error, _Status) else lasting
                if lasting or attempt >= self._pip.retries:
                    why = str(error) or type(error).__name__
                    raise Unavailable(redact(f"cannot fetch {link.url_without_fragment}: {why}")) from error
            time.sleep(min(0.25 * 2**attempt, 8))
            attempt += 1


def _sha256_of(link: Link) -> str:
    return (link.hashes or {}).get("sha256") or (link.hash if link.hash_name == "sha256" else "") or ""


def _require(response: Any, code: int) -> None:
    if response.status_code != code:
        raise _Status(response.status_code)


def _parse(page: IndexPage) -> list[Link]:
    if "json" in page.content_type:
        return list(parse_json_response(page))
    # unearth reads an attribute with no value as absent, but a bare data-yanked means yanked.
    return list(
        parse_html_page(page._replace(content=re.sub(rb"data-yanked(?=\s*[^=\s])", b'data-yanked=""', page.content)))
    )


class _RemoteFile(Source):
    """The end of the file, grown backwards as far as it is read."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        super().__init__()
        self.size, self._fetch, self._start = size, fetch, size

    def block(self, offset: int) -> tuple[int, bytes]:
        if offset < self._start:
            start = max(0, min(offset, self.size - _TAIL_BYTES))
            if self._start - start > 1 << 28:
                raise Malformed("the zip's directory is not near its end")
            self._start, self._data = start, self._fetch(start, self._start) + self._data
        return self._start, self._data
