"""Is every needed symbol defined?"""

import re
from collections.abc import Iterator, Sequence

from wheelaudit.accelerators.ownership import is_bundled
from wheelaudit.binary.mangling import demangle, differ_in_string_abi, scope
from wheelaudit.config.options import Options
from wheelaudit.knowledge.profiles import checks_for
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.linking.links import Links, Supply
from wheelaudit.model.binary import Binary
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import ImportRun
from wheelaudit.rules.engine import Checked, Fault, Outcome, grouped, rule
from wheelaudit.rules.facts import Absent

_VERSIONED_SYSTEM_LIBRARY = re.compile(r"lib(?:c|m|dl|rt|pthread|util|gcc_s|stdc\+\+)\.so\.\d|ld[-6].*")
# What the interpreter's process holds anyway, so that a library can use it without linking it.
_IN_THE_PROCESS = (
    r"_|Py|pthread_|sem_|shm_|dl(?:m?open|v?sym|close|error|addr|info)|clock_|timer_|aio_|mq_|openpty|forkpty|fe[a-z]+$"
    r"|(?:c?a?(?:sin|cos|tan)h?|atan2|sincos|c?exp(?:2|10|m1)?|c?log(?:2|10|1p|b)?|c?pow|c?sqrt|cbrt|hypot|erfc?"
    r"|[lt]gamma|l?l?r(?:int|ound)|nearbyint|ceil|floor|trunc|fm(?:od|in|ax|a)|fdim|[fc]abs|carg|rem(?:ainder|quo)"
    r"|next(?:after|toward)|ilogb|nan|[jy][01n])[fl]?(?:_r)?$"
)
_RUNTIME_NAMESPACES = ("std", "__cxxabiv1", "__gnu_cxx")
_ABI_FIX = "build every library with one -D_GLIBCXX_USE_CXX11_ABI value; see torch.compiled_with_cxx11_abi()"
_UNDEFINED = ("nothing defines a symbol that is needed", "compile and link the source file that defines it")


@rule("symbol-missing", Severity.ERROR, asked_by=("symbol",))
def symbol_missing(
    package: Package,
    summary: PackageReport,
    links: Links,
    options: Options,
    knowledge: Knowledge,
    run: ImportRun | None = None,
) -> Iterator[Outcome]:
    """Nothing defines a strong symbol that a library needs, or one that `--symbol` or a profile requires.

    Without running anything, this is known for symbols in the project's own C++ namespaces, and for
    libraries that link nothing from outside. The import finds the rest. It is a warning for a library that may
    be another program's plug-in. Where the function exists with the other C++ string ABI, the finding says so.

    Fix: compile and link the file that defines the symbol, or build all parts with one string ABI.
    """
    required = dict.fromkeys(options.symbol, "--symbol")
    required |= dict.fromkeys(checks_for(package, summary.variant.target.backend, knowledge).symbols, "the profile")
    if required and any(library.format != "elf" for library in package.libraries):
        yield Absent("required symbols are looked up only in ELF libraries")
    elif absent := [name for name in required if not any(_exports(lib, name) for lib in package.libraries)]:
        fix = "check that its source file is compiled for this variant, and that it is not hidden"
        yield Fault(
            "no library exports a required symbol", (Evidence(f"required by {required[n]}", n) for n in absent), fix
        )
    yield Checked("symbol")
    loads = {load.path: load for load in run.libraries} if run else {}
    cases, seen = [], set()
    for binary, symbol, certain in _undefined(package, links, knowledge):
        load = loads.get(binary.path)
        if load is None or load.state == "failed":  # a library that loaded has all that it needs
            seen.add(binary.path)
            cause = (*_UNDEFINED, Severity.ERROR if certain or (load and load.attempted) else Severity.WARNING)
            if _has_other_abi(symbol, package.libraries):
                cause = (
                    "C++11 ABI mismatch: a symbol exists only with the other std::string",
                    _ABI_FIX,
                    Severity.ERROR,
                )
            cases.append((cause, Evidence(binary.path, demangle(symbol))))
    for load in loads.values():
        if load.failure and not load.attempted and load.path not in seen:
            # A plug-in may take its symbols from a program that is not here, and a bridge from an optional framework.
            certain = load.failure.cause != "missing requirement" and (
                load.path in links.essential or load.failure.cause != "broken wheel"
            )
            message = f"{load.failure.cause}: {load.failure.message}"
            cause = (message, load.failure.fix, Severity.ERROR if certain else Severity.WARNING)
            cases += [(cause, Evidence(load.path, symbol)) for symbol in load.failure.missing_symbols]
    yield from grouped(cases)


