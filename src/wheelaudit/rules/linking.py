"""Will every needed library be there?"""

import posixpath
import re
from collections.abc import Iterator

from wheelaudit.accelerators.variants import variant_in_name
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.linking.gpu_libraries import SYSTEM, external_needs
from wheelaudit.linking.links import Links, Need, Supply, is_named_in_python
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Neighbours, Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Failure, ImportRun, LibraryLoad
from wheelaudit.rules.engine import Fault, Outcome, grouped, rule
from wheelaudit.rules.facts import Absent
from wheelaudit.support.text import listing

Cause = tuple[str, str, Severity]

_VENDOR = "bundle it (`auditwheel repair`), require the project that ships it, or list it in external-libraries"
_ABSENT = "a needed library is in neither the package, its requirements nor the platform"
_UNSURE = "a needed library is not in the package or the platform, and may be absent for users"


@rule("library-missing", Severity.ERROR)
def library_missing(
    package: Package, links: Links, run: ImportRun | None = None, neighbours: Neighbours | None = None
) -> Iterator[Outcome]:
    """A needed library is in neither the package, its requirements nor the platform, or is out of reach.

    It is a warning where only an optional part needs the library, or where the package alone cannot
    tell because a requirement may bring it or its Python may load it first. The import then settles it.
    An absent vendored library, whose name has a hash, is certain. torch and the GPU libraries count as
    provided from outside.

    Fix: bundle the library, require the project that ships it, or add an $ORIGIN entry that leads to it.
    """
    loads = {load.path: load for load in run.libraries} if run else {}
    cases, judged = [], set()
    for need in links.needs:
        if package.ecosystem == "conda" and need.supply in (Supply.COMMON, Supply.UNKNOWN, Supply.REQUIREMENT):
            if neighbours is None:
                yield Absent("what a conda package's dependencies provide is known only once it is installed")
            cause = _conda_cause(need, neighbours)
        else:
            cause = _wheel_cause(need, package, links)
        if cause and (load := loads.get(need.binary.path)):
            cause = _after_import(cause, need, load)
        if cause:
            cases.append((cause, Evidence(need.binary.path, _detail(need, package, neighbours))))
            judged.add(need.name)
    for load in loads.values():
        if load.failure and (unjudged := [name for name in load.failure.missing_libraries if name not in judged]):
            cases.append((_load_cause(load.failure, load.attempted), Evidence(load.path, f"needs {listing(unjudged)}")))
    yield from grouped(cases)


def _after_import(cause: Cause, need: Need, load: LibraryLoad) -> Cause | None:
    """What loading the library showed settles a doubt. One found only on this machine is host-library's."""
    unmet = load.failure.missing_libraries if load.failure else ()
    if need.supply is Supply.OUT_OF_REACH and load.attempted and need.name in unmet:
        return (*cause[:2], Severity.ERROR)
    in_doubt = cause[2] is not Severity.ERROR or need.supply is Supply.OUT_OF_REACH
    was_found = load.state != "failed" or (unmet and need.name not in unmet and need.supply is Supply.UNKNOWN)
    return None if in_doubt and was_found else cause


def _load_cause(failure: Failure, attempted: bool) -> Cause:
    if failure.cause in ("missing requirement", "needs a GPU") or (
        failure.cause == "wrong torch variant" and not attempted
    ):
        return (
            "an optional part was not loaded, for want of a library",
            "check it too by adding the library with --with",
            Severity.NOTE,
        )
    return (f"{failure.cause}: {failure.message}", failure.fix, Severity.ERROR if attempted else Severity.WARNING)


def _wheel_cause(need: Need, package: Package, links: Links) -> Cause | None:
    if need.supply is Supply.VENDORED_BUT_ABSENT:
        return (
            "a vendored library is missing from the package",
            "repair the wheel again, and remove nothing after",
            Severity.ERROR,
        )
    if need.supply is Supply.OUT_OF_REACH:
        return _out_of_reach(need, package, links)
    if need.supply in (Supply.PLATFORM, Supply.KNOWN):
        return None
    if need.supply is Supply.REQUIREMENT:
        return ("a needed library is left to a requirement", "none, if the import passes", Severity.NOTE)
    if need.supply is Supply.UNKNOWN and need.binary.path in links.essential:
        unrepaired = package.tags.platform.startswith("linux")  # the repair step may yet bundle it
        if not unrepaired and (_named_after_project(need, package) or not links.suppliers):
            return (_ABSENT, _VENDOR, Severity.ERROR)
    return (_UNSURE, _VENDOR, Severity.WARNING)


