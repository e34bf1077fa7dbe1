"""A wheel installed in an environment of its own."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelaudit.accelerators.torch import TORCH, torch_build
from wheelaudit.config.options import Options
from wheelaudit.config.pip import PipSettings, pip_settings
from wheelaudit.environments.installers import Refused, as_url, link_or_copy, python_in, site_packages_in
from wheelaudit.environments.interpreter import Interpreter, interpreter_for
from wheelaudit.environments.lowest import lowest_pins
from wheelaudit.environments.pip import Pip
from wheelaudit.environments.resolution import Resolution, Resolver, require_sound_indexes
from wheelaudit.environments.shared_environment import SharedEnvironment
from wheelaudit.environments.site import Site
from wheelaudit.environments.torch_choice import TorchChoice, choose_torch, require_suitable, variant_not_tried
from wheelaudit.environments.uv import Uv, find_uv
from wheelaudit.environments.workspace import Workspace, workspace
from wheelaudit.knowledge.platforms import machines_of
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.metadata import WheelName, parse_wheel_name, required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Environment, Timing
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.text import redact


@contextlib.contextmanager
def wheel_site(
    package: Package, summary: PackageReport, options: Options, knowledge: Knowledge, siblings: Sequence[Path]
) -> Iterator[Site]:
    """Raises Refused if the wheel cannot be installed, and Unavailable if that cannot be tried.

    On the way out it raises Disturbed if nothing that was learnt in the environment can be trusted.
    """
    interpreter = interpreter_for(package, options.python)
    torch = choose_torch(package, summary, options, knowledge, interpreter)
    if TORCH in summary.frameworks and not (torch.added or options.with_ or package.requirements):
        require_suitable(torch, None, summary)
    pip = pip_settings(options)
    with workspace(options) as space, contextlib.ExitStack() as in_use:
        started = time.monotonic()
        installer = _installer(options, interpreter, pip, space)
        wheel = _installable(package.path, space)
        wheels = [wheel, *(_installable(path, space) for path in _needed(package, siblings))]
        resolver = Resolver(installer, space, summary, torch, wheels)
        try:
            with progress.step(f"resolving the requirements of {package.file}"):
                resolution = resolver.resolve(_added(package, options, resolver))
            resolved = time.monotonic()
            with progress.step(f"installing {package.file} and {len(resolution.pins)} other packages"):
                reused = in_use.enter_context(_installed(installer, resolution, wheel, space, options))
        except Refused as refusal:
            require_sound_indexes(refusal, package, pip)
            raise
        timings = (Timing("resolve", resolved - started), Timing("install", time.monotonic() - resolved))
        root = site_packages_in(space.venv)
        environment = Environment(interpreter.version, installer.name, reused=reused)
        environment = _with_torch(environment, torch, resolution, root, summary)
        yield Site(python_in(space.venv), root, (root,), space.venv, space.folder, environment, timings)


def _installer(options: Options, interpreter: Interpreter, pip: PipSettings, space: Workspace) -> Uv | Pip:
    program = find_uv()
    if program and options.installer != "pip":
        return Uv(program, interpreter, pip, space)
    if options.installer == "uv":
        raise Unavailable("uv is not installed; install it, or pass --installer pip")
    return Pip(interpreter, pip, space)


@contextlib.contextmanager
def _installed(
    installer: Uv | Pip, resolution: Resolution, wheel: str, space: Workspace, options: Options
) -> Iterator[bool]:
    """Yields whether the cache had all the dependencies."""
    if isinstance(installer, Pip):
        installer.install(resolution.requirements)
        yield False
        return
    environment = SharedEnvironment(installer, space, to_keep=options.keep_env)
    environment.install(resolution.pins, wheel)
    with space.running():
        try:
            yield environment.reused
        except Exception:  # a spoiled file may be its cause; after a signal there is no time to look
            _finish(environment)
            raise
        _finish(environment)


def _finish(environment: SharedEnvironment) -> None:
    with progress.step("tidying the cache"):
        environment.finish()


def _with_torch(
    environment: Environment, torch: TorchChoice, resolution: Resolution, root: Path, summary: PackageReport
) -> Environment:
    build = torch_build([root])
    require_suitable(torch, build, summary)
    if build is None or torch.requirement is None:
        return environment
    reason, usual = torch.reason, resolution.usual_torch
    is_older = usual and Version(Version(build[0]).public) < Version(Version(usual).public)
    if usual:
        reason = f"{reason}; {build[0]} was picked over {usual}, as a build for the package's variant"
    return replace(
        environment,
        torch_requirement=redact(torch.requirement),
        torch_reason=reason,
        torch_passed_over=usual if is_older else None,
        torch_not_tried=variant_not_tried(build, summary),
    )


def _added(package: Package, options: Options, resolver: Resolver) -> list[str]:
    """The requirements that are not the wheel's own."""
    added = [_requirement(text, resolver.space) for text in options.with_]
    if extras := [name for name in package.extras if name in options.extras or "all" in options.extras]:
        added.append(f"{package.name}[{','.join(extras)}]")
    if resolver.torch.added and resolver.torch.requirement:
        added.append(resolver.torch.requirement)
    if options.lowest_requirements:
        program = find_uv()
        if not program:
            raise Unavailable("only uv can find the lowest versions of requirements, and it is not installed")
        uv = Uv(program, resolver.installer.interpreter, resolver.installer.pip, resolver.space)
        added += lowest_pins(package, uv, resolver.wheels, added)
    return added


def _requirement(text: str, space: Workspace) -> str:
    if text.endswith(".whl") and os.path.isfile(text):
        return _installable(Path(text), space)
    if text.startswith((".", "/")) and os.path.exists(text):
        return as_url(os.path.abspath(text))
    return text


def _installable(path: Path, space: Workspace) -> str:
    """The wheel under a name that installers accept, whatever a browser made of it.

    The path is from the run's folder, because uv cuts an absolute one at a #.
    """
    parsed = parse_wheel_name(path.name)
    name = parsed.installable if parsed else path.name
    link_or_copy(path, space.folder / name)
    return f"./{name}"


def _needed(package: Package, siblings: Sequence[Path]) -> list[Path]:
    """Wheels of the same call that this one requires: they are not on any index yet."""
    required = required_projects(package).keys() - {canonicalize_name(package.name)}
    chosen = {}
    for path in siblings:
        name = parse_wheel_name(path.name)
        if name and canonicalize_name(name.name) in required and _goes_with(name, package):
            chosen[canonicalize_name(name.name)] = path
    return list(chosen.values())


def _goes_with(sibling: WheelName, package: Package) -> bool:
    runs_anywhere = "any" in (sibling.tags.platform, package.tags.platform)
    same_platform = runs_anywhere or bool(machines_of(sibling.tags) & machines_of(package.tags))
    same_python = sibling.tags.abi in ("none", "abi3", package.tags.abi)
    same_label = sibling.version.partition("+")[2] in ("", package.version.partition("+")[2])
    return same_platform and same_python and same_label
