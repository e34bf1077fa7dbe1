"""pip, where uv is absent or not wanted. It fills an environment of its own for each run."""

import os
import sys
from collections.abc import Sequence

from wheelaudit.config.pip import PipSettings
from wheelaudit.environments.folders import remove
from wheelaudit.environments.installers import (
    Refused,
    as_url,
    certificate_bundle,
    clean_environment,
    python_in,
    run_installer,
    with_downloads,
)
from wheelaudit.environments.interpreter import Interpreter
from wheelaudit.environments.pins import Pin, project_of
from wheelaudit.environments.workspace import Workspace
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.text import last_lines, redact


class Pip:
    name = "pip"

    def __init__(self, interpreter: Interpreter, pip: PipSettings, space: Workspace) -> None:
        self.interpreter = interpreter
        self.pip = pip
        self.space = space
        bundle = certificate_bundle(pip, space)
        self._env = clean_environment(
            {
                "PIP_INDEX_URL": pip.index_url and as_url(pip.index_url),
                "PIP_EXTRA_INDEX_URL": " ".join(map(as_url, pip.extra_index_urls)),
                "PIP_FIND_LINKS": " ".join(map(as_url, pip.find_links)),
                "PIP_NO_INDEX": "1" if pip.no_index or pip.offline else None,
                "PIP_TRUSTED_HOST": " ".join(pip.trusted_hosts),
                "PIP_ONLY_BINARY": ",".join(pip.only_binary),
                "PIP_NO_BINARY": ",".join(pip.no_binary),
                "PIP_PRE": "1" if pip.pre else None,
                "PIP_CERT": bundle,
                "REQUESTS_CA_BUNDLE": bundle,
                "PIP_CLIENT_CERT": pip.client_cert,
                "PIP_PROXY": pip.proxy,
                "PIP_KEYRING_PROVIDER": "subprocess" if pip.keyring else None,
                "PIP_TIMEOUT": str(pip.timeout),
                "PIP_RETRIES": str(pip.retries),
                # All that matters is spelled out here; `user` or `target` would install elsewhere.
                "PIP_CONFIG_FILE": os.devnull,
                "PIP_DISABLE_PIP_VERSION_CHECK": "1",
                "PIP_NO_INPUT": "1",
                "TMPDIR": str(space.folder),
            }
        )
        remove(space.venv)
        try:
            run_installer([interpreter.base, "-I", "-m", "venv", space.venv], self._env, space)
        except Refused as error:
            raise Unavailable(f"{interpreter.base} cannot make a virtual environment: {error}") from error

    def resolve(self, requirements: Sequence[str], limits: Sequence[str]) -> list[Pin]:
        try:
            output = self._install(["--dry-run", *requirements], limits)
        except Refused as error:
            if self.pip.offline and error.conflict:
                raise Unavailable(f"a requirement cannot be had offline: {last_lines(str(error), 1)}") from error
            raise
        pins = []
        for planned in output.rpartition("Would install ")[2].split():
            name, _, version = planned.rpartition("-")
            pins.append(Pin(project_of(name), version))
        return pins

    def install(self, requirements: Sequence[str], limits: Sequence[str]) -> None:
        self._install(["--no-compile", *requirements], limits)

    def reinstall(self, wheel: str) -> None:
        self._install(["--no-compile", "--force-reinstall", "--no-deps", wheel], ())

    def _install(self, arguments: Sequence[str], limits: Sequence[str]) -> str:
        space, python = self.space, str(python_in(self.space.venv))
        urls = (limit.replace(" @ ./", f" @ {space.folder.as_uri()}/") for limit in limits)
        (space.folder / "limits.txt").write_text("\n".join(urls), encoding="utf-8")
        command = [python, "-I", "-m", "pip", "install"]
        if self.pip.uploaded_before:  # the pip that comes with a Python is too old for it
            command = [sys.executable, "-m", "pip", "--python", python, "install"]
            command.append(f"--uploaded-prior-to={self.pip.uploaded_before}")
        command += [f"--constraint={place}" for place in ("limits.txt", *map(as_url, self.pip.constraints))]
        command += arguments
        if any(redact(argument) != argument for argument in arguments):
            return run_installer([*command, "--no-cache-dir"], self._env, space)
        return with_downloads(
            self.name,
            space,
            self.pip.offline,
            lambda cache: run_installer([*command, f"--cache-dir={cache}"], self._env, space),
        )
