"""Trying an installed package: the runs of the probe, in order."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from packaging.utils import canonicalize_name

from wheelaudit.accelerators.simulated import vendors_to_simulate
from wheelaudit.accelerators.torch import TORCH
from wheelaudit.environments.site import Site
from wheelaudit.linking.machine import real_library
from wheelaudit.model.findings import Evidence
from wheelaudit.model.run import Device, Environment, Sandbox, Stub, Timing
from wheelaudit.probe.collisions import collisions
from wheelaudit.probe.commands import with_test_commands
from wheelaudit.probe.comparison import hidden_failures, import_failures, simulated_imports
from wheelaudit.probe.components import components
from wheelaudit.probe.diagnosis import Diagnoser
from wheelaudit.probe.facts import Attempt, Diagnosis, FailedAttempt, Loaded, SideEffect, Trial
from wheelaudit.probe.failures import failed_scripts, failed_start_up
from wheelaudit.probe.host_libraries import host_libraries
from wheelaudit.probe.importing import Import, Importer
from wheelaudit.probe.launch import launch
from wheelaudit.probe.loads import Loads
from wheelaudit.probe.modules import ModuleSweep
from wheelaudit.probe.names import name_results
from wheelaudit.probe.operators import operators
from wheelaudit.probe.order import requirements_imported_late
from wheelaudit.probe.plan import Plan, driver_entries
from wheelaudit.probe.sandbox import everything_except, restrictions
from wheelaudit.probe.side_effects import changed_modes, initialised_drivers, initialising_calls
from wheelaudit.probe.simulation import can_simulate, choose_gpus
from wheelaudit.probe.stubs import StandIns
from wheelaudit.probe.transcript import Transcript
from wheelaudit.support import progress

_Launch = Callable[[dict[str, Any]], Transcript]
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
        importer = Importer(plan, stand_ins, use_stubs=not devices)
        imports = importer.import_on(choose_gpus(plan, has_a_device=bool(devices)) if can_simulate() else [])
        plain = imports[0]
        fullest = next((each for each in imports if each.tried_the_rest and not each.failure), plain)
        trial = Trial(
            _environment(plan),
            tuple(plan.main_modules),
            imported=fullest.failure is None,
            torch=plan.torch,
            failures=tuple(import_failures(imports)),
            stubs=tuple(stand_ins.stubs),
            devices=devices,
            simulated=tuple(simulated_imports(plan, imports)),
            demands_a_gpu=plain.failure is not None and fullest.failure is None,
            collisions=tuple(collisions(plan, fullest.transcript)),
            components=tuple(components(plan, plain.transcript)),
            sandbox=_sandbox(plan, imports, importer.granted),
            timings=(*plan.site.timings, *_timings(fullest.transcript)),
        )
        if not trial.imported:
            return trial
        trial = _with_parts(trial, plan, fullest, imports, stand_ins)
        trial = replace(trial, side_effects=tuple(_side_effects(plan, fullest, imports)))
        launch_again = partial(importer.launch_on, fullest.gpu if plain.failure else None)
        trial = _with_loads_alone(trial, plan, launch_again)
        trial = _with_other_order(trial, plan, fullest.transcript, launch_again)
    if plain.failure:
        return trial
    trial = _with_scripts(trial, plan, plain.transcript)
    return with_test_commands(trial, plan)


def _sandbox(plan: Plan, imports: list[Import], granted: list[str]) -> Sandbox:
    steps = (step for each in imports for step in each.transcript.steps)
    blocked = {plan.site.shown(note["path"]): step.subject for step in steps for note in step.notes_of("blocked")}
    return Sandbox(restrictions(), tuple(Evidence(*write) for write in sorted(blocked.items())), tuple(granted))


def _devices(plan: Plan) -> Iterator[Device]:
    for vendor in plan.vendors or vendors_to_simulate(plan.summary, plan.torch.variant if plan.torch else None):
        yield from (listed.device for listed in vendor.listed_devices())
        for file in vendor.driver_files[:1]:
            if real_library(file):
                answer = launch(plan.site, {"job": "devices", "driver_file": file}, plan.options.timeout)
                yield from (Device(name, arch) for name, arch in answer.data("devices").get("devices", ()))


def _with_parts(trial: Trial, plan: Plan, fullest: Import, imports: list[Import], stand_ins: StandIns) -> Trial:
    transcript, working = fullest.transcript, [each.transcript for each in imports if not each.failure]
    sweep = ModuleSweep(plan, transcript, fullest.gpu)
    libraries = list(Loads(plan, transcript, working).outcomes())
    sound = {plan.builds.family_of(each.path) for each in libraries if each.loaded is not Loaded.FAILED}
    with_no_gpu = set(map(plan.shown, imports[0].transcript.mapped))
    for index, each in enumerate(libraries):
        has_working_build = plan.builds.family_of(each.path) in sound
        libraries[index] = replace(
            each, has_working_build=has_working_build, only_on_a_gpu=each.path not in with_no_gpu
        )
    failures = (failed_start_up(plan, transcript), hidden_failures(plan, imports), failed_scripts(plan, transcript))
    scripts = transcript.all("entry point")
    mapped = [
        path for path in working[0].mapped if plan.site.holds(path) or not path.startswith(str(plan.site.scratch))
    ]
    return replace(
        trial,
        failures=tuple(chain(trial.failures, *failures, sweep.failures())),
        all_modules=sweep.results(),
        names=name_results(plan, transcript, sweep),
        loaded_scripts=frozenset(
            step.subject for step in scripts if not step.failed and step.data["target"] != "absent"
        ),
        libraries=tuple(libraries),
        sees_libraries=bool(transcript.mapped),
        stubs=_relied_on(plan, stand_ins, transcript.ever_mapped),
        import_used_stubs=bool(_relied_on(plan, stand_ins, set(working[0].mapped))),
        host_libraries=tuple(host_libraries(plan, transcript)),
        mapped=tuple(map(plan.site.shown, mapped)),
        operators=operators(plan, transcript),
        versions=tuple(transcript.data("state").get("versions", {}).items()),
        called_backends=frozenset(each.gpu.vendor.backend for each in imports if each.gpu and _calls_it(plan, each)),
    )


def _calls_it(plan: Plan, run: Import) -> bool:
    """Itself, as against through a framework, which would make the first call."""
    first_calls = [note for step in run.transcript.steps for note in step.notes_of("call")[:1]]
    return any(plan.member_at(note["caller"]) for note in first_calls)


def _side_effects(plan: Plan, fullest: Import, imports: list[Import]) -> Iterator[SideEffect]:
    transcript = fullest.transcript
    yield from changed_modes(plan, transcript)
    on_gpus = {each.gpu.vendor: each.transcript for each in imports if each.gpu and not each.failure}
    for vendor, its_transcript in on_gpus.items():
        yield from initialising_calls(plan, vendor, its_transcript)
    effects = [] if on_gpus else list(initialised_drivers(plan, transcript))
    tops = {name for each in plan.distributions for name in each.top_modules() if not plan.source.modules.owns(name)}
    if effects and (others := [name for name in transcript.data("state")["top_modules"] if name in tops]):
        job = {"job": "requirements", "requirements": others, "drivers": driver_entries()}
        theirs = {each.backend for each in initialised_drivers(plan, launch(plan.site, job, plan.options.timeout))}
        effects = [each for each in effects if each.backend not in theirs]
    yield from effects


def _relied_on(plan: Plan, stand_ins: StandIns, mapped: Collection[str]) -> tuple[Stub, ...]:
    """Merely opening the driver to look for a GPU does not rely on its stub, unless that failed without one."""
    if not stand_ins.stubs:
        return ()
    linked = {name for path in mapped for name in plan.files.needs(path)}
    relied_on = []
    names = set(map(os.path.basename, mapped))
    for stub in stand_ins.stubs:
        is_linked = stub.name in linked and stub.name in names
        if is_linked or stub.name in stand_ins.opened_by_name:
            relied_on.append(stub)
    return tuple(relied_on)


def _with_loads_alone(trial: Trial, plan: Plan, launch_again: _Launch) -> Trial:
    """What fails beside the package's other libraries and loads without them clashes, as a second build does."""
    failed = {each.path: each.diagnosis for each in trial.libraries if not each.swallowed}
    failed |= {each.diagnosis.library: each.diagnosis for each in trial.failures if each.diagnosis.library}
    suspects = [path for path, diagnosis in failed.items() if diagnosis and not diagnosis.is_of_linking]
    if not suspects:
        return trial
    libraries = [plan.library_entry(plan.locate(path)) for path in suspects]
    job = {"job": "alone", "requirements": [TORCH] if plan.links_torch else [], "libraries": libraries}
    tries = launch_again(job).all("load alone")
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


def _with_other_order(trial: Trial, plan: Plan, first: Transcript, launch_again: _Launch) -> Trial:
    late = requirements_imported_late(plan, first)
    if not late:
        return trial
    started = time.monotonic()
    job = {"job": "order", "requirements": late, "modules": plan.main_modules}
    transcript = launch_again(job)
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
            # The script is the user's own, and may save its results.
            writable = [*plan.own_copy.writable, *everything_except(plan.site.protected)]
            record = launch(plan.site, job, plan.options.timeout, writable)
            plan.own_copy.restore()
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
