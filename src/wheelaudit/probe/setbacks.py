"""The steps of a transcript that failed, each traced to its root."""

import os
from collections.abc import Iterator

from wheelaudit.probe.diagnosis import Diagnoser
from wheelaudit.probe.facts import Attempt, Diagnosis, Reason, Setback
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step, Transcript

_PART_STEPS = {
    "side import": Attempt.SIDE_MODULE,
    "offered import": Attempt.OFFERED_MODULE,
    "entry point": Attempt.SCRIPT,
}
_BAD_TARGETS = {"absent": Reason.TARGET_ABSENT, "not callable": Reason.TARGET_NOT_CALLABLE}


def failed_import(plan: Plan, transcript: Transcript) -> Setback | None:
    """Why the main modules did not import, or why the process did not outlive them."""
    for step in transcript.steps:
        if step.fatal or (step.name == "import" and step.errors):
            suspects = [path for path in transcript.requested_files if path not in transcript.mapped]
            diagnosis = Diagnoser(plan, transcript.mapped).explain(step, suspects, whole_package=True)
            if step.name == "exit":
                return Setback(Attempt.EXIT, plan.package.name, diagnosis)
            return Setback(Attempt.IMPORT, step.subject if step.name == "import" else plan.package.name, diagnosis)
    for step in transcript.all("import"):
        if impostor := _not_the_packages(plan, step):
            return Setback(Attempt.IMPORT, step.subject, impostor)
    return None


def _not_the_packages(plan: Plan, step: Step) -> Diagnosis | None:
    """An import can succeed without any of the package's code."""
    origin, member = step.data.get("origin"), plan.source.modules.all.get(step.subject)
    if member and origin and os.path.dirname(origin) != os.path.dirname(plan.locate(member)):
        return Diagnosis(Reason.SHADOWED, plan.site.shown(origin), place=member)
    if origin is None and not plan.source.modules.owns(step.subject):
        return Diagnosis(Reason.EMPTY_FOLDER, step.subject)
    return None


def failed_parts(plan: Plan, transcript: Transcript) -> Iterator[Setback]:
    """Side modules, the modules that `__all__` offers, and scripts."""
    needing_extras = {entry.name for entry in plan.source.entry_points if entry.is_script and entry.extras}
    for name, attempt in _PART_STEPS.items():
        for step in transcript.all(name):
            if step.failed:
                diagnosis = Diagnoser(plan, step.mapped or transcript.mapped).explain(step)
                yield Setback(attempt, step.subject, diagnosis, step.subject in needing_extras)
            elif reason := _BAD_TARGETS.get(step.data.get("target", "")):
                is_conditional = step.subject in plan.source.conditional_scripts
                yield Setback(attempt, step.subject, Diagnosis(reason), is_conditional=is_conditional)
