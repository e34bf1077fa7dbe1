"""A conda package installed in an environment of its own, by the conda at hand."""

import contextlib
import os
import platform
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from wheelaudit.config.options import Options
from wheelaudit.environments.cache import trim, workspace
from wheelaudit.environments.existing_site import site_of
from wheelaudit.environments.installers import run_installer
from wheelaudit.environments.site import Site
from wheelaudit.knowledge.platforms import parse_platform
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Timing
from wheelaudit.support import progress
from wheelaudit.support.errors import Unavailable


@contextlib.contextmanager
def conda_site(package: Package, summary: PackageReport, options: Options) -> Iterator[Site]:
    _require_native(package.tags.platform)
    program = _find_conda()
    with workspace(options) as space:
        started, prefix = time.monotonic(), space.folder / "prefix"
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        env |= {
            "CONDA_ALWAYS_COPY": "true",
            "MAMBA_ALWAYS_COPY": "true",
            "CONDA_REGISTER_ENVS": "false",
            "MAMBA_REGISTER_ENVS": "false",
        }
        if summary.variant.target.backend == "cuda":  # stands in for the driver, as the stubs do
            env.setdefault(
                "CONDA_OVERRIDE_CUDA",
                f"{(summary.floors.get('cuda') or summary.variant.target.version or '13')[:2]}.99",
            )
        common = ["--yes", "--quiet", "--prefix", str(prefix), *["--offline"] * options.offline]
        channels = [word for channel in options.channel for word in ("--channel", channel)]
        specs = [spec for spec in (*package.requirements, *options.with_) if not spec.startswith(("__", "-"))]
        specs += [f"python={options.python}"] if options.python and options.python[0].isdigit() else []
        with progress.step(f"installing {package.file} with {Path(program).name}"):
            env["CONDA_PKGS_DIRS"] = str(space.downloads / "conda")
            run_installer([program, "create", *common, *channels, *specs], env, space)
            # Never cached: the next build will have the same name.
            env["CONDA_PKGS_DIRS"] = str(space.folder / "packages")
            suffix = ".conda" if package.file.endswith(".conda") else ".tar.bz2"
            file = space.folder / package.tags.platform / f"{package.name}-{package.version}-{package.label}{suffix}"
            file.parent.mkdir()
            shutil.copyfile(package.path, file)
            run_installer([program, "install", *common, "--no-deps", file], env, space)
        timing = Timing("install", time.monotonic() - started)
        yield site_of(prefix, prefix, None, space.folder, Path(program).name, (timing,))
        trim(space)


def _require_native(subdir: str) -> None:
    target = parse_platform(subdir)
    system = {"darwin": "macosx", "win32": "win"}.get(sys.platform, sys.platform)
    here = parse_platform(f"linux_{platform.machine().lower()}").machines
    if target.system != "any" and (target.system, target.machines) != (system, here):
        raise Unavailable(f"this machine cannot run {subdir}; audit it there, or pass --static")


def _find_conda() -> str:
    names = (os.environ.get("CONDA_EXE"), os.environ.get("MAMBA_EXE"), "micromamba", "mamba", "conda")
    if program := next(filter(None, (shutil.which(name) for name in names if name)), None):
        return program
    raise Unavailable("no conda, mamba or micromamba was found to install it with; or pass --static")
