"""uv, and pip as its fallback, both driven by pip's settings."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from wheelaudit.config.pip import PipSettings
from wheelaudit.environments.cache import Workspace
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.environments.pins import has_local_wheel, local_files, project_of
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.process import run
from wheelaudit.support.text import last_lines, redact

INSTALL_SECONDS = 3600

# Build front ends leak their own environment through these.
_LEAKS = re.compile(r"PYTHON.*|VIRTUAL_ENV|CONDA_PREFIX|PIP_.*|_PYPROJECT_HOOKS_.*|UV_.*|__PYVENV_LAUNCHER__")
_KEPT = re.compile(r"UV_(?:HTTP_.*|NATIVE_TLS|SYSTEM_CERTS|CONCURRENT_.*|INDEX_.*_(?:USERNAME|PASSWORD))|PIP_CACHE_DIR")
_NOT_THE_PACKAGES_FAULT = re.compile(
    r"Failed to (?:fetch|download)|error sending request|Request failed after|network (?:was|connectivity is) disabled"
    r"|lack of valid authentication|40[13] (?:Unauthorized|Forbidden)|Retrying \(Retry|Could not fetch URL|timed out"
    r"|No space left|Read-only file system|Disk quota|Permission denied|File too large"
    r"|CondaHTTPError|CondaSSLError|Download error|Could not resolve host|UnavailableInvalidChannel",
    re.IGNORECASE,
)
_CONFLICT = re.compile(
    r"No solution found|No matching distribution|ResolutionImpossible|Could not solve|nothing provides"
    r"|PackagesNotFound|UnsatisfiableError"
)


class Refused(Exception):
    """The installer judged the package or its requirements, and said no."""

    def __init__(self, account: str) -> None:
        super().__init__(account)
        self.conflict = bool(_CONFLICT.search(account))


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name) or not _LEAKS.fullmatch(name)}


def run_installer(command: Sequence[str | Path], env: dict[str, str], space: Workspace) -> str:
    """Its standard output. Raises Refused, or Unavailable when the fault is the machine's or the index's."""
    outcome = run(command, timeout=INSTALL_SECONDS, env=env, cwd=space.folder)
    if outcome.ok:
        return outcome.stdout
    text = redact(outcome.stderr.strip() or outcome.stdout).replace(f"{space.folder}/", "")
    lines = [line.strip(" ×│├╰─▶") for line in text.splitlines() if not line.startswith("WARNING: Location")]
    account = last_lines("\n".join(lines), 12) or outcome.ending
    if outcome.status < 0 or _NOT_THE_PACKAGES_FAULT.search(" ".join(text.split())):
        raise Unavailable(f"{Path(command[0]).name} could not install: {' '.join(account.split())}")
    raise Refused(account)


def python_in(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def find_uv() -> str | None:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return shutil.which("uv")


def _as_url(place: str) -> str:
    """uv splits paths at spaces and commas, but not URLs."""
    return place if re.match(r"\w\w+:", place) else Path(place).as_uri()


def _exists(place: str) -> bool:
    return bool(re.match(r"\w\w+:", place)) or os.path.exists(place)


class Uv:
    name = "uv"

    def __init__(self, program: str, interpreter: Interpreter, pip: PipSettings, space: Workspace) -> None:
        self._program, self._interpreter, self._pip, self._space = program, interpreter, pip, space
        settings = {
            "UV_INDEX_URL": pip.index_url and _as_url(pip.index_url),
            "UV_EXTRA_INDEX_URL": " ".join(_as_url(url) for url in pip.extra_index_urls if _exists(url)),
            "UV_INSECURE_HOST": " ".join(pip.trusted_hosts),
            "UV_HTTP_TIMEOUT": str(max(1, round(pip.timeout))),
            "UV_HTTP_RETRIES": str(pip.retries),
            "UV_KEYRING_PROVIDER": "subprocess" if pip.keyring else None,
            "UV_OFFLINE": "1" if pip.offline else None,
            "UV_CACHE_DIR": str(space.downloads / "uv"),
            "UV_NO_CONFIG": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "NO_COLOR": "1",
            "SSL_CERT_FILE": pip.cert,
            "SSL_CLIENT_CERT": pip.client_cert,
            "HTTP_PROXY": pip.proxy,
            "HTTPS_PROXY": pip.proxy,
            "TMPDIR": str(space.folder),
        }
        self._env = {**clean_environment(), **{name: value for name, value in settings.items() if value}}

    def resolve(self, requirements: Sequence[str], leave_out: str) -> list[str]:
        """The exact versions that the requirements come to."""
        constraints = [f"-c {_as_url(place)}" for place in self._pip.constraints]
        listing = self._write("wanted.in", [*constraints, *requirements])
        flags = ("--no-header", "--no-annotate", "--no-emit-package", leave_out, "--python", self._interpreter.base)
        output = self._run("pip", "compile", listing, *flags, *self._index_flags())
        return [line.strip() for line in output.splitlines() if line.strip() and not line.startswith("#")]

    def resolve_lowest(self, requirements: Sequence[str], limits: Sequence[str], binary: Sequence[str]) -> list[str]:
        """The lowest versions of `requirements`, with the newest of all that they bring."""
        constraints = [f"-c {_as_url(place)}" for place in self._pip.constraints]
        listing = self._write("lowest.in", [*constraints, f"-c {self._write('limits.in', limits)}", *requirements])
        flags = ["--no-header", "--no-annotate", "--resolution=lowest-direct", "--python", str(self._interpreter.base)]
        flags += [f"--only-binary={project}" for project in binary]
        return self._run("pip", "compile", listing, *self._index_flags(), *flags).splitlines()

    def create(self, pins: Sequence[str]) -> None:
        self._run("venv", "--relocatable", "--no-project", "--python", self._interpreter.base, self._space.venv)
        local = local_files(pins, self._pip)
        on_disk = [pin for pin in pins if has_local_wheel(pin, local.get(project_of(pin), ()))]
        # There is no download to keep, and without the cache there is nothing to copy.
        self._install_pins(on_disk, "--no-cache", "--link-mode=hardlink")
        # Otherwise uv serves a rebuilt file of a local index from its cache.
        fresh = [f"--reinstall-package={project}" for project in local.keys() - map(project_of, on_disk)]
        mode = "copy" if self._space.cache else "hardlink"
        self._install_pins([pin for pin in pins if pin not in on_disk], f"--link-mode={mode}", *fresh)

    def add(self, wheel: Path) -> None:
        # Never cached: the next build will have the same name.
        self._install("--no-cache", "--no-index", "--link-mode", "hardlink", wheel.as_uri())

    def _install_pins(self, pins: Sequence[str], *flags: str) -> None:
        # ==2.13.0 would admit 2.13.0+cpu again.
        if exact := [re.sub(r"^([\w.-]+)==", r"\1===", pin) for pin in pins]:
            self._install("-r", self._write("pins.txt", exact), *flags, *self._index_flags())

    def _install(self, *arguments: str | Path) -> None:
        self._run("pip", "install", "--no-deps", "--python", python_in(self._space.venv), *arguments)

    def _index_flags(self) -> list[str]:
        pip = self._pip
        # pip takes the best version of all indexes; uv would stop at the first index that has the name.
        flags = [
            "--index-strategy=unsafe-best-match",
            *["--no-index"] * pip.no_index,
            *["--prerelease=allow"] * pip.pre,
        ]
        flags += [f"--find-links={_as_url(place)}" for place in pip.find_links if _exists(place)]
        return flags + [f"--only-binary={n}" for n in pip.only_binary] + [f"--no-binary={n}" for n in pip.no_binary]

    def _write(self, name: str, lines: Sequence[str]) -> str:
        (self._space.folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return name

    def _run(self, *arguments: str | Path) -> str:
        return run_installer([self._program, *arguments], self._env, self._space)


class Pip:
    """Resolves by a dry run in the environment itself, so its environments are never pooled."""

    name = "pip"

    def __init__(self, interpreter: Interpreter, pip: PipSettings, space: Workspace) -> None:
        self._space, self._offline = space, pip.offline
        settings = {
            "PIP_INDEX_URL": pip.index_url,
            "PIP_EXTRA_INDEX_URL": " ".join(map(_as_url, pip.extra_index_urls)),
            "PIP_FIND_LINKS": " ".join(map(_as_url, pip.find_links)),
            "PIP_CONSTRAINT": " ".join(map(_as_url, pip.constraints)),
            "PIP_NO_INDEX": "1" if pip.no_index or pip.offline else None,
            "PIP_TRUSTED_HOST": " ".join(pip.trusted_hosts),
            "PIP_ONLY_BINARY": ",".join(pip.only_binary),
            "PIP_NO_BINARY": ",".join(pip.no_binary),
            "PIP_PRE": "1" if pip.pre else None,
            "PIP_CERT": pip.cert,
            "PIP_CLIENT_CERT": pip.client_cert,
            "PIP_PROXY": pip.proxy,
            "PIP_KEYRING_PROVIDER": "subprocess" if pip.keyring else None,
            "PIP_TIMEOUT": str(pip.timeout),
            "PIP_RETRIES": str(pip.retries),
            # All that matters is spelled out here; `user` or `target` would install elsewhere.
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_CACHE_DIR": str(space.downloads / "pip"),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "1",
            "TMPDIR": str(space.folder),
        }
        self._env = {**clean_environment(), **{name: value for name, value in settings.items() if value}}
        self._wanted: Sequence[str] = ()
        try:
            run_installer([interpreter.base, "-I", "-m", "venv", space.venv], self._env, space)
        except Refused as error:
            raise Unavailable(f"{interpreter.base} cannot make a virtual environment: {error}") from error

    def resolve(self, requirements: Sequence[str], leave_out: str) -> list[str]:
        try:
            output = self._run("--dry-run", *requirements)
        except Refused as error:
            if self._offline and error.conflict:
                raise Unavailable(f"a requirement cannot be had offline: {last_lines(str(error), 1)}") from error
            raise
        self._wanted = requirements
        planned = output.rpartition("Would install ")[2].split()
        return ["==".join(entry.rsplit("-", 1)) for entry in planned]

    def create(self, pins: Sequence[str]) -> None:
        self._run("--no-compile", *self._wanted)

    def add(self, wheel: Path) -> None:
        """`create` installed it with the rest."""

    def _run(self, *arguments: str) -> str:
        return run_installer(
            [python_in(self._space.venv), "-I", "-m", "pip", "install", *arguments], self._env, self._space
        )
