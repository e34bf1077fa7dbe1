"""Progress on standard error. Silent until the command line turns it on."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterator

from wheelaudit.support.text import printable

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 30.0
_enabled = False


def enable(on: bool) -> None:
    global _enabled
    _enabled = on


@contextlib.contextmanager
def step(label: str) -> Iterator[None]:
    """Name the work inside the block once it has taken long enough to wonder about. Not for nesting."""
    if not _enabled:
        yield
        return
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(printable(label), done), daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def _tick(label: str, done: threading.Event) -> None:
    started = time.monotonic()
    if done.wait(_QUIET_SECONDS):
        return
    live = sys.stderr.isatty()
    with contextlib.suppress(OSError, ValueError):
        while True:
            line = f"[{time.monotonic() - started:3.0f} s] {label}"
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{line[:width]}" if live else f"{line}\n", end="", file=sys.stderr, flush=True)
            if done.wait(1 if live else _LOG_EVERY_SECONDS):
                break
        if live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
