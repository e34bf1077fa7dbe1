"""What installing and importing showed."""

from collections.abc import Iterator

from wheelaudit.accelerators.torch import TORCH
from wheelaudit.config.options import Options
from wheelaudit.linking.python_loads import PythonLoads
from wheelaudit.linking.uses import is_for_preloading
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Cause, Failure, ImportRun, Installation
from wheelaudit.probe.facts import Attempt, Loaded, Trial
from wheelaudit.python.facts import PythonSource
from wheelaudit.rules.attempts import CAUSED_BY_THE_AUDIT
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.rules.wording.failures import attempt_failure, broken_modules_fault
from wheelaudit.rules.wording.fixes import PackageFixes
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


@rule("import-failed", Severity.ERROR, asked_by=("import", "simulate"))
def import_failed(trial: Trial, run: ImportRun, source: PythonSource, options: Options) -> Iterator[Outcome]:
    """The package does not import, or it hides the failure to load one of its own libraries or extension modules.

    An extension module that the import leaves out counts too, and so does a line of a `.pth` file. So does the
    package's import after its native requirements, unless it imports them first itself.

    The finding names the root cause, such as a missing requirement, the wrong torch, a C++ or NumPy ABI mismatch,
    or a file that was left out. A crash, a hang or an early exit is a failure too. If the import cannot work
    without a real GPU, the verdict is `incomplete`.

    A GPU package is imported with no GPU and on simulated ones, and the finding names those on which it fails. An
    error that it logs only on a GPU is a warning.

    Fix: follow the finding. `--keep-env` keeps the environment, and prints how to enter it.
    """
    yield Checked("import")
    if trial.simulated or options.simulate == ("none",):
        yield Checked("simulate")
    elif options.simulate:
        yield Absent("a GPU can be simulated only on Linux, for x86-64 and aarch64", option="simulate")
    for failure in run.unproved_imports:
        yield Absent(f"{failure.subject}: {failure.message}", Blocks.NEVER)
    for failure in run.logged_errors:
        message = f"{failure.subject} logs an error and goes on: {failure.message}"
        yield Fault(message, failure.evidence, failure.fix, Severity.WARNING)
    if parts := dict.fromkeys(part.path for part in run.untried_parts):
        reason = f"an optional part does not load here, as for want of an extra or a GPU: {listing(parts, 2)}"
        yield Absent(reason, Blocks.NEVER)
    if run.sandbox and (writes := run.sandbox.blocked_writes) and not run.failures:
        paths = listing((f"{write.path} (by {write.detail})" for write in writes), 3)
        yield Absent(f"the sandbox blocked writes to {paths}", Blocks.NEVER)
    if variant := run.environment.torch_not_tried:
        yield Absent(f"no index has {TORCH} for {variant.upper()}, so another build stood in", Blocks.NEVER)
    by_cause: dict[tuple[Cause, str], list[Failure]] = {}
    for failure in run.failures:
        if failure.cause is Cause.NEEDS_A_GPU:
            yield Absent(f"{failure.subject} needs a real GPU or driver: {failure.message}", Blocks.ALWAYS)
        elif failure.cause in CAUSED_BY_THE_AUDIT:
            yield Absent(f"{failure.subject}: {failure.message}; {failure.fix}", Blocks.ALWAYS)
        else:
            by_cause.setdefault((failure.cause, failure.message), []).append(failure)
    for (cause, message), failures in by_cause.items():
        evidence = (item for failure in failures for item in failure.evidence)
        yield Fault(f"{failures[0].subject} failed, {cause}: {message}", evidence, failures[0].fix)
    for broken in run.broken_modules:
        if broken.rule == "import-failed":
            yield Fault(*broken_modules_fault(broken, source, trial.all_modules.shipped))


@rule("library-not-loaded", Severity.ERROR)
def library_not_loaded(trial: Trial, run: ImportRun, package: Package, summary: PackageReport) -> Iterator[Outcome]:
    """Nothing loads a shipped library though the package's Python calls its operators, or a library fails to load.

    In the first case the import succeeds, and the call fails later for want of the operator. A library that is
    loaded on demand, or that nothing calls, is a note. One that fails to load is an error if the package's Python
    loads it with no guard, and otherwise a warning.

    Fix: load the library where the others are loaded, or leave it and its callers out of the package.
    """
    if not trial.imported:
        yield NOT_IMPORTED
        return
    yield from _unjudged_libraries(trial, package, summary)
    forgotten, lazy = [], []
    for library in trial.libraries:
        if library.loaded is Loaded.ON_DEMAND and library.calls and not library.has_loader:
            forgotten += [
                Evidence(library.path, f"{call.operator}, called in {call.file}", call.operator)
                for call in library.calls
            ]
        elif library.loaded is Loaded.ON_DEMAND and trial.modules:
            lazy.append(Evidence(library.path, "loads on demand", "on demand"))
    if forgotten:
        fix = "load it on import with the others (torch.ops.load_library)"
        yield Fault("nothing loads a library whose operators the package's Python calls", forgotten, fix)
    if lazy:
        yield Fault("a library is not loaded on import", lazy, "none, if it is meant to load on demand", Severity.NOTE)
    yield from _unloadable(trial, run, package)


