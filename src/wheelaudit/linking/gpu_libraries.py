"""The GPU libraries and frameworks that a package expects from outside."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.accelerators.projects import project_bringing
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.gpu import GpuLibrary
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.support.units import major

SYSTEM = "the system"


def external_needs(package: Package) -> dict[str, list[str]]:
    """Each needed name that no member bears, with the files that need it."""
    needs = defaultdict(list)
    for binary in package.binaries:
        for name in (*binary.needs, *binary.optional_needs):
            if posixpath.basename(name) not in package.file_names:
                needs[name].append(binary.path)
    return needs


def linked_frameworks(package: Package, knowledge: Knowledge) -> tuple[str, ...]:
    names = {knowledge.framework_of(name) for name in external_needs(package)}
    return tuple(sorted(n for n in names if n and package.name not in knowledge.framework[n].projects))


def external_gpu_libraries(package: Package, knowledge: Knowledge) -> Iterator[GpuLibrary]:
    users: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
    for needed, paths in sorted(external_needs(package).items(), reverse=True):
        if name := knowledge.library_of(needed):
            version = parse_library_name(needed).version
            users[name, version and major(version)].update(dict.fromkeys(paths, needed))
    suppliers = _Suppliers(package, knowledge) if users else None
    for (name, version), needs in users.items():
        path = min(needs)
        provider = suppliers.of(name, needs[path]) if suppliers else None
        yield GpuLibrary(name, version, "external", path, f"needs {needs[path]}", tuple(sorted(needs)), None, provider)


class _Suppliers:
    def __init__(self, package: Package, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._required = required_projects(package)
        self._optional = required_projects(package, extras=True)
        requires_torch = not self._required.keys().isdisjoint(knowledge.framework["torch"].projects)
        self._has_torch = requires_torch or "torch" in linked_frameworks(package, knowledge)

    def of(self, name: str, file_name: str) -> str:
        library = self._knowledge.library[name]
        if library.origin == "driver":
            return "the driver"
        if project := project_bringing(file_name, self._required, self._knowledge):
            return f"requirement {project}"
        if library.with_torch and self._has_torch:
            return "torch"
        if project := project_bringing(file_name, self._optional, self._knowledge):
            return f"optional requirement {project}"
        return SYSTEM
