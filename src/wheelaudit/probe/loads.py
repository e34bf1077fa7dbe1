"""Shipped against loaded: what became of each library of the package."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from wheelaudit.accelerators.torch_operators import without_overload
from wheelaudit.linking.builds import unnumbered
from wheelaudit.linking.python_loads import StringIndex, bare_name
from wheelaudit.model.binary import Binary
from wheelaudit.probe.diagnosis import Diagnoser
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, LibraryOutcome, Loaded, OperatorCall, Reason
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step, Transcript
from wheelaudit.python.loads import library_strings
from wheelaudit.python.reader import Code
from wheelaudit.python.uses import called_operators


class Loads:
    def __init__(self, plan: Plan, transcript: Transcript, imports: Sequence[Transcript]) -> None:
        """`transcript` tried the libraries. `imports` are all in which the package imported."""
        self._plan, self._transcript = plan, transcript
        self._on_import = {path for each in imports for path in each.mapped}
        self._requested = {path for each in imports for path in each.requested_files}
        self._swallowed = {path: found for each in imports for path, found in _swallowed(plan, each).items()}
        self._first_tries = {step.subject: step for step in transcript.all("load")}
        self._second_tries = {step.subject: step for step in transcript.all("second load")}
        # A helper library may load only through the RPATH of the one that needs it.
        tries = (*self._first_tries.values(), *self._second_tries.values())
        self._carried = {path for step in tries for path in step.mapped}
        self._added_operators: dict[str, set[str]] = defaultdict(set)
        for load in transcript.loads:
            self._added_operators[load.real_path].update(map(without_overload, load.data.get("operators", ())))

    def outcomes(self) -> Iterator[LibraryOutcome]:
        for path, binary in self._plan.shipped.items():
            requested = path in self._requested
            if path in self._swallowed:
                yield LibraryOutcome(binary.path, Loaded.FAILED, True, diagnosis=self._swallowed[path], swallowed=True)
            elif path in self._on_import:
                yield LibraryOutcome(binary.path, Loaded.ON_IMPORT)
            elif path in self._first_tries and path not in self._carried:
                yield LibraryOutcome(binary.path, Loaded.FAILED, requested, diagnosis=self._explain(path))
            elif path in self._transcript.ever_mapped:
                calls = tuple(self._calls_of(self._added_operators[path]))
                has_loader = bool(calls) and self._has_loader(path, binary)
                yield LibraryOutcome(binary.path, Loaded.ON_DEMAND, requested, has_loader, calls)

    def _calls_of(self, operators: set[str]) -> Iterator[OperatorCall]:
        for path, code in self._sources_holding({name.partition("::")[2] for name in operators}):
            for operator in sorted(called_operators(code) & operators):
                yield OperatorCall(operator, self._plan.package.site_path(path) or path)

    def _has_loader(self, path: str, binary: Binary) -> bool:
        """Whether one of the package's modules loaded it, imports it, or spells its name."""
        module = self._plan.module_of(binary)
        if module is None and path not in self._first_tries:
            return True
        if any(load.real_path == path and load.data.get("caller") for load in self._transcript.loads):
            return True
        if module and any(self._plan.source.graph.importing(module)):
            return True
        holders = self._sources_holding({bare_name(binary.name)})
        strings = StringIndex((file, text) for file, code in holders for text in library_strings(code))
        return bool(strings.naming(binary.name)) or self._plan.python_loads.names(binary.name)

    def _sources_holding(self, words: set[str]) -> Iterator[tuple[str, Code]]:
        source = self._plan.source
        for path in source.tree.sources.values() if words else ():
            data = source.reader.data(path)
            if any(word.encode() in data for word in words) and (code := source.reader.code(path)):
                yield path, code

    def _explain(self, path: str) -> Diagnosis:
        second = self._second_tries.get(path)
        # A second try that crashed may have done so in the modules that it imported first.
        step = second if second and second.errors else self._first_tries[path]
        return Diagnoser(self._plan, step.mapped or self._transcript.mapped).explain(step, [path])


def swallowed_loads(plan: Plan, transcript: Transcript) -> Iterator[FailedAttempt]:
    for path, diagnosis in _swallowed(plan, transcript).items():
        yield FailedAttempt(Attempt.SWALLOWED_LOAD, plan.shown(path), diagnosis)


def _swallowed(plan: Plan, transcript: Transcript) -> dict[str, Diagnosis]:
    """The package's own loads that failed during the import, where no later try for the same thing succeeded."""
    failed: dict[str, Step] = {}
    for load in transcript.loads_on_import:
        if not load.errors:
            failed = {path: earlier for path, earlier in failed.items() if not _stands_in(plan, load, earlier)}
        elif os.path.isabs(load.subject) and _is_own(plan, load.real_path):
            failed[load.real_path] = load
    swallowed: dict[str, Diagnosis] = {}
    # A package may look in several places for one library. The place that has it is the one that tells.
    for path, load in sorted(failed.items(), key=lambda item: item[0] not in plan.shipped):
        if path in plan.shipped or not any(_stands_in(plan, failed[other], load) for other in swallowed):
            is_mapped = path in transcript.mapped
            diagnosis = Diagnoser(plan, transcript.mapped).explain(load, [] if is_mapped else [path])
            # Otherwise another library pulled it in afterwards.
            if not is_mapped or diagnosis.reason is not Reason.LIBRARIES_MISSING:
                swallowed[path] = diagnosis
    return swallowed


def _stands_in(plan: Plan, load: Step, earlier: Step) -> bool:
    """The same name in another folder or with another suffix, another build, or the next number from one loop."""
    names = [bare_name(os.path.basename(each.subject)) for each in (load, earlier)]
    if names[0] == names[1]:
        return True
    binaries = [plan.shipped.get(each.real_path) for each in (load, earlier)]
    if binaries[0] and binaries[1]:
        return plan.builds.family_of(binaries[0].path) == plan.builds.family_of(binaries[1].path)
    return load.data["calls"] == earlier.data["calls"] and unnumbered(names[0]) == unnumbered(names[1])


def _is_own(plan: Plan, path: str) -> bool:
    # A package may look among its own files for a GPU library that only some of its builds bundle.
    return path in plan.shipped or (plan.is_own_path(path) and not plan.knowledge.library_of(path))
