"""Will every needed library be there?"""

from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.linking.needs import Links, Need, Origin, Status, Use
from wheelaudit.model.binary import ORIGIN
from wheelaudit.model.findings import Severity
from wheelaudit.rules.engine import Fault, Outcome, rule
from wheelaudit.rules.facts import Absent
from wheelaudit.rules.severity import library_severity
from wheelaudit.rules.wording.failures import said_of
from wheelaudit.rules.wording.fixes import PackageFixes
from wheelaudit.rules.wording.needs import library_account, library_evidence

# A framework or GPU library that is merely not installed is dependency-undeclared's, or needs a GPU.
_LEFT_OUT_OF_THE_ENVIRONMENT = (Origin.NOT_INSTALLED, Origin.DRIVER_ABSENT)

_ByCause = dict[tuple[Severity, str], list[Need]]


@rule("library-missing", Severity.ERROR)
def library_missing(links: Links, fixes: PackageFixes) -> Iterator[Outcome]:
    """A needed library is in neither the package, its requirements nor the platform, or the loader cannot find it.

    It is an error when the library is sure to be missing and the import needs it. It is a warning when a
    requirement or the user's machine may have it, and a note when only an optional part needs it. The import
    settles what it can. torch and the GPU libraries count as provided from outside.

    Without an import, these are certain too: a library that a repair tool bundled and that is gone, libpython,
    a DLL that only a compiler installs, and a dylib that is looked for only on the build machine.

    Fix: bundle the library (auditwheel, delvewheel or delocate), require the project that ships it, or add an
    $ORIGIN entry that leads to it.
    """
    left_to_requirements, not_installed, lost_with_the_build = [], [], []
    on_most_machines = []
    by_cause: _ByCause = defaultdict(list)
    for need in links.needs:
        if need.supply.origin is Origin.CONDA_NOT_INSTALLED:
            yield Absent("what a conda package's dependencies provide is known only once it is installed")
        elif need.supply.origin is Origin.REQUIREMENT:
            left_to_requirements.append(library_evidence(need))
        elif _is_left_out_of_the_environment(need):
            not_installed.append(library_evidence(need))
        elif _is_lost_with_the_build_folder(need, fixes):
            lost_with_the_build.append(library_evidence(need))
        elif need.supply.origin is Origin.REDISTRIBUTABLE and need.name.startswith("msvcp140"):
            on_most_machines.append(library_evidence(need))
        elif severity := library_severity(need):
            by_cause[severity, library_account(need, fixes).message].append(need)
    for (severity, predicate), needs in _with_one_finding_for_each_library(by_cause).items():
        yield _missing(needs, predicate, severity, fixes)
    if left_to_requirements:
        fix = "none, if the import passes"
        yield Fault("a needed library is left to a requirement", left_to_requirements, fix, Severity.NOTE)
    if on_most_machines:
        version = fixes.summary.floors.get("msvc")
        message = f"users need the Visual C++ redistributable{f', {version} or later' if version else ''}"
        yield Fault(message, on_most_machines, f"none, or bundle it ({fixes.repair_command})", Severity.NOTE)
    if not_installed:
        fix = "to check that part too, add the library's project with --with"
        yield Fault("an optional part was not loaded, for want of a library", not_installed, fix, Severity.NOTE)
    if lost_with_the_build:
        fix = "replace the build machine's folder in its RPATH by that entry"
        yield Fault("a program cannot find the package's libraries", lost_with_the_build, fix, Severity.NOTE)


def _with_one_finding_for_each_library(by_cause: _ByCause) -> _ByCause:
    """Where a library's absence is an error, the optional parts that need it too join that finding."""
    joined: _ByCause = defaultdict(list)
    for (severity, predicate), needs in by_cause.items():
        errors = {need.name for need in by_cause.get((Severity.ERROR, predicate), ())}
        for need in needs:
            joined[Severity.ERROR if need.name in errors else severity, predicate].append(need)
    return joined


def _is_lost_with_the_build_folder(need: Need, fixes: PackageFixes) -> bool:
    """A program that the package does not use, whose search path is the builder's. build-path warns of that cause."""
    program = fixes.programs.get(need.needer)
    if program is None or need.supply.origin is not Origin.OUT_OF_REACH or need.use is Use.ON_IMPORT:
        return False
    return bool(program.search_path) and not any(map(ORIGIN.match, program.search_path))


def _is_left_out_of_the_environment(need: Need) -> bool:
    if need.supply.origin is Origin.OTHER_FRAMEWORK_VARIANT:
        return need.use is Use.ON_DEMAND
    return need.supply.origin in _LEFT_OUT_OF_THE_ENVIRONMENT


def _missing(needs: list[Need], predicate: str, severity: Severity, fixes: PackageFixes) -> Fault:
    names = tuple(dict.fromkeys(need.name for need in needs))
    message = said_of(names, predicate)
    if needs[0].supply.origin is Origin.OTHER_FRAMEWORK_VARIANT:
        message = predicate
    if all(need.use is Use.ON_DEMAND for need in needs) and severity is not Severity.ERROR:
        message += "; only a part that loads on demand needs it"
    elif any(need.supply.origin is Origin.ABSENT and need.supply.status is Status.UNKNOWN for need in needs):
        message += ", as far as the package alone can tell"
    fix = library_account(needs[0], fixes).fix
    return Fault(message, map(library_evidence, needs), fix, severity, summary=f"a needed library {predicate}")
