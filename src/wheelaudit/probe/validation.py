"""Trying an installed package: the runs of the probe, in order."""

import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain

from packaging.utils import canonicalize_name

from wheelaudit.accelerators.torch import TORCH
from wheelaudit.environments.site import Site
from wheelaudit.linking.machine import real_library
from wheelaudit.model.run import Device, Environment, Stub, Timing
from wheelaudit.probe.collisions import collisions
from wheelaudit.probe.components import components
from wheelaudit.probe.diagnosis import Diagnoser, a_gpu_might_mend
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Loaded, Reason, Trial
from wheelaudit.probe.failures import failed_import, failed_scripts, failed_start_up
from wheelaudit.probe.host_libraries import host_libraries
from wheelaudit.probe.importing import import_package
from wheelaudit.probe.launch import launch
from wheelaudit.probe.loads import Loads
from wheelaudit.probe.modules import ModuleSweep
from wheelaudit.probe.names import name_results
from wheelaudit.probe.operators import operators
from wheelaudit.probe.order import requirements_imported_late
from wheelaudit.probe.plan import Plan, driver_entries
from wheelaudit.probe.side_effects import side_effects
from wheelaudit.probe.stubs import StandIns
from wheelaudit.probe.transcript import Transcript
from wheelaudit.support import progress

_TIMING_TITLES = {
    **dict.fromkeys(("load", "second load"), "load the other libraries"),
    **dict.fromkeys(("module", "import again", "entry point"), "import the other modules and scripts"),
    "names": "look up the names that it uses",
}


def try_package(plan: Plan) -> Trial:
    stand_ins = StandIns(plan)
    with progress.step(f"importing {plan.package.name}"):
        stand_ins.link_real_libraries()
        devices = tuple(_devices(plan))
        transcript, stopped_by_stub = import_package(plan, stand_ins, use_stubs=not devices)
        failure = failed_import(plan, transcript)
        trial = Trial(
            _environment(plan),
            tuple(plan.main_modules),
            imported=failure is None,
            torch=plan.torch,
            devices=devices,
            collisions=tuple(collisions(plan, transcript)),
            components=tuple(components(plan, transcript)),
            timings=(*plan.site.timings, *_timings(transcript)),
        )
        if failure:
            if stopped_by_stub and a_gpu_might_mend(failure.diagnosis):
                failure = replace(failure, diagnosis=replace(failure.diagnosis, reason=Reason.NEEDS_DEVICE))
            trial = replace(trial, failures=(failure,), stubs=tuple(stand_ins.stubs))
        else:
            trial = _with_parts(trial, plan, transcript, stand_ins)
            trial = _with_loads_alone(trial, plan)
            trial = _with_other_order(trial, plan, transcript)
    return _with_scripts(trial, plan, transcript) if trial.imported else trial


def _devices(plan: Plan) -> Iterator[Device]:
    for vendor in plan.vendors:
        yield from (listed.device for listed in vendor.listed_devices())
        for file in vendor.driver_files[:1]:
            if real_library(file):
                answer = launch(plan.site, {"job": "devices", "driver_file": file}, plan.options.timeout)
                yield from (Device(name, arch) for name, arch in answer.data("devices").get("devices", ()))


def _with_parts(trial: Trial, plan: Plan, transcript: Transcript, stand_ins: StandIns) -> Trial:
    loads, sweep = Loads(plan, transcript), ModuleSweep(plan, transcript)
    libraries = list(loads.outcomes())
    working = {plan.builds.family_of(each.path) for each in libraries if each.loaded is not Loaded.FAILED}
    failures = (
        failed_start_up(plan, transcript),
        loads.swallowed(),
        failed_scripts(plan, transcript),
        sweep.failures(),
    )
    mapped = [path for path in transcript.mapped if not path.startswith(str(plan.site.stand_ins))]
    return replace(
        trial,
        failures=tuple(chain(*failures)),
        all_modules=sweep.results(),
        names=name_results(plan, transcript, sweep),
        libraries=tuple(
            replace(each, has_working_build=plan.builds.family_of(each.path) in working) for each in libraries
        ),
        sees_libraries=bool(transcript.mapped),
        stubs=_relied_on(plan, stand_ins, transcript.ever_mapped),
        import_used_stubs=bool(_relied_on(plan, stand_ins, set(transcript.mapped))),
        host_libraries=tuple(host_libraries(plan, transcript)),
        mapped=tuple(map(plan.site.shown, mapped)),
        operators=operators(plan, transcript),
        side_effects=tuple(side_effects(plan, transcript)),
        versions=tuple(transcript.data("state").get("versions", {}).items()),
    )


