"""The steps of a transcript that failed, each traced to its root."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from wheelaudit.probe.diagnosis import Diagnoser
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Reason
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step, Transcript
from wheelaudit.python.targets import is_defined_under_a_guard

# Python goes on after a line of a .pth file fails, and tells only standard error.
_START_UP_FAILURE = re.compile(
    r"Error processing line (\d+) of (.+\.pth):\n(?:.*\n)*?  (\w[\w.]*)(?:: (.*))?\n\nRemainder"
)


def failed_import(plan: Plan, transcript: Transcript) -> FailedAttempt | None:
    """Why the main modules did not import, or why the process did not outlive them."""
    for step in transcript.steps:
        if step.fatal or (step.name == "import" and step.errors):
            suspects = [path for path in transcript.requested_files if path not in transcript.mapped]
            diagnosis = Diagnoser(plan, transcript.mapped).explain(step, suspects, whole_package=True)
            if step.name == "exit":
                return FailedAttempt(Attempt.EXIT, plan.package.name, diagnosis)
            return FailedAttempt(
                Attempt.IMPORT, step.subject if step.name == "import" else plan.package.name, diagnosis
            )
    for step in transcript.all("import"):
        if impostor := _not_the_packages(plan, step):
            return FailedAttempt(Attempt.IMPORT, step.subject, impostor)
    return None


def _not_the_packages(plan: Plan, step: Step) -> Diagnosis | None:
    """An import can succeed without any of the package's code."""
    origin, member = step.data.get("origin"), plan.source.modules.all.get(step.subject)
    if member and origin and os.path.dirname(origin) != os.path.dirname(plan.locate(member)):
        return Diagnosis(Reason.SHADOWED, plan.site.shown(origin), place=member)
    if origin is None and not plan.source.modules.owns(step.subject):
        return Diagnosis(Reason.EMPTY_FOLDER, step.subject)
    return None


def failed_start_up(plan: Plan, transcript: Transcript) -> Iterator[FailedAttempt]:
    for line, path, kind, text in dict.fromkeys(_START_UP_FAILURE.findall(transcript.output)):
        name = os.path.basename(path)
        if name in plan.package.file_names:
            diagnosis = Diagnosis(Reason.EXCEPTION, error_type=kind, error_text=text, place=f"{name}:{line}")
            yield FailedAttempt(Attempt.START_UP, name, diagnosis)


def failed_scripts(plan: Plan, transcript: Transcript) -> Iterator[FailedAttempt]:
    source = plan.source
    scripts = {entry.name: entry for entry in source.entry_points if entry.is_script}
    for step in transcript.all("entry point"):
        if step.failed:
            diagnosis = Diagnoser(plan, transcript.mapped).explain(step)
            if step.data.get("is_a_program") and diagnosis.reason is Reason.SYSTEM_EXIT:
                diagnosis = replace(diagnosis, reason=Reason.RAN_ITS_PROGRAM)
        elif step.data["target"] == "absent":
            is_conditional = is_defined_under_a_guard(scripts[step.subject], source.tree, source.reader)
            diagnosis = Diagnosis(Reason.TARGET_CONDITIONAL if is_conditional else Reason.TARGET_ABSENT)
        elif step.data["target"] == "not callable":
            diagnosis = Diagnosis(Reason.TARGET_NOT_CALLABLE)
        else:
            continue
        yield FailedAttempt(Attempt.SCRIPT, step.subject, diagnosis)
