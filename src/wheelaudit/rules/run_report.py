"""A trial as the report holds it: with the level that it reached, and words for each failure."""

from collections.abc import Iterator

from wheelaudit.model.findings import Evidence, Level
from wheelaudit.model.gpu import Variant
from wheelaudit.model.run import Failure, ImportRun, LibraryLoad, Timing
from wheelaudit.probe.facts import Attempt, Collision, HostLibrary, LibraryOutcome, Loaded, Reached, Trial
from wheelaudit.rules.setbacks import JudgedTrial, Meaning
from wheelaudit.rules.wording.failures import failure_of

IMPORT_ATTEMPTS = tuple(attempt for attempt in Attempt if attempt not in (Attempt.SCRIPT, Attempt.SMOKE))
# A failure of one of these means that the package did not import.
_PART_OF_THE_IMPORT = (Attempt.IMPORT, Attempt.EXIT, Attempt.SWALLOWED_LOAD, Attempt.SIDE_MODULE)


def run_report(judged: JudgedTrial) -> ImportRun:
    trial = judged.trial
    level, level_reason = _level(judged)
    failed = judged.with_meaning(Meaning.FAILS, *IMPORT_ATTEMPTS) + judged.with_meaning(Meaning.NEEDS_A_GPU)
    undeclared = [each.failure for each in judged.with_meaning(Meaning.UNDECLARED_PROJECT)]
    return ImportRun(
        trial.environment,
        level=level,
        level_reason=level_reason,
        modules=trial.modules,
        versions=trial.versions,
        failures=tuple(each.failure for each in failed),
        script_failures=tuple(each.failure for each in judged.with_meaning(Meaning.FAILS, Attempt.SCRIPT)),
        optional_imports=tuple(Evidence(failure.subject, failure.message) for failure in undeclared),
        libraries=tuple(_library_load(outcome, judged) for outcome in trial.libraries),
        stubs=trial.stubs,
        host_libraries=tuple(map(host_evidence, trial.host_libraries)),
        mapped=trial.mapped,
        operators=trial.operators.count or None,
        operator_kernels=trial.operators.kernels,
        missing_operators=tuple(_missing_operators(trial)),
        smoke_failures=tuple(_smoke_failures(judged)),
        collisions=tuple(map(collision_evidence, trial.collisions)),
        torch_variant=_spelled(trial.torch.variant) if trial.torch else None,
        components=trial.components,
        devices=trial.devices,
        timings=tuple(Timing(timing.step, round(timing.seconds, 2)) for timing in trial.timings),
    )


def library_failure(outcome: LibraryOutcome, judged: JudgedTrial) -> Failure | None:
    if outcome.diagnosis is None:
        return None
    return failure_of(f"loading {outcome.path}", outcome.diagnosis, judged.advice, judged.timeout)


def host_evidence(library: HostLibrary) -> Evidence:
    if library.reached is Reached.OPENED:
        return Evidence(library.path, f"opened by {library.by}")
    if library.search_entry:
        return Evidence(library.path, f"needed by {library.by}; add {library.search_entry} to reach the installed copy")
    return Evidence(library.path, f"needed by {library.by}")


def collision_evidence(collision: Collision) -> Evidence:
    return Evidence(collision.path, " and ".join(collision.owners))


def _level(judged: JudgedTrial) -> tuple[Level, str | None]:
    """The level, and why it is no higher."""
    trial, variant = judged.trial, judged.advice.summary.variant
    if judged.with_meaning(Meaning.FAILS, *_PART_OF_THE_IMPORT) or judged.with_meaning(Meaning.NEEDS_A_GPU):
        return Level.STATIC, "the import failed"
    if not trial.libraries and not trial.modules:
        return Level.STATIC, "it has no module to import and no library to load; --require static accepts that"
    if judged.nothing_loads:
        failure = library_failure(judged.target_libraries[0], judged)
        why = f": {failure.message}; {failure.fix}" if failure else ""
        return Level.STATIC, f"none of its libraries for {variant.title} loads here{why}"
    if trial.devices and trial.used_gpu and not trial.setbacks_of(Attempt.SMOKE):
        return Level.GPU, None
    if trial.devices:
        return Level.IMPORTED, "no work ran on the GPU; pass a --smoke script that uses it"
    if variant.backends == {"cpu"} and not trial.stubs:
        return Level.IMPORTED, "the package is for the CPU"
    # Where the import loads none of the GPU code, the stubs that the later loads needed count too.
    loads_gpu_code = any(each.loaded is Loaded.ON_IMPORT for each in judged.target_libraries)
    used_stubs = trial.import_used_stubs if loads_gpu_code else bool(trial.stubs)
    return (Level.STUBBED if used_stubs else Level.IMPORTED), "there is no GPU here"


def _library_load(outcome: LibraryOutcome, judged: JudgedTrial) -> LibraryLoad:
    return LibraryLoad(
        outcome.path,
        outcome.loaded.value,
        attempted=outcome.requested,
        on_demand=outcome.has_loader,
        called_operators=tuple(Evidence(call.file, call.operator) for call in outcome.calls),
        failure=library_failure(outcome, judged),
    )


def _missing_operators(trial: Trial) -> Iterator[Evidence]:
    for operator in trial.operators.required:
        if not operator.registered:
            yield Evidence(operator.name, "is not registered")
        elif operator.key and operator.has_kernel is False:
            yield Evidence(operator.name, f"has no kernel for {operator.key}")


def _smoke_failures(judged: JudgedTrial) -> Iterator[Evidence]:
    for each in judged.with_meaning(Meaning.FAILS, Attempt.SMOKE):
        yield Evidence(each.failure.subject, each.failure.message)
        yield from each.failure.evidence


def _spelled(variant: Variant) -> str:
    return f"{variant.backend}:{variant.version}" if variant.version else variant.backend
