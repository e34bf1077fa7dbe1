"""Importing the distributions' modules: all in one process, and each that fails again by itself."""

import os
from collections.abc import Iterator, Sequence

from wheelaudit.diagnosis.explain import root_error
from wheelaudit.doctor.environment import ExaminedEnvironment, Problem, title
from wheelaudit.environments.distributions import Distribution
from wheelaudit.knowledge.module_projects import projects_of
from wheelaudit.knowledge.roles import is_product
from wheelaudit.probe.launch import launch
from wheelaudit.probe.transcript import Step
from wheelaudit.support.process import describe_status


def failed_imports(
    environment: ExaminedEnvironment, subjects: Sequence[Distribution], named: Sequence[str], timeout: float
) -> dict[str, Step]:
    """By project. `named` are modules that the user gave."""
    owners = {module: each.name for each in subjects for module in _modules_of(each, named)}

    def failures(modules: list[str]) -> tuple[list[Step], int]:
        job = {"job": "requirements", "requirements": modules, "drivers": [], "library_path": environment.library_path}
        steps = launch(environment.site, job, timeout).all("requirement import")
        return [step for step in steps if step.failed], len(steps)

    pending = list(owners)
    failed: dict[str, Step] = {}
    while pending:
        suspects, tried = failures(pending)
        for suspect in suspects:
            if owners[suspect.subject] not in failed:
                confirmed = [suspect] if suspect.subject == pending[0] else failures([suspect.subject])[0]
                failed.update((owners[step.subject], step) for step in confirmed)
        pending = pending[tried:] if tried else []
    return failed


def import_problem(environment: ExaminedEnvironment, distribution: Distribution, step: Step) -> Problem:
    """For a failure that nothing else explains."""
    message, stops = f"{title(distribution)} does not import", frozenset([distribution.name])
    again = environment.install("--force-reinstall", "--no-deps", f"{distribution.name}=={distribution.version}")
    if step.ending:
        ending = "hangs" if step.ending.status is None else describe_status(step.ending.status)
        return Problem(message, stops, (f"import {step.subject} {ending}",), advice="report it to its maintainers")
    error = root_error(step.errors)
    detail = (
        f"import {step.subject}: {error.type}: {environment.site.shortened(error.message).partition(os.linesep)[0]}"
    )
    top = (error.absent_module or "").partition(".")[0]
    if top and top != step.subject.partition(".")[0]:
        return Problem(message, stops, (detail,), (environment.install(projects_of(top)[0], like=distribution),))
    if any(not (distribution.info.parent / path).exists() for path in distribution.files if not path.endswith(".pyc")):
        return Problem(message, stops, (detail, "some of its files are gone"), (again,))
    return Problem(message, stops, (detail,), advice="report it to its maintainers, with the lines below")


def _modules_of(distribution: Distribution, named: Sequence[str]) -> Iterator[str]:
    """Those that hold its native code, or all if it has none there."""
    tops = [name for name in distribution.top_modules() if is_product(f"{name.replace('.', '/')}/__init__.py")]
    native = [path.replace("/", ".") for path in distribution.files if ".so" in path or path.endswith(".pyd")]
    yield from [top for top in tops if any(path.startswith(f"{top}.") for path in native)] or tops
    yield from (name for name in named if any(f"{name}.".startswith(f"{top}.") for top in tops))
