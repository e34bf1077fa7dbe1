"""An environment as the doctor reads it: records and headers only, since it may hold gigabytes."""

import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelaudit.accelerators.torch import InstalledTorch, built_for, torch_build
from wheelaudit.accelerators.variants import parse_variant
from wheelaudit.environments.distributions import Distribution, distributions_in, headers_of
from wheelaudit.environments.site import Site
from wheelaudit.knowledge.roles import is_product
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.linking.installed import InstalledFiles
from wheelaudit.linking.loader import Closure
from wheelaudit.model.metadata import valid_requirements
from wheelaudit.model.package import Package, is_library_name


@dataclass(frozen=True)
class Problem:
    message: str
    # The projects that it stops. What else is wrong with them may only follow from it.
    projects: frozenset[str]
    details: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    # Another way out, or the only one where no command helps.
    advice: str = ""


@dataclass
class ExaminedEnvironment:
    site: Site
    knowledge: Knowledge
    library_path: list[str] = field(
        default_factory=lambda: list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    )
    _requirements: dict[str, list[Requirement]] = field(default_factory=dict, init=False)

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        """Of two with one name, the one that Python finds first."""
        return {each.name: each for folder in reversed(self.site.site_packages) for each in distributions_in(folder)}

    @cached_property
    def torch(self) -> InstalledTorch | None:
        build = torch_build(self.site.site_packages)
        return InstalledTorch(build[0], parse_variant(build[1])) if build else None

    def libraries_of(self, distribution: Distribution) -> list[str]:
        paths = (
            path for path in distribution.files if is_library_name(path.rpartition("/")[2]) or path.endswith(".pyd")
        )
        return [place(distribution, path) for path in paths if is_product(path) and "/stubs/" not in path]

    def requirements_of(self, distribution: Distribution) -> list[Requirement]:
        if distribution.name not in self._requirements:
            self._requirements[distribution.name] = list(self._read_requirements(distribution))
        return self._requirements[distribution.name]

    def with_requirements(self, names: Iterable[str]) -> list[Distribution]:
        found = list(dict.fromkeys(names))
        for name in found:
            for requirement in self.requirements_of(self.distributions[name]):
                project = canonicalize_name(requirement.name)
                if project in self.distributions and project not in found:
                    found.append(project)
        return [self.distributions[name] for name in found]

    def closure_of(self, path: str) -> Closure | None:
        """Packages load each other's libraries by hand, so whatever is installed counts as found."""
        return self._files.load(path, ())

    def torch_series_of(self, distribution: Distribution) -> str | None:
        """The one that it says it was built for."""
        path = self.knowledge.profile_of(distribution.name).torch_file
        texts = {}
        if path and path in distribution.files and os.path.isfile(place(distribution, path)):
            texts[path] = Path(place(distribution, path)).read_text(errors="replace")
        return built_for(
            Package(self.site.root, "", distribution.name, distribution.version, texts=texts), self.knowledge
        )

    def install(self, *requirements: str, like: Distribution | None = None) -> str:
        if like and is_from_conda(like):
            return self._conda("install", [f"py{text}" if text.startswith("torch=") else text for text in requirements])
        return f"{self._pip('install')} {shlex.join(requirements)}"

    def uninstall(self, *distributions: Distribution) -> list[str]:
        by_conda = [each.name for each in distributions if is_from_conda(each)]
        by_pip = [each.name for each in distributions if not is_from_conda(each)]
        commands = [f"{self._pip('uninstall')} {shlex.join(by_pip)}"] if by_pip else []
        return commands + ([self._conda("remove", ["--force", *by_conda])] if by_conda else [])

    def _conda(self, verb: str, words: list[str]) -> str:
        return shlex.join(["conda", verb, "-y", "-p", str(self.site.prefix), *words])

    def _pip(self, verb: str) -> str:
        python, yes = shlex.quote(str(self.site.python)), " -y" if verb == "uninstall" else ""
        if "pip" in self.distributions:
            return f"{python} -m pip {verb}{yes}"
        if any(_installer(each) == "uv" for each in self.distributions.values()):
            return f"uv pip {verb} --python {python}"
        return f"PIP_PYTHON={python} pip {verb}{yes}"

    def _read_requirements(self, distribution: Distribution) -> Iterator[Requirement]:
        """conda packages are held to their own dependencies, and not to these."""
        if is_from_conda(distribution):
            return
        version = self.site.environment.python
        markers = {"python_full_version": version, "python_version": version.rpartition(".")[0], "extra": ""}
        for requirement in valid_requirements(headers_of(distribution.info).get_all("Requires-Dist", [])):
            if requirement.marker is None or requirement.marker.evaluate(markers):
                yield requirement

    @cached_property
    def _files(self) -> InstalledFiles:
        return _AnyInstalled(self.library_path, self.site)


class _AnyInstalled(InstalledFiles):
    def __init__(self, library_path: list[str], site: Site) -> None:
        super().__init__(library_path)
        self._site = site

    def last_resort(self, name: str) -> str | None:
        return next(iter(self._site.libraries.get(name, ())), None) or super().last_resort(name)


def place(distribution: Distribution, path: str) -> str:
    return os.path.normpath(distribution.info.parent / path)


def title(distribution: Distribution) -> str:
    return f"{distribution.name} {distribution.version}"


def is_from_conda(distribution: Distribution) -> bool:
    return _installer(distribution) == "conda"


def _installer(distribution: Distribution) -> str:
    note = distribution.info / "INSTALLER"
    return note.read_text(errors="replace").strip() if note.is_file() else ""