def _relied_on(plan: Plan, stand_ins: StandIns, mapped: Collection[str]) -> tuple[Stub, ...]:
    """Merely opening the driver to look for a GPU does not rely on its stub, unless that failed without one."""
    if not stand_ins.stubs:
        return ()
    linked = {name for path in mapped for name in plan.files.needs(path)}
    relied_on = []
    for stub in stand_ins.stubs:
        is_linked = stub.name in linked and str(plan.site.stand_ins / stub.name) in mapped
        if is_linked or stub.name in stand_ins.opened_by_name:
            relied_on.append(stub)
    return tuple(relied_on)


def _with_loads_alone(trial: Trial, plan: Plan) -> Trial:
    """What fails beside the package's other libraries and loads without them clashes, as a second build does."""
    failed = {each.path: each.diagnosis for each in trial.libraries if not each.swallowed}
    failed |= {each.diagnosis.library: each.diagnosis for each in trial.failures if each.diagnosis.library}
    suspects = [path for path, diagnosis in failed.items() if diagnosis and not diagnosis.is_of_linking]
    if not suspects:
        return trial
    libraries = [plan.library_entry(plan.locate(path)) for path in suspects]
    job = {"job": "alone", "requirements": [TORCH] if plan.links_torch else [], "libraries": libraries}
    tries = launch(plan.site, job, plan.options.timeout).all("load alone")
    sound = {plan.shown(step.subject) for step in tries if not step.failed}

    def marked(diagnosis: Diagnosis, library: str | None) -> Diagnosis:
        return replace(diagnosis, loads_alone=library in sound)

    return replace(
        trial,
        failures=tuple(
            replace(each, diagnosis=marked(each.diagnosis, each.diagnosis.library)) for each in trial.failures
        ),
        libraries=tuple(
            replace(each, diagnosis=each.diagnosis and marked(each.diagnosis, each.path)) for each in trial.libraries
        ),
    )


def _with_other_order(trial: Trial, plan: Plan, first: Transcript) -> Trial:
    late = requirements_imported_late(plan, first)
    if not late:
        return trial
    started = time.monotonic()
    job = {"job": "order", "requirements": late, "modules": plan.main_modules}
    transcript = launch(plan.site, job, plan.options.timeout)
    trial = _with_timing(trial, "import it after its requirements", started)
    for step in transcript.steps:
        # A requirement that cannot be imported by itself is no fault of the package's.
        if step.failed and step.name != "requirement import":
            failure = FailedAttempt(
                Attempt.IMPORT_AFTER_REQUIREMENTS, ", ".join(late), Diagnoser(plan, ()).explain(step)
            )
            return replace(trial, failures=(*trial.failures, failure))
    return trial


def _with_scripts(trial: Trial, plan: Plan, transcript: Transcript) -> Trial:
    titles = {str(path.absolute()): str(path) for path in plan.options.smoke}
    if trial.devices and plan.checks.gpu_script:
        operation = plan.site.scratch / "operation.py"
        operation.write_text("".join(f"import {name}\n" for name in trial.modules) + plan.checks.gpu_script)
        titles[str(operation)] = "the profile's GPU operation"
    for script, title in titles.items():
        started = time.monotonic()
        with progress.step(f"running {title}"):
            job = {"job": "script", "script": script, "drivers": driver_entries()}
            record = launch(plan.site, job, plan.options.timeout)
        trial = _with_timing(trial, title, started)
        failed = [step for step in record.steps if step.fatal or (step.failed and step.name == "script")]
        if failed:
            failure = FailedAttempt(Attempt.SMOKE, title, Diagnoser(plan, transcript.mapped).explain(failed[0]))
            trial = replace(trial, failures=(*trial.failures, failure))
        elif record.data("context").get("active"):
            trial = replace(trial, used_gpu=True)
    return trial


def _environment(plan: Plan) -> Environment:
    sizes = {distribution.name: distribution.size for distribution in plan.distributions}
    can_be_entered = plan.options.keep_env and plan.site.disposable
    return replace(
        plan.site.environment,
        enter=_enter_command(plan.site) if can_be_entered else None,
        package_size=sizes.get(canonicalize_name(plan.package.name)) or None,
        total_size=sum(sizes.values()) or None,
        packages=tuple((distribution.name, distribution.version) for distribution in plan.distributions),
    )


def _enter_command(site: Site) -> str:
    python = shlex.quote(str(site.python))
    if any(site.stand_ins.iterdir()):
        return f"LD_LIBRARY_PATH={shlex.quote(str(site.stand_ins))} {python}"
    return python


def _timings(transcript: Transcript) -> Iterator[Timing]:
    seconds: dict[str, float] = defaultdict(float)
    for step in transcript.steps:
        title = _TIMING_TITLES.get(step.name, "inspect the process")
        seconds[f"import {step.subject}" if step.name == "import" else title] += step.data.get("seconds", 0)
    return (Timing(title, total) for title, total in seconds.items())


def _with_timing(trial: Trial, title: str, started: float) -> Trial:
    return replace(trial, timings=(*trial.timings, Timing(title, time.monotonic() - started)))
