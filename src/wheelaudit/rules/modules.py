"""Does every module import, and do the names that their code uses exist?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wheelaudit.config.options import Options
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import BrokenModules, Excuse, ImportRun
from wheelaudit.probe.facts import Loaded, MissingName, NameFault, Trial
from wheelaudit.python.facts import PythonSource
from wheelaudit.rules.attempts import is_declared_optional
from wheelaudit.rules.contents import reached_from, unsettled_syntax
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.rules.imports import NOT_IMPORTED
from wheelaudit.rules.wording.failures import broken_modules_fault
from wheelaudit.support.text import count, listing

_EXCUSES = {
    Excuse.OPTIONAL: "declared optional",
    Excuse.EXTRA: "for want of an extra (--extras)",
    Excuse.PROJECT: "for want of a project that nothing requires",
    Excuse.GPU: "for want of a GPU",
    Excuse.NETWORK: "for want of the network",
    Excuse.SANDBOX: "blocked by the sandbox",
    Excuse.LIBRARY: "for want of a library",
    Excuse.OTHER_SYSTEM: "meant for another system",
    Excuse.OTHER_BUILD: "clashing with a library that the import loads",
}


@rule("module-broken", Severity.ERROR, asked_by=("extras",))
def module_broken(
    package: Package,
    source: PythonSource,
    options: Options,
    trial: Trial | None = None,
    run: ImportRun | None = None,
    baseline: PackageReport | None = None,
) -> Iterator[Outcome]:
    """A shipped module does not import.

    It is an error if the package offers the module, if one cause stops more than half of the modules, or if the
    module imported in the baseline. Otherwise it is a warning, as it is for a module that refuses on purpose.
    Most modules may lack an outside project, with a warning, if its extension modules and all that it offers work.
    A module that lacks only an outside project, a GPU or the network is listed as not checked. Without an
    import, this finds only a syntax error in a file that was read for another reason.

    Fix: mend the module, or leave it out. If it need not import, name it in `--optional-modules`.
    """
    yield from _syntax_errors(source, options, trial)
    if trial is None or run is None or not trial.imported:
        yield _no_import(options)
        return
    yield _extras_outcome(package, options)
    own = [broken for broken in run.broken_modules if broken.rule == "module-broken"]
    for broken in own:
        if broken.severity is Severity.ERROR:
            yield Fault(*broken_modules_fault(broken, source, trial.all_modules.shipped))
    if warnings := [broken for broken in own if broken.severity is Severity.WARNING]:
        yield _as_one_warning(warnings, source, trial)
    if untried := [name for name in trial.all_modules.untried if not is_declared_optional(name, options)]:
        reason = f"time ran out before {count(len(untried), 'module was', 'modules were')} tried: {listing(untried, 2)}"
        yield Absent(f"{reason}; raise --timeout", Blocks.ALWAYS, option="")
    for broken in run.broken_modules:
        if broken.excuse is Excuse.KILLED:
            yield Absent(f"{broken.failure.subject}: {broken.failure.message}", Blocks.ALWAYS, option="")
    for reason in _what_was_left(trial, run, options, baseline):
        yield Absent(reason, Blocks.NEVER, option="")


def _no_import(options: Options) -> Absent:
    if options.static:
        return Absent("--static installs and imports nothing", Blocks.IF_FLAGGED, flag="--static")
    return NOT_IMPORTED


def _extras_outcome(package: Package, options: Options) -> Checked | Absent:
    if options.extras and not package.is_wheel_file:
        return Absent("extras are installed only for a wheel file", Blocks.IF_FLAGGED)
    if unknown := [name for name in options.extras if name != "all" and name not in package.extras]:
        return Absent(f"it has no extra {listing(unknown)}; it provides {listing(package.extras, 12) or 'none'}")
    return Checked("extras")


def _syntax_errors(source: PythonSource, options: Options, trial: Trial | None) -> Iterator[Fault]:
    errors = [found for found in unsettled_syntax(source, options, trial) if found.minor is None]
    if errors:
        evidence = [
            Evidence(
                source.tree.sources[found.module],
                f"line {found.line}: {found.what}{reached_from(found.route)}",
                "SyntaxError",
            )
            for found in errors
        ]
        severity = Severity.ERROR if any(found.route for found in errors) else Severity.WARNING
        message = f"{listing((found.module for found in errors), 2)} cannot be compiled: SyntaxError"
        yield Fault(message, evidence, "mend the file, or leave it out", severity)


def _as_one_warning(warnings: Sequence[BrokenModules], source: PythonSource, trial: Trial) -> Fault:
    fix = "if it need not import, name it in --optional-modules"
    if len(warnings) == 1:
        message, evidence, own_fix = broken_modules_fault(warnings[0], source, trial.all_modules.shipped)
        return Fault(message, evidence, f"{own_fix}; {fix}", Severity.WARNING)
    evidence = []
    warnings = sorted(warnings, key=lambda broken: -len(broken.modules))
    for broken in warnings:
        failure, others = broken.failure, len(broken.modules) - 1
        more = f" (and {count(others, 'other module')})" if others else ""
        evidence.append(
            Evidence(failure.evidence[0].path, f"{failure.subject}{more}: {failure.message}", failure.evidence[0].cause)
        )
        evidence += [item for item in failure.evidence if item.path == "standard error"][-1:]
    total = sum(len(broken.modules) for broken in warnings)
    message = f"{total:,} modules do not import, for {len(warnings):,} causes"
    fix = "mend each or leave it out; name those that need not import in --optional-modules"
    return Fault(message, evidence, fix, Severity.WARNING, summary="modules do not import")


def _what_was_left(trial: Trial, run: ImportRun, options: Options, baseline: PackageReport | None) -> Iterator[str]:
    excused: dict[Excuse, list[BrokenModules]] = defaultdict(list)
    for broken in run.broken_modules:
        if broken.excuse in _EXCUSES:
            excused[broken.excuse].append(broken)
    for excuse, group in excused.items():
        names = [name for broken in group for name in broken.modules]
        lacking = [broken.absent for broken in group if broken.absent and excuse in (Excuse.EXTRA, Excuse.PROJECT)]
        which = listing(dict.fromkeys(lacking), 4) if lacking else listing(names, 2)
        yield f"{count(len(names), 'does', 'do')} not import, {_EXCUSES[excuse]}: {which}"
    if withheld := trial.all_modules.withheld:
        yield f"skipped {count(len(withheld), 'module')}, since there is no sandbox here: {listing(withheld, 2)}"
    if left_out := trial.all_modules.left_out:
        yield f"{len(left_out):,} of tests, examples, programs or other projects were not imported"
    is_in_doubt = any(each.severity is Severity.WARNING or each.excuse is Excuse.PROJECT for each in run.broken_modules)
    if is_in_doubt and baseline and (baseline.run is None or baseline.run.imported_modules is None):
        yield "the baseline does not say which imported; save the JSON report of a full audit as the next one"


@rule("name-missing", Severity.WARNING)
def name_missing(trial: Trial, source: PythonSource, options: Options) -> Iterator[Outcome]:
    """The code uses a name that does not exist, or calls an operator with arguments that it does not take.

    With the modules imported, the names that their functions take from the package's extension modules, from its
    torch operators and from the projects that it requires are looked up. So are the names in each `__all__`.
    A name is no fault if the package uses it behind a test anywhere, or asks whether it exists.

    Fix: rebuild the extension, narrow the requirement, or follow the new name. To accept one name, pass it as the
    `symbol` of an ignore.
    """
    if not trial.imported:
        yield NOT_IMPORTED
        return
    if not trial.names.is_complete:
        yield Absent("the process that looked names up crashed, hung or ran out of time")
    if trial.names.unread:
        yield Absent(f"names in {listing(trial.names.unread, 2)}, which could not be parsed")
    missing = missing_names(trial, source, options)
    is_operator_in_doubt = any(each.loaded is Loaded.FAILED and not each.has_working_build for each in trial.libraries)
    if is_operator_in_doubt and (operators := {each.name for each in missing if each.fault is NameFault.OPERATOR}):
        yield Absent(f"{listing(sorted(operators), 2)} may come from a library that could not be loaded")
        missing = [each for each in missing if each.fault is not NameFault.OPERATOR]
    if missing:
        names = listing(dict.fromkeys(each.name for each in missing), 2)
        has_bad_calls = {each.fault is NameFault.ARGUMENTS for each in missing}
        what = "uses names that do not exist" if False in has_bad_calls else ""
        calls = "calls operators with the wrong arguments" if True in has_bad_calls else ""
        summary = f"the code {' and '.join(filter(None, (what, calls)))}"
        fixes = dict.fromkeys(_fix(each, source) for each in missing)
        yield Fault(
            f"{summary}: {names}", [_evidence(each, source) for each in missing], "; ".join(fixes), summary=summary
        )


def missing_names(trial: Trial, source: PythonSource, options: Options) -> list[MissingName]:
    """Without those that are modules which were left out, or that stop a module's import."""
    reported = {each.module for each in source.missing_imports} | {each.diagnosis.name for each in trial.failures}
    names = (each for each in trial.names.missing if each.fault is not NameFault.MODULE_IN_ALL)
    return [each for each in names if each.name not in reported and not is_declared_optional(each.module, options)]


def _evidence(missing: MissingName, source: PythonSource) -> Evidence:
    """The detail starts as an ignore's `symbol` is matched."""
    where = f"line {missing.line}" if missing.line else "in __all__"
    if missing.fault is NameFault.ARGUMENTS:
        where = f"{where} calls it {missing.detail}"
    return Evidence(source.modules.all[missing.module], f"{missing.name} ({where})", missing.name)


def _fix(missing: MissingName, source: PythonSource) -> str:
    if missing.fault is NameFault.IN_ALL:
        return "define the name, or take it out of __all__"
    if missing.fault is NameFault.ARGUMENTS:
        return "make the call and the operator's schema agree"
    if missing.fault is NameFault.OPERATOR or source.modules.owns(missing.name):
        return "build what is missing, or guard the code that uses it"
    return "narrow the requirement to the versions that have the name, or follow its new API"
