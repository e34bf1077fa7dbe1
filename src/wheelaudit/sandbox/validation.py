"""Import validation of an installed package, from planning the probe to the facts that rules judge."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from wheelaudit.config.options import Options
from wheelaudit.gpu.knowledge import Knowledge
from wheelaudit.gpu.platforms import native_binaries
from wheelaudit.gpu.profiles import checks_for
from wheelaudit.gpu.variants import signs
from wheelaudit.model.findings import Evidence, Level
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Device, Failure, ImportRun, LibraryLoad, Stub, Timing
from wheelaudit.sandbox import loads
from wheelaudit.sandbox.components import components, version_calls
from wheelaudit.sandbox.devices import amd_devices
from wheelaudit.sandbox.diagnosis import Diagnostician
from wheelaudit.sandbox.distributions import collisions, installed_distributions, torch_build
from wheelaudit.sandbox.modules import find_modules
from wheelaudit.sandbox.resolver import Resolver
from wheelaudit.sandbox.site import BYTECODE_LOG, Site
from wheelaudit.sandbox.stubs import StandIns, link_if_off_path, real_library
from wheelaudit.sandbox.transcript import Transcript, probe
from wheelaudit.support import progress

_DISPATCH_KEYS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "CUDA", "xpu": "XPU"}


class Validation:
    def __init__(
        self, package: Package, summary: PackageReport, site: Site, options: Options, knowledge: Knowledge
    ) -> None:
        self.package, self.summary, self.site, self.options, self.knowledge = (
            package,
            summary,
            site,
            options,
            knowledge,
        )
        variants = summary.variant
        self.backends = frozenset([variants.target.backend] if variants.claimed else variants.found) - {"cpu"}
        self.checks = checks_for(package, variants.target.backend, knowledge)
        self.modules = find_modules(package)
        self.main_modules, self.side_modules = self._choose_modules()
        self.torch = torch_build(site.site_packages)
        self.folder = site.stand_ins
        self.folder.mkdir()
        is_conda = (site.prefix / "conda-meta").exists()
        self.resolver = Resolver([str(self.folder), *[str(site.prefix / "lib")] * is_conda])
        own_suffix = "".join(site.environment.python.split(".")[:2])
        # A wheel may hold a module once for each Python.
        usable = (
            b
            for b in native_binaries(package)
            if b.kind == "library" and not re.search(rf"\.cpython-(?!{own_suffix})", b.name)
        )
        self.shipped = {site.locate(package, b.path): b.path for b in usable if "/stubs/" not in b.path}
        self.gpu_code = {
            binary.path for binary in package.libraries if self.backends & signs(binary, knowledge).keys()
        }

    def run(self) -> ImportRun:
        for name in getattr(self.resolver.open(os.path.realpath(self.site.python)), "needs", ()):
            link_if_off_path(
                name, self.folder
            )  # an interpreter may find its libpython only by LD_LIBRARY_PATH
        with progress.step(f"importing {self.package.name}"):
            devices, stubs, transcript = self._probe_with_stand_ins()
            result = self._judge(transcript, stubs, devices)
        if result.level is not Level.STATIC:
            result = self._run_scripts(result, transcript)
        return self._with_environment(result, transcript)

    def _probe_with_stand_ins(self) -> tuple[tuple[Device, ...], tuple[Stub, ...], Transcript]:
        if not self.backends:
            return (), (), self._probe(self._plan())
        stand_ins = StandIns(
            self.package, self.backends, self.site, self.knowledge, self.resolver, self.folder
        )
        stand_ins.link_real(self.shipped)
        devices = self._devices()
        stubs = () if devices else stand_ins.write(self.shipped)
        transcript = self._probe(self._plan())
        complaints = " ".join(error["message"] for step in transcript.all("import") for error in step.errors)
        if not devices and any(
            map(stand_ins.may_stub, re.findall(r"([\w.+-]+): cannot open shared", complaints))
        ):
            # A requirement needs the driver too.
            stubs = stand_ins.write(path for paths in self.site.libraries.values() for path in paths)
            transcript = self._probe(self._plan())
        return devices, stubs, transcript

    def _devices(self) -> tuple[Device, ...]:
        found = [device for device, _ in amd_devices()] if "rocm" in self.backends else []
        if "cuda" in self.backends and real_library("libcuda.so.1"):
            found += [
                Device(*pair) for pair in self._probe({"job": "devices"}).data("devices").get("devices", ())
            ]
        return tuple(found)

    def _probe(self, plan: dict[str, Any]) -> Transcript:
        return probe(self.site, plan, self.folder, self.options.timeout)

    def _choose_modules(self) -> tuple[list[str], list[str]]:
        """Naming one of the package's own modules replaces those that were found."""
        named = list(self.options.import_)
        if any(map(self.modules.owns, named)):
            return named, []
        native = [self.package.site_path(library.path) or "" for library in self.package.libraries]
        main, beside = self.modules.split(self.package.name, native)
        return [*main, *named], beside

    def _plan(self) -> dict[str, Any]:
        modules, links_torch = self.main_modules, bool(self.torch) and "torch" in self.summary.frameworks
        # A bare extension module has no Python to import torch for it, so its users do.
        first = ["torch"] if links_torch and set(modules[:1]) <= self.modules.extensions.keys() else []
        extension_at = {member: name for name, member in self.modules.extensions.items()}
        key = _DISPATCH_KEYS[self.summary.variant.target.backend]
        required = (*self.options.op, *(self.checks.operators if self.torch else ()))
        return {
            "job": "validate",
            "bytecode_log": str(self.site.scratch / BYTECODE_LOG),
            "modules": [*first, *modules],
            "side_modules": self.side_modules,
            "links_torch": links_torch,
            "operators": [re.sub("@target$", f"@{key}", name) for name in dict.fromkeys(required)],
            "libraries": [
                {"path": path, "module": extension_at.get(member)} for path, member in self.shipped.items()
            ],
            "sources": [
                [name, str(self.site.root / self._placed(member))]
                for name, member in self.modules.sources.items()
            ],
            "version_calls": version_calls(self.site, self.summary, self.backends, self.knowledge),
        }

    def _placed(self, member: str) -> str:
        """A noarch conda package's site-packages is the environment's."""
        if (
            self.package.ecosystem == "conda"
            and member.startswith("site-packages/")
            and self.site.site_packages
        ):
            return str(self.site.site_packages[-1] / member.partition("/")[2])
        return self.package.installed_path(member)

    def _doctor(self, transcript: Transcript) -> Diagnostician:
        mapped = transcript.data("state").get("mapped") or []
        facts = (self.package, self.summary, self.site, self.knowledge, self.resolver, self.modules)
        return Diagnostician(*facts, list(self.shipped), mapped, self.torch)

    def _judge(
        self, transcript: Transcript, stubs: tuple[Stub, ...], devices: tuple[Device, ...]
    ) -> ImportRun:
        doctor = self._doctor(transcript)
        result = ImportRun(self.site.environment, modules=tuple(self.main_modules), devices=devices)
        if failures := tuple(self._failures(transcript, doctor)):
            return replace(result, failures=failures, stubs=stubs, level_reason="the import failed")
        libraries = tuple(loads.library_loads(transcript, self.shipped, doctor))
        proof = [load for load in libraries if load.path in self.gpu_code] or libraries
        nothing_works = bool(proof) and all(load.state == "failed" for load in proof)
        beside = [
            doctor.explain(f"import {step.subject}", step, ())
            for step in transcript.all("side import")
            if step.failed
        ]
        optional = [failure for failure in beside if failure.cause == "missing requirement"]
        failures = (
            *loads.swallowed(libraries, nothing_works),
            *(failure for failure in beside if failure not in optional),
        )
        mapped = {
            *doctor.mapped,
            *(path for step in transcript.all("load") for path in step.data.get("mapped") or ()),
        }
        used = tuple(stub for stub in stubs if self._is_needed(stub, mapped))
        level, reason = self._level(proof, used, doctor, failed=bool(failures))
        operators = transcript.all("operators")
        unchecked = [
            Evidence(name, "torch cannot be imported")
            for name in self.options.op
            if any(s.failed for s in operators)
        ]
        namespaces = transcript.data("state").get("torch", {}).get("namespaces", {})
        own = {name.partition("::")[0] for name in (*self.checks.operators, *self.options.op)} | set(
            result.modules
        )
        return replace(
            result,
            level=level,
            level_reason=reason,
            failures=failures,
            optional_imports=tuple(Evidence(failure.subject, failure.message) for failure in optional),
            libraries=libraries,
            stubs=used,
            host_libraries=tuple(loads.host_libraries(transcript, doctor, self.options.external_libraries)),
            mapped=tuple(
                self.site.shown(path) for path in doctor.mapped if not path.startswith(str(self.folder))
            ),
            operators=sum(namespaces.get(namespace, 0) for namespace in own) or None,
            missing_operators=(
                *unchecked,
                *(Evidence(*pair) for pair in transcript.data("operators").get("missing", ())),
            ),
        )

    def _failures(self, transcript: Transcript, doctor: Diagnostician) -> Iterator[Failure]:
        suspects = [path for path in loads.requested_files(transcript) if path not in doctor.mapped]
        for step in transcript.steps:
            # Steps that run apart report a `status` of their own, and end nothing else.
            if (step.name == "import" and step.errors) or (step.ending and not step.data):
                subject = {"import": f"import {step.subject}", "exit": "exiting after the import"}.get(
                    step.name, "the import"
                )
                yield doctor.explain(subject, step, suspects, whole_package=True)
                return
        for step in transcript.all("import"):
            origin, member = step.data.get("origin"), self.modules.all.get(step.subject)
            expected = member and os.path.realpath(self.site.root / self._placed(member))
            if expected and origin and os.path.dirname(origin) != os.path.dirname(expected):
                message, fix = (
                    f"it came from {self.site.shown(origin)}, not from the package",
                    "rename the module that is shadowed",
                )
                yield Failure(
                    f"import {step.subject}",
                    "broken wheel",
                    message,
                    fix,
                    (Evidence(member or "", "is shadowed"),),
                )
            elif origin is None and not self.modules.owns(step.subject):
                message, fix = "it is a folder with no Python in it", "add the package's files to the build"
                yield Failure(
                    f"import {step.subject}",
                    "broken wheel",
                    message,
                    fix,
                    (Evidence(step.subject, "is an empty namespace package"),),
                )

    def _is_needed(self, stub: Stub, mapped: set[str] | list[str]) -> bool:
        """Merely opening the driver to look for a GPU does not rely on the stub."""
        return str(self.folder / stub.name) in mapped and any(
            stub.name in getattr(self.resolver.open(p), "needs", ()) for p in mapped
        )

    def _level(
        self,
        proof: list[LibraryLoad] | tuple[LibraryLoad, ...],
        stubs: tuple[Stub, ...],
        doctor: Diagnostician,
        *,
        failed: bool,
    ) -> tuple[Level, str]:
        """`proof` holds the libraries that show the package to work for its target."""
        if failed:
            return Level.STATIC, "the import failed"
        if not proof and not self.main_modules:
            return (
                Level.STATIC,
                "it has no module to import and no library to load; pass --require static if that is intended",
            )
        if proof and all(load.state == "failed" for load in proof):
            wanted = next((load.failure.message for load in proof if load.failure), "")
            return (
                Level.STATIC,
                f"none of its libraries for {self.summary.variant.title} loads here ({wanted}); add what is missing with --with",
            )
        by_import = any(load.state == "imported" for load in proof)
        if any(not by_import or self._is_needed(stub, list(doctor.mapped)) for stub in stubs):
            return Level.STUBBED, "there is no GPU here"
        return Level.IMPORTED, "there is no GPU here" if self.backends else "the package is for the CPU"

    def _run_scripts(self, result: ImportRun, transcript: Transcript) -> ImportRun:
        scripts = {str(path.absolute()): str(path) for path in self.options.smoke}
        if result.devices and self.checks.gpu_script:
            operation = self.site.scratch / "operation.py"
            operation.write_text(
                "".join(f"import {name}\n" for name in result.modules) + self.checks.gpu_script
            )
            scripts[str(operation)] = "the profile's GPU operation"
        failures, timings, used_gpu = [], [], False
        for script, title in scripts.items():
            started = time.monotonic()
            with progress.step(f"running {title}"):
                record = self._probe({"job": "script", "script": script})
            timings.append(Timing(title, time.monotonic() - started))
            used_gpu |= record.data("script").get("used_gpu", False)
            if failed := next((step for step in record.steps if step.failed), None):
                failure = self._doctor(transcript).explain(title, failed, ())
                failures += [Evidence(title, failure.message), *failure.evidence]
        result = replace(result, smoke_failures=tuple(failures), timings=tuple(timings))
        if result.devices and used_gpu and not failures:
            return replace(result, level=Level.GPU, level_reason=None)
        return (
            replace(result, level_reason="no work ran on the GPU; pass a --smoke script that uses it")
            if result.devices
            else result
        )

    def _with_environment(self, result: ImportRun, transcript: Transcript) -> ImportRun:
        distributions = installed_distributions(self.site)
        own = next((d.size for d in distributions if d.name == canonicalize_name(self.package.name)), None)
        environment = replace(
            result.environment,
            enter=self._enter() if self.options.keep_env and self.site.disposable else None,
            package_size=own or None,
            total_size=sum(distribution.size for distribution in distributions) or None,
            packages=tuple((distribution.name, distribution.version) for distribution in distributions),
        )
        seconds: dict[str, float] = {}
        for step in transcript.steps:
            name = {"import": f"import {step.subject}", "load": "load the other libraries"}.get(
                step.name, "inspect the process"
            )
            seconds[name] = seconds.get(name, 0) + step.data.get("seconds", 0)
        timings = (*self.site.timings, *(Timing(*pair) for pair in seconds.items()), *result.timings)
        return replace(
            result,
            environment=environment,
            collisions=collisions(distributions, self.package.name),
            torch_variant=self.torch[1] if self.torch else None,
            components=tuple(
                components(transcript, self.site, self.summary, distributions, self.torch, self.knowledge)
            ),
            timings=tuple(Timing(timing.step, round(timing.seconds, 2)) for timing in timings),
        )

    def _enter(self) -> str:
        libraries = f"LD_LIBRARY_PATH={shlex.quote(str(self.folder))} " if any(self.folder.iterdir()) else ""
        return f"{libraries}{shlex.quote(str(self.site.python))}"
