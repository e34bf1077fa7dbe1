"""uv, driven by pip's settings."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from wheelaudit.config.pip import PipSettings
from wheelaudit.environments import old_cache
from wheelaudit.environments.installers import (
    Refused,
    as_url,
    certificate_bundle,
    clean_environment,
    is_url,
    link_or_copy,
    python_in,
    run_installer,
    with_downloads,
)
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.environments.pins import Pin, project_of
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.errors import Unavailable

_PIN = re.compile(r"(?P<name>[\w.-]+)(?:==(?P<version>\S+)| @ (?P<url>\S+))[^#]*(?:# via (?P<via>.*))?")


def find_uv() -> str | None:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return shutil.which("uv")


class Uv:
    name = "uv"

    def __init__(self, program: str, interpreter: Interpreter, pip: PipSettings, space: Workspace) -> None:
        self.interpreter = interpreter
        self.pip = pip
        self._program = program
        self.space = space
        self._env = clean_environment(
            {
                "UV_INDEX_URL": pip.index_url and as_url(pip.index_url),
                "UV_EXTRA_INDEX_URL": " ".join(_existing(pip.extra_index_urls)),
                "UV_INSECURE_HOST": " ".join(pip.trusted_hosts),
                "UV_HTTP_TIMEOUT": str(max(1, round(pip.timeout))),
                "UV_HTTP_RETRIES": str(pip.retries),
                "UV_KEYRING_PROVIDER": "subprocess" if pip.keyring else None,
                "UV_OFFLINE": "1" if pip.offline else None,
                "UV_NO_CONFIG": "1",
                "UV_PYTHON_DOWNLOADS": "never",
                "NO_COLOR": "1",
                "SSL_CERT_FILE": certificate_bundle(pip, space),
                "SSL_CLIENT_CERT": pip.client_cert,
                "HTTP_PROXY": pip.proxy,
                "HTTPS_PROXY": pip.proxy,
                "TMPDIR": str(space.folder),
            }
        )

    def resolve(self, requirements: Sequence[str]) -> list[Pin]:
        return self._compile(requirements, [])

    def resolve_lowest(self, requirements: Sequence[str], limits: Sequence[str], binary: Sequence[str]) -> list[Pin]:
        """The lowest versions of `requirements` within `limits`, with the newest of all that they bring."""
        flags = ["--resolution=lowest-direct", *(f"--only-binary={project}" for project in binary)]
        return self._compile([f"-c {self._write(limits)}", *requirements], flags)

    def lock(self, pins: Sequence[Pin]) -> str:
        """A pylock.toml, from the index pages that resolving has just cached.

        It fails for a file with no hash. Online, uv would download and unpack that file to learn one.
        """
        listing = self._write([pin.requirement for pin in pins])
        flags = ["--no-deps", "--offline", "--format=pylock.toml", f"--python={self.interpreter.base}"]
        return self._run(self.space.downloads(self.name), "pip", "compile", listing, *flags, *self._index_flags())

    def make_venv(self, folder: Path) -> None:
        """Relocatable, so that the scripts that are installed in it work wherever it is moved or copied."""
        flags = ["--relocatable", "--allow-existing", "--no-project", f"--python={self.interpreter.base}"]
        try:
            self._with_downloads("venv", *flags, str(folder))
        except Refused as refusal:
            raise Unavailable(f"uv cannot make a virtual environment: {refusal.in_one_line}") from refusal

    def install_wheel(self, venv: Path, wheel: str) -> None:
        self._run(None, *_install(venv, "hardlink"), "--no-index", wheel)

    def install_one_of(self, venv: Path, pin: Pin, wheels: Sequence[Path]) -> None:
        """uv chooses the wheel that fits best."""
        folder = self.space.new_folder("wheels")
        for wheel in wheels:
            link_or_copy(wheel, folder / wheel.name)
        self._run(None, *_install(venv, "hardlink"), "--no-index", f"--find-links={folder.name}", pin.requirement)

    def install(self, venv: Path, pin: Pin, sha256: Sequence[str]) -> None:
        """Without uv's cache, which would hold a second copy of it."""
        listing = self._write([" --hash=sha256:".join([pin.requirement, *sha256])])
        arguments = ["-r", listing, *self._index_flags()]
        old_downloads = self._old_downloads()
        if old_downloads:
            self._run(old_downloads, *_install(venv, "copy"), *arguments)
        else:
            self._run(None, *_install(venv, "hardlink"), *arguments)

    def _compile(self, requirements: Sequence[str], flags: list[str]) -> list[Pin]:
        constraints = [f"-c {as_url(place)}" for place in self.pip.constraints]
        arguments = ["pip", "compile", self._write([*constraints, *requirements]), *self._index_flags(), *flags]
        arguments += ["--no-header", "--annotation-style=line", f"--python={self.interpreter.base}"]
        if not self.pip.offline:
            arguments.append("--refresh")  # as pip does, ask whether each index page has changed
        try:
            output = self._with_downloads(*arguments)
        except (Refused, Unavailable):
            old_downloads = self._old_downloads()
            if not old_downloads:
                raise
            output = self._run(old_downloads, *arguments)
        return [_parse_pin(line) for line in output.splitlines() if line.strip() and not line.lstrip().startswith("#")]

    def _old_downloads(self) -> Path | None:
        """Offline, what an earlier version downloaded is all there is."""
        if not self.pip.offline:
            return None
        return old_cache.uv_downloads(self.space.cache.folder)

    def _index_flags(self) -> list[str]:
        # pip takes the best version of all indexes; uv would stop at the first index that has the name.
        flags = ["--index-strategy=unsafe-best-match"]
        if self.pip.no_index:
            flags.append("--no-index")
        if self.pip.pre:
            flags.append("--prerelease=allow")
        flags += [f"--find-links={url}" for url in _existing(self.pip.find_links)]
        flags += [f"--only-binary={project}" for project in self.pip.only_binary]
        flags += [f"--no-binary={project}" for project in self.pip.no_binary]
        return flags

    def _write(self, lines: Sequence[str]) -> str:
        name = f"requirements-{os.urandom(4).hex()}.txt"
        (self.space.folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return name

    def _with_downloads(self, *arguments: str) -> str:
        return with_downloads(self.name, self.space, self.pip.offline, lambda cache: self._run(cache, *arguments))

    def _run(self, cache: Path | None, *arguments: str) -> str:
        cache_flag = f"--cache-dir={cache}" if cache else "--no-cache"
        return run_installer([self._program, cache_flag, *arguments], self._env, self.space)


def _install(venv: Path, link_mode: str) -> list[str]:
    return ["pip", "install", "--no-deps", f"--link-mode={link_mode}", f"--python={python_in(venv)}"]


def _existing(places: Sequence[str]) -> list[str]:
    """pip passes over a folder that is absent, and uv does not."""
    return [as_url(place) for place in places if is_url(place) or os.path.exists(place)]


def _parse_pin(line: str) -> Pin:
    match = _PIN.match(line)
    if match is None:  # a wheel that was given by its path
        url = line.split()[0]
        return Pin(project_of(url), url=url)
    askers = [asker.strip() for asker in (match["via"] or "").split(",")]
    wanted_by = tuple(project_of(asker) for asker in askers if asker and not asker.startswith("-"))
    return Pin(project_of(match["name"]), match["version"], match["url"], wanted_by)
