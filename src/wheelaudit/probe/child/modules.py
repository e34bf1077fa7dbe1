"""Importing every module: many in one process, and each new kind of failure again in a fresh one."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import time
import types
from functools import partial
from typing import Iterator

from .errors import HERE, Result, attempt, failed
from .names import NameLookUp, attributes
from .steps import Steps
from .watcher import LoadWatcher, mapped_files

# A module that takes longer among the others is tried by itself, with the whole timeout.
SECONDS_AMONG_OTHERS = 30


class Sweep:
    """Runs in the process that imported the main modules, and leaves it as it is."""

    def __init__(self, plan: Result, steps: Steps, watcher: LoadWatcher, can_share: bool) -> None:
        """Without `can_share`, that import left threads or a GPU driver that a fork would break."""
        self.plan, self.steps, self.watcher, self.can_share = plan, steps, watcher, can_share
        self.deadline = time.monotonic() + plan["seconds_for_modules"]
        self.imported: set[str] = set()
        self.broken: set[str] = set()
        # Those whose process lived until their names were looked up.
        self.finished: set[str] = set()
        self.confirmed_causes: set[str] = set()
        # The libraries that the modules loaded.
        self.mapped: set[str] = set()
        self.named = {*plan["named_modules"], *modules_in_all()}

    def run(self) -> None:
        while time.monotonic() < self.deadline and (pending := self.pending()):
            for suspect in self.try_together(pending):
                if cause_of(suspect) in self.confirmed_causes:
                    self.settle_as_broken(suspect)
                elif time.monotonic() < self.deadline and not self.is_stopped(suspect["subject"]):
                    self.try_together([suspect["subject"]])
            if self.pending() == pending:
                return

    def pending(self) -> list[str]:
        names = [name for name in self.plan["all_modules"] if name not in self.finished and not self.is_stopped(name)]
        if self.plan["only_named_modules"]:
            names = [name for name in names if name in self.named or name in sys.modules]
        # Time may run out, so those that users are told to import come first.
        return sorted(names, key=lambda name: (name in self.imported or name in sys.modules, name not in self.named))

    def is_stopped(self, name: str) -> bool:
        return not self.broken.isdisjoint(lineage(name))

    def try_together(self, names: list[str]) -> list[Result]:
        """Gives the failures that an earlier module of the same process may have caused."""
        job = {"names": names, "deadline": self.deadline}
        ends = self.steps.in_a_child(partial(self.work, job))
        modules = [end for end in ends if end["step"] == "module"]
        imported = {end["subject"] for end in modules if not failed(end)}
        self.imported |= imported
        if ends and ends[-1]["step"] == "names":
            self.finished |= imported
            self.mapped.update(*(end.get("mapped") or () for end in ends))
        suspects = []
        for position, end in enumerate(modules):
            if failed(end) and (position == 0 or is_certain(end)):
                self.settle_as_broken(end)
            elif failed(end):
                suspects.append(end)
        return suspects

    def settle_as_broken(self, end: Result) -> None:
        self.broken.add(end["subject"])
        self.confirmed_causes.add(cause_of(end))
        self.steps.emit("confirmed", subject=end["subject"])

    def work(self, job: Result) -> None:
        if self.can_share or not self.steps.output:
            import_together({**self.plan, **job}, self.steps, self.watcher)
            return
        path = f"{self.steps.events}.plan"
        with open(path, "w") as file:
            json.dump({**self.plan, **job, "job": "modules", "output": self.steps.output, "simulation": None}, file)
        os.execve(
            sys.executable,
            [sys.executable, *self.plan["flags"], os.path.join(HERE, "start.py"), path],
            self.plan["variables"],
        )


def modules_in_all() -> Iterator[str]:
    for package, module in list(sys.modules.items()):
        listed = attributes(module).get("__all__")
        if "__path__" in attributes(module) and isinstance(listed, (list, tuple)):
            yield from (f"{package}.{name}" for name in listed if isinstance(name, str))


def import_together(plan: Result, steps: Steps, watcher: LoadWatcher) -> None:
    steps.sandbox.tighten()
    imported = []
    broken: set[str] = set()
    for position, name in enumerate(plan["names"]):
        if position and time.monotonic() > plan["deadline"]:
            break
        if broken.isdisjoint(lineage(name)):
            timeout = min(steps.timeout, SECONDS_AMONG_OTHERS) if position else None
            result = steps.run("module", name, partial(import_one, name), timeout)
            if failed(result):
                broken.add(name)
            else:
                imported.append(name)
    steps.run("modules loaded", "", watcher.look)
    steps.run("names", "", partial(NameLookUp(plan, watcher).run, imported))


def import_one(name: str) -> Result:
    result = attempt(partial(import_module, name))
    if failed(result) and (alias := alias_of(name)):
        result = attempt(partial(import_module, alias))
    return {**result, "mapped": mapped_files()} if failed(result) else {}


def alias_of(name: str) -> str | None:
    """An import hook may serve a package under another name, and its code may not bear a second import."""
    for package in lineage(name):
        ending = os.path.join("", *package.split("."), "__init__.py")
        for other, module in list(sys.modules.items()):
            file = module.__dict__.get("__file__") if type(module) is types.ModuleType else None
            if isinstance(file, str) and file.endswith(os.sep + ending) and not other.endswith(package):
                return other + name[len(package) :]
    return None


def import_module(name: str) -> Result:
    spec = importlib.util.find_spec(name) if name not in sys.modules else None
    module = importlib.import_module(name)
    origin = spec.origin if spec else getattr(module, "__dict__", {}).get("__file__")
    if origin and os.path.isabs(origin):
        origin = os.path.realpath(origin)
    return {"origin": origin}


def is_certain(end: Result) -> bool:
    """No other module can take a file away, or spoil its syntax."""
    kinds = end["errors"][-1]["kinds"] if "errors" in end else ()
    return "SyntaxError" in kinds or ("ModuleNotFoundError" in kinds and "imports" in end["errors"][-1])


def cause_of(end: Result) -> str:
    """A crash or a hang shows too little to be told from another."""
    if "status" in end:
        return str(end["subject"])
    return json.dumps([[error["type"], error["message"], error["frames"][-1:]] for error in end["errors"]])


def lineage(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]
