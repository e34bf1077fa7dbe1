"""The journal. Each step writes an event when it begins and ends, so that a crash, a hang or an exit still names it."""

from __future__ import annotations

import json
import os
import signal
import time
from typing import Any, Callable

from .errors import Result, Work, attempt, failed

KEPT_OUTPUT = 1 << 14


class Steps:
    def __init__(self, events: str, timeout: float) -> None:
        self.events, self.timeout = events, timeout
        self.pid = os.getpid()
        self.current, self.count = "import", 0
        # The file that takes the standard error of a child. The first process leaves its own alone.
        self.output: str | None = None

    def emit(self, event: str, **fields: Any) -> None:
        """Imported code may close descriptors, so the file is opened anew. A process that it forks says nothing."""
        if os.getpid() == self.pid:
            append(self.events, {"event": event, "step": self.current, **fields})

    def begin(self, name: str, subject: str) -> None:
        self.current, self.count = name, self.count + 1
        self.emit("begin", subject=subject)

    def run(self, name: str, subject: str, work: Work, timeout: float | None = None) -> Result:
        self.begin(name, subject)
        if self.output:
            os.truncate(self.output, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, timeout or self.timeout)
        started = time.monotonic()
        result = attempt(work)
        if self.output and failed(result):
            result["output"] = last_output(self.output)
        self.emit("end", subject=subject, seconds=time.monotonic() - started, **result)
        if os.getpid() != self.pid:  # imported code forked, and this is its child
            os._exit(0)
        return result

    def run_apart(self, name: str, subject: str, work: Work) -> Result:
        """In a child process, where an abort or a second registration of an operator harms nothing else."""
        return self.in_a_child(lambda: self.run(name, subject, work))[-1]

    def in_a_child(self, run_steps: Callable[[], object]) -> list[Result]:
        """The last event of each step that the child ran."""
        start = os.path.getsize(self.events)
        output, status = f"{self.events}.output", 0
        if not hasattr(os, "fork"):
            run_steps()
        elif child := os.fork():
            status = os.waitpid(child, 0)[1]
        else:
            try:
                os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
                self.pid, self.output = os.getpid(), output
                run_steps()
            finally:
                os._exit(0)
        events = [event for event in read_events(self.events, start) if event["event"] in ("begin", "end")]
        if events and events[-1]["event"] == "begin":
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            events.append({**events[-1], "event": "end", "status": code, "output": last_output(output)})
            append(self.events, events[-1])
        return [event for event in events if event["event"] == "end"]


def append(path: str, record: Result, dumps: Any = json.dumps, opener: Any = open) -> None:
    """The defaults are bound early, because imported code may replace either."""
    with opener(path, "a") as file:
        # A crash may have cut the line before short.
        file.write("\n" + dumps(record))


def read_events(path: str, start: int = 0) -> list[Result]:
    events = []
    with open(path, "rb") as file:
        file.seek(start)
        for line in file:
            try:
                events.append(json.loads(line))
            except ValueError:
                continue
    return events


def last_output(path: str, opener: Any = open) -> str:
    with opener(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - KEPT_OUTPUT))
        return str(file.read().decode(errors="replace"))
