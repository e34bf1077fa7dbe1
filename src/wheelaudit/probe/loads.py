"""Shipped against loaded: what became of each library of the package, and what came from the host."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelaudit.knowledge.platforms import provided_by_platform
from wheelaudit.knowledge.tables import has_stem
from wheelaudit.model.binary import Binary
from wheelaudit.model.findings import Evidence
from wheelaudit.model.run import Failure, LibraryLoad
from wheelaudit.probe.diagnosis import Diagnostician
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step, Transcript

# Under conda's rules only glibc may come from the system.
_GLIBC = r"c|m|mvec|dl|rt|pthread|util|resolv|anl|nsl|ld-linux.*|ld64.*"


def library_loads(transcript: Transcript, doctor: Diagnostician) -> Iterator[LibraryLoad]:
    steps = {step.subject: step for step in transcript.all("load")}
    callers = {step.subject: step.data for step in transcript.all("callers")}
    # A helper library may load only through the RPATH of the one that needs it.
    carried = {path for step in steps.values() for path in step.mapped if path != step.subject}
    for path, member in doctor.plan.shipped.items():
        step, attempted = steps.get(path), path in transcript.requested_files
        if path in transcript.mapped:
            yield LibraryLoad(member, "imported")
        elif step and (_loaded(step) or path in carried):
            usage = callers.get(path, {})
            calls = tuple(Evidence(doctor.plan.site.shown(file), name) for file, name in usage.get("calls", ()))
            yield LibraryLoad(member, "apart", attempted, usage.get("on_demand", False), calls)
        elif step:
            yield LibraryLoad(member, "failed", attempted, failure=doctor.explain(f"loading {member}", step, [path]))


def _loaded(step: Step) -> bool:
    """A module that wants an optional Python package has still been linked."""
    return not step.failed or (step.subject in step.mapped and any(error["module"] for error in step.errors))


def swallowed(loads: tuple[LibraryLoad, ...], nothing_works: bool) -> Iterator[Failure]:
    """Load errors that the import hid. A missing library is library-missing's, unless nothing is left."""
    for load in loads:
        if load.attempted and load.failure and (nothing_works or not load.failure.missing_libraries):
            yield load.failure


def host_libraries(transcript: Transcript, plan: Plan) -> Iterator[Evidence]:
    """Files from outside the environment that a library inside it needs, or that Python asked for by name."""
    site, mapped = plan.site, sorted(transcript.ever_mapped)
    requested = {os.path.basename(path).partition(".")[0] for path in transcript.requested}
    for library in filter(None, (plan.resolver.open(path) for path in mapped if not site.holds(path))):
        if library.kind != "library" or _is_expected(library, plan):
            continue
        names = {library.name, library.soname or library.name}
        needers = [path for path in mapped if site.holds(path) and not names.isdisjoint(plan.resolver.needs(path))]
        if needers:
            first = min(needers, key=lambda path: path not in plan.shipped)
            yield Evidence(library.path, f"needed by {site.shown(first)}")
        elif plan.knowledge.library_of(library.name) and library.name.partition(".")[0] in requested:
            yield Evidence(library.path, "opened by name during the import")


def _is_expected(library: Binary, plan: Plan) -> bool:
    name = library.soname or library.name
    known = plan.knowledge.entry_of(name)
    if name.startswith("libpython") or (known and known.origin != "package"):
        return True
    if any(fnmatchcase(name, glob) for glob in plan.options.external_libraries):
        return True
    if plan.package.ecosystem != "conda":
        return provided_by_platform(name, library, plan.knowledge)
    # A prefix with no Python is probed by another, which has loaded its own libz or libffi first.
    return has_stem(name, _GLIBC) or (name in plan.site.libraries and not plan.site.site_packages)
