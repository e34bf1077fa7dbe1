"""The tables in data/, with the user's own laid over them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from packaging.utils import canonicalize_name

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.names import Names
from wheelaudit.model.codec import decode
from wheelaudit.model.gpu import Backend
from wheelaudit.support.errors import UsageError
from wheelaudit.support.files import read_toml
from wheelaudit.support.text import suggestion

_DATA = Path(__file__).parent.parent / "data"


@dataclass(frozen=True)
class Library:
    backend: Backend
    stem: str
    origin: Literal["driver", "system", "package"] = "package"
    projects: tuple[str, ...] = ()
    brings: tuple[str, ...] = ()
    with_torch: bool = False
    major_is_toolkit: bool = False
    symbols: str | None = None
    no_device_status: int = 1
    version_call: str | None = None
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    data_folder: str | None = None

    def comes_with(self, project: str) -> bool:
        return re.sub(r"-cu\d\d$|-gfx\w+.*$", "", canonicalize_name(project)) in self.projects


@dataclass(frozen=True)
class Framework:
    stem: str
    projects: tuple[str, ...]
    also_loads: str | None = None
    symbols: str | None = None
    namespaces: tuple[str, ...] = ()
    backends: Mapping[Backend, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Device:
    products: tuple[str, ...] = ()
    headline: bool = False
    tegra: bool = False
    formerly: str | None = None
    generic: str | None = None


@dataclass(frozen=True)
class Checks:
    if_file: str | None = None
    backends: tuple[Backend, ...] = ()
    symbols: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    gpu_script: str | None = None


@dataclass(frozen=True)
class Profile:
    projects: tuple[str, ...] = ()
    variant_file: str | None = None
    variant_key: str = "variant"
    torch: Mapping[str, str] = field(default_factory=dict)
    torch_file: str | None = None
    torch_table: str | None = None
    checks: tuple[Checks, ...] = ()


@dataclass(frozen=True)
class Knowledge:
    library: Mapping[str, Library] = field(default_factory=dict)
    framework: Mapping[str, Framework] = field(default_factory=dict)
    device: Mapping[str, Device] = field(default_factory=dict)
    driver: Mapping[str, int] = field(default_factory=dict)
    profile: Mapping[str, Profile] = field(default_factory=dict)
    names: Names = Names()

    def library_of(self, file_name: str) -> str | None:
        """The GPU library that a file of this name belongs to."""
        if file_name not in self._libraries_seen:
            matches = (name for name, known in self.library.items() if has_stem(file_name, known.stem))
            self._libraries_seen[file_name] = next(matches, None)
        return self._libraries_seen[file_name]

    def entry_of(self, file_name: str) -> Library | None:
        return self.library.get(self.library_of(file_name) or "")

    @cached_property
    def _libraries_seen(self) -> dict[str, str | None]:
        return {}

    def framework_of(self, file_name: str) -> str | None:
        return next((name for name, known in self.framework.items() if has_stem(file_name, known.stem)), None)

    def backend_of(self, file_name: str) -> Backend | None:
        if library := self.entry_of(file_name):
            return library.backend
        patterns = (pair for framework in self.framework.values() for pair in framework.backends.items())
        return next((backend for backend, pattern in patterns if has_stem(file_name, pattern)), None)

    def current_name(self, arch: str) -> str:
        """The name that an architecture has today."""
        return self._renamed.get(arch, arch)

    @cached_property
    def _renamed(self) -> dict[str, str]:
        return {device.formerly: name for name, device in self.device.items() if device.formerly}

    def profile_of(self, project: str) -> Profile:
        """The last match wins, so that a user's profile beats a built-in one."""
        name = canonicalize_name(project)
        matches = [p for p in self.profile.values() if any(fnmatchcase(name, glob) for glob in p.projects)]
        return matches[-1] if matches else Profile()

    @property
    def profile_files(self) -> list[str]:
        return [name for p in self.profile.values() for name in (p.variant_file, p.torch_file) if name]

    def patterns(self) -> Iterator[str | None]:
        for library in self.library.values():
            yield from (library.stem, library.symbols)
        for framework in self.framework.values():
            yield from (framework.stem, framework.symbols, framework.also_loads, *framework.backends.values())
        yield from (pattern for entry in fields(Names) for pattern in getattr(self.names, entry.name))


@lru_cache(maxsize=1 << 14)
def has_stem(file_name: str, *patterns: str | None) -> bool:
    stem = parse_library_name(file_name).stem
    flags = re.IGNORECASE if file_name.lower().endswith(".dll") else 0
    return any(pattern and _matcher(pattern, flags)(stem) for pattern in patterns)


@cache
def _matcher(pattern: str, flags: int) -> Callable[[str], object]:
    """Most patterns are plain lists of names, and compiling them all would slow every start."""
    if not flags and re.fullmatch(r"[\w|-]+", pattern):
        return pattern.split("|").__contains__
    return re.compile(pattern, flags).fullmatch


def load_knowledge(extra_files: tuple[Path, ...] = ()) -> Knowledge:
    tables, knowledge = _built_in()
    for path in extra_files:
        own = read_toml(path)
        tables = _merged(tables, own)
        try:
            knowledge = decode(Knowledge, tables)
            _refuse_unknown_keys(own, knowledge)
            for pattern in filter(None, knowledge.patterns()):
                re.compile(pattern)
        except (ValueError, re.error) as error:
            raise UsageError(f"{path}: {error}") from error
    return knowledge


@cache
def _built_in() -> tuple[dict[str, Any], Knowledge]:
    tables = {key: value for path in sorted(_DATA.glob("*.toml")) for key, value in read_toml(path).items()}
    return tables, decode(Knowledge, tables)


def _merged(base: Any, extra: Any) -> Any:
    """Tables merge, lists join, and other values are replaced."""
    if isinstance(base, dict) and isinstance(extra, dict):
        return {**base, **{key: _merged(base.get(key), value) for key, value in extra.items()}}
    return base + extra if isinstance(base, list) and isinstance(extra, list) else extra


def _refuse_unknown_keys(written: Any, parsed: Any) -> None:
    if isinstance(written, list):
        for pair in zip(reversed(written), reversed(parsed), strict=False):
            _refuse_unknown_keys(*pair)
    elif isinstance(written, dict):
        known = parsed if isinstance(parsed, dict) else vars(parsed)
        for key, value in written.items():
            if key not in known:
                raise ValueError(f"unknown key {key!r}{suggestion(key, known)}")
            _refuse_unknown_keys(value, known[key])
