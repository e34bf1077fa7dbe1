"""Running the probe, and reading back what it wrote before it ended."""

import contextlib
import json
import os
import re
import signal
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wheelaudit.environments import bytecode
from wheelaudit.environments.site import Site
from wheelaudit.support.errors import Unavailable
from wheelaudit.support.process import describe_status, run
from wheelaudit.support.text import last_lines

_PROBE = Path(__file__).with_name("script.py")
_PASSED_ON = re.compile(
    r"LANG|LC_\w+|TZ|USER|LOGNAME|SYSTEMROOT|WINDIR|\w+_VISIBLE_DEVICES|HSA_\w+|ROCM_PATH|OMP_NUM_THREADS"
)
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
# The probe times its own children; it must get the chance.
_MARGIN_SECONDS = 1.0


@dataclass(frozen=True)
class Step:
    name: str
    subject: str
    data: dict[str, Any]
    # How the process ended, if it did so inside this step.
    ending: str | None = None
    output: str = ""

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The exception chain, outermost first."""
        return list(self.data.get("errors", ()))

    @property
    def mapped(self) -> list[str]:
        return list(self.data.get("mapped") or ())

    @property
    def failed(self) -> bool:
        return bool(self.errors or self.ending)


@dataclass(frozen=True)
class Transcript:
    steps: tuple[Step, ...]
    # The libraries that Python was asked to load, in order.
    requested: tuple[str, ...]

    @cached_property
    def requested_files(self) -> list[str]:
        """Those asked for by path, the latest first."""
        return list(dict.fromkeys(os.path.realpath(path) for path in reversed(self.requested) if os.path.isabs(path)))

    @cached_property
    def mapped(self) -> list[str]:
        """The files in the process after the import."""
        return [path for step in self.all("state") for path in step.mapped]

    @cached_property
    def ever_mapped(self) -> set[str]:
        """With those that loading the other libraries added."""
        return {*self.mapped, *(path for step in self.all("load") for path in step.mapped)}

    def all(self, name: str) -> list[Step]:
        return [step for step in self.steps if step.name == name]

    def data(self, name: str) -> dict[str, Any]:
        return next((step.data for step in self.all(name)), {})


def probe(site: Site, plan: dict[str, Any], timeout: float) -> Transcript:
    """`timeout` holds for each step. Raises Unavailable if the interpreter does not even start."""
    folder = Path(tempfile.mkdtemp(prefix="probe-", dir=site.scratch))
    events, empty = folder / "events", folder / "empty"
    empty.mkdir()
    events.touch()
    plan = {**plan, "events": str(events), "timeout": timeout, "sys_path": list(map(str, site.site_packages))}
    (folder / "plan.json").write_text(json.dumps(plan))
    env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    env |= {"PATH": os.pathsep.join((str(site.python.parent), os.defpath)), "HOME": str(folder), "TMPDIR": str(folder)}
    env |= {"LD_LIBRARY_PATH": str(site.stand_ins)} if any(site.stand_ins.iterdir()) else {}
    env |= {"CONDA_PREFIX": str(site.prefix)} if site.is_conda else {}
    command = [str(site.python), "-I", *bytecode.interpreter_flags(site), str(_PROBE), str(folder / "plan.json")]
    watchdog = _Watchdog(events, timeout + _MARGIN_SECONDS)
    with bytecode.while_importing(site, env) if plan["job"] == "validate" else contextlib.nullcontext():
        outcome = run(command, timeout=float("inf"), env=env, cwd=empty, give_up=watchdog)
    records = _records(events)
    # Before any step, only a .pth file of the package can have run.
    steps, current = [], {"step": "import", "subject": "at start-up"}
    for record in records:
        if record["event"] == "end":
            steps.append(
                Step(
                    record["step"], record["subject"], record, _child_ending(record, timeout), record.get("output", "")
                )
            )
        elif record["event"] == "begin":
            current = record
    if not records and "error while loading shared libraries" in outcome.stderr:
        raise Unavailable(f"{site.python} does not start in a clean environment: {last_lines(outcome.stderr, 1)}")
    if current["step"] != "exit" or not outcome.ok:
        ending = f"hung for {timeout:g} s" if outcome.timed_out else outcome.ending
        steps.append(Step(current["step"], current["subject"], {}, ending, outcome.stdout[-2000:] + outcome.stderr))
    if any(_DISK_FULL.search(f"{step.errors}{step.output}") for step in steps if step.failed):
        raise Unavailable(f"the disk that holds {site.scratch.parent} filled up during the import")
    return Transcript(tuple(steps), tuple(record["path"] for record in records if record["event"] == "request"))


def _records(events: Path) -> list[dict[str, Any]]:
    records = []
    for line in events.read_text(errors="replace").splitlines() if events.exists() else ():
        try:
            records.append(json.loads(line))
        except ValueError:  # cut off by a crash
            continue
    return records


def _child_ending(record: dict[str, Any], timeout: float) -> str | None:
    if "status" not in record:
        return None
    return f"hung for {timeout:g} s" if record["status"] == -signal.SIGALRM else describe_status(record["status"])


class _Watchdog:
    """True once no step has begun for too long."""

    def __init__(self, events: Path, seconds: float) -> None:
        self._events, self._seconds = events, seconds
        self._read, self._since = 0, time.monotonic()

    def __call__(self) -> bool:
        try:
            with self._events.open("rb") as file:
                file.seek(self._read)
                news = file.read()
        except OSError:
            news = b""
        self._read += len(news)
        if b'"event": "begin"' in news:
            self._since = time.monotonic()
        return time.monotonic() - self._since > self._seconds
