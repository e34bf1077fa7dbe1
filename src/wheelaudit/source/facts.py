"""What is known of a package's Python without running it."""

from dataclasses import dataclass
from typing import NamedTuple

from wheelaudit.model.package import Package
from wheelaudit.source.modules import Modules, find_modules


class EntryPoint(NamedTuple):
    group: str
    name: str
    module: str
    # Dotted, and empty where the module itself is the target.
    attribute: str

    @property
    def is_script(self) -> bool:
        return self.group in ("console_scripts", "gui_scripts")


@dataclass(frozen=True)
class PythonSource:
    modules: Modules
    entry_points: tuple[EntryPoint, ...] = ()


def analyse_source(package: Package) -> PythonSource:
    return PythonSource(find_modules(package))
