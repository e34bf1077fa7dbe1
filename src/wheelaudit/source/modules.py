"""What to import, found from a package's contents: its name misleads."""

import re
from dataclasses import dataclass

from wheelaudit.model.package import Package

_NOT_FOR_USERS = {"tests", "test", "testing", "docs", "doc", "examples", "benchmarks", "scripts", "setup", "conftest"}
_LICENCE_HEADER_BYTES = 1000
_MODULE_FILE = re.compile(r"(.+?)(?:\.py|(?:\.[^/.]+)?\.(?:so|pyd))")


@dataclass(frozen=True)
class Modules:
    # Module name to member path.
    sources: dict[str, str]
    extensions: dict[str, str]
    # Packages whose __init__.py is too short to do more than mark the folder.
    hollow: set[str]

    @property
    def all(self) -> dict[str, str]:
        return {**self.sources, **self.extensions}

    def owns(self, name: str) -> bool:
        """Whether the name is one of the package's modules, or lies above or below one."""
        return any(f"{own}.".startswith(f"{name}.") or name.startswith(f"{own}.") for own in self.all)

    def top_level(self) -> list[str]:
        """The outermost real modules: a folder with no __init__.py imports even when it is empty."""
        names = self.all
        outermost = [name for name in names if not any(parent in names for parent in _parents(name))]
        wanted = [n for n in outermost if _NOT_FOR_USERS.isdisjoint(n.split(".")) and "__main__" not in n] or outermost
        is_package = {name: names[name].rpartition("/")[2].startswith("__init__.") for name in wanted}
        # Loose scripts in a data folder count only when there is nothing else.
        chosen = [name for name in wanted if is_package[name] or "." not in name] or wanted
        return sorted(chosen, key=lambda name: (not is_package[name], name.startswith("_"), name))

    def split(self, project: str, native: list[str]) -> tuple[list[str], list[str]]:
        """The main modules, which bear the project's name or hold native code, and those beside them."""
        name, top_level = project.lower().replace("-", "_").replace(".", "_") + "_", self.top_level()

        def is_namesake(module: str) -> bool:
            return name.startswith(module.lower().replace(".", "_") + "_")

        main = [
            module
            for module in top_level
            if is_namesake(module)
            or module in self.extensions
            or any(path.startswith(module.replace(".", "/") + "/") for path in native)
        ] or top_level
        # Importing `nvidia` says nothing of nvidia-nvimgcodec.
        main += [module for module in self.sources if module.rpartition(".")[0] in self.hollow and is_namesake(module)]
        return list(dict.fromkeys(main)), [module for module in top_level if module not in main]


def find_modules(package: Package) -> Modules:
    extensions = {binary.path for binary in package.libraries if binary.is_extension}
    found = Modules({}, {}, set())
    for member in package.members:
        if member.path.endswith(".py") or member.path in extensions:
            match = _MODULE_FILE.fullmatch(package.site_path(member.path) or "")
            parts = match[1].removesuffix("/__init__").split("/") if match else [""]
            if all(part.isidentifier() for part in parts):
                (found.extensions if member.path in extensions else found.sources)[".".join(parts)] = member.path
                if member.path.endswith("/__init__.py") and member.size < _LICENCE_HEADER_BYTES:
                    found.hollow.add(".".join(parts))
    return found


def _parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]
