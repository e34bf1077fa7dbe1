"""No network for code that only the probe asked to run: a module with no main guard may be a program."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
from typing import Any

INET, INET6 = 2, 10
SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER_MODE = 38, 22, 2


class NoNetwork(OSError):
    """Its name tells the reader of a failure that the module is not to blame."""


def cut_off_the_network() -> None:
    """For good. The hook shows who wanted it; the kernel's filter also holds native code and other programs."""
    sys.addaudithook(refuse_sockets)
    if sys.platform == "linux" and os.uname().machine in SOCKET_CALL:
        install_filter(SOCKET_CALL[os.uname().machine])


def refuse_sockets(event: str, arguments: tuple[Any, ...]) -> None:
    if not event.startswith("socket."):
        return
    is_internet_socket = event == "socket.__new__" and arguments[1] in (INET, INET6)
    if is_internet_socket or event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        raise NoNetwork(errno.ENETUNREACH, "modules are imported with no network")


def install_filter(socket_call: int) -> None:
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    call_number, first_argument, refuse, allow = 0, 16, 0x00050000 | errno.ENETUNREACH, 0x7FFF0000
    # Each jump gives the instructions to skip if equal, and if not.
    program = [
        (load, 0, 0, call_number),
        (jump_if_equal, 0, 4, socket_call),
        (load, 0, 0, first_argument),
        (jump_if_equal, 1, 0, INET),
        (jump_if_equal, 0, 1, INET6),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    prctl = ctypes.CDLL(None).prctl
    prctl(*map(ctypes.c_ulong, (NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    prctl(SET_SECCOMP, ctypes.c_ulong(FILTER_MODE), struct.pack("HP", len(program), ctypes.addressof(code)))
