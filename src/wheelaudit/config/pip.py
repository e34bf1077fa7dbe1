"""pip's own configuration, which uv does not read and index look-ups must follow."""

import configparser
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wheelaudit.config.options import Options
from wheelaudit.support.errors import UsageError
from wheelaudit.support.files import read_text


@dataclass(frozen=True)
class PipSettings:
    # None stands for the installer's default index.
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    offline: bool = False
    constraints: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    pre: bool = False
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    keyring: bool = False
    timeout: float = 30.0
    retries: int = 3


def pip_settings(options: Options) -> PipSettings:
    """As in pip, --index-url replaces the configured one and the other flags add to theirs."""
    configured = _configured()

    def words(key: str) -> tuple[str, ...]:
        return tuple(configured.get(key, "").split())

    def places(key: str, given: tuple[str, ...] = ()) -> tuple[str, ...]:
        whole = configured.get(key, "")
        found = (whole,) if whole and os.path.exists(whole) else words(key)
        return tuple(dict.fromkeys(_absolute(place) for place in (*found, *given)))

    def is_on(key: str) -> bool:
        return configured.get(key, "").lower() in ("1", "true", "yes", "on")

    try:
        timeout = float(configured.get("timeout") or PipSettings.timeout)
        retries = int(configured.get("retries") or PipSettings.retries)
    except ValueError as error:
        raise UsageError(f"pip's timeout or retries setting is not a number: {error}") from error
    index_url = options.index_url or configured.get("index-url")
    return PipSettings(
        index_url=_absolute(index_url) if index_url else None,
        extra_index_urls=places("extra-index-url", options.extra_index_url),
        find_links=places("find-links", options.find_links),
        no_index=is_on("no-index") and not options.index_url,
        offline=options.offline,
        constraints=places("constraint"),
        trusted_hosts=words("trusted-host"),
        only_binary=tuple(configured.get("only-binary", "").replace(",", " ").split()),
        no_binary=tuple(configured.get("no-binary", "").replace(",", " ").split()),
        pre=is_on("pre"),
        cert=_absolute(configured["cert"]) if configured.get("cert") else None,
        client_cert=_absolute(configured["client-cert"]) if configured.get("client-cert") else None,
        proxy=configured.get("proxy") or None,
        keyring=configured.get("keyring-provider") in ("subprocess", "import"),
        timeout=timeout,
        retries=retries,
    )


def _absolute(place: str) -> str:
    """Installers run in a folder of their own."""
    return place if "://" in place or place.startswith("file:") else os.path.abspath(os.path.expanduser(place))


def _configured() -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _files():
        if not os.path.isfile(path):
            continue
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:  # its message would quote the line, which may hold a password
            raise UsageError(f"{path} is not a valid pip configuration ({type(error).__name__})") from error
        for name, section in sections.items():
            if parser.has_section(name):
                section.update({_key(key): value for key, value in parser.items(name) if value})
    variables = {_key(name[4:]): value for name, value in os.environ.items() if name[:4] == "PIP_" and value}
    return {**sections["global"], **sections["install"], **variables}


def _key(name: str) -> str:
    key = name.lower().replace("_", "-").removeprefix("--")
    return {"default-timeout": "timeout", "pypi-url": "index-url"}.get(key, key)


def _files() -> Iterator[Path]:
    """Global, user, site, then PIP_CONFIG_FILE; a later file wins."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    home = Path(os.path.expanduser("~"))
    if sys.platform == "win32":
        name, shared = "pip.ini", [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")]
        personal = [home / "pip", Path(os.environ.get("APPDATA", home), "pip")]
    else:
        name, folders = "pip.conf", (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        shared = [*(Path(folder, "pip") for folder in folders), Path("/etc"), Path("/Library/Application Support/pip")]
        config_home = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        personal = [home / ".pip", config_home / "pip", home / "Library/Application Support/pip"]
    if chosen and os.path.exists(chosen):
        personal = []
    yield from (folder / name for folder in (*shared, *personal, Path(sys.prefix)))
    if chosen:
        yield Path(chosen)
