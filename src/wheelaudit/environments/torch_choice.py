"""Which torch to test beside, for a package that links it without saying which."""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from wheelaudit.accelerators.torch import suits
from wheelaudit.accelerators.variants import parse_variant
from wheelaudit.config.options import Options
from wheelaudit.environments.interpreter import Interpreter, working
from wheelaudit.environments.pins import project_of
from wheelaudit.knowledge.profiles import paired_torch
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.support.errors import Unavailable

HINT = "pass --with torch==X.Y.Z, and --extra-index-url for the index of its variant"


@dataclass(frozen=True)
class TorchChoice:
    requirement: str | None = None
    reason: str | None = None
    # The user named it, so that whatever it is stands. Any other choice must suit the package's variant.
    explicit: bool = False
    # It is not among the package's requirements or --with, and must be added.
    added: bool = False


def choose_torch(
    package: Package, summary: PackageReport, options: Options, knowledge: Knowledge, interpreter: Interpreter
) -> TorchChoice:
    if named := next((text for text in options.with_ if project_of(text) == "torch"), None):
        return TorchChoice(named, "given by --with or the configuration", explicit=True)
    if "torch" in required_projects(package):
        declared = next(line for line in package.requirements if project_of(line) == "torch")
        return TorchChoice(declared.partition(";")[0].strip(), "the package's own requirement")
    if paired := paired_torch(package, knowledge.profile_of(package.name)):
        return TorchChoice(f"torch=={paired}.*", "the project's pairing", added=True)
    if "torch" not in summary.frameworks:
        return TorchChoice()
    for python in _build_interpreters(options, interpreter):
        if installed := next(
            (info for folder in python.search_path for info in folder.glob("torch-*.dist-info")), None
        ):
            version = installed.stem.partition("-")[2]
            return TorchChoice(f"torch=={version}", f"the torch of the build interpreter, {python.path}", added=True)
    return TorchChoice(reason="brought by another requirement")


def require_suitable(choice: TorchChoice, build: tuple[str, str] | None, summary: PackageReport) -> None:
    """A torch that wheelaudit picked wrongly must not count against the package."""
    if build is None and "torch" in summary.frameworks:
        raise Unavailable(f"it links torch without requiring it, and nothing says which: {HINT}")
    if build and not choice.explicit and not suits(variant := parse_variant(build[1]), summary):
        raise Unavailable(
            f"it is for {summary.variant.title}, but the indexes give torch {build[0]} for {variant}: {HINT}"
        )


def _build_interpreters(options: Options, tested: Interpreter) -> Iterator[Interpreter]:
    yield tested
    if not options.python:
        yield from working(
            (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), shutil.which("python"), sys.executable)
        )
