"""Stand-ins for what a build machine lacks: the NVIDIA driver's libraries, and a system ROCm."""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from wheelaudit.accelerators.projects import project_bringing
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.linking.installed import real_library, system_library, undefined_symbols, with_symbols
from wheelaudit.model.binary import Binary
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.run import Stub
from wheelaudit.model.symbols import Import
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.stub_elf import MACHINES, StubSymbol, stub_library

_RETURNS_TEXT = re.compile(r"^(?!cu[A-Z]).*(?:Error(?:String|Name)|StatusToString|_to_string|error_string|_op_string)$")


def may_stub(name: str, plan: Plan) -> bool:
    """Never torch, what the package or a requirement should bring, what is there, or for a CPU target."""
    known = _from_the_machine(name, plan)
    if known is None or "/" in name or parse_library_name(name).hashed or platform.machine() not in MACHINES:
        return False
    return not project_bringing(name, required_projects(plan.package), plan.knowledge) and not real_library(name)


def write_stubs(plan: Plan, roots: Iterable[str]) -> tuple[Stub, ...]:
    """Stub what these libraries, and those of the environment that they need, cannot find."""
    binaries = list(_reachable(roots, plan))
    needers = [with_symbols(binary) for binary in binaries if any(may_stub(name, plan) for name in binary.needs)]
    unowned = undefined_symbols((binary.path for binary in needers), (binary.path for binary in binaries))
    symbols: dict[str, set[StubSymbol]] = {}
    versions: dict[str, list[str]] = defaultdict(list)
    for binary in needers:
        absent = [name for name in binary.needs if may_stub(name, plan)]
        for name in absent:
            symbols.setdefault(name, set())
            versions[name] += [node for library, node in binary.version_needs if library == name]
        undefined = set(unowned.get(binary.path, ()))
        for symbol in binary.symbols.imports:
            if symbol.library in absent:
                symbols[symbol.library].add(_stub_symbol(symbol))
            elif (
                not symbol.library
                and symbol.name in undefined
                and (home := _home(symbol, binary, absent, plan.knowledge))
            ):
                symbols[home].add(_stub_symbol(symbol))
    for name, members in symbols.items():
        ordered = sorted(members, key=lambda symbol: (symbol.name, symbol.version or ""))
        status = plan.knowledge.library[plan.knowledge.library_of(name) or ""].no_device_status
        (plan.site.stand_ins / name).write_bytes(
            stub_library(name, ordered, versions[name], status, platform.machine())
        )
    return tuple(Stub(name, len(members)) for name, members in sorted(symbols.items()))


def link_real(plan: Plan) -> None:
    """Keep a real driver and ROCm in reach, which the user may have only on LD_LIBRARY_PATH."""
    names = {name for binary in _reachable(plan.shipped, plan) for name in binary.needs}
    for name in names | {"libcuda.so.1", "libnvidia-ml.so.1"}:
        if _from_the_machine(name, plan):
            link_if_off_path(name, plan)


def link_if_off_path(name: str, plan: Plan) -> None:
    link = plan.site.stand_ins / os.path.basename(name)
    if (path := real_library(name)) and not system_library(name) and not link.exists():
        link.symlink_to(path)
        # Its own needs may lie beside it, found through $ORIGIN.
        for need in plan.resolver.needs(path):
            if os.path.exists(os.path.join(os.path.dirname(path), need)):
                link_if_off_path(need, plan)


def _from_the_machine(name: str, plan: Plan) -> str | None:
    """The library of this name, if it is the target's driver or system ROCm and the environment lacks it."""
    known = plan.knowledge.library_of(name)
    library = plan.knowledge.entry_of(name)
    expected = library and library.origin != "package" and library.backend in plan.backends - {"xpu"}
    return known if expected and name not in plan.site.libraries else None


def _stub_symbol(symbol: Import) -> StubSymbol:
    if symbol.is_data:
        return StubSymbol(symbol.name, symbol.version, "data")
    return StubSymbol(symbol.name, symbol.version, "text" if _RETURNS_TEXT.match(symbol.name) else "status")


def _home(symbol: Import, binary: Binary, absent: list[str], knowledge: Knowledge) -> str | None:
    """The absent library that an unversioned symbol belongs to, by its prefix."""
    versioned = {knowledge.library_of(library) for library, _ in binary.version_needs}
    linked = {knowledge.library_of(name): name for name in binary.needs}
    for known, library in knowledge.library.items():
        # What a library with version nodes had defined would have been bound to one of them.
        if library.symbols and known not in versioned and re.match(library.symbols, symbol.name):
            if linked.get(known) in absent:
                return linked[known]
            # ROCm's libraries load one another, so one may be used with no entry of its own.
            if library.backend == "rocm" and known not in linked:
                return next((name for name in absent if knowledge.backend_of(name) == "rocm"), None)
    return None


def _reachable(roots: Iterable[str], plan: Plan) -> Iterator[Binary]:
    pending, seen = list(roots), set()
    while pending:
        if (path := pending.pop()) not in seen and (binary := plan.resolver.open(path)):
            seen.add(path)
            pending += [found for name in binary.needs for found in plan.site.libraries.get(name, ())[:1]]
            yield binary
