"""What installing and importing showed."""

from collections.abc import Iterator

from wheelaudit.accelerators.torch import TORCH
from wheelaudit.config.options import Options
from wheelaudit.linking.uses import is_for_preloading
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.run import Cause, Failure, ImportRun, Installation
from wheelaudit.probe.facts import Attempt, Loaded, Trial
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.rules.run_report import IMPORT_ATTEMPTS, library_failure
from wheelaudit.rules.setbacks import JudgedTrial, Meaning
from wheelaudit.support.text import count, listing

NOT_IMPORTED = Absent("the package did not import")


@rule("install-failed", Severity.ERROR)
def install_failed(installation: Installation) -> Iterator[Fault]:
    """The package, or one of its requirements, cannot be installed.

    If an index cannot be reached or refuses the login, the verdict is `incomplete` instead.

    Fix: correct the requirement that the installer names, or add the index that has it.
    """
    if not installation.error:
        return
    lines = [Evidence("installer", line) for line in installation.error.splitlines()]
    if installation.conflict:
        fix = "correct the requirement, or add the index that has it (--extra-index-url, --find-links)"
        yield Fault("its requirements cannot be met", lines, fix)
    else:
        yield Fault("the installer refused it", lines, "mend what the installer names, and build again")


@rule("import-failed", Severity.ERROR, asked_by=("import",))
def import_failed(judged: JudgedTrial) -> Iterator[Outcome]:
    """The package does not import, or it hides the failure to load one of its own libraries or extension modules.

    The modules that `__all__` offers and every extension module are imported too, each in a process of its own.
    So is the package after its native requirements, unless it imports them first itself. An exception in the
    Python around an extension module, which the package neither imports nor offers, is a warning.

    The finding names the root cause, such as a missing requirement, the wrong torch, a C++ or NumPy ABI mismatch,
    or a file that was left out. A crash, a hang or an early exit is a failure too. If the import cannot work
    without a real GPU, the verdict is `incomplete`.

    Fix: follow the finding. `--keep-env` keeps the environment, and prints how to enter it.
    """
    yield Checked("import")
    for each in judged.with_meaning(Meaning.NEEDS_A_GPU):
        yield Absent(f"{each.failure.subject} needs a real GPU or driver: {each.failure.message}", Blocks.ALWAYS)
    if not_tried := dict.fromkeys(each.setback.subject for each in judged.with_meaning(Meaning.NOT_TRIED)):
        reason = f"an optional part does not load here, as for want of an extra or a GPU: {listing(not_tried, 2)}"
        yield Absent(reason, Blocks.NEVER)
    if untried := judged.trial.untried_modules:
        reason = f"`__all__` offers {count(untried, 'more module')} than are tried"
        yield Absent(reason, Blocks.NEVER)
    if variant := judged.trial.environment.torch_not_tried:
        yield Absent(f"no index has {TORCH} for {variant.upper()}, so another build stood in", Blocks.NEVER)
    by_cause: dict[tuple[Cause, str], list[Failure]] = {}
    for each in judged.with_meaning(Meaning.FAILS, *IMPORT_ATTEMPTS):
        by_cause.setdefault((each.failure.cause, each.failure.message), []).append(each.failure)
    for (cause, message), failures in by_cause.items():
        evidence = (item for failure in failures for item in failure.evidence)
        yield Fault(f"{failures[0].subject} failed, {cause}: {message}", evidence, failures[0].fix)
    if optional := [each.failure for each in judged.with_meaning(Meaning.OPTIONAL_PART_FAILS)]:
        raised = [Evidence(failure.subject, failure.message) for failure in optional]
        message = "the package around an extension module raises an exception; the main import does not use it"
        yield Fault(message, raised, optional[0].fix, Severity.WARNING)


@rule("library-not-loaded", Severity.ERROR)
def library_not_loaded(judged: JudgedTrial) -> Iterator[Outcome]:
    """Nothing loads a shipped library, though the package's Python calls its operators.

    The import succeeds, and the call fails later for want of the operator. A library that is loaded on demand,
    or that nothing calls, is a note. One that crashes when it is loaded is a warning.

    Fix: load the library where the others are loaded, or leave it and its callers out of the package.
    """
    trial = judged.trial
    if not trial.imported:
        yield NOT_IMPORTED
        return
    yield from _unjudged_libraries(judged)
    forgotten, lazy = [], []
    for library in trial.libraries:
        if library.loaded is Loaded.ON_DEMAND and library.calls and not library.has_loader:
            forgotten += [Evidence(library.path, f"{call.operator}, called in {call.file}") for call in library.calls]
        elif library.loaded is Loaded.ON_DEMAND and trial.modules:
            lazy.append(Evidence(library.path, "loads on demand"))
    if forgotten:
        fix = "load it on import with the others (torch.ops.load_library)"
        yield Fault("nothing loads a library whose operators the package's Python calls", forgotten, fix)
    if lazy:
        yield Fault("a library is not loaded on import", lazy, "none, if it is meant to load on demand", Severity.NOTE)
    yield from _unloadable(judged)


def _unjudged_libraries(judged: JudgedTrial) -> Iterator[Absent]:
    trial = judged.trial
    if not trial.sees_libraries and judged.advice.package.libraries:
        yield Absent("this system does not tell which libraries a process has loaded")
    if failed := sum(library.loaded is Loaded.FAILED for library in trial.libraries):
        yield Absent(f"{failed} of {count(len(trial.libraries), 'library', 'libraries')} could not be loaded here")
    is_any_left_out = any(library.loaded is Loaded.ON_DEMAND for library in trial.libraries)
    if trial.operators.torch_cannot_list and is_any_left_out and TORCH in judged.advice.summary.frameworks:
        reason = f"this {TORCH} cannot list its operators, so a forgotten library looks like one loaded on demand"
        yield Absent(reason, Blocks.ALWAYS)


def _unloadable(judged: JudgedTrial) -> Iterator[Fault]:
    """Plain libraries that fail on demand for another reason than a missing library or symbol."""
    package = judged.advice.package
    binaries = {binary.path: binary for binary in package.libraries}
    failures = {}
    for library in judged.trial.libraries:
        failure = library_failure(library, judged)
        if failure is None or library.requested:
            continue
        binary = binaries[library.path]
        if binary.is_extension or is_for_preloading(binary, package):
            continue
        if library.diagnosis and judged.is_another_build(binary.name, library.diagnosis):
            continue
        if not failure.missing_libraries and not failure.missing_symbols and failure.cause is not Cause.NEEDS_A_GPU:
            failures[library.path] = failure
    if failures:
        evidence = (Evidence(path, failure.message) for path, failure in failures.items())
        fix = next(iter(failures.values())).fix
        yield Fault("a library that the import leaves out fails to load", evidence, fix, Severity.WARNING)


@rule("smoke-failed", Severity.ERROR, asked_by=("smoke",))
def smoke_failed(trial: Trial, run: ImportRun, options: Options) -> Iterator[Outcome]:
    """A `--smoke` script failed, crashed or hung, or the profile's operation did so on a real GPU.

    A script can import the modules that lie beside it.

    Fix: run the script in the environment that `--keep-env` keeps.
    """
    if not trial.imported:
        yield NOT_IMPORTED
        return
    yield Checked("smoke")
    if trial.setbacks_of(Attempt.SMOKE):
        yield Fault("a smoke test failed", run.smoke_failures, "run it in the environment that --keep-env keeps")
    elif not options.smoke:
        yield Absent("no smoke script given (--smoke)", flag="--smoke")
