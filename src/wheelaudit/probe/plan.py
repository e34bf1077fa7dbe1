"""What the probe is asked to do with one installed package."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wheelaudit.accelerators.torch import DISPATCH_KEYS, TORCH, torch_build
from wheelaudit.accelerators.torch_operators import ANY_DEVICE_KEYS, RECORDED_KEYS, namespaces_defined_in
from wheelaudit.accelerators.variants import parse_variant
from wheelaudit.accelerators.vendor import Vendor
from wheelaudit.accelerators.vendors import VENDORS, vendors_of
from wheelaudit.config.options import Options
from wheelaudit.environments.distributions import Distribution, installed_distributions
from wheelaudit.environments.site import Site
from wheelaudit.knowledge.platforms import native_binaries
from wheelaudit.knowledge.profiles import checks_for
from wheelaudit.knowledge.tables import Checks, Knowledge
from wheelaudit.linking.installed import InstalledFiles
from wheelaudit.linking.package_files import PackageFiles
from wheelaudit.model.binary import Binary
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.probe.facts import InstalledTorch
from wheelaudit.probe.stub_elf import INIT_MARK
from wheelaudit.source.facts import PythonSource

# Modules that are there to be run, that need a test suite's requirements, or that are another project's.
_NOT_TO_IMPORT = re.compile(
    r"(?:^|\.)(?:__main__|setup|conftest|_?tests?|testing|examples?|benchmarks?|_?vendor(?:ed)?|third_?party\w*)(?:\.|$)"
)


@dataclass(frozen=True)
class Plan:
    package: Package
    summary: PackageReport
    source: PythonSource
    site: Site
    options: Options
    knowledge: Knowledge

    @cached_property
    def vendors(self) -> list[Vendor]:
        """The GPU vendors that the package is tested for."""
        return vendors_of(self.summary.variant.backends)

    @cached_property
    def checks(self) -> Checks:
        return checks_for(self.package, self.summary.variant.target.backend, self.knowledge)

    @cached_property
    def torch(self) -> InstalledTorch | None:
        build = torch_build(self.site.site_packages)
        return InstalledTorch(build[0], parse_variant(build[1])) if build else None

    @cached_property
    def links_torch(self) -> bool:
        return self.torch is not None and TORCH in self.summary.frameworks

    @cached_property
    def distributions(self) -> list[Distribution]:
        return installed_distributions(self.site)

    @cached_property
    def files(self) -> InstalledFiles:
        library_path = [str(self.site.stand_ins)]
        if self.site.is_conda:  # conda's Python passes its own RPATH on to all that it loads
            library_path.append(str(self.site.prefix / "lib"))
        return InstalledFiles(library_path)

    @cached_property
    def shipped(self) -> dict[str, Binary]:
        """The libraries by their place on disk. Link-time stubs and other Pythons' modules are left out."""
        python = "".join(self.site.environment.python.split(".")[:2])
        shipped = {}
        for binary in native_binaries(self.package):
            is_for_another_python = ".cpython-" in binary.name and f".cpython-{python}" not in binary.name
            # Python never imports such a module, but the package may load it as a plain library.
            is_unusable = is_for_another_python and binary.is_extension
            if binary.kind == "library" and "/stubs/" not in binary.path and not is_unusable:
                shipped[self.locate(binary.path)] = binary
        return shipped

    @cached_property
    def main_modules(self) -> list[str]:
        return self._modules_to_import[0]

    @cached_property
    def _modules_to_import(self) -> tuple[list[str], list[str]]:
        """The main modules, and those beside them. Naming one of the package's own replaces those found."""
        named = list(self.options.import_)
        if any(map(self.source.modules.owns, named)):
            return named, []
        native = [self.package.site_path(library.path) or "" for library in self.package.libraries]
        main, beside = self.source.modules.split(self.package.name, native)
        return [*main, *named], beside

    @cached_property
    def required_operators(self) -> list[tuple[str, str | None]]:
        """Each with the dispatch key that it must have a kernel for, if any."""
        entries = [*self.options.op, *(self.checks.operators if self.torch else ())]
        required: list[tuple[str, str | None]] = []
        for entry in dict.fromkeys(entries):
            name, _, key = entry.partition("@")
            if key == "target":
                key = DISPATCH_KEYS[self.summary.variant.target.backend]
            required.append((name, key or None))
        return required

    def locate(self, member: str) -> str:
        return os.path.realpath(self._place(member))

    def shown(self, path: str) -> str:
        """A file's path in the package, or else in the environment."""
        return self.shipped[path].path if path in self.shipped else self.site.shown(path)

    def is_own_path(self, path: str) -> bool:
        """Whether a path, which need not exist, lies in a folder that only this package fills."""
        return os.path.realpath(path).startswith(self._own_folders)

    @cached_property
    def _own_folders(self) -> tuple[str, ...]:
        folders = {os.path.dirname(path) for path in self.shipped}
        for member in self.source.modules.sources.values():
            if member.endswith("/__init__.py"):
                folders.add(os.path.dirname(self._place(member)))
        shared = {os.path.realpath(folder) for folder in (self.site.prefix / "lib", *self.site.site_packages)}
        return tuple(f"{folder}/" for folder in set(map(os.path.realpath, folders)) - shared)

    def _place(self, member: str) -> str:
        is_noarch = self.package.ecosystem == "conda" and member.startswith("site-packages/")
        if is_noarch and self.site.site_packages:
            return f"{self.site.site_packages[-1]}/{member.partition('/')[2]}"
        return f"{self.site.root}/{self.package.installed_path(member)}"

    def loaded_first_by_python(self, path: str) -> list[str]:
        """The shipped libraries that this one needs and the package's Python names, deepest first."""
        files = self._package_files
        found: dict[str, None] = {}
        pending = [self.shipped[path]]
        while pending and files.python.exist:
            for name in pending.pop().needs:
                needed = files.meant_by(name)
                if needed is None or not files.python.names(name):
                    continue
                original = files.originals[needed.path]
                if original.path not in found:
                    found[original.path] = None
                    pending.append(original)
        return [self.locate(member) for member in reversed(found)]

    @cached_property
    def _package_files(self) -> PackageFiles:
        return PackageFiles(self.package)

    def validation_job(self) -> dict[str, Any]:
        modules = self.source.modules
        # A bare extension module has no Python to import torch for it, so its users do.
        is_bare = all(name in modules.extensions for name in self.main_modules[:1])
        first = [TORCH] if self.links_torch and is_bare else []
        scripts = [entry for entry in self.source.entry_points if entry.is_script]
        return {
            "job": "validate",
            "modules": [*first, *self.main_modules],
            "side_modules": self._modules_to_import[1],
            "version_modules": modules.standing_for(self.package.name, self.main_modules),
            "all_modules": [name for name in modules.all if not _NOT_TO_IMPORT.search(name)],
            "sources": [[name, self._place(member)] for name, member in modules.sources.items()],
            "scripts": [{"name": e.name, "module": e.module, "attribute": e.attribute} for e in scripts],
            "libraries": [self._library_entry(path) for path in self.shipped],
            "links_torch": self.links_torch,
            "operators": [{"name": name, "keys": [key, *ANY_DEVICE_KEYS]} for name, key in self.required_operators],
            "namespaces": self._operator_namespaces(),
            "dispatch_keys": RECORDED_KEYS,
            "drivers": driver_entries(),
        }

    def _library_entry(self, path: str) -> dict[str, Any]:
        return {"path": path, "module": self.module_of(self.shipped[path]), "after": self.loaded_first_by_python(path)}

    def module_of(self, binary: Binary) -> str | None:
        """The name under which an extension module is imported."""
        site_path = self.package.site_path(binary.path)
        if site_path is None or not binary.is_extension:
            return None
        parts = [*site_path.split("/")[:-1], binary.name.partition(".")[0]]
        name = ".".join(parts).removesuffix(".__init__")
        is_importable = all(part.isidentifier() for part in parts) and name in self.source.modules.all
        return name if is_importable and not _NOT_TO_IMPORT.search(name) else None

    def _operator_namespaces(self) -> list[str]:
        """Where the package defines operators in Python. Those of its libraries are seen as they load."""
        if self.torch is None or self.package.name == TORCH:
            return []
        namespaces = {operator.partition("::")[0] for operator in self.checks.operators}
        namespaces.update(self.main_modules)
        for member in self.source.modules.sources.values():
            namespaces |= namespaces_defined_in(Path(self._place(member)).read_bytes())
        return sorted(namespaces)


def driver_entries() -> list[dict[str, Any]]:
    entries = []
    for vendor in VENDORS:
        if api := vendor.driver_api:
            # Where the runtime library is the driver's API, any call initialises it: asking would change the answer.
            needs_init = api.library != vendor.runtime
            entries.append({**api._asdict(), "backend": vendor.backend, "mark": INIT_MARK, "needs_init": needs_init})
    return entries
