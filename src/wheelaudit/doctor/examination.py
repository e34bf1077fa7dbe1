"""The checks of `doctor`, root causes first, and its report."""

import platform
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelaudit import __version__
from wheelaudit.doctor.environment import ExaminedEnvironment, Problem
from wheelaudit.doctor.imports import failed_imports, import_problem
from wheelaudit.doctor.links import LinkCheck
from wheelaudit.doctor.machine import Machine, gpu_problems
from wheelaudit.doctor.records import overwritten, unmet_requirements
from wheelaudit.environments.distributions import Distribution
from wheelaudit.environments.existing_site import site_of
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.probe.sandbox import blocked_write_behind, restrictions
from wheelaudit.support import progress
from wheelaudit.support.errors import UsageError
from wheelaudit.support.text import count, printable, suggestion


class Examination(NamedTuple):
    checked: int
    problems: tuple[Problem, ...]
    machine_lines: tuple[str, ...]

    @property
    def text(self) -> str:
        blocks = [list(_lines_of(number, problem)) for number, problem in enumerate(self.problems, 1)]
        blocks.append(["For a report:", *(f"  {line}" for line in self.machine_lines)])
        found = count(len(self.problems), "problem") if self.problems else "No problem"
        blocks.append([f"{found} found in {count(self.checked, 'package')}"])
        return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks) + "\n"


def examine(
    python: Interpreter, names: Sequence[str], machine: Machine, knowledge: Knowledge, timeout: float
) -> Examination:
    with tempfile.TemporaryDirectory(prefix="wheelaudit-") as scratch:
        own_folders = (folder for folder in python.search_path if folder.is_relative_to(python.prefix))
        root = next(own_folders, python.prefix / "lib")
        site = site_of(python.prefix, root, python, Path(scratch).resolve(), "existing")
        site.stand_ins.mkdir()
        environment = ExaminedEnvironment(replace(site, disposable=False), knowledge)
        subjects = _subjects(environment, names)
        problems, unchecked = _problems(environment, subjects, names, machine, timeout)
        return Examination(len(subjects), tuple(problems), (*_machine_lines(environment, machine), *unchecked))


def _subjects(environment: ExaminedEnvironment, names: Sequence[str]) -> list[Distribution]:
    """A requirement comes before what requires it."""
    installed = environment.distributions
    named = [project for name in names for project in _projects_behind(name, environment)]
    reached = environment.with_requirements(named or installed)
    subjects = [each for each in reached if each.name in named or environment.libraries_of(each)]
    return sorted(subjects, key=lambda each: (each.name != "torch", len(environment.with_requirements([each.name]))))


def _projects_behind(name: str, environment: ExaminedEnvironment) -> list[str]:
    installed = environment.distributions
    found = [
        each.name for each in installed.values() if any(f"{name}.".startswith(f"{top}.") for top in each.top_modules())
    ]
    found += {canonicalize_name(name)} & installed.keys()
    if not found:
        hint = suggestion(name, installed) or "; choose another with --python"
        raise UsageError(f"no project or module {name} is installed for {environment.site.python}{hint}")
    return found


def _problems(
    environment: ExaminedEnvironment,
    subjects: list[Distribution],
    names: Sequence[str],
    machine: Machine,
    timeout: float,
) -> tuple[list[Problem], list[str]]:
    """Return the problems, and a line for each import that the sandbox kept from finishing."""

    def is_sound(distribution: Distribution, left_out: set[str]) -> bool:
        return not any(LinkCheck(environment, distribution, left_out).problems(import_failed=True))

    problems = [*overwritten(environment, subjects, is_sound)]
    problems += unmet_requirements(environment, subjects)
    stopped = {project for problem in problems for project in problem.projects}
    others = [each for each in subjects if each.name not in stopped]
    with progress.step(f"importing {count(len(others), 'package')}"):
        failures = failed_imports(environment, others, names, timeout)
    unchecked = []
    for name, step in list(failures.items()):
        if path := blocked_write_behind(step):
            unchecked.append(f"Not checked: import {step.subject}, because the sandbox blocked its write to {path}")
            del failures[name]
    for distribution in others:
        failure = failures.get(distribution.name)
        found = list(LinkCheck(environment, distribution).problems(import_failed=failure is not None))[:1]
        required = {each.name for each in environment.with_requirements([distribution.name])}
        if failure and not found and stopped.isdisjoint(required):
            found = [import_problem(environment, distribution, failure)]
        if found:
            stopped.add(distribution.name)
        problems += found or gpu_problems(environment, distribution, machine)
    return problems, unchecked


def _lines_of(number: int, problem: Problem) -> Iterator[str]:
    yield f"{number}. {problem.message}"
    yield from (f"   {detail[:200]}" for detail in problem.details)
    if problem.commands:
        yield "   To mend it:"
    yield from (f"     {command}" for command in problem.commands)
    if problem.advice:
        yield f"   {problem.advice}"


def _machine_lines(environment: ExaminedEnvironment, machine: Machine) -> Iterator[str]:
    yield f"{platform.platform()}, Python {environment.site.environment.python}, wheelaudit {__version__}"
    gpus = ", ".join(f"{device.name} ({device.arch})" for device in machine.devices)
    yield f"GPU: {gpus or 'none, so device code was not checked'}; NVIDIA driver: {machine.nvidia_driver or 'none'}"
    if "writes" not in restrictions():
        yield "The imports ran with no sandbox: this system has no Landlock"
    if environment.torch:
        yield f"torch {environment.torch.version}, for {environment.torch.variant}"
    if environment.library_path:
        yield f"LD_LIBRARY_PATH={':'.join(environment.library_path)}"
