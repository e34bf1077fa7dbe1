"""Shipped against loaded: what became of each library of the package, and what came from the host."""

import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from wheelaudit.gpu.knowledge import has_stem
from wheelaudit.gpu.platforms import provided_by_platform
from wheelaudit.model.findings import Evidence
from wheelaudit.model.run import Failure, LibraryLoad
from wheelaudit.sandbox.diagnosis import Diagnostician
from wheelaudit.sandbox.transcript import Step, Transcript

# Under conda's rules only glibc may come from the system.
_GLIBC = r"c|m|mvec|dl|rt|pthread|util|resolv|anl|nsl|ld-linux.*|ld64.*"


def library_loads(
    transcript: Transcript, shipped: Mapping[str, str], doctor: Diagnostician
) -> Iterator[LibraryLoad]:
    """`shipped` maps each library's place on disk to its member path."""
    steps = {step.subject: step for step in transcript.all("load")}
    callers = {step.subject: step.data for step in transcript.all("callers")}
    # A helper library may load only through the RPATH of the one that needs it.
    carried = {
        path for step in steps.values() for path in step.data.get("mapped") or () if path != step.subject
    }
    requested = requested_files(transcript)
    for path, member in shipped.items():
        step = steps.get(path)
        if path in doctor.mapped:
            yield LibraryLoad(member, "imported")
        elif step is not None and (_loaded(step) or path in carried):
            usage = callers.get(path, {})
            calls = tuple(Evidence(doctor.site.shown(file), name) for file, name in usage.get("calls", ()))
            yield LibraryLoad(member, "apart", path in requested, usage.get("on_demand", False), calls)
        elif step is not None:
            yield LibraryLoad(
                member, "failed", path in requested, failure=doctor.explain(f"loading {member}", step, [path])
            )


def _loaded(step: Step) -> bool:
    """A module that wants an optional Python package has still been linked."""
    return not step.failed or (
        step.subject in (step.data.get("mapped") or ()) and any(e["module"] for e in step.errors)
    )


def requested_files(transcript: Transcript) -> list[str]:
    """The latest first."""
    return list(
        dict.fromkeys(
            os.path.realpath(path) for path in reversed(transcript.requested) if os.path.isabs(path)
        )
    )


def swallowed(loads: tuple[LibraryLoad, ...], nothing_works: bool) -> Iterator[Failure]:
    """Load errors that the import hid. A missing library is library-missing's, unless nothing is left."""
    for load in loads:
        if load.attempted and load.failure and (nothing_works or not load.failure.missing_libraries):
            yield load.failure


def host_libraries(
    transcript: Transcript, doctor: Diagnostician, external: tuple[str, ...]
) -> Iterator[Evidence]:
    """Files from outside the environment that a library inside it needs, or that Python asked for by name."""
    site, knowledge, resolver = doctor.site, doctor.knowledge, doctor.resolver
    mapped = {
        *doctor.mapped,
        *(
            path
            for step in transcript.all("load")
            if not step.failed
            for path in step.data.get("mapped") or ()
        ),
    }
    outside = [
        b for b in map(resolver.open, sorted(mapped)) if b and b.kind == "library" and not site.holds(b.path)
    ]
    inside = [b for b in map(resolver.open, sorted(mapped)) if b and site.holds(b.path)] if outside else []
    is_conda = doctor.package.ecosystem == "conda"
    for library in outside:
        name = library.soname or library.name
        known = knowledge.library.get(knowledge.library_of(name) or "")
        expected = has_stem(name, _GLIBC) if is_conda else provided_by_platform(name, library, knowledge)
        if expected or name.startswith("libpython") or (known and known.origin != "package"):
            continue
        needers = [binary.path for binary in inside if {name, library.name} & set(binary.needs)]
        # A prefix with no Python is probed by another, which has loaded its own libz or libffi first.
        if any(fnmatchcase(name, glob) for glob in external) or (
            is_conda and name in site.libraries and not site.site_packages
        ):
            continue
        if needers:
            yield Evidence(
                library.path,
                f"needed by {site.shown(min(needers, key=lambda path: path not in doctor.shipped))}",
            )
        elif known and any(
            os.path.basename(path).startswith(name.partition(".")[0]) for path in transcript.requested
        ):
            yield Evidence(library.path, "opened by name during the import")
