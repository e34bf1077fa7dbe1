"""The one place that starts subprocesses."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from wheelaudit.support.errors import Unavailable
from wheelaudit.support.threads import stop_if_cancelled

KEPT_OUTPUT = 4 << 20
_POLL_SECONDS = 0.1


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def ending(self) -> str:
        """How the process ended, as in `was killed by SIGSEGV`."""
        if self.timed_out:
            return f"timed out after {self.seconds:.0f} s"
        return describe_status(self.status)


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def run(
    command: Sequence[str | Path],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    give_up: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Run quietly, keep the end of the output, and leave no process of the group behind.

    `give_up` is polled, and ends the command as a timeout does. Raises Unavailable if it cannot start.
    """
    stop_if_cancelled()
    started = time.monotonic()
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise Unavailable(f"cannot run {command[0]}: {error.strerror}") from error
    timed_out = False
    try:
        stdout, stderr = _Tail(process.stdout), _Tail(process.stderr)
        # Popen.wait(timeout) polls with growing sleeps; a thread wakes at once.
        waiter = threading.Thread(target=process.wait, daemon=True)
        waiter.start()
        while waiter.is_alive() and not timed_out:
            waiter.join(_POLL_SECONDS)
            stop_if_cancelled()
            timed_out = waiter.is_alive() and (time.monotonic() - started > timeout or give_up())
    finally:
        _kill_group(process)
    return Outcome(process.returncode, stdout.text(), stderr.text(), time.monotonic() - started, timed_out)


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class _Tail:
    """Drains a pipe, so that endless output costs neither memory nor disk."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        assert pipe is not None
        self._kept = bytearray()
        self._reader = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._reader.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(1 << 16):
                self._kept += chunk
                del self._kept[:-KEPT_OUTPUT]

    def text(self) -> str:
        self._reader.join(2)  # a daemon that left the group may hold the pipe open for ever
        return bytes(self._kept).decode(errors="replace")
