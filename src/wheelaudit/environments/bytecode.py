"""Bytecode for the dependencies, which halves the time of the next import."""

import contextlib
from pathlib import Path

from wheelaudit.environments.site import BYTECODE_LOG, Site
from wheelaudit.support.process import alongside, usable_cores

_COMPILE_AHEAD = Path(__file__).with_name("compile_ahead.py")


def while_importing(site: Site, env: dict[str, str]) -> contextlib.AbstractContextManager[None]:
    """Only a new virtual environment lacks bytecode."""
    if not site.disposable or site.is_conda or site.environment.reused or usable_cores() < 2:
        return contextlib.nullcontext()
    (log := site.scratch / BYTECODE_LOG).touch()
    return alongside([site.python, "-I", "-S", _COMPILE_AHEAD, log, site.root], env)


def interpreter_flags(site: Site) -> list[str]:
    """The user's own environment must stay as it is."""
    return [] if site.disposable else ["-B"]
