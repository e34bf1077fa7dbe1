"""A wheel installed in an environment of its own."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelaudit.accelerators.torch import suits, torch_build
from wheelaudit.accelerators.variants import variant_in_label
from wheelaudit.config.options import Options
from wheelaudit.config.pip import PipSettings, pip_settings
from wheelaudit.environments.cache import Workspace, trim, workspace
from wheelaudit.environments.installers import Pip, Refused, Uv, find_uv, python_in
from wheelaudit.environments.interpreter import Interpreter, interpreter_for
from wheelaudit.environments.lowest import lowest_pins
from wheelaudit.environments.pins import environment_key
from wheelaudit.environments.site import Site
from wheelaudit.environments.torch_choice import HINT, TorchChoice, choose_torch, require_suitable
from wheelaudit.knowledge.platforms import machines_of
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.metadata import parse_wheel_name, required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Environment, Timing
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.text import redact

_MOST_TORCH_TRIES = 4


@contextlib.contextmanager
def wheel_site(
    package: Package, summary: PackageReport, options: Options, knowledge: Knowledge, siblings: Sequence[Path]
) -> Iterator[Site]:
    """Raises Refused if the wheel cannot be installed, and Unavailable if that cannot be tried."""
    interpreter = interpreter_for(package, options.python)
    torch = choose_torch(package, summary, options, knowledge, interpreter)
    if "torch" in summary.frameworks and not (torch.requirement or options.with_ or package.requirements):
        require_suitable(torch, None, summary)
    pip = pip_settings(options)
    with workspace(options) as space:
        started = time.monotonic()
        installer = _installer(options, interpreter, pip, space)
        wheel = _installable(package.path, space.folder)
        own = [wheel.as_uri(), *(_installable(path, space.folder).as_uri() for path in _needed(package, siblings))]
        with progress.step(f"resolving the requirements of {package.file}"):
            extra = _added(options, torch)
            if options.lowest_requirements:
                if not (uv := find_uv()):
                    raise Unavailable("only uv can find the lowest versions of requirements, and it is not installed")
                extra += lowest_pins(package, Uv(uv, interpreter, pip, space), own, extra)
            pins = _resolve(installer, own, extra, torch, summary)
        resolved = time.monotonic()
        # Siblings are linked in from this run's folder, so an environment with one would never be asked for again.
        pooled = installer.name == "uv" and space.cache is not None and not options.keep_env and len(own) == 1
        key = environment_key(interpreter.base, pins, pip)
        with progress.step(f"installing {package.file} and {len(pins)} other packages"):
            if not (reused := pooled and space.claim(key)):
                installer.create(pins)
                if pooled:
                    space.record()
            installer.add(wheel)
        root = next(space.venv.glob("[Ll]ib/**/site-packages"))
        timings = (Timing("resolve", resolved - started), Timing("install", time.monotonic() - resolved))
        environment = Environment(
            interpreter.version, installer.name, torch.requirement and redact(torch.requirement), torch.reason, reused
        )
        build = torch_build([root])
        require_suitable(torch, build, summary)
        environment = environment if build else replace(environment, torch_reason=None)
        yield Site(python_in(space.venv), root, (root,), space.venv, space.folder, environment, timings)
        with progress.step("tidying the cache"):
            if pooled:
                space.give_back(key)
            if not reused:
                trim(space)


def _installer(options: Options, interpreter: Interpreter, pip: PipSettings, space: Workspace) -> Uv | Pip:
    if options.installer != "pip" and (program := find_uv()):
        return Uv(program, interpreter, pip, space)
    if options.installer == "uv":
        raise Unavailable("uv is not installed; install it, or pass --installer pip")
    return Pip(interpreter, pip, space)


def _installable(path: Path, folder: Path) -> Path:
    """The wheel under a name that installers accept, in a folder with no odd characters of the user's."""
    name = parse_wheel_name(path.name)
    link = folder / (name.installable if name else path.name)
    try:
        link.symlink_to(path.resolve())
    except OSError:  # Windows allows links only to some users
        return path.resolve()
    return link


def _needed(package: Package, siblings: Sequence[Path]) -> list[Path]:
    """Wheels of the same call that this one requires: they are not on any index yet."""
    required, chosen = required_projects(package), {}
    for path in siblings:
        if (name := parse_wheel_name(path.name)) and canonicalize_name(name.name) in required:
            systems = (machines_of(name.tags), machines_of(package.tags))
            same_platform = "any" in (name.tags.platform, package.tags.platform) or systems[0] & systems[1]
            same_python = name.tags.abi in ("none", "abi3", package.tags.abi)
            same_label = name.version.partition("+")[2] in ("", package.version.partition("+")[2])
            if same_platform and same_python and same_label:
                chosen[canonicalize_name(name.name)] = path
    return [path for project, path in chosen.items() if project != canonicalize_name(package.name)]


def _added(options: Options, torch: TorchChoice) -> list[str]:
    extra = [Path(text).resolve().as_uri() if _is_path(text) else text for text in options.with_]
    extra += [torch.requirement] if torch.added and torch.requirement else []
    return extra


def _resolve(
    installer: Uv | Pip, own: list[str], extra: list[str], torch: TorchChoice, summary: PackageReport
) -> list[str]:
    for _ in range(_MOST_TORCH_TRIES):
        try:
            pins = installer.resolve([*own, *extra], summary.name)
        except Refused as refusal:
            if not extra:
                raise
            installer.resolve(own, summary.name)  # raises again if the fault is the package's own
            hint = f"; {HINT}" if torch.requirement and not torch.explicit else ""
            raise Unavailable(
                f"cannot add {redact(', '.join(extra))}: {' '.join(str(refusal).split())}{hint}"
            ) from refusal
        # A local label wins over the plain release, so 2.13.0+cpu would shadow a CUDA 2.13.0.
        version = next((pin.partition("==")[2] for pin in pins if pin.lower().startswith("torch==")), "")
        variant = variant_in_label(version.partition("+")[2])
        if torch.explicit or variant is None or suits(variant, summary):
            break
        extra.append(f"torch!={version}")
    return pins


def _is_path(text: str) -> bool:
    return (text.endswith(".whl") or text.startswith((".", "/"))) and "://" not in text and os.path.exists(text)
