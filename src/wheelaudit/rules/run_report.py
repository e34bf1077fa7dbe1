"""A trial as the report holds it: with the level that it reached, and words for each failure."""

from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.config.options import Options
from wheelaudit.model.findings import Evidence, Level
from wheelaudit.model.gpu import Variant
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Failure, ImportRun, LibraryLoad, ModuleCounts, Timing
from wheelaudit.probe.facts import (
    Attempt,
    Collision,
    FailedAttempt,
    HostLibrary,
    LibraryOutcome,
    Loaded,
    Reached,
    Trial,
)
from wheelaudit.python.facts import PythonSource
from wheelaudit.rules.attempts import (
    CAUSED_BY_THE_AUDIT,
    Meaning,
    meaning_of_import,
    meaning_of_script,
    nothing_loads,
    target_libraries,
)
from wheelaudit.rules.broken_modules import ModuleJudge, cause_of
from wheelaudit.rules.wording.failures import attempt_failure, failure_of
from wheelaudit.rules.wording.fixes import PackageFixes

# A failure of one of these means that the package did not import.
_PARTS_OF_THE_IMPORT = (Attempt.IMPORT, Attempt.EXIT, Attempt.START_UP, Attempt.SWALLOWED_LOAD)

_ByMeaning = dict[Meaning, list[tuple[FailedAttempt, Failure]]]


def run_report(
    trial: Trial, source: PythonSource, fixes: PackageFixes, options: Options, baseline: PackageReport | None
) -> ImportRun:
    imports: _ByMeaning = defaultdict(list)
    scripts: _ByMeaning = defaultdict(list)
    for failed in trial.failures_of(
        *_PARTS_OF_THE_IMPORT, Attempt.IMPORT_AFTER_REQUIREMENTS, Attempt.LOGGED, Attempt.SCRIPT
    ):
        failure = attempt_failure(failed, fixes, options.timeout)
        if failed.attempt is Attempt.SCRIPT:
            scripts[meaning_of_script(failed, failure, source, fixes, options)].append((failed, failure))
        else:
            imports[meaning_of_import(failed, failure, trial, fixes)].append((failed, failure))
    failing = imports[Meaning.FAILS] + imports[Meaning.NEEDS_A_GPU]
    libraries = tuple(_library_load(outcome, fixes, options) for outcome in trial.libraries)
    level: Level = Level.STATIC
    level_reason: str | None = "the import failed"
    if not any(failed.attempt in _PARTS_OF_THE_IMPORT for failed, _ in failing):
        level, level_reason = _level(trial, fixes, libraries)

    reported = {cause_of(failed.diagnosis) for failed, _ in failing + scripts[Meaning.FAILS]}
    before = frozenset(baseline.run.imported_modules or () if baseline and baseline.run else ())
    broken = tuple(ModuleJudge(trial, source, fixes, options, before, reported).judge())
    undeclared = [(failed.diagnosis.name, failure) for failed, failure in imports[Meaning.UNDECLARED_PROJECT]]
    undeclared += [(each.absent or "", each.failure) for each in broken if each.rule == "dependency-undeclared"]
    untried = imports[Meaning.NOT_TRIED] + scripts[Meaning.NOT_TRIED]
    return ImportRun(
        trial.environment,
        level=level,
        level_reason=level_reason,
        modules=trial.modules,
        versions=trial.versions,
        failures=tuple(failure for _, failure in failing),
        script_failures=tuple(failure for _, failure in scripts[Meaning.FAILS]),
        module_counts=_module_counts(trial) if trial.imported else None,
        imported_modules=trial.all_modules.imported if trial.imported else None,
        broken_modules=broken,
        untried_modules=trial.all_modules.untried,
        optional_imports=tuple(Evidence(failure.subject, failure.message, name) for name, failure in undeclared),
        undeclared_modules=tuple(dict.fromkeys(name for name, _ in undeclared)),
        untried_parts=tuple(Evidence(failed.subject, failure.message) for failed, failure in untried),
        logged_errors=tuple(failure for _, failure in imports[Meaning.LOGGED]),
        unproved_imports=tuple(failure for _, failure in imports[Meaning.BEYOND_THE_SIMULATION]),
        libraries=libraries,
        stubs=trial.stubs,
        host_libraries=tuple(map(host_evidence, trial.host_libraries)),
        mapped=trial.mapped,
        operators=trial.operators.count or None,
        operator_kernels=trial.operators.kernels,
        missing_operators=tuple(_missing_operators(trial)),
        smoke_failures=tuple(_smoke_failures(trial, fixes, options)),
        collisions=tuple(map(collision_evidence, trial.collisions)),
        torch_variant=_spelled(trial.torch.variant) if trial.torch else None,
        components=trial.components,
        devices=trial.devices,
        sandbox=trial.sandbox,
        timings=tuple(Timing(timing.step, round(timing.seconds, 2)) for timing in trial.timings),
    )