def _out_of_reach(need: Need, package: Package, links: Links) -> Cause | None:
    assert need.shipped is not None
    if is_named_in_python(need.name, package):
        return None
    others = (brought for path, brought in links.brings.items() if path != need.shipped.path)
    loaded_by_another = any(other is need.shipped for brought in others for other in brought)
    # Loading code that names neither library may be computing the names.
    maybe_preloaded = bool(package.loader_code) and not is_named_in_python(need.binary.name, package)
    certain = need.binary.path in links.essential and not loaded_by_another and not maybe_preloaded
    fix = "add the entry to the binary's RPATH (CMAKE_INSTALL_RPATH, or `patchelf --add-rpath`)"
    message = "a library is in the package, but out of the loader's reach"
    return (message, fix, Severity.ERROR if certain else Severity.WARNING)


def _named_after_project(need: Need, package: Package) -> bool:
    word = re.split(r"[-_.]", package.name.lower())[0]
    return len(word) > 2 and parse_library_name(need.name).stem.lower().startswith(word)


def _conda_cause(need: Need, neighbours: Neighbours | None) -> Cause | None:
    if neighbours is None or need.name in neighbours.of_dependencies:
        return None
    return (
        "no run dependency provides a needed library",
        "add its package to the recipe's run requirements",
        Severity.ERROR,
    )


def _detail(need: Need, package: Package, neighbours: Neighbours | None) -> str:
    if need.shipped and need.shipped.name != posixpath.basename(need.name):
        return f"needs {need.name}, which is shipped under the name {need.shipped.path}"
    if need.shipped:
        target, home = (
            posixpath.dirname("/_/_/_/" + package.installed_path(b.path)) for b in (need.shipped, need.binary)
        )
        origin = "@loader_path" if need.binary.format == "macho" else "$ORIGIN"
        return f"needs {need.name}; add {origin}/{posixpath.relpath(target, home)}".removesuffix("/.")
    owner = neighbours.of_others.get(need.name) if neighbours else None
    return f"needs {need.name}" + (f", which is here only because {owner} is" if owner else "")


@rule("dependency-undeclared", Severity.WARNING)
def dependency_undeclared(
    package: Package,
    summary: PackageReport,
    knowledge: Knowledge,
    links: Links,
    run: ImportRun | None = None,
    neighbours: Neighbours | None = None,
) -> Iterator[Fault]:
    """The package links torch or a CUDA library that no requirement brings.

    Installing it alone then leaves it unable to load. The driver and ROCm come from the system, and what
    torch brings counts as brought. A top-level module beside the main package, which imports a project
    that is not required, is reported here too.

    Fix: add the requirement, as an extra if the part is optional. For torch, pin the minor version that
    the package was built against.
    """
    required = required_projects(package, extras=True)
    needs = {name: paths for name, paths in external_needs(package).items() if not _brought(name, neighbours)}
    for name in summary.frameworks:
        users = {paths[0]: need for need, paths in needs.items() if knowledge.framework_of(need) == name}
        if users and required.keys().isdisjoint(knowledge.framework[name].projects):
            evidence = (Evidence(path, f"needs {need}") for path, need in sorted(users.items()))
            fix = f"require the {name} that it was built against, as in {name}==X.Y.*"
            yield Fault(f"links {name}, but does not require it", evidence, fix)
    excused = {need.name for need in links.needs if need.supply is Supply.VENDORED_BUT_ABSENT}
    unprovided = [
        library
        for library in summary.gpu_libraries
        if library.provider == SYSTEM
        and knowledge.library[library.name].origin == "package"
        and (name := library.evidence.removeprefix("needs ")) in needs
        and name not in excused
    ]
    if unprovided:
        names = list(dict.fromkeys(library.name for library in unprovided))
        projects = (project for name in names for project in knowledge.library[name].projects[:1])
        yield Fault(
            f"links {listing(names)}, which no requirement brings",
            (Evidence(library.path, library.evidence) for library in unprovided),
            f"require {listing(projects, 2)} for this CUDA version, or tell users to install the toolkit",
            Severity.NOTE if any(_may_bring_more(project, knowledge) for project in links.suppliers) else None,
        )
    if run and run.optional_imports:
        yield Fault(
            "a side module imports a project that no requirement brings",
            run.optional_imports,
            "require it, or leave the module out of the package",
        )


def _may_bring_more(project: str, knowledge: Knowledge) -> bool:
    """A GPU project that this tool does not know has GPU requirements of its own."""
    return variant_in_name(project) is not None and not any(
        known.comes_with(project) for known in knowledge.library.values()
    )


def _brought(name: str, neighbours: Neighbours | None) -> bool:
    return neighbours is not None and name in neighbours.of_dependencies