def _exports(library: Binary, wanted: str) -> bool:
    """`wanted` is a raw symbol, a qualified name, or a full signature."""
    parts = tuple(wanted.partition("(")[0].strip().split("::"))
    if library.symbols.defines(wanted):
        return True
    named = (
        name for name in library.symbols.exports_containing(f"{len(parts[-1])}{parts[-1]}") if scope(name) == parts
    )
    return any("(" not in wanted or demangle(name).replace(" ", "").endswith(wanted.replace(" ", "")) for name in named)


def _undefined(package: Package, links: Links, knowledge: Knowledge) -> Iterator[tuple[Binary, str, bool]]:
    """Symbols that neither the package nor, plausibly, an outside library defines; and whether that is sure."""
    suspects = list(_suspects(package, links, knowledge))
    undefined = {symbol for _, symbol, _ in suspects}
    for library in sorted(package.libraries, key=lambda library: library.size):
        if undefined:
            undefined -= library.symbols.defined_among(undefined)
    own = {namespace: _is_own(namespace, package) for namespace in set(map(_namespace, undefined))}
    for binary, symbol, self_contained in suspects:
        if symbol in undefined and (self_contained or own[_namespace(symbol)]):
            essential, namespace = binary.path in links.essential, _namespace(symbol)
            if own[namespace]:  # a plug-in may share the namespace of the program that loads it
                yield binary, symbol, essential or _squeezed(namespace or "") in _squeezed(package.name)
            else:  # a requirement may load a library globally, to be used without being linked
                yield binary, symbol, essential and not links.suppliers


def _suspects(package: Package, links: Links, knowledge: Knowledge) -> Iterator[tuple[Binary, str, bool]]:
    """Unversioned imports that no known outside library owns, and whether their binary links only libc's kin."""
    if package.tags.platform.startswith("musllinux"):  # musl has no symbol versions to tell libc's apart
        return
    frameworks = knowledge.framework.values()
    foreign = {*_RUNTIME_NAMESPACES, *(name for framework in frameworks for name in framework.namespaces)}
    prefixes = [known.symbols for known in frameworks] + [known.symbols for known in knowledge.library.values()]
    outside_c = re.compile("|".join(filter(None, (_IN_THE_PROCESS, *prefixes))))
    # Most imports are plainly a framework's, and need no parsing.
    plainly_foreign = tuple(f"_ZN{qualifier}{len(name)}{name}" for name in foreign for qualifier in ("", "K"))
    for binary in (b for b in package.libraries if b.path in links.brings and not is_bundled(b, knowledge)):
        brought = {other.path for other in links.brings[binary.path]}
        names = {need.name: need.supply for need in links.needs if need.binary.path in brought}
        if not all(
            s is Supply.PLATFORM or knowledge.backend_of(n) or knowledge.framework_of(n) for n, s in names.items()
        ):
            continue
        self_contained = all(map(_VERSIONED_SYSTEM_LIBRARY.fullmatch, names))
        for symbol in (
            s.name for s in binary.symbols.imports if s.version is None and not s.name.startswith(plainly_foreign)
        ):
            parts = scope(symbol)
            if parts[0] not in foreign if parts else self_contained and not outside_c.match(symbol):
                yield binary, symbol, self_contained


def _namespace(symbol: str) -> str | None:
    return parts[0] if len(parts := scope(symbol)) > 1 else None


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_own(namespace: str | None, package: Package) -> bool:
    """Weak definitions do not count: any user of a header-only library has those."""
    others = set(map(_squeezed, required_projects(package, extras=True))) - {_squeezed(package.name)}
    if namespace is None or _squeezed(namespace) in others:
        return False
    mark = f"{len(namespace)}{namespace}"
    strong = (name for library in package.libraries for name in library.symbols.exports_containing(mark, weak=False))
    return any(_namespace(name) == namespace for name in strong)


def _has_other_abi(symbol: str, libraries: Sequence[Binary]) -> bool:
    parts = scope(symbol)
    offered = (name for library in libraries if parts for name in library.symbols.exports_containing(parts[-1]))
    return any(differ_in_string_abi(symbol, name) for name in offered)
