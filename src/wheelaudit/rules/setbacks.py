"""What each failed step of the probe means for the package."""

import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from wheelaudit.accelerators.variants import signs
from wheelaudit.knowledge.file_names import names_a_processor
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.run import Cause, Failure
from wheelaudit.probe.facts import Attempt, Diagnosis, LibraryOutcome, Loaded, Reason, Setback, Trial
from wheelaudit.rules.wording.advice import Advice
from wheelaudit.rules.wording.failures import setback_failure

# Whatever goes wrong in these, the package cannot be used.
_ESSENTIAL = (Attempt.IMPORT, Attempt.EXIT, Attempt.IMPORT_AFTER_REQUIREMENTS, Attempt.SMOKE)
# A part that the package leaves for later may refuse in an orderly way.
_MAY_DECLINE = (Attempt.OFFERED_MODULE, Attempt.EXTENSION, Attempt.EXTENSION_PACKAGE)
_ORDERLY = (Reason.DECLINED, Reason.GPU_LIBRARY_ABSENT)


class Meaning(Enum):
    FAILS = auto()
    # Nothing can be said of the package without a GPU.
    NEEDS_A_GPU = auto()
    # An optional part imports a project that nothing requires.
    UNDECLARED_PROJECT = auto()
    # Python code that the package neither imports nor offers raises an exception. It may be meant for other uses.
    OPTIONAL_PART_FAILS = auto()
    # An optional part cannot be tried here: it needs an extra, a GPU or the like.
    NOT_TRIED = auto()
    # It is a missing library, which the needs of the package's binaries already hold.
    MISSING_LIBRARY = auto()


@dataclass(frozen=True)
class JudgedSetback:
    setback: Setback
    meaning: Meaning
    failure: Failure


@dataclass(frozen=True)
class JudgedTrial:
    trial: Trial
    advice: Advice
    timeout: float

    def with_meaning(self, meaning: Meaning, *attempts: Attempt) -> list[JudgedSetback]:
        """Those of any attempt, if none is named."""
        return [
            each
            for each in self._judged
            if each.meaning is meaning and (not attempts or each.setback.attempt in attempts)
        ]

    @cached_property
    def target_libraries(self) -> list[LibraryOutcome]:
        """The libraries that show the package to work for its target: those with its GPU's code, else all."""
        backends = self.advice.summary.variant.backends
        package, knowledge = self.advice.package, self.advice.knowledge
        for_target = {binary.path for binary in package.libraries if not backends.isdisjoint(signs(binary, knowledge))}
        return [each for each in self.trial.libraries if each.path in for_target] or list(self.trial.libraries)

    @property
    def nothing_loads(self) -> bool:
        return bool(self.target_libraries) and all(each.loaded is Loaded.FAILED for each in self.target_libraries)

    def is_another_build(self, file_name: str, diagnosis: Diagnosis) -> bool:
        """Whether it failed as one of several builds does: for another processor, or after one like it was loaded."""
        if diagnosis.status == -signal.SIGILL:
            return names_a_processor(file_name)
        if diagnosis.reason is not Reason.ALREADY_REGISTERED:
            return False
        alike = [each for each in self.advice.package.libraries if _first_word(each.name) == _first_word(file_name)]
        return len(alike) > 1

    @cached_property
    def _judged(self) -> list[JudgedSetback]:
        return list(self._judge_each())

    def _judge_each(self) -> Iterator[JudgedSetback]:
        for setback in self.trial.setbacks:
            failure = setback_failure(setback, self.advice, self.timeout)
            yield JudgedSetback(setback, self._meaning(setback, failure), failure)

    def _meaning(self, setback: Setback, failure: Failure) -> Meaning:
        attempt, diagnosis = setback.attempt, setback.diagnosis
        is_essential = attempt in _ESSENTIAL or (attempt is Attempt.SWALLOWED_LOAD and self.nothing_loads)
        if failure.cause is Cause.NEEDS_A_GPU and attempt is not Attempt.SMOKE:
            return Meaning.NEEDS_A_GPU if is_essential else Meaning.NOT_TRIED
        if is_essential:
            return Meaning.FAILS
        if attempt is Attempt.SCRIPT:
            return self._meaning_for_script(setback)
        if diagnosis.needs:
            return Meaning.MISSING_LIBRARY if attempt is Attempt.SWALLOWED_LOAD else Meaning.NOT_TRIED
        if diagnosis.reason in (Reason.OTHER_MODULE_ABSENT, Reason.DISTRIBUTION_ABSENT):
            return Meaning.NOT_TRIED if self.advice.extra_project_for(diagnosis.name) else Meaning.UNDECLARED_PROJECT
        if diagnosis.reason in _ORDERLY and attempt in _MAY_DECLINE:
            return Meaning.NOT_TRIED
        if attempt is Attempt.EXTENSION and self._is_not_for_importing_alone(setback):
            return Meaning.NOT_TRIED
        if diagnosis.reason is Reason.EXCEPTION and attempt is Attempt.EXTENSION_PACKAGE:
            return Meaning.NOT_TRIED if self._may_rename_its_modules else Meaning.OPTIONAL_PART_FAILS
        return Meaning.FAILS

    def _is_not_for_importing_alone(self, setback: Setback) -> bool:
        """An inner module, as mypyc makes of every file, may work only in the order in which the package imports it."""
        is_in_a_cycle = setback.diagnosis.reason is Reason.CIRCULAR_IMPORT
        return is_in_a_cycle or self.is_another_build(setback.subject.rpartition(".")[2], setback.diagnosis)

    @property
    def _may_rename_its_modules(self) -> bool:
        """A .pth file that runs code can install a finder, as numba-cuda's does to serve numba.cuda."""
        texts = self.advice.package.texts.items()
        return any(path.endswith(".pth") and "import " in text for path, text in texts)

    def _meaning_for_script(self, setback: Setback) -> Meaning:
        diagnosis, package = setback.diagnosis, self.advice.package
        # A module with no main guard runs its program when it is loaded, and then exits.
        if diagnosis.reason is Reason.SYSTEM_EXIT:
            return Meaning.NOT_TRIED
        if diagnosis.reason is Reason.OTHER_MODULE_ABSENT:
            needs_an_extra = setback.needs_extras or self.advice.extra_project_for(diagnosis.name)
            return Meaning.NOT_TRIED if needs_an_extra else Meaning.FAILS
        has_extras = len(required_projects(package, extras=True)) > len(required_projects(package))
        is_optional = diagnosis.reason in _ORDERLY or setback.is_conditional
        return Meaning.NOT_TRIED if is_optional and has_extras else Meaning.FAILS


def _first_word(file_name: str) -> str:
    """Equal for _C and _C_avx2.so."""
    return re.split(r"[_.-]", file_name.lstrip("_"))[0]
