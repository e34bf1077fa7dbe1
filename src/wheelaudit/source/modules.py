"""What to import, found from a package's contents: its name misleads."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from wheelaudit.model.metadata import squeezed_name
from wheelaudit.model.package import Package
from wheelaudit.source.tree import LONGEST_PATH, lineage

_NOT_FOR_USERS = {"tests", "test", "testing", "docs", "doc", "examples", "benchmarks", "scripts", "setup", "conftest"}
# A search for namespace packages sweeps these into a wheel.
_SOURCE_TREE_FOLDERS = {"src", "build", "third_party", "thirdparty", "vendor"}
_LICENCE_HEADER_BYTES = 1000
_MODULE_FILE = re.compile(r"(.+?)(?:\.py|(?:\.[^/.]+)?\.(?:so|pyd))")


@dataclass(frozen=True)
class Modules:
    # Module name to member path.
    sources: dict[str, str]
    extensions: dict[str, str]
    # Packages whose __init__.py is too short to do more than mark the folder.
    nearly_empty: set[str]

    @cached_property
    def all(self) -> dict[str, str]:
        return {**self.sources, **self.extensions}

    def owns(self, name: str) -> bool:
        """Whether the name is one of the package's modules, or lies above or below one."""
        if any(above in self.all for above in lineage(name)):
            return True
        return any(own.startswith(f"{name}.") for own in self.all)

    def top_level(self) -> list[str]:
        """The outermost real modules: a folder with no __init__.py imports even when it is empty."""
        outermost = [name for name in self.all if not self._has_a_module_above(name)]
        wanted = list(filter(_is_for_users, outermost)) or outermost
        # Loose scripts in a data folder count only when there is nothing else.
        chosen = [name for name in wanted if self._is_package(name) or "." not in name] or wanted
        return sorted(chosen, key=lambda name: (not self._is_package(name), name.startswith("_"), name))

    def split(self, project: str, native: list[str]) -> tuple[list[str], list[str]]:
        """The main modules, which bear the project's name or hold native code, and those beside them."""
        top_level = self.top_level()
        main = []
        for module in top_level:
            folder = module.replace(".", "/") + "/"
            is_native = module in self.extensions or any(path.startswith(folder) for path in native)
            if is_native or _is_namesake(module, project):
                main.append(module)
        if not main:
            main = list(top_level)
        # Importing a vendor's shared, nearly empty package says nothing of the project inside it.
        for module in self.sources:
            if module.rpartition(".")[0] in self.nearly_empty and _is_namesake(module, project) and module not in main:
                main.append(module)
        return main, [module for module in top_level if module not in main]

    def standing_for(self, project: str, main: list[str]) -> list[str]:
        """Of the main modules, those that have the project's version. One that is vendored has its own."""
        own = [name for name in main if name in self.all]
        namesakes = [name for name in own if squeezed_name(name) == squeezed_name(project)]
        return namesakes or (own if len(own) == 1 else [])

    def _is_package(self, name: str) -> bool:
        return posixpath.basename(self.all[name]).startswith("__init__.")

    def _has_a_module_above(self, name: str) -> bool:
        return any(above in self.all for above in lineage(name.rpartition(".")[0]))


def find_modules(package: Package) -> Modules:
    extension_paths = {binary.path for binary in package.libraries if binary.is_extension}
    sources, extensions, nearly_empty = {}, {}, set()
    for member in package.members:
        if not member.path.endswith(".py") and member.path not in extension_paths:
            continue
        name = _module_name(package.site_path(member.path) or "")
        if name is None:
            continue
        if member.path in extension_paths:
            extensions[name] = member.path
        else:
            sources[name] = member.path
        if member.path.endswith("/__init__.py") and member.size < _LICENCE_HEADER_BYTES:
            nearly_empty.add(name)
    return Modules(sources, extensions, nearly_empty)


def _module_name(path: str) -> str | None:
    match = _MODULE_FILE.fullmatch(path)
    if match is None or len(path) > LONGEST_PATH:
        return None
    parts = match[1].removesuffix("/__init__").split("/")
    if not all(part.isidentifier() for part in parts):
        return None
    return ".".join(parts)


def _is_for_users(module: str) -> bool:
    parts = module.split(".")
    is_left_over = not _SOURCE_TREE_FOLDERS.isdisjoint(parts[:-1])
    return _NOT_FOR_USERS.isdisjoint(parts) and "__main__" not in module and not is_left_over


def _is_namesake(module: str, project: str) -> bool:
    """Whether the project's name starts with the module's, as fbgemm-gpu-cpu does with fbgemm_gpu."""
    spelt_as_a_module = project.lower().replace("-", "_").replace(".", "_")
    return f"{spelt_as_a_module}_".startswith(module.lower().replace(".", "_") + "_")
