"""Puts a simulated GPU into this process, and notes what it was asked."""

from __future__ import annotations

import ctypes
import os
import sys
import traceback
from typing import Any

from .errors import HERE, Result
from .simulated_device import GUESSED, NOT_SUPPORTED, SUCCESS, Device, operation_of
from .steps import Steps

# Every argument that is read is an integer or a pointer, and so lies in one of the first registers.
Function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 6)
NVML_NOT_SUPPORTED = 3
# These leave CUDA as it was, so that a forked worker can still use it.
NOT_INITIALISING = ("DriverGetVersion", "GetLastError", "PeekAtLastError", "GetProcAddress", "GetDriverEntryPoint")


class Simulation:
    def __init__(self, gpu: Result, steps: Steps) -> None:
        self.gpu, self.steps = gpu, steps
        self.device = Device(gpu, self.address_of)
        self.functions: dict[str, Any] = {}
        self.libraries: list[ctypes.CDLL] = []
        self.noted: set[tuple[Any, ...]] = set()
        self.is_initialised = False

    def install(self) -> None:
        for library in self.gpu["libraries"]:
            loaded = ctypes.CDLL(library["path"], ctypes.RTLD_GLOBAL if library["is_global"] else ctypes.RTLD_LOCAL)
            table = (ctypes.c_void_p * len(library["slots"])).in_dll(loaded, self.gpu["table"])
            table[:] = [self.function_for(name) for name in library["slots"]]
            self.libraries.append(loaded)
        self.answer_ctypes_first(self.libraries[0], set(self.gpu["libraries"][0]["slots"]))

    def answer_ctypes_first(self, runtime: ctypes.CDLL, names: set[str]) -> None:
        """ctypes asks the one library that it opened, where the loader would ask the simulated runtime before it."""
        look_up = ctypes.CDLL.__getitem__

        def simulated_first(library: ctypes.CDLL, name: str) -> Any:
            found = look_up(library, name)
            return look_up(runtime, name) if name in names else found

        ctypes.CDLL.__getitem__ = simulated_first  # type: ignore[method-assign]

    def allow_forks(self) -> None:
        """A real driver does not survive a fork, so torch refuses it there. This one does."""
        torch = sys.modules.get("torch")
        if torch and self.is_initialised and torch.cuda.is_available():
            torch.cuda.init()
            torch.cuda._is_in_bad_fork = lambda: False

    def address_of(self, name: str) -> int:
        """For cuGetProcAddress, whose caller also gets the functions that give an error's text."""
        for library in self.libraries if name.startswith("cuGetError") else ():
            if hasattr(library, name):
                return ctypes.cast(library[name], ctypes.c_void_p).value or 0
        return self.function_for(name)

    def function_for(self, name: str) -> int:
        if name not in self.functions:
            self.functions[name] = Function(lambda *arguments: self.call(name, arguments))
        return ctypes.cast(self.functions[name], ctypes.c_void_p).value or 0

    def call(self, name: str, arguments: tuple[int, ...]) -> int:
        operation = operation_of(name)
        if not name.startswith("nvml") and not operation.startswith(NOT_INITIALISING):
            self.is_initialised = True
            self.note("call", name, **asking_code())
        status = self.device.answer(name, operation, arguments)
        if status in (None, GUESSED):
            self.note("unanswered", name)
        if status is None:
            return NVML_NOT_SUPPORTED if name.startswith("nvml") else NOT_SUPPORTED
        if operation.startswith(("Launch", "ModuleLaunch", "ExtLaunch", "ExtModuleLaunch")):
            self.note("launch", name)
        return SUCCESS if status == GUESSED else status

    def note(self, kind: str, function: str, **fields: Any) -> None:
        """Once for each step, and for a call once for each place."""
        key = (kind, os.getpid(), self.steps.count, fields.get("module"), fields.get("caller"))
        if key not in self.noted:
            self.noted.add(key)
            self.steps.emit("note", kind=kind, function=function, **fields)


def asking_code() -> Result:
    """The innermost file of Python, and the module whose import is running, with its line."""
    stack = [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe())]
    stack = [(code, line) for code, line in stack if not code.co_filename.startswith((HERE, "<"))]
    module, line = next(((code.co_filename, line) for code, line in stack if code.co_name == "<module>"), ("", 0))
    return {"caller": stack[0][0].co_filename if stack else "", "module": module, "line": line}
