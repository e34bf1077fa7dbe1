"""The imports with no GPU and on the simulated ones, held against each other."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from wheelaudit.model.run import Simulated
from wheelaudit.probe.diagnosis import a_gpu_might_mend, for_want_of_a_device, lacks_a_driver
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Reason
from wheelaudit.probe.importing import Import
from wheelaudit.probe.loads import swallowed_loads
from wheelaudit.probe.plan import Plan

WITH_NO_GPU = ""


def import_failures(imports: Sequence[Import]) -> list[FailedAttempt]:
    """A package may demand a GPU. Where the import with none fails in a way that no GPU would mend, that counts."""
    plain, *simulated = imports
    failures = [(each, _on_a_guess(each, each.failure)) for each in simulated if each.failure]
    if plain.failure:
        diagnosis = plain.failure.diagnosis
        may_want_a_gpu = (
            a_gpu_might_mend(diagnosis) or diagnosis.reason is Reason.NEEDS_DEVICE or lacks_a_driver(diagnosis)
        )
        fails_alike = [failure for _, failure in failures if _cause(failure) == _cause(plain.failure)]
        if not may_want_a_gpu or len(fails_alike) == len(simulated):
            failures.insert(0, (plain, plain.failure))
    return list(_by_cause(failures, len(imports)))


def hidden_failures(plan: Plan, imports: Sequence[Import]) -> Iterator[FailedAttempt]:
    """The loads that failed, and the errors that were logged only on a GPU, in imports that went on."""
    working = [each for each in imports if not each.failure]
    swallowed = [(each, failure) for each in working for failure in swallowed_loads(plan, each.transcript)]
    yield from _by_cause(swallowed, len(working))
    explained = {each.gpu for each, _ in swallowed}
    usual = {failure.diagnosis.place for failure in _logged(plan, imports[0])}
    logged = [(each, failure) for each in working if each.gpu not in explained for failure in _logged(plan, each)]
    yield from _by_cause([pair for pair in logged if pair[1].diagnosis.place not in usual], len(imports))


def simulated_imports(plan: Plan, imports: Sequence[Import]) -> Iterator[Simulated]:
    for each in imports:
        if each.gpu:
            libraries = (plan.shipped[path].path for path in each.transcript.mapped if path in plan.shipped)
            yield Simulated(each.gpu.product, each.gpu.architecture, each.failure is None, tuple(libraries))


def _logged(plan: Plan, run: Import) -> Iterator[FailedAttempt]:
    for step in run.transcript.all("import"):
        for note in step.notes_of("logged"):
            if plan.member_at(note["file"]):
                place = f"{plan.site.shown(note['file'])}:{note['line']}"
                diagnosis = Diagnosis(Reason.LOGGED, error_text=plan.site.shortened(note["text"]), place=place)
                if step.beyond_the_simulation or (run.gpu and run.gpu.is_a_guess and not note["is_an_exception"]):
                    diagnosis = for_want_of_a_device(diagnosis, step.beyond_the_simulation)
                yield FailedAttempt(Attempt.LOGGED, step.subject, diagnosis)


def _on_a_guess(run: Import, failure: FailedAttempt) -> FailedAttempt:
    """The package may turn down a GPU that nothing says it is for."""
    if run.gpu and run.gpu.is_a_guess and failure.diagnosis.is_refusal and a_gpu_might_mend(failure.diagnosis):
        return replace(
            failure, diagnosis=for_want_of_a_device(failure.diagnosis, "was a guess; name one in --simulate")
        )
    return failure


def _by_cause(failures: Iterable[tuple[Import, FailedAttempt]], runs: int) -> Iterator[FailedAttempt]:
    """One for each cause, which names its GPUs unless every one of the runs met it."""
    groups: dict[Hashable, dict[str, FailedAttempt]] = {}
    for run, failure in failures:
        is_in_doubt = failure.diagnosis.reason is Reason.NEEDS_DEVICE
        groups.setdefault((_cause(failure), is_in_doubt), {})[run.gpu.product if run.gpu else WITH_NO_GPU] = failure
    for group in groups.values():
        is_everywhere = len(group) == runs and WITH_NO_GPU in group
        yield replace(next(iter(group.values())), gpus=() if is_everywhere else tuple(group))


def _cause(failure: FailedAttempt) -> Hashable:
    """A message may hold the GPU's own figures."""
    diagnosis = failure.diagnosis
    return (
        failure.subject,
        diagnosis.error_type,
        diagnosis.place,
        diagnosis.status,
        diagnosis.needs,
        diagnosis.symbols,
    )