def _module_counts(trial: Trial) -> ModuleCounts:
    modules = trial.all_modules
    imported, untried = len(modules.imported), len(modules.untried)
    return ModuleCounts(modules.shipped, imported, modules.shipped - imported - untried, untried)


def host_evidence(library: HostLibrary) -> Evidence:
    if library.reached is Reached.OPENED:
        return Evidence(library.path, f"opened by {library.by}", library.by)
    if library.search_entry:
        return Evidence(
            library.path, f"needed by {library.by}; add {library.search_entry} to reach the installed copy", library.by
        )
    return Evidence(library.path, f"needed by {library.by}", library.by)


def collision_evidence(collision: Collision) -> Evidence:
    return Evidence(collision.path, " and ".join(collision.owners))


def _level(trial: Trial, fixes: PackageFixes, libraries: tuple[LibraryLoad, ...]) -> tuple[Level, str | None]:
    """For a package that imported: the level, and why it is no higher."""
    variant, for_target = fixes.summary.variant, target_libraries(trial, fixes)
    if not trial.libraries and not trial.modules:
        return Level.STATIC, "it has no module to import and no library to load; --require static accepts that"
    if nothing_loads(trial, fixes):
        failure = next(load.failure for load in libraries if load.path == for_target[0].path)
        why = f": {failure.message}; {failure.fix}" if failure else ""
        return Level.STATIC, f"none of its libraries for {variant.title} loads here{why}"
    if trial.demands_a_gpu:
        return Level.STUBBED, "it imports only with a GPU, and that was simulated"
    if trial.devices and trial.used_gpu and not trial.failures_of(Attempt.SMOKE):
        return Level.GPU, None
    if trial.devices:
        return Level.IMPORTED, "no work ran on the GPU; pass a --smoke script that uses it"
    if variant.backends == {"cpu"} and not trial.stubs:
        return Level.IMPORTED, "the package is for the CPU"
    # Where the import loads none of the GPU code, the stubs that the later loads needed count too.
    loads_gpu_code = any(each.loaded is Loaded.ON_IMPORT and not each.only_on_a_gpu for each in for_target)
    used_stubs = trial.import_used_stubs if loads_gpu_code else bool(trial.stubs)
    return (Level.STUBBED if used_stubs else Level.IMPORTED), "there is no GPU here"


def _library_load(outcome: LibraryOutcome, fixes: PackageFixes, options: Options) -> LibraryLoad:
    diagnosis = outcome.diagnosis
    return LibraryLoad(
        outcome.path,
        outcome.loaded.value,
        attempted=outcome.requested,
        on_demand=outcome.has_loader,
        called_operators=tuple(Evidence(call.file, call.operator) for call in outcome.calls),
        failure=failure_of(f"loading {outcome.path}", diagnosis, fixes, options.timeout) if diagnosis else None,
    )


def _missing_operators(trial: Trial) -> Iterator[Evidence]:
    for operator in trial.operators.required:
        if not operator.registered:
            yield Evidence(operator.name, "is not registered")
        elif operator.key and operator.has_kernel is False:
            yield Evidence(operator.name, f"has no kernel for {operator.key}")


def _smoke_failures(trial: Trial, fixes: PackageFixes, options: Options) -> Iterator[Evidence]:
    for failed in trial.failures_of(Attempt.SMOKE):
        failure = attempt_failure(failed, fixes, options.timeout)
        if failure.cause not in CAUSED_BY_THE_AUDIT:
            yield Evidence(failure.subject, failure.message)
            yield from failure.evidence


def _spelled(variant: Variant) -> str:
    return f"{variant.backend}:{variant.version}" if variant.version else variant.backend
