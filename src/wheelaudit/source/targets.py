"""Entry points whose target the package does not have."""

import re
import sys
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelaudit.model.package import Package
from wheelaudit.source.entry_points import EntryPoint
from wheelaudit.source.guards import Runs
from wheelaudit.source.missing_modules import ModuleFinder
from wheelaudit.source.names import Names
from wheelaudit.source.reader import Code, Reader
from wheelaudit.source.tree import Tree


class Lack(Enum):
    MODULE = auto()
    ATTRIBUTE = auto()
    # Only an import can tell, as when the module is not the package's and a requirement may have it.
    UNKNOWN = auto()


class AbsentTarget(NamedTuple):
    entry_point: EntryPoint
    lack: Lack


class TargetFinder:
    def __init__(self, package: Package, tree: Tree, names: Names, modules: ModuleFinder) -> None:
        self._project = canonicalize_name(package.name)
        self._tree, self._names, self._modules = tree, names, modules
        self._extends_sys_path = any(path.endswith(".pth") for path in package.texts)

    def absent_among(self, entry_points: Iterable[EntryPoint]) -> Iterator[AbsentTarget]:
        for entry_point in entry_points:
            # A host of plug-ins declares broken ones to test itself.
            if not entry_point.is_script and "tests" in entry_point.module.split("."):
                continue
            lack = self._lack_of(entry_point)
            if lack is not None:
                yield AbsentTarget(entry_point, lack)

    def _lack_of(self, entry_point: EntryPoint) -> Lack | None:
        absent = self._tree.first_absent(entry_point.module)
        if absent is not None:
            return self._lack_of_module(absent, entry_point)
        name = entry_point.attribute.partition(".")[0]
        if not name or self._tree.exists(f"{entry_point.module}.{name}"):
            return None
        if not self._tree.has_file(entry_point.module) and not self._tree.owns_folder(entry_point.module):
            return Lack.UNKNOWN
        if self._names.may_define(entry_point.module, name):
            return None
        # Such a module may run the program and exit while it is imported, before the name is looked up.
        is_a_program = entry_point.is_script and entry_point.module.endswith(".__main__")
        if is_a_program and self._names.may_define(entry_point.module, name, through_calls=True):
            return Lack.UNKNOWN
        return Lack.ATTRIBUTE

    def _is_a_dotted_attribute(self, absent: str, entry_point: EntryPoint) -> bool:
        """Some hosts read a plug-in's `module.Class` as `module:Class`."""
        parent, _, name = absent.rpartition(".")
        if entry_point.is_script or entry_point.attribute or not self._tree.has_file(parent):
            return False
        return self._names.may_define(parent, name)

    def _lack_of_module(self, absent: str, entry_point: EntryPoint) -> Lack | None:
        parent = absent.rpartition(".")[0]
        if self._is_a_dotted_attribute(absent, entry_point):
            return None
        if self._tree.owns_folder(parent):
            is_missing = self._modules.is_left_out(absent) and not self._names.may_be_made_by_an_extension(absent)
            return Lack.MODULE if is_missing else Lack.UNKNOWN
        if self._extends_sys_path or self._tree.has_file(parent) or absent in sys.stdlib_module_names:
            return Lack.UNKNOWN
        # As in src.demo.cli, where the entry point names a folder of the source tree.
        if self._tree.has_file(entry_point.module.removeprefix("src.")):
            return Lack.MODULE
        is_namesake = canonicalize_name(absent.partition(".")[0]) == self._project
        if is_namesake and not self._modules.shares_its_name(absent):
            return Lack.MODULE
        # A plug-in is loaded by its host, which may be installed without being required.
        if self._modules.requirements or not entry_point.is_script:
            return Lack.UNKNOWN
        return Lack.MODULE


def conditional_scripts(entry_points: Iterable[EntryPoint], tree: Tree, reader: Reader) -> Iterator[str]:
    """The scripts whose function is defined only under a guard, as in `if CLICK_AVAILABLE:`."""
    for entry_point in entry_points:
        if entry_point.is_script and entry_point.module in tree.sources:
            question = partial(_defines_under_a_guard, entry_point.attribute)
            if reader.study(tree.sources[entry_point.module], question, False):
                yield entry_point.name


def _defines_under_a_guard(function: str, code: Code) -> bool:
    for definition in code.outline.statements_with(re.compile(rf"def {re.escape(function)}\(")):
        is_for_running = any("__name__" in header.text for header in definition.ancestors())
        if code.guards.runs(definition) is Runs.GUARDED and not is_for_running:
            return True
    return False
