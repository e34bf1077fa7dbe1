"""Will every needed library be there?"""

from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.accelerators.variants import variant_in_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.linking.gpu_libraries import external_needs
from wheelaudit.linking.needs import Links, Need, Source, Status, Use
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.gpu import GpuLibrary, Supplier
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Neighbours
from wheelaudit.model.ranges import Ranges
from wheelaudit.rules.engine import Fault, Outcome, rule
from wheelaudit.rules.facts import Absent
from wheelaudit.rules.ranges import framework_requirement_fix
from wheelaudit.rules.setbacks import Judge, Meaning
from wheelaudit.rules.severity import library_severity
from wheelaudit.rules.wording.advice import Advice
from wheelaudit.rules.wording.failures import said_of
from wheelaudit.rules.wording.needs import library_account, library_evidence
from wheelaudit.support.text import listing

# A framework or GPU library that is merely not installed is dependency-undeclared's, or needs a GPU.
_LEFT_OUT_OF_THE_ENVIRONMENT = (Source.NOT_INSTALLED, Source.DRIVER_ABSENT)


@rule("library-missing", Severity.ERROR)
def library_missing(links: Links, advice: Advice) -> Iterator[Outcome]:
    """A needed library is in neither the package, its requirements nor the platform, or the loader cannot find it.

    It is an error when the library is sure to be missing and the import needs it. It is a warning when only a
    part that loads on demand needs it, or when a requirement or the user's machine may have it. The import
    settles what it can. torch and the GPU libraries count as provided from outside.

    Without an import, these are certain too: a library that a repair tool bundled and that is gone, libpython,
    a DLL that only a compiler installs, and a dylib that is looked for only on the build machine.

    Fix: bundle the library (auditwheel, delvewheel or delocate), require the project that ships it, or add an
    $ORIGIN entry that leads to it.
    """
    left_to_requirements, not_installed = [], []
    by_cause: dict[tuple[Severity, str], list[Need]] = defaultdict(list)
    for need in links.needs:
        if need.supply.source is Source.CONDA_NOT_INSTALLED:
            yield Absent("what a conda package's dependencies provide is known only once it is installed")
        elif need.supply.source is Source.REQUIREMENT:
            left_to_requirements.append(library_evidence(need))
        elif _is_left_out_of_the_environment(need):
            not_installed.append(library_evidence(need))
        elif severity := library_severity(need):
            by_cause[severity, library_account(need, advice).message].append(need)
    for (severity, predicate), needs in by_cause.items():
        yield _missing(needs, predicate, severity, advice)
    if left_to_requirements:
        fix = "none, if the import passes"
        yield Fault("a needed library is left to a requirement", left_to_requirements, fix, Severity.NOTE)
    if not_installed:
        fix = "to check that part too, add the library's project with --with"
        yield Fault("an optional part was not loaded, for want of a library", not_installed, fix, Severity.NOTE)


def _is_left_out_of_the_environment(need: Need) -> bool:
    if need.supply.source is Source.OTHER_FRAMEWORK_VARIANT:
        return need.use is Use.ON_DEMAND
    return need.supply.source in _LEFT_OUT_OF_THE_ENVIRONMENT


def _missing(needs: list[Need], predicate: str, severity: Severity, advice: Advice) -> Fault:
    names = tuple(dict.fromkeys(need.name for need in needs))
    message = said_of(names, predicate)
    if all(need.use is Use.ON_DEMAND for need in needs) and severity is Severity.WARNING:
        message += "; only a part that loads on demand needs it"
    elif any(need.supply.source is Source.ABSENT and need.supply.status is Status.UNKNOWN for need in needs):
        message += ", as far as the package alone can tell"
    fix = library_account(needs[0], advice).fix
    return Fault(message, map(library_evidence, needs), fix, severity, summary=f"a needed library {predicate}")


@rule("dependency-undeclared", Severity.WARNING)
def dependency_undeclared(
    links: Links,
    advice: Advice,
    judge: Judge | None = None,
    neighbours: Neighbours | None = None,
    ranges: Ranges | None = None,
) -> Iterator[Fault]:
    """The package links torch or a CUDA library, or imports a project, that no requirement brings.

    Installed by itself, it then cannot load. The driver and ROCm come from the system, and what torch brings
    counts as brought. The imports that count are those of the modules in `__all__`, of extension modules, and of
    top-level modules beside the main package.

    Fix: add the requirement, as an extra if the part is optional. For torch, pin the minor version that the
    package was built against.
    """
    needers = external_needs(advice.package)
    for name in neighbours.of_dependencies if neighbours else ():
        needers.pop(name, None)
    for framework in advice.summary.frameworks:
        yield from _undeclared_framework(framework, needers, advice, ranges or Ranges())
    for need in links.needs:
        if need.supply.source is Source.VENDORED_BUT_ABSENT:  # that is library-missing's
            needers.pop(need.name, None)
    libraries = [each for each in advice.summary.gpu_libraries if each.needed_as in needers]
    yield from _undeclared_gpu_libraries(libraries, links, advice)
    if judge and (undeclared := judge.with_meaning(Meaning.UNDECLARED_PROJECT)):
        modules = dict.fromkeys(each.setback.diagnosis.name for each in undeclared)
        projects = listing(map(advice.project_for_module, modules))
        yield Fault(
            f"a part of the package imports {listing(modules)}, which no requirement brings",
            (Evidence(each.failure.subject, each.failure.message) for each in undeclared),
            f"add {projects} to {advice.requirements}, as an extra if the part is optional",
        )


def _undeclared_framework(
    framework: str, needers: dict[str, list[str]], advice: Advice, ranges: Ranges
) -> Iterator[Fault]:
    knowledge = advice.knowledge
    if not required_projects(advice.package, extras=True).keys().isdisjoint(knowledge.framework[framework].projects):
        return
    needs = {paths[0]: name for name, paths in needers.items() if knowledge.framework_of(name) == framework}
    if not needs:
        return
    is_described = ranges.framework_abi is not None and ranges.framework_abi.project == framework
    fix = framework_requirement_fix(ranges if is_described else Ranges(), advice.summary.run)
    evidence = (Evidence(path, f"needs {name}") for path, name in sorted(needs.items()))
    yield Fault(f"links {framework}, but does not require it", evidence, fix)


def _undeclared_gpu_libraries(libraries: list[GpuLibrary], links: Links, advice: Advice) -> Iterator[Fault]:
    knowledge = advice.knowledge
    undeclared = []
    for library in libraries:
        entry = knowledge.library[library.name]
        # A requirement on its project for another toolkit is toolkit-mismatch's.
        is_required = any(map(entry.comes_with, required_projects(advice.package)))
        if library.supplier is Supplier.SYSTEM and entry.origin == "package" and not is_required:
            undeclared.append(library)
    if not undeclared:
        return
    names = dict.fromkeys(library.name for library in undeclared)
    projects = dict.fromkeys(advice.project_for_library(each.needed_as or "") or each.name for each in undeclared)
    may_come_indirectly = any(_may_require_gpu_libraries(project, knowledge) for project in links.possible_suppliers)
    yield Fault(
        f"links {listing(names)}, which no requirement brings",
        (Evidence(library.path, f"needs {library.needed_as}") for library in undeclared),
        f"require {listing(projects, 3)}, or tell users to install the toolkit",
        Severity.NOTE if may_come_indirectly else None,
    )


def _may_require_gpu_libraries(project: str, knowledge: Knowledge) -> bool:
    """A GPU project that the tables do not know has requirements of its own."""
    is_known = any(library.comes_with(project) for library in knowledge.library.values())
    return variant_in_name(project) is not None and not is_known
