"""The words for a step of the probe that failed."""

import sys
from dataclasses import replace

from wheelaudit.binary.mangling import demangle
from wheelaudit.model.findings import Evidence
from wheelaudit.model.run import BrokenModules, Cause, Failure
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Reason
from wheelaudit.python.facts import PythonSource
from wheelaudit.rules.wording.fixes import PackageFixes
from wheelaudit.rules.wording.needs import Account, library_account, library_evidence, symbol_account, symbol_evidence
from wheelaudit.support.process import describe_status
from wheelaudit.support.text import listing

_LONGEST_LINE, _MOST_LINES = 300, 5
_INSPECT = "rerun with --keep-env, and import it in that environment"
# Of several missing libraries, the one whose cause comes first here explains the failure.
_CAUSES_BY_WEIGHT = (
    Cause.WRONG_TORCH_VARIANT,
    Cause.BROKEN_WHEEL,
    Cause.LIBRARY_OUT_OF_REACH,
    Cause.MISSING_REQUIREMENT,
    Cause.NEEDS_A_GPU,
)
_SUBJECTS = {
    Attempt.EXIT: "exiting after the import",
    Attempt.SWALLOWED_LOAD: "loading {}",
    Attempt.IMPORT_AFTER_REQUIREMENTS: "the import after {}",
    Attempt.START_UP: "starting Python with {}",
    Attempt.SCRIPT: "{}",
    Attempt.SMOKE: "{}",
}


def attempt_failure(failed: FailedAttempt, fixes: PackageFixes, timeout: float) -> Failure:
    subject = _SUBJECTS.get(failed.attempt, "import {}").format(failed.subject)
    if gpus := list(filter(None, failed.gpus)):
        subject += f" on a simulated {' and '.join(gpus)}" + " and with no GPU" * (len(gpus) < len(failed.gpus))
    elif failed.gpus:
        subject += " with no GPU"
    failure = failure_of(subject, failed.diagnosis, fixes, timeout)
    evidence = (
        replace(item, cause=" ".join((failed.subject, *failed.gpus, item.cause or ""))) for item in failure.evidence
    )
    failure = replace(failure, evidence=tuple(evidence))
    if failed.attempt is not Attempt.IMPORT_AFTER_REQUIREMENTS:
        return failure
    fix = "it works only if it is imported first: hide its own symbols, and do not bundle a library that they load too"
    return Failure(subject, failure.cause, failure.message, fix, failure.evidence)


def broken_modules_fault(broken: BrokenModules, source: PythonSource, shipped: int) -> tuple[str, list[Evidence], str]:
    """The message, the evidence and the fix."""
    failure, evidence = broken.failure, list(broken.failure.evidence)
    cause = "" if failure.cause is Cause.BROKEN_WHEEL else f", {failure.cause}"
    message = f"{failure.subject} failed{cause}: {failure.message}"
    if len(broken.modules) > 1:
        message += f"; that stops {len(broken.modules):,} of {shipped:,} modules"
        evidence += [
            Evidence(source.modules.all[name], f"{name} does not import", "stopped") for name in broken.modules
        ]
    if broken.imported_in_baseline:
        message += "; it imported in the baseline"
    return message, evidence, failure.fix


def failure_of(subject: str, diagnosis: Diagnosis, fixes: PackageFixes, timeout: float) -> Failure:
    if diagnosis.needs:
        return _missing_libraries(subject, diagnosis, fixes)
    if diagnosis.symbols:
        cause, message, fix = symbol_account(diagnosis.symbols, fixes)
        evidence = tuple(map(symbol_evidence, diagnosis.symbols))
        names = tuple(dict.fromkeys(demangle(symbol.name) for symbol in diagnosis.symbols))
        return Failure(subject, cause, message, fix, evidence, missing_symbols=names)
    cause, message, fix = _account(diagnosis, fixes, timeout)
    return Failure(subject, cause, message, fix, _evidence(diagnosis, fixes))


def _missing_libraries(subject: str, diagnosis: Diagnosis, fixes: PackageFixes) -> Failure:
    accounts = {need: library_account(need, fixes) for need in diagnosis.needs}
    telling = min(accounts.values(), key=lambda account: _CAUSES_BY_WEIGHT.index(account.cause))
    needs = [need for need, account in accounts.items() if account.cause is telling.cause]
    names = tuple(dict.fromkeys(need.name for need in needs))
    message = telling.message if telling.cause is Cause.WRONG_TORCH_VARIANT else said_of(names, telling.message)
    return Failure(subject, telling.cause, message, telling.fix, tuple(map(library_evidence, needs)), names)


def said_of(names: tuple[str, ...], predicate: str) -> str:
    """The predicate is in the singular."""
    return f"{names[0]} {predicate}" if len(names) == 1 else f"{listing(names, 3)}: each {predicate}"


