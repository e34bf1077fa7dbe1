"""Stand-ins for what a build machine lacks: the NVIDIA driver's libraries, and a system ROCm."""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wheelaudit.gpu.file_names import parse_library_name
from wheelaudit.gpu.knowledge import Knowledge, Library
from wheelaudit.gpu.libraries import project_bringing
from wheelaudit.model.binary import Binary
from wheelaudit.model.gpu import Backend
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.run import Stub
from wheelaudit.model.symbols import Import
from wheelaudit.sandbox.resolver import Resolver, system_library, undefined_symbols, with_symbols
from wheelaudit.sandbox.site import Site
from wheelaudit.sandbox.stub_elf import MACHINES, StubSymbol, stub_library

_RETURNS_TEXT = re.compile(
    r"^(?!cu[A-Z]).*(?:Error(?:String|Name)|StatusToString|_to_string|error_string|_op_string)$"
)


@dataclass(frozen=True)
class StandIns:
    """Fills `folder`, the one entry of the probe's LD_LIBRARY_PATH."""

    package: Package
    backends: frozenset[Backend]
    site: Site
    knowledge: Knowledge
    resolver: Resolver
    folder: Path

    def may_stub(self, name: str) -> bool:
        """Never torch, what the package or a requirement should bring, what is there, or for a CPU target."""
        known = self.knowledge.library_of(name)
        if known is None or "/" in name or platform.machine() not in MACHINES:
            return False
        library = self.knowledge.library[known]
        if (
            library.backend not in self.backends - {"xpu"}
            or library.origin == "package"
            or parse_library_name(name).hashed
        ):
            return False
        promised = project_bringing(known, required_projects(self.package), self.knowledge)
        return not promised and name not in self.site.libraries and not real_library(name)

    def write(self, roots: Iterable[str]) -> tuple[Stub, ...]:
        """Stub what these libraries, and those of the environment that they need, cannot find."""
        binaries = list(self._reachable(roots))
        needers = [with_symbols(binary) for binary in binaries if any(map(self.may_stub, binary.needs))]
        unowned = undefined_symbols((binary.path for binary in needers), (binary.path for binary in binaries))
        symbols: dict[str, set[StubSymbol]] = {}
        versions: dict[str, list[str]] = defaultdict(list)
        for binary in needers:
            absent = [name for name in binary.needs if self.may_stub(name)]
            for name in absent:
                symbols.setdefault(name, set())
                versions[name] += [node for library, node in binary.version_needs if library == name]
            undefined = set(unowned.get(binary.path, ()))
            for symbol in binary.symbols.imports:
                if home := self._home(symbol, binary, absent, undefined):
                    kind = (
                        "data" if symbol.is_data else "text" if _RETURNS_TEXT.match(symbol.name) else "status"
                    )
                    symbols[home].add(StubSymbol(symbol.name, symbol.version, kind))  # type: ignore[arg-type]
        for name, members in symbols.items():
            ordered = sorted(members, key=lambda symbol: (symbol.name, symbol.version or ""))
            image = stub_library(
                name, ordered, versions[name], self._library(name).no_device_status, platform.machine()
            )
            (self.folder / name).write_bytes(image)
        return tuple(Stub(name, len(members)) for name, members in sorted(symbols.items()))

    def link_real(self, roots: Iterable[str]) -> None:
        """Keep the real driver and ROCm in reach, which the user may have only on LD_LIBRARY_PATH."""
        names = {name for binary in self._reachable(roots) for name in binary.needs}
        for name in names | {"libcuda.so.1", "libnvidia-ml.so.1"}:
            known = self.knowledge.library.get(self.knowledge.library_of(name) or "")
            if (
                known
                and known.origin != "package"
                and known.backend in self.backends
                and name not in self.site.libraries
            ):
                link_if_off_path(name, self.folder)

    def _library(self, name: str) -> Library:
        return self.knowledge.library[self.knowledge.library_of(name) or ""]

    def _home(self, symbol: Import, binary: Binary, absent: list[str], undefined: set[str]) -> str | None:
        if symbol.library:
            return symbol.library if symbol.library in absent else None
        if symbol.name not in undefined:
            return None
        versioned = {self.knowledge.library_of(library) for library, _ in binary.version_needs}
        linked = {self.knowledge.library_of(name): name for name in binary.needs}
        for known, library in self.knowledge.library.items():
            # What a library with version nodes had defined would have been bound to one of them.
            if library.symbols and known not in versioned and re.match(library.symbols, symbol.name):
                if linked.get(known) in absent:
                    return linked[known]
                # ROCm's libraries load one another, so one may be used with no entry of its own.
                if library.backend == "rocm" and known not in linked:
                    return next((name for name in absent if self._library(name).backend == "rocm"), None)
        return None

    def _reachable(self, roots: Iterable[str]) -> Iterator[Binary]:
        pending, seen = list(roots), set()
        while pending:
            if (path := pending.pop()) not in seen and (binary := self.resolver.open(path)):
                seen.add(path)
                pending += [found for name in binary.needs for found in self.site.libraries.get(name, ())[:1]]
                yield binary


def real_library(name: str) -> str | None:
    """On the loader's own paths, the user's LD_LIBRARY_PATH, or in ROCm's root. A toolkit's stubs do not count."""
    folders = [
        *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
        f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/lib",
    ]
    places = (f"{folder}/{name}" for folder in folders if folder and "stubs" not in Path(folder).parts)
    return system_library(name) or next(
        (os.path.abspath(place) for place in places if os.path.exists(place)), None
    )


def link_if_off_path(name: str, folder: Path) -> None:
    if (path := real_library(name)) and not system_library(name) and not (folder / name).exists():
        (folder / name).symlink_to(path)
        # Its own needs may lie beside it, found through $ORIGIN.
        for need in getattr(Resolver(()).open(path), "needs", ()):
            if os.path.exists(os.path.join(os.path.dirname(path), need)):
                link_if_off_path(need, folder)
