"""What the probe is asked to do with one installed package."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wheelaudit.accelerators.torch import DISPATCH_KEYS, torch_build
from wheelaudit.config.options import Options
from wheelaudit.environments.site import BYTECODE_LOG, Site
from wheelaudit.knowledge.platforms import native_binaries
from wheelaudit.knowledge.profiles import checks_for
from wheelaudit.knowledge.tables import Checks, Knowledge
from wheelaudit.linking.installed import Resolver
from wheelaudit.model.gpu import Backend
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.source.modules import Modules, find_modules


@dataclass(frozen=True)
class Plan:
    package: Package
    summary: PackageReport
    site: Site
    options: Options
    knowledge: Knowledge

    @cached_property
    def backends(self) -> frozenset[Backend]:
        """The GPU back ends that the package is tested for."""
        return self.summary.variant.backends - {"cpu"}

    @cached_property
    def checks(self) -> Checks:
        return checks_for(self.package, self.summary.variant.target.backend, self.knowledge)

    @cached_property
    def torch(self) -> tuple[str, str] | None:
        """The installed torch's version and variant."""
        return torch_build(self.site.site_packages)

    @cached_property
    def resolver(self) -> Resolver:
        # conda's Python passes its own RPATH, the prefix's lib, on to all that it loads.
        return Resolver([str(self.site.stand_ins), *[str(self.site.prefix / "lib")] * self.site.is_conda])

    @cached_property
    def shipped(self) -> dict[str, str]:
        """Each library's place on disk, to its member path. Link-time stubs and other Pythons' modules are left out."""
        python = "".join(self.site.environment.python.split(".")[:2])
        unusable = re.compile(rf"/stubs/|\.cpython-(?!{python})")
        libraries = (binary.path for binary in native_binaries(self.package) if binary.kind == "library")
        return {self.locate(member): member for member in libraries if not unusable.search(member)}

    @cached_property
    def modules(self) -> Modules:
        return find_modules(self.package)

    @cached_property
    def to_import(self) -> tuple[list[str], list[str]]:
        """The main modules, and those beside them. Naming one of the package's own replaces those found."""
        named = list(self.options.import_)
        if any(map(self.modules.owns, named)):
            return named, []
        native = [self.package.site_path(library.path) or "" for library in self.package.libraries]
        main, beside = self.modules.split(self.package.name, native)
        return [*main, *named], beside

    def locate(self, member: str) -> str:
        return os.path.realpath(self._place(member))

    def _place(self, member: str) -> str:
        is_noarch = self.package.ecosystem == "conda" and member.startswith("site-packages/")
        if is_noarch and self.site.site_packages:
            return f"{self.site.site_packages[-1]}/{member.partition('/')[2]}"
        return f"{self.site.root}/{self.package.installed_path(member)}"

    def for_probe(self) -> dict[str, Any]:
        main, beside = self.to_import
        links_torch = bool(self.torch) and "torch" in self.summary.frameworks
        # A bare extension module has no Python to import torch for it, so its users do.
        first = ["torch"] if links_torch and set(main[:1]) <= self.modules.extensions.keys() else []
        module_at = {member: name for name, member in self.modules.extensions.items()}
        operators = dict.fromkeys((*self.options.op, *(self.checks.operators if self.torch else ())))
        key = DISPATCH_KEYS[self.summary.variant.target.backend]
        return {
            "job": "validate",
            "bytecode_log": str(self.site.scratch / BYTECODE_LOG),
            "modules": [*first, *main],
            "side_modules": beside,
            "links_torch": links_torch,
            "operators": [re.sub("@target$", f"@{key}", name) for name in operators],
            "libraries": [{"path": path, "module": module_at.get(member)} for path, member in self.shipped.items()],
            "sources": [[name, self._place(member)] for name, member in self.modules.sources.items()],
        }
