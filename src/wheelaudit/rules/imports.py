"""What installing and importing showed."""

from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.accelerators.torch import TORCH
from wheelaudit.config.options import Options
from wheelaudit.diagnosis.failure import Attempt
from wheelaudit.diagnosis.trial import Loaded, Trial
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Cause, Excuse, Installation
from wheelaudit.python.source import PythonSource
from wheelaudit.rules.engine import Checked, Fault, Outcome, grouped, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.rules.grades import Graded, Grades
from wheelaudit.rules.run_report import smoke_evidence
from wheelaudit.rules.wording.modules import module_faults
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
def import_failed(trial: Trial, grades: Grades, source: PythonSource, options: Options) -> Iterator[Outcome]:
    """The package does not import, or it hides the failure to load one of its own libraries or extension modules.

    An extension module that the import leaves out counts too, and so does a line of a `.pth` file. So does the
    package's import after its native requirements, unless it imports them first itself.

    The finding names the root cause, such as a missing requirement, the wrong torch, a C++ or NumPy ABI mismatch,
    or a file that was left out. A crash, a hang or an early exit is a failure too. If the import cannot work
    without a real GPU, or is a plug-in's and lacks its host, the verdict is `incomplete`.

    A GPU package is imported with no GPU and on simulated ones, and the finding names those on which it fails. An
    error that it logs only on a GPU is a warning.

    Fix: follow the finding. `--keep-env` keeps the environment, and prints how to enter it.
    """
    yield Checked("import")
    if trial.simulated or options.simulate == ("none",):
        yield Checked("simulate")
    elif options.simulate:
        yield Absent("a GPU can be simulated only on Linux, for x86-64 and aarch64", option="simulate")
    yield from _unchecked_parts(trial, grades)
    by_cause: dict[tuple[Cause, str], list[Graded]] = defaultdict(list)
    for each in grades.findings_of("import-failed"):
        text = each.text
        if each.failure.attempt is Attempt.MODULE:
            yield from module_faults([each], source, trial)
        elif each.failure.attempt is Attempt.LOGGED:
            yield Fault(
                f"{text.subject} logs an error and goes on: {text.message}",
                text.evidence,
                text.fix,
                each.grade.severity,
            )
        else:
            by_cause[text.cause, text.message].append(each)
    for (cause, message), group in by_cause.items():
        first, evidence = group[0], (item for each in group for item in each.text.evidence)
        yield Fault(f"{first.text.subject} failed, {cause}: {message}", evidence, first.text.fix, first.grade.severity)


def _unchecked_parts(trial: Trial, grades: Grades) -> Iterator[Absent]:
    for failure, grade, text in grades.excused_in("import-failed"):
        if grade.blocks:
            need = " needs a real GPU or driver" if grade.excuse is Excuse.GPU else ""
            fix = "" if grade.excuse is Excuse.GPU else f"; {text.fix}"
            yield Absent(f"{text.subject}{need}: {text.message}{fix}", Blocks.ALWAYS)
        elif failure.excuse is not Excuse.LIBRARY:
            yield Absent(f"{text.subject}: {text.message}", Blocks.NEVER)
    if trial.imported and trial.sandbox and (writes := trial.sandbox.blocked_writes):
        paths = listing((f"{write.path} (by {write.detail})" for write in writes), 3)
        yield Absent(f"the sandbox blocked writes to {paths}", Blocks.NEVER)
    if variant := trial.environment.torch_not_tried:
        yield Absent(f"no index has {TORCH} for {variant.upper()}, so another build stood in", Blocks.NEVER)


@rule("library-not-loaded", Severity.ERROR)
def library_not_loaded(trial: Trial, grades: Grades, package: Package, summary: PackageReport) -> Iterator[Outcome]:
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
    yield from grouped(case for each in grades.findings_of("library-not-loaded") for case in _unloadable(each))
    for each in grades.excused_in("library-not-loaded"):
        if each.grade.blocks:
            yield Absent(f"{each.text.subject}: {each.text.message}", Blocks.ALWAYS)


def _unjudged_libraries(trial: Trial, package: Package, summary: PackageReport) -> Iterator[Absent]:
    if not trial.sees_libraries and package.libraries:
        yield Absent("this system does not tell which libraries a process has loaded")
    if failed := sum(library.loaded is Loaded.FAILED for library in trial.libraries):
        yield Absent(f"{failed} of {count(len(trial.libraries), 'library', 'libraries')} could not be loaded here")
    is_any_left_out = any(library.loaded is Loaded.ON_DEMAND for library in trial.libraries)
    if trial.operators.torch_cannot_list and is_any_left_out and TORCH in summary.frameworks:
        reason = f"this {TORCH} cannot list its operators, so a forgotten library looks like one loaded on demand"
        yield Absent(reason, Blocks.ALWAYS)


def _unloadable(graded: Graded) -> Iterator[tuple[tuple[str, str, Severity], Evidence]]:
    failure, grade, text = graded
    fault = ("a library that the import leaves out fails to load", text.fix, grade.severity or Severity.WARNING)
    yield fault, Evidence(failure.subject, text.message, text.evidence[0].cause)
    yield from ((fault, item) for item in text.evidence if item.path == "standard error")


@rule("smoke-failed", Severity.ERROR, asked_by=("smoke", "test-command"))
def smoke_failed(trial: Trial, grades: Grades, options: Options) -> Iterator[Outcome]:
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
    for each in grades.excused_in("smoke-failed"):
        yield Absent(f"{each.text.subject}: {each.text.message}; {each.text.fix}", Blocks.ALWAYS)
    if evidence := list(smoke_evidence(grades)):
        fix = "run it in the environment that --keep-env keeps"
        if options.test_command:
            fix += "; what only the tests need, such as pytest, goes in --with"
        yield Fault("a smoke test failed", evidence, fix)
    elif not options.smoke and not options.test_command:
        yield Absent("no smoke script given (--smoke)", flag="--smoke")
