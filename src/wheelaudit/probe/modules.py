"""What became of each module, and which of those that failed the package offers its users."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from wheelaudit.accelerators.simulated import Gpu
from wheelaudit.probe.diagnosis import Diagnoser, for_want_of_a_device
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, ModuleResults, Reason, Standing
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step, Transcript
from wheelaudit.python.flow import Runs, is_about_the_machine
from wheelaudit.python.names import how_surely_bound
from wheelaudit.python.tree import lineage


def _extensions_in_use(plan: Plan, transcript: Transcript) -> set[str]:
    """Those that the import loaded, if under another name or by their path. They need not bear a second import."""
    loads = transcript.loads_on_import
    loaded = {load.real_path for load in loads} - {load.real_path for load in loads if load.failed}
    return {name for name, path in plan.source.modules.extensions.items() if plan.locate(path) in loaded}


class ModuleSweep:
    def __init__(self, plan: Plan, transcript: Transcript, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._plan, self._transcript, self._source = plan, transcript, plan.source
        self._on_import = set(transcript.data("state").get("modules", ())) | set(plan.main_modules)
        in_use = _extensions_in_use(plan, transcript)
        self._on_import |= in_use
        tries = [step for step in transcript.all("module") if step.subject not in in_use]
        self._broken = {step.subject: step for step in tries if step.failed and step.subject in transcript.confirmed}
        self._imported = self._on_import | {step.subject for step in tries if not step.failed}
        # Each module that did not import, under the outermost one above it that failed.
        self._stopped: dict[str, list[str]] = {}
        for name in plan.all_modules:
            if failed := next((above for above in lineage(name) if above in self._broken), None):
                self._stopped.setdefault(failed, []).append(name)

    def results(self) -> ModuleResults:
        failed = {name for names in self._stopped.values() for name in names}
        others = [name for name in self._plan.all_modules if name not in failed]
        left_out = self._source.modules.all.keys() - self._on_import - set(self._plan.all_modules)
        untried = tuple(name for name in others if name not in self._imported)
        return ModuleResults(
            shipped=len(self._plan.all_modules),
            imported=tuple(name for name in others if name in self._imported),
            untried=() if self._plan.imports_only_named_modules else untried,
            withheld=untried if self._plan.imports_only_named_modules else (),
            left_out=tuple(sorted(left_out)),
        )

    def failures(self) -> Iterator[FailedAttempt]:
        extensions = self._source.modules.extensions
        sound = {path for name, path in extensions.items() if name in self._imported and name not in self._broken}
        for module, stopped in self._stopped.items():
            step = self._broken[module]
            library = self._library_at_fault(step)
            diagnoser = Diagnoser(self._plan, step.mapped or self._transcript.mapped)
            diagnosis = diagnoser.explain(step, [library] if library and library not in step.mapped else [])
            binary = self._plan.shipped.get(library or "")
            if binary:
                diagnosis = replace(diagnosis, library=binary.path)
            # An extension module that imports by itself only wants the package's own order.
            is_native = module in extensions or bool(binary and binary.is_extension and binary.path not in sound)
            if is_native and diagnosis.reason is Reason.EXCEPTION and self._sought_an_absent_driver:
                diagnosis = for_want_of_a_device(diagnosis)
            attempt = Attempt.EXTENSION if is_native else Attempt.MODULE
            gpus = (self._gpu.product,) if self._gpu and step.notes_of("call") else ()
            standing = self._standing(module, stopped, step, diagnosis)
            yield FailedAttempt(attempt, module, diagnosis, standing, tuple(stopped), gpus)

    @cached_property
    def _sought_an_absent_driver(self) -> bool:
        """Native code did. It may only say so later, when an extension module for the GPU starts."""
        plan = self._plan
        sought = (opening.name for opening in self._transcript.openings if plan.site.holds(opening.opener))
        drivers = {name for name in sought if (entry := plan.knowledge.entry_of(name)) and entry.origin == "driver"}
        found = {plan.knowledge.library_of(os.path.basename(path)) for path in self._transcript.ever_mapped}
        return self._gpu is None and any(plan.knowledge.library_of(name) not in found for name in drivers)

    def _library_at_fault(self, step: Step) -> str | None:
        """The package's library whose load raised the error, or never returned."""
        raised = {error.message for error in step.errors}
        for load in step.loads:
            is_at_fault = load.ending or any(error.message in raised for error in load.errors)
            if is_at_fault and load.real_path in self._plan.shipped:
                return load.real_path
        return None

    def _standing(self, module: str, stopped: list[str], step: Step, diagnosis: Diagnosis) -> Standing:
        if diagnosis.reason is Reason.EXCEPTION and self._is_defined_elsewhere(diagnosis.name):
            return Standing.FOR_ANOTHER_SYSTEM
        if self._source.graph.is_imported_only(module, Runs.ELSEWHERE) or self._stops_at_a_test_of_the_machine(step):
            return Standing.FOR_ANOTHER_SYSTEM
        if any(map(self._is_offered, stopped)):
            return Standing.OFFERED
        return Standing.OTHER if self._below_empty_packages.isdisjoint(stopped) else Standing.PUBLIC

    def is_met_by_users(self, module: str) -> bool:
        return any(
            module in names for names in (self._named, self._below_empty_packages, self._source.graph.offered_whole)
        )

    def _is_defined_elsewhere(self, dotted_name: str) -> bool:
        """Whether one of the package's modules has this name only on another platform or Python."""
        module, _, name = dotted_name.rpartition(".")
        sources = self._source.tree.sources
        code = self._source.reader.code(sources[module]) if module in sources else None
        return code is not None and how_surely_bound(code).get(name) is Runs.ELSEWHERE

    def _stops_at_a_test_of_the_machine(self, step: Step) -> bool:
        """As at `assert sys.platform == "win32"`, or at a `raise` under such a test."""
        error = step.errors[0] if len(step.errors) == 1 else None
        member = self._plan.member_at(error.frames[-1][0]) if error and error.raised_in and error.frames else None
        code = self._source.reader.code(member) if member else None
        for statement, _ in code.statements if code and error else ():
            test, lines = getattr(statement, "test", None), range(statement.lineno, (statement.end_lineno or 0) + 1)
            if test and error and error.frames[-1][1] in lines and is_about_the_machine(test):
                return True
        return False

    def _is_offered(self, module: str) -> bool:
        """An importer that runs the statement on import has failed too, so only functions are left to look at."""
        if module in self._named:
            return True
        graph = self._source.graph
        for importer, placed in graph.importing(module):
            is_public = importer in self._named or importer in self._below_empty_packages
            if placed.runs is Runs.ON_CALL and (is_public or importer in self._on_import):
                if graph.offers(importer, placed.definition, is_public=is_public):
                    return True
        return False

    @cached_property
    def _tops(self) -> set[str]:
        beside = () if self._plan.has_named_main_modules else self._source.modules.top_level
        return {*self._plan.main_modules, *beside}

    @cached_property
    def _named(self) -> set[str]:
        """The modules that users are told of."""
        named = self._tops | {entry.module for entry in self._source.entry_points if not entry.extras}
        for step in self._transcript.all("names"):
            for package, listed in step.data.get("all", {}).items():
                named.update(f"{package}.{name}" for name in listed["modules"])
        return named

    @cached_property
    def _below_empty_packages(self) -> set[str]:
        public = [name for name in self._source.modules.for_users if not name.rpartition(".")[2].startswith("_")]
        empty = self._tops - {name.rpartition(".")[0] for name in public if name in self._on_import}
        return {name for name in public if name.rpartition(".")[0] in empty}
