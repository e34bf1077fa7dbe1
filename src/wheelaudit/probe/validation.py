"""Import validation of an installed package: the runs of the probe, in order."""

import os
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from wheelaudit.accelerators.devices import amd_devices
from wheelaudit.environments.distributions import collisions, installed_distributions
from wheelaudit.environments.site import Site
from wheelaudit.linking.installed import real_library
from wheelaudit.model.findings import Evidence, Level
from wheelaudit.model.run import Device, ImportRun, Stub, Timing
from wheelaudit.probe import stubs as stand_ins
from wheelaudit.probe.components import components, version_calls
from wheelaudit.probe.diagnosis import Diagnostician
from wheelaudit.probe.outcome import interpret
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript, probe
from wheelaudit.support import progress


def validate(plan: Plan) -> ImportRun:
    plan.site.stand_ins.mkdir()
    # An interpreter may find its libpython only through LD_LIBRARY_PATH.
    for name in plan.resolver.needs(os.path.realpath(plan.site.python)):
        stand_ins.link_if_off_path(name, plan)
    with progress.step(f"importing {plan.package.name}"):
        if plan.backends:
            stand_ins.link_real(plan)
        devices = tuple(_devices(plan))
        stubs, transcript = _import(plan, may_stub=bool(plan.backends) and not devices)
        result = replace(interpret(plan, transcript, stubs), devices=devices)
    if result.level is not Level.STATIC:
        result = _with_scripts(result, plan, transcript)
    return _with_environment(result, plan, transcript)


def _probe(plan: Plan, job: dict[str, Any]) -> Transcript:
    return probe(plan.site, job, plan.options.timeout)


def _devices(plan: Plan) -> Iterator[Device]:
    if "rocm" in plan.backends:
        yield from (device for device, _ in amd_devices())
    if "cuda" in plan.backends and real_library("libcuda.so.1"):
        yield from (Device(*pair) for pair in _probe(plan, {"job": "devices"}).data("devices").get("devices", ()))


def _import(plan: Plan, *, may_stub: bool) -> tuple[tuple[Stub, ...], Transcript]:
    job = {**plan.for_probe(), "version_calls": version_calls(plan)}
    stubs = stand_ins.write_stubs(plan, plan.shipped) if may_stub else ()
    transcript = _probe(plan, job)
    complaints = " ".join(error["message"] for step in transcript.all("import") for error in step.errors)
    unopened = re.findall(r"([\w.+-]+): cannot open shared", complaints)
    if may_stub and any(stand_ins.may_stub(name, plan) for name in unopened):  # a requirement needs the driver too
        stubs = stand_ins.write_stubs(plan, (path for paths in plan.site.libraries.values() for path in paths))
        transcript = _probe(plan, job)
    return stubs, transcript


def _with_scripts(result: ImportRun, plan: Plan, transcript: Transcript) -> ImportRun:
    scripts = {str(path.absolute()): str(path) for path in plan.options.smoke}
    if result.devices and plan.checks.gpu_script:
        operation = plan.site.scratch / "operation.py"
        operation.write_text("".join(f"import {name}\n" for name in result.modules) + plan.checks.gpu_script)
        scripts[str(operation)] = "the profile's GPU operation"
    failures, timings, used_gpu = [], [], False
    for script, title in scripts.items():
        started = time.monotonic()
        with progress.step(f"running {title}"):
            record = _probe(plan, {"job": "script", "script": script})
        timings.append(Timing(title, time.monotonic() - started))
        used_gpu |= record.data("script").get("used_gpu", False)
        if failed := next((step for step in record.steps if step.failed), None):
            failure = Diagnostician(plan, transcript.mapped).explain(title, failed, ())
            failures += [Evidence(title, failure.message), *failure.evidence]
    result = replace(result, smoke_failures=tuple(failures), timings=tuple(timings))
    if not result.devices:
        return result
    if used_gpu and not failures:
        return replace(result, level=Level.GPU, level_reason=None)
    return replace(result, level_reason="no work ran on the GPU; pass a --smoke script that uses it")


def _with_environment(result: ImportRun, plan: Plan, transcript: Transcript) -> ImportRun:
    distributions, own_name = installed_distributions(plan.site), canonicalize_name(plan.package.name)
    environment = replace(
        result.environment,
        enter=_enter_command(plan.site) if plan.options.keep_env and plan.site.disposable else None,
        package_size=next((each.size for each in distributions if each.name == own_name), 0) or None,
        total_size=sum(each.size for each in distributions) or None,
        packages=tuple((each.name, each.version) for each in distributions),
    )
    timings = (*plan.site.timings, *_probe_timings(transcript), *result.timings)
    return replace(
        result,
        environment=environment,
        collisions=collisions(distributions, own_name),
        torch_variant=plan.torch[1] if plan.torch else None,
        components=tuple(components(plan, transcript, distributions)),
        timings=tuple(Timing(timing.step, round(timing.seconds, 2)) for timing in timings),
    )


def _probe_timings(transcript: Transcript) -> Iterator[Timing]:
    seconds: dict[str, float] = defaultdict(float)
    for step in transcript.steps:
        titles = {"import": f"import {step.subject}", "load": "load the other libraries"}
        seconds[titles.get(step.name, "inspect the process")] += step.data.get("seconds", 0)
    return (Timing(*pair) for pair in seconds.items())


def _enter_command(site: Site) -> str:
    libraries = f"LD_LIBRARY_PATH={shlex.quote(str(site.stand_ins))} " if any(site.stand_ins.iterdir()) else ""
    return f"{libraries}{shlex.quote(str(site.python))}"
