"""What a distribution's libraries need of the others: the right torch, and the right major of each GPU library."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from wheelaudit.accelerators.ownership import family
from wheelaudit.accelerators.torch import TORCH, is_built_for_each_series
from wheelaudit.binary.mangling import demangle
from wheelaudit.doctor.environment import ExaminedEnvironment, Problem, title
from wheelaudit.environments.distributions import Distribution
from wheelaudit.linking.installed import explain_symbols, undefined_imports
from wheelaudit.linking.needs import Lack
from wheelaudit.model.gpu import BACKEND_TITLES
from wheelaudit.support.text import count, listing


class LinkCheck:
    """A library that nothing has may be optional. It counts only beside another CUDA's, or once an import failed."""

    def __init__(
        self, environment: ExaminedEnvironment, distribution: Distribution, left_out: Collection[str] = ()
    ) -> None:
        self._environment, self._knowledge, self._distribution = environment, environment.knowledge, distribution
        self._stops = frozenset([distribution.name])
        paths = [path for path in environment.libraries_of(distribution) if path not in left_out]
        self._closures = {path: closure for path in paths if (closure := environment.closure_of(path))}
        sound = {family(path) for path, closure in self._closures.items() if not closure.missing}
        # Each absent library, with one that needs it. Of the builds for several toolkits, one is enough.
        self._missing = {
            link.name: environment.site.shown(path)
            for path, closure in self._closures.items()
            for link in closure.missing
            if link.needer == path and family(path) not in sound
        }

    def problems(self, *, import_failed: bool) -> Iterator[Problem]:
        yield from self._torch_variant(import_failed) or self._torch_release(import_failed)
        yield from self._other_major(import_failed)
        if import_failed:
            yield from self._absent_gpu_libraries()

    def _torch_variant(self, import_failed: bool) -> list[Problem]:
        torch, environment = self._environment.torch, self._environment
        names = [name for name in self._missing if self._knowledge.framework_of(name) == TORCH]
        nothing_links = all(closure.missing for closure in self._closures.values())
        if not names or not (import_failed or nothing_links):
            return []
        series, details = environment.torch_series_of(self._distribution), self._needing(names)
        if torch is None:
            message = f"{title(self._distribution)} needs {TORCH}, which is not installed"
            return [
                Problem(
                    message, self._stops, details, (environment.install(f"{TORCH}=={series}.*" if series else TORCH),)
                )
            ]
        backend = next(filter(None, map(self._knowledge.backend_of, names)), None)
        if backend is None:
            return []
        message = (
            f"{title(self._distribution)} needs a {BACKEND_TITLES[backend]} {TORCH}, and {torch.version} is installed"
        )
        advice = f"install a {BACKEND_TITLES[backend]} build of {TORCH} {series or ''} from PyTorch's index"
        if backend != "cuda":
            return [Problem(message, self._stops, details, advice=advice)]
        # PyPI's build for Linux has CUDA, and no label.
        wanted = (f"{TORCH}=={series}.*", f"{TORCH}!={torch.version}") if series else ()
        command = environment.install(*wanted or [f"{TORCH}==={torch.version.partition('+')[0]}"])
        return [Problem(message, self._stops, details, (command,), f"or {advice}")]

    def _torch_release(self, import_failed: bool) -> list[Problem]:
        environment, knowledge, distribution = self._environment, self._knowledge, self._distribution
        users = {
            path: closure
            for path, closure in self._closures.items()
            if not closure.missing and any(knowledge.framework_of(name) == TORCH for name in closure.loaded[path].needs)
        }
        if not users or not environment.torch or distribution.name == TORCH:
            return []
        providers = list({loaded: None for closure in users.values() for loaded in closure.loaded})
        providers += environment.site.libraries.get("libtorch_python.so", [])
        symbols = explain_symbols(undefined_imports(users, [*providers, *self._closures]), providers, knowledge)
        lacking = [each for each in symbols if each.lack in (Lack.NOT_IN_FRAMEWORK, Lack.OTHER_STRING_ABI)]
        if not lacking or (is_built_for_each_series(users) and not import_failed):
            return []
        version, series = environment.torch.version, environment.torch_series_of(distribution)
        example = demangle(lacking[0].name).partition("(")[0]
        detail = f"torch lacks {count(len({each.name for each in lacking}), 'symbol')} that it needs, such as {example}"
        advice = f"install the release of {distribution.name} for {TORCH} {version}, or build it against that"
        message = f"{title(distribution)} was built for {f'{TORCH} {series}' if series else f'another {TORCH}'}"
        message += f", and {version} is installed"
        if not series:
            return [Problem(message, self._stops, (detail,), advice=f"{advice}; `wheelaudit compat` shows which link")]
        command = environment.install(f"{TORCH}=={series}.*", like=environment.distributions.get(TORCH))
        return [Problem(message, self._stops, (detail,), (command,), f"or {advice}")]

    def _other_major(self, import_failed: bool) -> Iterator[Problem]:
        environment, knowledge, distribution = self._environment, self._knowledge, self._distribution
        present = {}
        for name in self._missing:
            entry, stem = knowledge.entry_of(name), name.partition(".so")[0]
            others = [other for other in environment.site.libraries if other.startswith(f"{stem}.so.")]
            if entry and entry.origin == "package" and others:
                present[name] = others[0]
        details = tuple(f"{self._missing[name]} needs {name}, and {other} is there" for name, other in present.items())
        wanted, installed = self._toolkit_of(present), self._toolkit_of(present.values())
        is_for_another_cuda = wanted and installed and wanted != installed
        if not present or not (import_failed or is_for_another_cuda):
            return
        message = f"{title(distribution)} needs {listing(present, 2)}, and another major is installed"
        if is_for_another_cuda:
            message = f"{title(distribution)} is for CUDA {wanted}, and the libraries of CUDA {installed} are installed"
        projects = self._projects(present, wanted)
        twin = re.sub(rf"(?<=-cu){wanted}$|(?<=-cuda){wanted}(?=x?$)", installed or "", distribution.name)
        if installed and twin != distribution.name:
            commands = (*environment.uninstall(distribution), environment.install(twin, like=distribution))
            yield Problem(message, self._stops, details[:3], commands, f"or install {listing(projects, 8)}")
        else:
            commands = (environment.install(*projects),) if projects else ()
            advice = "or " * bool(commands) + "install a build of it for the libraries that are there"
            yield Problem(message, self._stops, details[:3], commands, advice)

    def _absent_gpu_libraries(self) -> Iterator[Problem]:
        by_origin = defaultdict(list)
        for name in self._missing:
            if entry := self._knowledge.entry_of(name):
                by_origin[entry.origin].append(name)
        name = title(self._distribution)
        if names := by_origin["package"]:
            projects = self._projects(names, self._toolkit_of(names))
            commands = (self._environment.install(*projects),) if projects else ()
            yield Problem(
                f"{name} needs {listing(names)}, which nothing installs", self._stops, self._needing(names), commands
            )
        elif names := by_origin["driver"] + by_origin["system"]:
            advice = "install the GPU's driver or ROCm, or else the package's build for the CPU"
            yield Problem(
                f"{name} needs {listing(names)}, which this machine lacks",
                self._stops,
                self._needing(names),
                advice=advice,
            )

    def _toolkit_of(self, names: Collection[str]) -> str | None:
        entries = [(self._knowledge.entry_of(name), name) for name in names]
        majors = [entry.toolkits_of_file(name) for entry, name in entries if entry]
        return next((each[0] for each in majors if len(each) == 1), None)

    def _projects(self, names: Collection[str], toolkit: str | None) -> list[str]:
        entries = filter(None, map(self._knowledge.entry_of, names))
        return sorted({project for entry in entries if toolkit and (project := entry.pypi_project(toolkit))})

    def _needing(self, names: list[str]) -> tuple[str, ...]:
        return tuple(f"{self._missing[name]} needs {os.path.basename(name)}" for name in names[:3])
