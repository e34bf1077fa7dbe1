"""Shipped against loaded: what became of each library of the package."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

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
    def __init__(self, plan: Plan, transcript: Transcript) -> None:
        self._plan, self._transcript = plan, transcript
        self._on_import = set(transcript.mapped)
        self._requested = set(transcript.requested_files)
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

    def swallowed(self) -> Iterator[FailedAttempt]:
        for path, diagnosis in self._swallowed.items():
            yield FailedAttempt(Attempt.SWALLOWED_LOAD, self._plan.shown(path), diagnosis)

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
        return self._diagnoser(step).explain(step, [path])

    def _diagnoser(self, step: Step) -> Diagnoser:
        return Diagnoser(self._plan, step.mapped or self._transcript.mapped)

    @cached_property
    def _swallowed(self) -> dict[str, Diagnosis]:
        """The package's own loads that failed during the import, where no later try for the same thing succeeded."""
        failed: dict[str, Step] = {}
        for load in self._transcript.loads_on_import:
            if not load.errors:
                failed = {path: earlier for path, earlier in failed.items() if not self._stands_in(load, earlier)}
            elif os.path.isabs(load.subject) and self._is_own(load.real_path):
                failed[load.real_path] = load
        swallowed: dict[str, Diagnosis] = {}
        # A package may look in several places for one library. The place that has it is the one that tells.
        for path, load in sorted(failed.items(), key=lambda item: item[0] not in self._plan.shipped):
            if path in self._plan.shipped or not any(self._stands_in(failed[other], load) for other in swallowed):
                diagnosis = self._diagnoser(load).explain(load, [] if path in self._on_import else [path])
                # Otherwise another library pulled it in afterwards.
                if path not in self._on_import or diagnosis.reason is not Reason.LIBRARIES_MISSING:
                    swallowed[path] = diagnosis
        return swallowed

    def _stands_in(self, load: Step, earlier: Step) -> bool:
        """The same name in another folder or with another suffix, another build, or the next number from one loop."""
        names = [bare_name(os.path.basename(each.subject)) for each in (load, earlier)]
        if names[0] == names[1]:
            return True
        binaries = [self._plan.shipped.get(each.real_path) for each in (load, earlier)]
        if binaries[0] and binaries[1]:
            return self._plan.builds.family_of(binaries[0].path) == self._plan.builds.family_of(binaries[1].path)
        return load.data["calls"] == earlier.data["calls"] and unnumbered(names[0]) == unnumbered(names[1])

    def _is_own(self, path: str) -> bool:
        if path in self._plan.shipped:
            return True
        # A package may look among its own files for a GPU library that only some of its builds bundle.
        return self._plan.is_own_path(path) and not self._plan.knowledge.library_of(path)
