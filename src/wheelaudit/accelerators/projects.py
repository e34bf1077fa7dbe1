"""The projects that ship each GPU library."""

import re

from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.report import PackageReport


def project_bringing(file_name: str, projects: dict[str, tuple[str, ...]], knowledge: Knowledge) -> str | None:
    """The one among `projects` that installs this file of a GPU library, itself or through its requirements."""
    name = knowledge.library_of(file_name)
    if name is None:
        return None
    carriers = [name, *(other for other, library in knowledge.library.items() if name in library.brings)]
    for carrier in carriers:
        library = knowledge.library[carrier]
        for project, extras in projects.items():
            metapackage = re.fullmatch(r"cuda-?toolkit", project) and library.backend == "cuda"
            if library.comes_with(project) or (metapackage and ({carrier, "all"} & set(extras) or "-" not in project)):
                return project
            if project == "rocm" and "libraries" in extras and library.backend == "rocm":
                return project
    return None


def project_to_require(file_name: str, summary: PackageReport, knowledge: Knowledge) -> str | None:
    """The project that this package should require for a file of a GPU library."""
    library = knowledge.entry_of(file_name)
    return library.projects[0] if library and library.projects else None
