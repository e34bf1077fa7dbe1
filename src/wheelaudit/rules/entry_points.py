"""Does each script and plug-in have code behind it?"""

from collections.abc import Iterator

from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.run import Failure, ImportRun
from wheelaudit.probe.facts import Trial
from wheelaudit.python.entry_points import Flaw, Refused
from wheelaudit.python.facts import PythonSource
from wheelaudit.python.scripts import BrokenScript
from wheelaudit.python.targets import AbsentTarget, Lack
from wheelaudit.rules.engine import Fault, grouped, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support.text import count, listing


@rule("entry-point-broken", Severity.ERROR)
def entry_point_broken(
    source: PythonSource, trial: Trial | None = None, run: ImportRun | None = None
) -> Iterator[Fault | Absent]:
    """A script or plug-in is malformed or names code that is absent, or a script cannot be loaded.

    Unless the audit is static, each script's function is imported, and not called. A script that a wheel ships
    as a file is read, for its first line and its imports.

    Fix: write the target as `module:function`, ship that module, and require the projects that it imports.
    """
    if source.refused_entry_points:
        message = f"pip, uv or importlib.metadata refuses {count(len(source.refused_entry_points), 'entry point')}"
        fix = "declare each once, as NAME = MODULE:FUNCTION, with no dash or space in the module or the function"
        yield Fault(message, map(_refused_line, source.refused_entry_points), fix)
    loaded = trial.loaded_scripts if trial else frozenset()
    unproved = (
        each for each in source.absent_targets if not each.entry_point.is_script or each.entry_point.name not in loaded
    )
    absent = [target for target in unproved if target.lack is not Lack.UNKNOWN]
    # Where the whole package is absent, module-missing has said so.
    if absent and source.absent_package is None:
        targets = sorted({target.entry_point.target for target in absent})
        message = f"the package lacks the target of {count(len(absent), 'entry point')}: {listing(targets, 2)}"
        yield Fault(message, map(_absent_target, absent), "ship the module, or correct the entry point")
    yield from grouped(map(_broken_script, source.broken_scripts))
    if run is not None:
        yield from _script_failures(source, run)
    unknown = []
    for target in source.absent_targets:
        was_loaded = run is not None and target.entry_point.is_script
        if target.lack is Lack.UNKNOWN and not was_loaded:
            unknown.append(target.entry_point.target)
    if unknown:
        yield Absent(f"no file of the package defines {listing(unknown, 2)}; only an import can tell", Blocks.NEVER)


def _broken_script(script: BrokenScript) -> tuple[tuple[str, str, Severity], Evidence]:
    if script.interpreter:
        message = "a script starts with a Python that only the build machine has"
        fix = "make its first line `#!python`, which the installer rewrites, or declare an entry point"
        return (message, fix, Severity.ERROR), Evidence(script.path, f"runs {script.interpreter}", script.interpreter)
    message, fix = "a script imports a module that was left out", "add the module to the build's package list"
    return (message, fix, Severity.ERROR), Evidence(
        script.path, f"imports {script.absent_module}", script.absent_module
    )


def _refused_line(refused: Refused) -> Evidence:
    flaw = {
        Flaw.SYNTAX: "is malformed",
        Flaw.FORBIDDEN_NAME: "has a name that a script may not take",
        Flaw.REPEATED: "repeats a name",
    }[refused.flaw]
    declaration = refused.declaration
    return Evidence(declaration.path, f"`{declaration.line}` in [{declaration.group}] {flaw}", declaration.line)


def _absent_target(target: AbsentTarget) -> Evidence:
    entry_point = target.entry_point
    kind = "the script" if entry_point.is_script else f"the {entry_point.group} plug-in"
    if target.lack is Lack.MODULE:
        lack = f"there is no module {entry_point.module}"
    else:
        lack = f"{entry_point.module} does not define {entry_point.attribute.partition('.')[0]}"
    return Evidence(entry_point.declared_in, f"{kind} {entry_point.name}: {lack}", entry_point.name)


def _script_failures(source: PythonSource, run: ImportRun) -> Iterator[Fault]:
    explained = _scripts_explained_statically(source)
    by_cause: dict[tuple[str, str], list[Failure]] = {}
    for failure in run.script_failures:
        if failure.subject not in explained:
            by_cause.setdefault((failure.message, failure.fix), []).append(failure)
    for (message, fix), failures in by_cause.items():
        scripts = listing(failure.subject for failure in failures)
        noun = "script" if len(failures) == 1 else "scripts"
        evidence: list[Evidence] = []
        for failure in failures:
            evidence += failure.evidence
        yield Fault(f"the {noun} {scripts} cannot be loaded: {message}", evidence, fix)


def _scripts_explained_statically(source: PythonSource) -> set[str]:
    absent = (target.entry_point for target in source.absent_targets if target.lack is not Lack.UNKNOWN)
    return {entry_point.name for entry_point in absent if entry_point.is_script}