def _account(diagnosis: Diagnosis, fixes: PackageFixes, timeout: float) -> Account:
    name, raised, broken = diagnosis.name, _raised(diagnosis), Cause.BROKEN_WHEEL
    match diagnosis.reason:
        case Reason.OWN_MODULE_ABSENT:
            message = raised if name in raised else f"{name} is not in the package"
            return Account(broken, message, f"add {name} to the {fixes.archive}; check the build's package list")
        case Reason.OWN_FILE_ABSENT:
            fix = f"add the file to the {fixes.archive}; check the build's list of package data"
            return Account(broken, f"it opens {name}, which is not in the package", fix)
        case Reason.OTHER_MODULE_ABSENT | Reason.DISTRIBUTION_ABSENT:
            return Account(Cause.MISSING_REQUIREMENT, raised, _require(diagnosis, fixes))
        case Reason.OTHER_MODULE_DIFFERS if name.partition(".")[0] in sys.stdlib_module_names:
            fix = "avoid what this Python lacks, or narrow Requires-Python to the versions that have it"
            return Account(broken, raised, fix)
        case Reason.OTHER_MODULE_DIFFERS:
            project = fixes.project_for_module(name.partition(".")[0])
            fix = f"narrow the requirement on {project} to the versions that have it, or follow its new API"
            return Account(Cause.WRONG_REQUIREMENT_VERSION, raised, fix)
        case Reason.GPU_LIBRARY_ABSENT:
            project = fixes.project_for_library(name) or f"the project that has {name}"
            return Account(Cause.MISSING_REQUIREMENT, raised, f"add {project} to {fixes.requirements}")
        case Reason.TORCH_DIFFERS:
            return Account(Cause.WRONG_TORCH_VERSION, raised, fixes.use_the_right_torch)
        case Reason.BUILT_FOR_NUMPY_1:
            fix = "rebuild against NumPy 2, which also works beside NumPy 1, or require `numpy<2`"
            return Account(
                Cause.NUMPY_ABI_MISMATCH, "a module was built against NumPy 1, and NumPy 2 is installed", fix
            )
        case Reason.ALREADY_REGISTERED:
            fix = "load only one of the libraries that register it, or give each a namespace of its own"
            return Account(broken, raised or _ended(diagnosis), fix)
        case Reason.NO_INIT_FUNCTION:
            fix = "give the module the same name in its source as in its file name, and export its init function"
            return Account(broken, f"the module does not define {name}", fix)
        case Reason.BAD_SYNTAX:
            return Account(broken, raised, f"mend {name}, or raise Requires-Python if its syntax is newer")
        case Reason.CIRCULAR_IMPORT:
            return Account(broken, raised, "break the cycle of imports, as by moving one of them into a function")
        case Reason.SHADOWED:
            return Account(broken, f"it came from {name}, not from the package", "rename the module")
        case Reason.EMPTY_FOLDER:
            return Account(broken, "it is a folder with no Python in it", "add the package's files to the build")
        case Reason.TARGET_ABSENT | Reason.TARGET_CONDITIONAL:
            return Account(broken, "its module lacks the function", "correct the entry point, or add the function")
        case Reason.TARGET_NOT_CALLABLE:
            return Account(broken, "its target cannot be called", "point the entry point at a function")
        case Reason.HANG:
            return Account(broken, f"the process hung for {timeout:g} s", f"raise --timeout, or {_INSPECT}")
        case Reason.CRASH:
            return Account(broken, _ended(diagnosis), f"{_INSPECT} under gdb")
        case Reason.NEEDS_NETWORK:
            return Account(Cause.NEEDS_THE_NETWORK, "it opens a connection", "connect only when that is needed")
        case Reason.BLOCKED:
            message = f"the sandbox blocked a write to {name}" if name else f"the sandbox may have caused: {raised}"
            return Account(Cause.BLOCKED_BY_THE_SANDBOX, message, "write only to HOME or TMPDIR on import")
        case Reason.KILLED:
            return Account(Cause.KILLED, _ended(diagnosis), "check that the machine has enough memory, and rerun")
        case Reason.NEEDS_DEVICE:
            limit = f" (the simulated GPU {name})" if name else ""
            return Account(Cause.NEEDS_A_GPU, (raised or _ended(diagnosis)) + limit, "audit it on a machine with a GPU")
        case Reason.COMMAND:
            return Account(broken, f"it {diagnosis.error_text}", _INSPECT)
        case Reason.LOGGED:
            return Account(broken, raised, f"mend what it reports, at {diagnosis.place}")
    place = f"mend {diagnosis.place}; to debug it, " if diagnosis.place else ""
    return Account(broken, raised, place + _INSPECT)


def _require(diagnosis: Diagnosis, fixes: PackageFixes) -> str:
    module = diagnosis.name
    if module.partition(".")[0] in sys.stdlib_module_names:
        return f"this Python has no {module}: import it only where it exists, or narrow Requires-Python"
    if project := fixes.extra_project_for(diagnosis):
        return f"only an extra brings {project}: require it always, or audit with --extras"
    fix = f"add the project that provides {module} to {fixes.requirements}"
    fix += f"; to try it first, pass --with {fixes.project_for_module(module)}"
    return f"{fix}, or --extras if one brings it" if fixes.optional_projects else fix


def _message_lines(diagnosis: Diagnosis) -> list[str]:
    return [line.strip()[:_LONGEST_LINE] for line in diagnosis.error_text.splitlines() if line.strip()]


def _raised(diagnosis: Diagnosis) -> str:
    return ": ".join(filter(None, [diagnosis.error_type, *_message_lines(diagnosis)[:1]]))


def _ended(diagnosis: Diagnosis) -> str:
    return f"the process {describe_status(diagnosis.status or 0)}"


def _evidence(diagnosis: Diagnosis, fixes: PackageFixes) -> tuple[Evidence, ...]:
    place = diagnosis.place or fixes.package.file
    lines = _message_lines(diagnosis)[1 : 1 + _MOST_LINES]
    evidence = [Evidence(place, line) for line in lines]
    if not evidence and diagnosis.place:
        evidence.append(Evidence(place, "raised here" if diagnosis.error_type else ""))
    evidence += [Evidence("standard error", line) for line in diagnosis.output if line not in lines]
    cause = " ".join(filter(None, (diagnosis.reason.name, diagnosis.error_type, diagnosis.name)))
    return tuple(replace(item, cause=cause) for item in evidence or [Evidence(place)])
