"""How grave it is that a module does not import. The modules that one cause stops are judged together."""

import signal
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wheelaudit.config.options import Options
from wheelaudit.model.findings import Severity
from wheelaudit.model.run import BrokenModules, Cause, Excuse, Failure
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Reason, Standing, Trial
from wheelaudit.python.facts import PythonSource
from wheelaudit.rules.attempts import LACKS_A_PROJECT, is_declared_optional
from wheelaudit.rules.wording.failures import attempt_failure
from wheelaudit.rules.wording.fixes import PackageFixes

_ABSENCES = (*LACKS_A_PROJECT, Reason.OWN_MODULE_ABSENT, Reason.OWN_FILE_ABSENT)


def cause_of(diagnosis: Diagnosis) -> Hashable:
    if diagnosis.reason in (*_ABSENCES, Reason.OTHER_MODULE_DIFFERS, Reason.TORCH_DIFFERS):
        return (diagnosis.reason, diagnosis.name)
    return replace(diagnosis, output=(), imports=())


@dataclass(frozen=True)
class ModuleJudge:
    trial: Trial
    source: PythonSource
    fixes: PackageFixes
    options: Options
    imported_in_baseline: frozenset[str]
    # The causes that other findings report.
    reported: set[Hashable]

    def judge(self) -> Iterator[BrokenModules]:
        groups: dict[tuple[Hashable, Excuse | None], list[FailedAttempt]] = defaultdict(list)
        for failed in self.trial.failures_of(Attempt.MODULE, Attempt.EXTENSION):
            groups[cause_of(failed.diagnosis), self._excuse(failed)].append(failed)
        for (cause, excuse), group in groups.items():
            # The finding names a module that users import, if there is one.
            first = min(group, key=lambda failed: (not self._is_offered(failed), failed.subject.count(".")))
            modules = tuple(sorted(name for failed in group for name in failed.stopped))
            absent = first.diagnosis.name if first.diagnosis.reason in _ABSENCES else None
            broken = BrokenModules(modules, self._failure(first), absent=absent, excuse=excuse)
            if cause in self.reported:
                yield replace(broken, excuse=Excuse.REPORTED)
            elif excuse:
                yield broken
            else:
                yield self._graded(broken, first, group)

    def _excuse(self, failed: FailedAttempt) -> Excuse | None:
        diagnosis, cause = failed.diagnosis, self._failure(failed).cause
        if diagnosis.name in self._absent_for_users:
            return None
        if is_declared_optional(failed.subject, self.options):
            return Excuse.OPTIONAL
        if cause is Cause.NEEDS_A_GPU:
            return Excuse.GPU
        if cause is Cause.BLOCKED_BY_THE_SANDBOX:
            return Excuse.SANDBOX
        if cause is Cause.KILLED:
            return Excuse.KILLED
        if cause is Cause.NEEDS_THE_NETWORK:
            return Excuse.NETWORK
        if diagnosis.needs or (diagnosis.library and diagnosis.symbols):
            return Excuse.LIBRARY
        is_of_another_system = diagnosis.name in self.fixes.knowledge.names.modules_of_other_systems
        if failed.standing is Standing.FOR_ANOTHER_SYSTEM or is_of_another_system:
            return Excuse.OTHER_SYSTEM
        if diagnosis.loads_alone and failed.standing is not Standing.OFFERED:
            return Excuse.OTHER_BUILD
        if diagnosis.reason in (*LACKS_A_PROJECT, Reason.OTHER_MODULE_DIFFERS) and self.fixes.extra_project_for(
            diagnosis
        ):
            return Excuse.EXTRA
        return None

    def _graded(self, broken: BrokenModules, first: FailedAttempt, group: Sequence[FailedAttempt]) -> BrokenModules:
        diagnosis, is_offered = first.diagnosis, self._is_offered(first)
        is_native = any(failed.attempt is Attempt.EXTENSION for failed in group)
        error = replace(broken, rule="import-failed" if is_native else "module-broken", severity=Severity.ERROR)
        stops_most = 2 * len(broken.modules) > self.trial.all_modules.shipped
        # A count of modules says little where the product is compiled, and the Python beside it is tools.
        spares_the_core = bool(self.source.modules.extensions) and not is_native and not is_offered
        if stops_most and not (spares_the_core and diagnosis.reason in LACKS_A_PROJECT):
            return error
        if not self.imported_in_baseline.isdisjoint(broken.modules):
            return replace(error, imported_in_baseline=True)
        if diagnosis.reason in LACKS_A_PROJECT and (is_offered or stops_most):
            return replace(broken, rule="dependency-undeclared", severity=Severity.WARNING)
        if diagnosis.reason in LACKS_A_PROJECT:
            return replace(broken, excuse=Excuse.PROJECT)
        if (is_offered and not diagnosis.on_purpose) or diagnosis.name in self._absent_for_users:
            return error
        return replace(broken, rule="module-broken", severity=Severity.WARNING)

    def _is_offered(self, failed: FailedAttempt) -> bool:
        """A public module may decline to be imported by itself.

        An extension module counts, unless it is for another processor, or works only in the package's own order.
        """
        diagnosis = failed.diagnosis
        if failed.standing is Standing.PUBLIC and failed.attempt is Attempt.MODULE:
            return diagnosis.reason is not Reason.EXCEPTION or not diagnosis.is_refusal
        is_for_some = diagnosis.status == -signal.SIGILL or diagnosis.reason is Reason.CIRCULAR_IMPORT
        return failed.standing is Standing.OFFERED or (failed.attempt is Attempt.EXTENSION and not is_for_some)

    @cached_property
    def _absent_for_users(self) -> set[str]:
        """The absent modules that the source shows users to meet, as in a function that no import calls."""
        breaking = (missing for missing in self.source.missing_imports if missing.breaks_users)
        return {missing.module for missing in breaking if not is_declared_optional(missing.importer, self.options)}

    def _failure(self, failed: FailedAttempt) -> Failure:
        return attempt_failure(failed, self.fixes, self.options.timeout)
