"""What a failed step of the probe means for the package. The other modules are `broken_modules`' to judge."""

from enum import Enum, auto
from fnmatch import fnmatchcase

from wheelaudit.accelerators.variants import signs
from wheelaudit.config.options import Options
from wheelaudit.model.run import Cause, Failure
from wheelaudit.probe.facts import Attempt, FailedAttempt, LibraryOutcome, Loaded, Reason, Trial
from wheelaudit.python.facts import PythonSource
from wheelaudit.python.tree import lineage
from wheelaudit.rules.wording.fixes import PackageFixes

LACKS_A_PROJECT = (Reason.OTHER_MODULE_ABSENT, Reason.DISTRIBUTION_ABSENT)

# Failures that say nothing of the package.
CAUSED_BY_THE_AUDIT = (Cause.BLOCKED_BY_THE_SANDBOX, Cause.KILLED)


class Meaning(Enum):
    FAILS = auto()
    # Nothing can be said of the package without a GPU.
    NEEDS_A_GPU = auto()
    # It imports, but not on some simulated GPU that cannot give what it asks for.
    BEYOND_THE_SIMULATION = auto()
    LOGGED = auto()
    # An optional part imports a project that nothing requires.
    UNDECLARED_PROJECT = auto()
    # An optional part cannot be tried here: it needs an extra, a GPU or the like.
    NOT_TRIED = auto()
    # It is a missing library, which the needs of the package's binaries already hold.
    MISSING_LIBRARY = auto()


def target_libraries(trial: Trial, fixes: PackageFixes) -> list[LibraryOutcome]:
    """The libraries that show the package to work for its target: those with its GPU's code, else all."""
    backends = fixes.summary.variant.backends
    binaries = fixes.package.libraries
    for_target = {binary.path for binary in binaries if not backends.isdisjoint(signs(binary, fixes.knowledge))}
    return [each for each in trial.libraries if each.path in for_target] or list(trial.libraries)


def nothing_loads(trial: Trial, fixes: PackageFixes) -> bool:
    return {each.loaded for each in target_libraries(trial, fixes)} == {Loaded.FAILED}


def is_declared_optional(module: str, options: Options) -> bool:
    """A glob covers what lies below the modules that it names, and `a.*` covers `a`."""
    names = [*lineage(module), f"{module}.*"]
    return any(fnmatchcase(name, glob) for glob in options.optional_modules for name in names)


def meaning_of_import(failed: FailedAttempt, failure: Failure, trial: Trial, fixes: PackageFixes) -> Meaning:
    diagnosis = failed.diagnosis
    is_essential = failed.attempt is not Attempt.SWALLOWED_LOAD or nothing_loads(trial, fixes)
    if (
        failure.cause is Cause.NEEDS_A_GPU
        and failed.gpus
        and trial.imported
        and failed.attempt is not Attempt.SWALLOWED_LOAD
    ):
        return Meaning.BEYOND_THE_SIMULATION
    if failure.cause is Cause.NEEDS_A_GPU:
        return Meaning.NEEDS_A_GPU if is_essential else Meaning.NOT_TRIED
    if failed.attempt is Attempt.LOGGED:
        return Meaning.LOGGED
    if is_essential:
        return Meaning.FAILS
    if diagnosis.needs:
        return Meaning.MISSING_LIBRARY
    if diagnosis.reason in LACKS_A_PROJECT:
        return Meaning.NOT_TRIED if fixes.extra_project_for(diagnosis) else Meaning.UNDECLARED_PROJECT
    return Meaning.FAILS


def meaning_of_script(
    failed: FailedAttempt, failure: Failure, source: PythonSource, fixes: PackageFixes, options: Options
) -> Meaning:
    diagnosis = failed.diagnosis
    script = next(entry for entry in source.entry_points if entry.is_script and entry.name == failed.subject)
    is_beyond_the_probe = failure.cause in (Cause.NEEDS_A_GPU, Cause.NEEDS_THE_NETWORK, *CAUSED_BY_THE_AUDIT)
    if (
        is_beyond_the_probe
        or diagnosis.reason is Reason.RAN_ITS_PROGRAM
        or is_declared_optional(script.module, options)
    ):
        return Meaning.NOT_TRIED
    if diagnosis.reason in LACKS_A_PROJECT:
        return Meaning.NOT_TRIED if script.extras or fixes.extra_project_for(diagnosis) else Meaning.FAILS
    declines = diagnosis.on_purpose or diagnosis.reason is Reason.TARGET_CONDITIONAL
    may_want_an_extra = fixes.optional_projects and "all" not in options.extras
    return Meaning.NOT_TRIED if declines and may_want_an_extra else Meaning.FAILS
