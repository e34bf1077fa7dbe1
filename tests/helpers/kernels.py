"""Running the product as on an older kernel."""

import ctypes
import errno
import struct

LANDLOCK_CREATE_RULESET = 444


def without_landlock():
    """For `preexec_fn`: the kernel answers that it has no such system call."""
    program = [
        (0x20, 0, 0, 0),
        (0x15, 0, 1, LANDLOCK_CREATE_RULESET),
        (0x06, 0, 0, 0x00050000 | errno.ENOSYS),
        (0x06, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    prctl = ctypes.CDLL(None).prctl
    prctl(*map(ctypes.c_ulong, (38, 1, 0, 0, 0)))
    assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(program), ctypes.addressof(code))) == 0
