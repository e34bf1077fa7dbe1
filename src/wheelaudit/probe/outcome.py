"""From the probe's transcript to failures, loaded libraries and the level that was reached."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from wheelaudit.accelerators.variants import signs
from wheelaudit.model.findings import Evidence, Level
from wheelaudit.model.run import Failure, ImportRun, LibraryLoad, Stub
from wheelaudit.probe import loads
from wheelaudit.probe.diagnosis import Diagnostician
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript

_FAILED = "the import failed"


def interpret(plan: Plan, transcript: Transcript, stubs: tuple[Stub, ...]) -> ImportRun:
    doctor = Diagnostician(plan, transcript.mapped)
    result = ImportRun(plan.site.environment, modules=tuple(plan.to_import[0]))
    if failures := tuple(_crash_or_error(transcript, doctor)) or tuple(_impostors(plan, transcript)):
        return replace(result, failures=failures, stubs=stubs, level_reason=_FAILED)
    libraries = tuple(loads.library_loads(transcript, doctor))
    proof = _proof(plan, libraries)
    broken_sides = (step for step in transcript.all("side import") if step.failed)
    beside = [doctor.explain(f"import {step.subject}", step, ()) for step in broken_sides]
    optional = [failure for failure in beside if failure.cause == "missing requirement"]
    failures = (*loads.swallowed(libraries, _all_failed(proof)), *(f for f in beside if f not in optional))
    used = _relied_on(stubs, transcript.ever_mapped, plan)
    level, reason = (Level.STATIC, _FAILED) if failures else _level(plan, proof, used, transcript)
    return replace(
        result,
        level=level,
        level_reason=reason,
        failures=failures,
        optional_imports=tuple(Evidence(failure.subject, failure.message) for failure in optional),
        libraries=libraries,
        stubs=used,
        host_libraries=tuple(loads.host_libraries(transcript, plan)),
        mapped=tuple(
            plan.site.shown(path) for path in transcript.mapped if not path.startswith(str(plan.site.stand_ins))
        ),
        operators=_own_operators(plan, transcript) or None,
        missing_operators=tuple(_missing_operators(plan, transcript)),
    )


def _crash_or_error(transcript: Transcript, doctor: Diagnostician) -> Iterator[Failure]:
    # A step that ran apart has data even when it crashed, and ended nothing else.
    fatal = (
        step for step in transcript.steps if (step.name == "import" and step.errors) or (step.ending and not step.data)
    )
    if step := next(fatal, None):
        subjects = {"import": f"import {step.subject}", "exit": "exiting after the import"}
        suspects = [path for path in transcript.requested_files if path not in transcript.mapped]
        yield doctor.explain(subjects.get(step.name, "the import"), step, suspects, whole_package=True)


def _impostors(plan: Plan, transcript: Transcript) -> Iterator[Failure]:
    """Imports that succeeded without the package's code."""
    for step in transcript.all("import"):
        origin, member = step.data.get("origin"), plan.modules.all.get(step.subject)
        if member and origin and os.path.dirname(origin) != os.path.dirname(plan.locate(member)):
            message, fix = f"it came from {plan.site.shown(origin)}, not from the package", "rename the module"
            evidence = Evidence(member, "is shadowed")
        elif origin is None and not plan.modules.owns(step.subject):
            message, fix = "it is a folder with no Python in it", "add the package's files to the build"
            evidence = Evidence(step.subject, "is an empty namespace package")
        else:
            continue
        yield Failure(f"import {step.subject}", "broken wheel", message, fix, (evidence,))


def _proof(plan: Plan, libraries: Sequence[LibraryLoad]) -> Sequence[LibraryLoad]:
    """The libraries that show the package to work for its target."""
    for_target = {b.path for b in plan.package.libraries if plan.backends & signs(b, plan.knowledge).keys()}
    return [load for load in libraries if load.path in for_target] or libraries


def _all_failed(proof: Sequence[LibraryLoad]) -> bool:
    return bool(proof) and all(load.state == "failed" for load in proof)


def _relied_on(stubs: Sequence[Stub], mapped: Collection[str], plan: Plan) -> tuple[Stub, ...]:
    """Merely opening the driver to look for a GPU does not rely on its stub."""
    needed = {name for path in (mapped if stubs else ()) for name in plan.resolver.needs(path)}
    return tuple(stub for stub in stubs if stub.name in needed and str(plan.site.stand_ins / stub.name) in mapped)


def _level(
    plan: Plan, proof: Sequence[LibraryLoad], stubs: Sequence[Stub], transcript: Transcript
) -> tuple[Level, str]:
    """The level, and why it is no higher."""
    if not proof and not plan.to_import[0]:
        return Level.STATIC, "it has no module to import and no library to load; --require static accepts that"
    if _all_failed(proof):
        why = next((f"{load.failure.message}; {load.failure.fix}" for load in proof if load.failure), "")
        return Level.STATIC, f"none of its libraries for {plan.summary.variant.title} loads here: {why}"
    if not plan.backends:
        return Level.IMPORTED, "the package is for the CPU"
    by_import = any(load.state == "imported" for load in proof)
    stubbed = _relied_on(stubs, transcript.mapped, plan) if by_import else stubs
    return Level.STUBBED if stubbed else Level.IMPORTED, "there is no GPU here"


def _own_operators(plan: Plan, transcript: Transcript) -> int:
    counts: dict[str, int] = transcript.data("state").get("torch", {}).get("namespaces", {})
    names = (*plan.checks.operators, *plan.options.op, *plan.to_import[0])
    return sum(counts.get(namespace, 0) for namespace in {name.partition("::")[0] for name in names})


def _missing_operators(plan: Plan, transcript: Transcript) -> Iterator[Evidence]:
    for step in transcript.all("operators"):
        if step.errors:
            yield from (Evidence(name, f"cannot be looked up: {step.errors[0]['message']}") for name in plan.options.op)
        yield from (Evidence(*pair) for pair in step.data.get("missing", ()))