def _unjudged_libraries(trial: Trial, package: Package, summary: PackageReport) -> Iterator[Absent]:
    if not trial.sees_libraries and package.libraries:
        yield Absent("this system does not tell which libraries a process has loaded")
    if failed := sum(library.loaded is Loaded.FAILED for library in trial.libraries):
        yield Absent(f"{failed} of {count(len(trial.libraries), 'library', 'libraries')} could not be loaded here")
    is_any_left_out = any(library.loaded is Loaded.ON_DEMAND for library in trial.libraries)
    if trial.operators.torch_cannot_list and is_any_left_out and TORCH in summary.frameworks:
        reason = f"this {TORCH} cannot list its operators, so a forgotten library looks like one loaded on demand"
        yield Absent(reason, Blocks.ALWAYS)


def _unloadable(trial: Trial, run: ImportRun, package: Package) -> Iterator[Fault]:
    """Plain libraries that fail on demand for another reason than a missing library or symbol."""
    binaries, python = {binary.path: binary for binary in package.libraries}, PythonLoads(package)
    behind_modules = {failed.diagnosis.library for failed in trial.failures}
    failures: dict[Severity, dict[str, Failure]] = {}
    for library, load in zip(trial.libraries, run.libraries, strict=True):
        binary, diagnosis = binaries[library.path], library.diagnosis
        if (
            not diagnosis
            or not load.failure
            or diagnosis.is_of_linking
            or load.failure.cause in (Cause.NEEDS_A_GPU, *CAUSED_BY_THE_AUDIT)
        ):
            continue
        if library.requested or library.path in behind_modules or binary.is_extension:
            continue
        is_surely_loaded = python.surely_loads(binary.name) and not library.has_working_build
        # What loads in a process of its own clashes with another library, as a second build of one does.
        if is_surely_loaded or not (diagnosis.loads_alone or is_for_preloading(binary, package)):
            failures.setdefault(Severity.ERROR if is_surely_loaded else Severity.WARNING, {})[library.path] = (
                load.failure
            )
    for severity, by_path in failures.items():
        evidence = []
        for path, failure in by_path.items():
            evidence += [
                Evidence(path, failure.message, failure.evidence[0].cause),
                *(e for e in failure.evidence if e.path == "standard error"),
            ]
        fix = next(iter(by_path.values())).fix
        yield Fault("a library that the import leaves out fails to load", evidence, fix, severity)


@rule("smoke-failed", Severity.ERROR, asked_by=("smoke", "test-command"))
def smoke_failed(trial: Trial, run: ImportRun, fixes: PackageFixes, options: Options) -> Iterator[Outcome]:
    """A `--smoke` script or a `--test-command` failed, crashed or hung, or the profile's operation did on a real GPU.

    A script can import the modules that lie beside it. If a test command imports the package from anywhere but
    the installed wheel, the verdict is `incomplete`.

    Fix: run the script in the environment that `--keep-env` keeps.
    """
    if not trial.imported:
        yield NOT_IMPORTED
        return
    if trial.demands_a_gpu and (options.smoke or options.test_command):
        yield Absent("the package imports only with a GPU, and a simulated one runs no smoke script")
        return
    yield Checked("smoke")
    yield Checked("test-command")
    for command, place in trial.misdirected_commands:
        reason = f"`{command}` did not test the wheel: it imported {place}; take that directory off its sys.path"
        yield Absent(reason, Blocks.ALWAYS)
    for failed in trial.failures_of(Attempt.SMOKE):
        if (failure := attempt_failure(failed, fixes, options.timeout)).cause in CAUSED_BY_THE_AUDIT:
            yield Absent(f"{failure.subject}: {failure.message}", Blocks.ALWAYS)
    if run.smoke_failures:
        fix = "run it in the environment that --keep-env keeps"
        if options.test_command:
            fix += "; what only the tests need, such as pytest, goes in --with"
        yield Fault("a smoke test failed", run.smoke_failures, fix)
    elif not options.smoke and not options.test_command:
        yield Absent("no smoke script given (--smoke)", flag="--smoke")
