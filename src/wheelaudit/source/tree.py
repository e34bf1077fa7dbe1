"""The package's files as Python's import system sees them."""

import bisect
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from packaging.utils import canonicalize_name

from wheelaudit.model.package import Package

# No file system takes a longer one, and each of its folders would cost memory.
LONGEST_PATH = 4096

_MODULE_SUFFIX = re.compile(r"py|pyc|(?:[^.]+\.)?(?:so|pyd|dylib)")
# Folders and files that a project's users do not import.
_FOR_DEVELOPERS = re.compile(
    r"(?:^|[._])(?:tests?|testing|testdata|examples?|samples?|demos?|docs?|bench|benchmarks?|conftest|setup|scripts"
    r"|sandbox|vendor|vendored|third_party|__main__)(?:$|[._])"
)


class Tree:
    def __init__(self, package: Package) -> None:
        self._project = canonicalize_name(package.name)
        self._requirements = package.requirements
        # Paths below site-packages, each with the member's own path.
        self.files: dict[str, str] = {}
        self.folders: set[str] = set()
        # Module names, each with its member's path. A package stands for its __init__.
        self.sources: dict[str, str] = {}
        self.compiled: dict[str, str] = {}
        self.packages: set[str] = set()
        # Symbolic links, which may be folders.
        self.links: set[str] = set()
        for member in package.members:
            path = package.site_path(member.path)
            if path and len(path) <= LONGEST_PATH:
                self._add(path, member.path)
                if member.link is not None:
                    self.links.add(path)

    def _add(self, path: str, member: str) -> None:
        self.files[path] = member
        folder, _, file = path.rpartition("/")
        parent = folder
        while parent and parent not in self.folders:
            self.folders.add(parent)
            parent = parent.rpartition("/")[0]
        stem, _, suffix = file.partition(".")
        if not _MODULE_SUFFIX.fullmatch(suffix):
            return
        if "." in folder or "-" in folder:
            return
        name = posixpath.join(folder, stem).removesuffix("/__init__").replace("/", ".")
        if suffix == "py":
            self.sources[name] = member
        else:
            self.compiled[name] = member
        if stem == "__init__":
            self.packages.add(name)

    def has_file(self, module: str) -> bool:
        return module in self.sources or module in self.compiled

    def is_folder(self, module: str) -> bool:
        return module.replace(".", "/") in self.folders

    def exists(self, module: str) -> bool:
        return self.has_file(module) or self.is_folder(module) or module.replace(".", "/") in self.links

    def has_path_starting(self, start: str) -> bool:
        index = bisect.bisect_left(self._sorted_files, start)
        return index < len(self.files) and self._sorted_files[index].startswith(start)

    @cached_property
    def _sorted_files(self) -> list[str]:
        return sorted(self.files)

    def first_absent(self, module: str) -> str | None:
        """The outermost part of a dotted name that the package has nothing for."""
        if module in self.sources:
            return None
        for name in lineage(module):
            if not self.exists(name):
                return name
        return None

    def owns_folder(self, module: str) -> bool:
        """Whether the files in the folder are all the submodules that it can have.

        A folder without an __init__.py in or above it is a namespace, which other distributions add to,
        unless it holds modules and bears the project's whole name.
        An extension module makes its own submodules; a folder of its name only holds their type stubs.
        """
        if not self.is_folder(module):
            return False
        names = list(lineage(module))
        for name in names:
            is_shadowed = name in self.sources and name not in self.packages
            if name in self.compiled or is_shadowed:
                return False
        return not self.packages.isdisjoint(names) or not self._namesake_folders.isdisjoint(names)

    @cached_property
    def _namesake_folders(self) -> set[str]:
        """None where a requirement such as NAME-core may install into the folder."""
        family = self._project.partition("-")[0]
        if any(requirement.lower().startswith(family) for requirement in self._requirements):
            return set()
        parents = {module.rpartition(".")[0] for module in self.sources if module not in self.packages}
        return {parent for parent in parents if canonicalize_name(parent) == self._project}

    def is_for_developers(self, module: str) -> bool:
        """Tests, examples and the like, or a copy of another project. The project's own name does not count."""
        top, _, rest = module.partition(".")
        if self._project.startswith(canonicalize_name(top)):
            return _FOR_DEVELOPERS.search(rest) is not None
        return _FOR_DEVELOPERS.search(module) is not None

    def package_of(self, module: str) -> str:
        if module in self.packages:
            return module
        return module.rpartition(".")[0]


def lineage(module: str) -> Iterator[str]:
    """`a`, `a.b` and `a.b.c`."""
    end = module.find(".")
    while end >= 0:
        yield module[:end]
        end = module.find(".", end + 1)
    yield module
