"""The import itself, tried again as long as a stub for one more driver library gets it further."""

import os
from collections import defaultdict
from typing import NamedTuple

from wheelaudit.accelerators.vendors import VENDORS
from wheelaudit.probe.components import version_calls
from wheelaudit.probe.diagnosis import UNOPENED
from wheelaudit.probe.launch import launch
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.side_effects import is_runtime_starting
from wheelaudit.probe.stubs import StandIns
from wheelaudit.probe.transcript import Transcript

_MOST_RETRIES = 3
_LOADING_STEPS = ("import", "second load")


class Imported(NamedTuple):
    transcript: Transcript
    # It still fails, but in another way than without a stub that it opens by name: it called that stub.
    stopped_by_stub: bool = False


def import_package(plan: Plan, stand_ins: StandIns, *, use_stubs: bool) -> Imported:
    job = {**plan.validation_job(), "version_calls": version_calls(plan)}
    if use_stubs and plan.vendors:
        stand_ins.stub_what_is_linked(plan.shipped)
    result = Imported(launch(plan.site, job, plan.options.timeout))
    for _ in range(_MOST_RETRIES if use_stubs else 0):
        before = _complaints(result.transcript)
        had = {stub.name for stub in stand_ins.stubs}
        if before:
            _add_stubs(plan, stand_ins, result.transcript, had)
        added = {stub.name for stub in stand_ins.stubs} - had
        if not added:
            break
        transcript = launch(plan.site, job, plan.options.timeout)
        if _complaints(transcript) == before:
            stand_ins.remove(added)
            break
        result = Imported(transcript, stopped_by_stub=bool(stand_ins.opened_by_name))
    return result


def _complaints(transcript: Transcript) -> list[str]:
    complaints = []
    for step in transcript.steps:
        if step.failed and (step.fatal or step.name in _LOADING_STEPS):
            complaints += [f"{step.subject} {step.ending}", *(error.message for error in step.errors)]
    return complaints


def _add_stubs(plan: Plan, stand_ins: StandIns, transcript: Transcript, had: set[str]) -> None:
    openers = _openers(plan, transcript)
    unopened = {match[2] for complaint in _complaints(transcript) for match in UNOPENED.finditer(complaint)}
    if any(stand_ins.may_stub(name) for name in unopened - had - openers.keys()):  # a requirement links the driver
        stand_ins.stub_what_is_linked(path for paths in plan.site.libraries.values() for path in paths)
    for name, files in openers.items():
        if name not in had and stand_ins.may_stub(name):
            stand_ins.stub_what_is_opened(name, files)


def _openers(plan: Plan, transcript: Transcript) -> dict[str, set[str]]:
    """For each library that was opened by name: the files whose code did so."""
    openers = defaultdict(set)
    for load in transcript.loads:
        if load.name in _LOADING_STEPS and load.errors and os.path.isfile(load.data.get("caller") or ""):
            openers[load.subject].add(load.data["caller"])
    for opening in transcript.openings:
        # A runtime needs far more of the driver than a stub has, and reports its absence in an orderly way.
        is_runtime = any(is_runtime_starting(opening, vendor, plan) for vendor in VENDORS)
        if plan.site.holds(opening.opener) and not is_runtime:
            openers[opening.name].add(opening.opener)
    return openers
