"""Shipped against loaded: what became of each library of the package."""

import os
from collections.abc import Iterator
from functools import cached_property

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.linking.uses import unnumbered
from wheelaudit.probe.diagnosis import Diagnoser
from wheelaudit.probe.facts import Attempt, Diagnosis, LibraryOutcome, Loaded, OperatorCall, Reason, Setback
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step, Transcript


class Loads:
    def __init__(self, plan: Plan, transcript: Transcript) -> None:
        self._plan, self._transcript = plan, transcript
        self._on_import = set(transcript.mapped)
        self._requested = set(transcript.requested_files)
        self._first_tries = {step.subject: step for step in transcript.all("load")}
        self._second_tries = {step.subject: step for step in transcript.all("second load")}
        self._callers = {step.subject: step.data for step in transcript.all("callers")}
        # A helper library may load only through the RPATH of the one that needs it.
        self._carried = {path for step in transcript.steps for path in step.mapped if path != step.subject}

    def outcomes(self) -> Iterator[LibraryOutcome]:
        for path, binary in self._plan.shipped.items():
            requested = path in self._requested
            if path in self._swallowed:
                yield LibraryOutcome(binary.path, Loaded.FAILED, True, diagnosis=self._swallowed[path], swallowed=True)
            elif path in self._on_import:
                yield LibraryOutcome(binary.path, Loaded.ON_IMPORT)
            elif path not in self._first_tries:
                continue
            elif self._was_linked(path):
                usage = self._callers.get(path, {})
                shown = self._plan.site.shown
                calls = tuple(OperatorCall(operator, shown(file)) for file, operator in usage.get("calls", ()))
                yield LibraryOutcome(binary.path, Loaded.ON_DEMAND, requested, usage.get("on_demand", False), calls)
            else:
                yield LibraryOutcome(binary.path, Loaded.FAILED, requested, diagnosis=self._explain(path))

    def setbacks(self) -> Iterator[Setback]:
        """Failed loads that the import hid, and extension modules whose own code fails."""
        for path, diagnosis in self._swallowed.items():
            yield Setback(Attempt.SWALLOWED_LOAD, self._plan.shown(path), diagnosis)
        for step in self._transcript.all("package import"):
            if step.failed and not self._fails_for_a_library(step):
                attempt = Attempt.EXTENSION if self._fails_in_own_library(step) else Attempt.EXTENSION_PACKAGE
                yield Setback(attempt, step.subject, self._diagnoser(step).explain(step))
        for path in self._first_tries:
            module = self._plan.module_of(self._plan.shipped[path])
            if module and path not in self._swallowed and self._failed_every_try(path):
                diagnosis = self._explain(path)
                if not diagnosis.needs and not diagnosis.symbols:
                    yield Setback(Attempt.EXTENSION, module, diagnosis)

    def _fails_for_a_library(self, step: Step) -> bool:
        """Then that library's own outcome says why."""
        diagnosis = self._diagnoser(step).explain(step)
        return bool(diagnosis.needs) or "undefined symbol" in diagnosis.error_text

    def _fails_in_own_library(self, step: Step) -> bool:
        return any(error.message in self._raised_by_own_libraries for error in step.errors)

    @cached_property
    def _raised_by_own_libraries(self) -> set[str]:
        messages: set[str] = set()
        for load in self._transcript.loads:
            if load.errors and os.path.realpath(load.subject) in self._plan.shipped:
                messages.update(error.message for error in load.errors)
        return messages

    def _failed_every_try(self, path: str) -> bool:
        return self._second_tries.get(path, self._first_tries[path]).failed

    def _was_linked(self, path: str) -> bool:
        """A module whose init function raises an exception has still been linked."""
        first = self._first_tries[path]
        if not self._failed_every_try(path):
            return True
        if first.ending:
            return False
        soname = self._plan.shipped[path].soname
        return path in self._carried or path in first.mapped or soname in self._carried_sonames

    @cached_property
    def _carried_sonames(self) -> set[str]:
        """A wheel turns a library's links into copies, and the loader only ever takes the one named by the SONAME."""
        shipped = self._plan.shipped
        return {binary.name for path, binary in shipped.items() if path in self._carried and not binary.is_extension}

    def _explain(self, path: str) -> Diagnosis:
        second = self._second_tries.get(path)
        # A second try that crashed may have done so in the modules that it imported first.
        step = second if second and second.errors else self._first_tries[path]
        return self._diagnoser(step).explain(step, [] if path in step.mapped else [path])

    def _diagnoser(self, step: Step) -> Diagnoser:
        return Diagnoser(self._plan, step.mapped or self._transcript.mapped)

    @cached_property
    def _swallowed(self) -> dict[str, Diagnosis]:
        """The package's own loads that failed during the import, where no later try for the same thing succeeded."""
        failed: dict[str, dict[str, Step]] = {}
        for load in self._transcript.loads_on_import:
            path = os.path.realpath(load.subject)
            if not load.errors:
                failed.pop(_purpose(path), None)
            elif os.path.isabs(load.subject) and self._is_own(path):
                failed.setdefault(_purpose(path), {})[path] = load
        swallowed = {}
        for tries in failed.values():
            # A package may look in several places for one library. The place that has it is the one that tells.
            present = {path: load for path, load in tries.items() if path in self._plan.shipped}
            for path, load in (present or dict([next(iter(tries.items()))])).items():
                diagnosis = self._diagnoser(load).explain(load, [] if path in self._on_import else [path])
                if path in self._on_import and diagnosis.reason is Reason.LIBRARIES_MISSING:
                    continue  # another library pulled it in afterwards
                swallowed[path] = diagnosis
        return swallowed

    def _is_own(self, path: str) -> bool:
        if path in self._plan.shipped:
            return True
        # A package may look among its own files for a GPU library that only some of its builds bundle.
        return self._plan.is_own_path(path) and not self._plan.knowledge.library_of(path)


def _purpose(path: str) -> str:
    """Equal for the tries that stand for one library: in another folder, with another suffix, or another number."""
    return unnumbered(parse_library_name(path).stem.partition(".")[0].removeprefix("lib"))
