"""The project's own test commands, run beside the installed package."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Reason
from wheelaudit.probe.plan import Plan
from wheelaudit.support import progress
from wheelaudit.support.process import run
from wheelaudit.support.text import last_lines

_TIMEOUTS_FOR_A_COMMAND = 10
_OUTPUT_LINES = 15


def failed_commands(plan: Plan) -> Iterator[FailedAttempt]:
    if not plan.options.test_command:
        return
    folder, project = _project_without_the_package(plan), shlex.quote(os.getcwd())
    for command in plan.options.test_command:
        line = command.replace("{project}", project).replace("{package}", project)
        shell = ["cmd", "/c", line] if sys.platform == "win32" else ["/bin/sh", "-c", line]
        with progress.step(f"running {command}"):
            outcome = run(
                shell, timeout=plan.options.timeout * _TIMEOUTS_FOR_A_COMMAND, env=_variables(plan), cwd=folder
            )
        if not outcome.ok:
            output = last_lines(plan.site.shortened(outcome.output), _OUTPUT_LINES).splitlines()
            diagnosis = Diagnosis(Reason.COMMAND, error_text=outcome.ending, output=tuple(output))
            yield FailedAttempt(Attempt.SMOKE, command, diagnosis)


def _project_without_the_package(plan: Plan) -> Path:
    """Links to all that is in the current folder, except the sources that would be imported in the package's place."""
    folder = plan.site.scratch / "project"
    folder.mkdir()
    for entry in Path.cwd().iterdir():
        is_ours = entry.name.removesuffix(".py") in plan.main_modules or entry.name.endswith(".egg-info")
        if not is_ours and not any(name.startswith(f"{entry.name}.") for name in plan.main_modules):
            with contextlib.suppress(OSError):  # Windows allows links only to some users
                (folder / entry.name).symlink_to(entry)
    return folder


def _variables(plan: Plan) -> dict[str, str]:
    """With another environment on PATH, its pytest would test another installation."""
    site = plan.site
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    if not site.is_conda:
        variables["VIRTUAL_ENV"] = str(site.prefix)
    return variables | site.variables() | {"PYTHONDONTWRITEBYTECODE": "1"}
