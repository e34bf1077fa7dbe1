"""Importing a package after its native requirements, since the order of loading can crash it."""

from collections.abc import Iterator

from wheelaudit.accelerators.torch import TORCH
from wheelaudit.environments.distributions import Distribution
from wheelaudit.model.metadata import required_projects
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript

_NOT_FOR_USERS = ("tests", "test", "docs", "examples", "benchmarks")


def requirements_imported_late(plan: Plan, transcript: Transcript) -> list[str]:
    """The native requirements' modules that were not there yet when the package loaded its first library."""
    imported_first = transcript.data("state").get("imported_first")
    if imported_first is None:  # the import runs no native code of the package
        return []
    required = set(required_projects(plan.package))
    if plan.links_torch:
        required.add(TORCH)
    late = []
    for distribution in plan.distributions:
        if distribution.name in required:
            modules = sorted(set(_native_modules(distribution)))
            if set(modules).isdisjoint(imported_first):
                late += [name for name in modules if not plan.source.modules.owns(name)]
    return late


def _native_modules(distribution: Distribution) -> Iterator[str]:
    """Its top-level modules, if it has native code. A namespace package runs no code, and is left out."""
    paths = [path.rpartition("site-packages/")[2] for path in distribution.files]
    if not any(".so" in path for path in paths):
        return
    for path in paths:
        top, _, rest = path.partition("/")
        is_module = rest == "__init__.py" or (not rest and top.endswith(".so") and not top.startswith("lib"))
        name = top.partition(".")[0]
        if is_module and name.isidentifier() and not name.startswith("_") and name not in _NOT_FOR_USERS:
            yield name
