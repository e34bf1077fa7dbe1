"""Looking up the dotted names that modules spell. They may stand in comments too, so each absent one is a lead."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from types import ModuleType
from typing import Any, Iterator

from .errors import Result
from .operators import signatures
from .watcher import LoadWatcher

DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)+")
OPERATORS = "torch.ops."
ABSENT, UNKNOWN = object(), object()


class NameLookUp:
    def __init__(self, plan: Result, watcher: LoadWatcher) -> None:
        self.plan = plan
        # The package's extension modules, and the top-level modules of the projects that it requires.
        self.owners = tuple(f"{name}." for name in plan["name_owners"])
        self.namespaces = {*plan["namespaces"], *(name.partition("::")[0] for name in watcher.operators)}
        self.values: dict[tuple[int, str], Any] = {}

    def run(self, modules: list[str]) -> Result:
        leads = [{"module": name, **lead} for name in modules for lead in self.leads_in(name)]
        lists = {name: self.listed_in_all(name) for name in modules}
        existing = [name for name in self.plan["doubted_names"] if self.resolve(name) is not ABSENT]
        return {"leads": leads, "all": {name: found for name, found in lists.items() if found}, "existing": existing}

    def leads_in(self, name: str) -> Iterator[Result]:
        if name not in self.plan["sources"]:
            return
        path, inner_imports = self.plan["sources"][name]
        with open(path, encoding="utf-8", errors="replace") as file:
            spelled = set(DOTTED_NAME.findall(file.read()))
        variables = attributes(sys.modules.get(name))
        roots = [(variable, None, variables[variable]) for variable in variables.keys() & first_parts(spelled)]
        for variable, target in inner_imports:
            value = self.resolve(target)
            if value is ABSENT:
                yield {"name": target, "target": target}
            roots.append((variable, target, value))
        for variable, target, value in roots:
            if is_module(value):
                for text in spelled:
                    if text.startswith(f"{variable}.") and (lead := self.follow(value, text.split("."))):
                        yield {**lead, "target": target}

    def follow(self, value: Any, parts: list[str]) -> Result | None:
        """The first part that is absent, or the signatures of one of the package's operators."""
        for position, part in enumerate(parts[1:], 2):
            owner = f"{attributes(value).get('__name__')}."
            namespace = owner[len(OPERATORS) : -1] if owner.startswith(OPERATORS) else ""
            if namespace in self.namespaces:
                return self.operator(value, namespace, parts, position)
            if namespace or not is_module(value):
                return None
            is_watched = owner.startswith(self.owners) or owner == OPERATORS
            value = self.attribute(value, part) if is_watched else attributes(value).get(part)
            if value is ABSENT:
                return {"name": owner + part, "spelled": ".".join(parts[:position])}
        return None

    def operator(self, holder: Any, namespace: str, parts: list[str], position: int) -> Result:
        name, value = f"{namespace}::{parts[position - 1]}", self.attribute(holder, parts[position - 1])
        if value is not ABSENT and position < len(parts):
            name, value = f"{name}.{parts[position]}", self.attribute(value, parts[position])
            position += 1
        lead = {"name": name, "spelled": ".".join(parts[:position])}
        return lead if value is ABSENT else {**lead, "signatures": signatures(value)}

    def resolve(self, name: str) -> Any:
        """As `from a.b import c` does. An absent project is no absent name."""
        top, *parts = name.split(".")
        value = imported(top)
        for part in parts:
            value = self.attribute(value, part) if is_module(value) else UNKNOWN
            if value is ABSENT:
                return UNKNOWN if name in sys.modules else ABSENT
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        key = (id(owner), name)
        if key not in self.values:
            try:
                self.values[key] = getattr(owner, name)
            except AttributeError:
                self.values[key] = submodule(owner, name)
            except BaseException:
                self.values[key] = UNKNOWN
        return self.values[key]

    def listed_in_all(self, name: str) -> Result | None:
        """The submodules that `__all__` names, what it names that is absent, and whether it names anything else."""
        module = sys.modules.get(name)
        listed = attributes(module).get("__all__")
        if not isinstance(listed, (list, tuple)):
            return None
        names = [each for each in listed if isinstance(each, str)]
        modules = [each for each in names if f"{name}.{each}" in self.plan["sources"]]
        others = set(names).difference(modules)
        absent = sorted(each for each in others if each.isidentifier() and self.attribute(module, each) is ABSENT)
        if not modules and not absent:
            return None
        return {"modules": modules, "absent": absent, "only_modules": bool(modules) and len(absent) == len(others)}


def submodule(package: Any, name: str) -> Any:
    full_name = f"{attributes(package).get('__name__')}.{name}"
    try:
        exists = full_name in sys.modules or ("__path__" in attributes(package) and importlib.util.find_spec(full_name))
    except BaseException:
        return UNKNOWN
    return imported(full_name) if exists else ABSENT


def imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except BaseException:
        return UNKNOWN


def is_module(value: Any) -> bool:
    """By its real type: a lazy proxy would run code to answer `isinstance`."""
    return issubclass(type(value), ModuleType)


def attributes(module: Any) -> dict[str, Any]:
    return ModuleType.__getattribute__(module, "__dict__") if is_module(module) else {}


def first_parts(names: set[str]) -> set[str]:
    return {name.partition(".")[0] for name in names}
