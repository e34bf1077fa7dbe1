"""What is known of a package's Python without running it."""

from dataclasses import dataclass

from wheelaudit.model.package import Package
from wheelaudit.source.entry_points import Declaration, EntryPoint, read_entry_points
from wheelaudit.source.modules import Modules, find_modules

__all__ = ["EntryPoint", "PythonSource", "analyse_source"]


@dataclass(frozen=True)
class PythonSource:
    modules: Modules
    entry_points: tuple[EntryPoint, ...] = ()
    malformed_entry_points: tuple[Declaration, ...] = ()


def analyse_source(package: Package) -> PythonSource:
    entry_points = read_entry_points(package)
    return PythonSource(find_modules(package), entry_points.valid, entry_points.malformed)
