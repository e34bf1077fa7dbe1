"""Runs inside the test environment, as `python -I script.py PLAN.json`. It reports; rules judge.

Stand-alone and standard library only, for Python 3.8 and later. Each step writes a begin and an end
event to a file, so that a crash, a hang or an early exit still names its step.
"""

from __future__ import annotations

import ast
import contextlib
import ctypes
import faulthandler
import importlib
import importlib.util
import json
import os
import re
import runpy
import signal
import sys
import time
import traceback
import zlib
from functools import partial
from importlib.machinery import SourceFileLoader
from typing import Any, Callable, Dict, Iterator

Result = Dict[str, Any]

STOCK_COMPILER = SourceFileLoader.source_to_code
# How each library packs its version into one number: the sizes of a major and of a minor.
PACKINGS = {
    "cuda": lambda n: (1000, 10),
    "cudnn": lambda n: (1000, 100) if n < 10000 else (10000, 100),
    "nccl": lambda n: (1000, 100) if n < 10000 else (10000, 100),
    "cutensor": lambda n: (10000, 100),
    "hip": lambda n: (10000000, 100000),
    "roc": lambda n: (100000, 100),
}


class Probe:
    def __init__(self, plan: Result) -> None:
        self.plan = plan
        self.pid = os.getpid()

    def emit(self, **event: Any) -> None:
        # Opened anew each time, because imported code may close descriptors or fork.
        if os.getpid() == self.pid:
            append(self.plan["events"], event)

    def step(self, name: str, subject: str, work: Callable[[], Result], *, apart: bool = False) -> Result:
        self.emit(event="begin", step=name, subject=subject)
        started = time.monotonic()
        result = self.in_child(work) if apart and hasattr(os, "fork") else attempt(work)
        self.emit(event="end", step=name, subject=subject, seconds=time.monotonic() - started, **result)
        if os.getpid() != self.pid:
            os._exit(0)
        return result

    def in_child(self, work: Callable[[], Result]) -> Result:
        """An abort, or a second registration of an operator, then harms nothing else."""
        answer, noise = self.plan["events"] + ".child", self.plan["events"] + ".noise"
        open(answer, "w").close()
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.setitimer(signal.ITIMER_REAL, self.plan["timeout"])
                os.dup2(os.open(noise, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
                append(answer, attempt(work))
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        with open(answer) as answers, open(noise, errors="replace") as output:
            line = answers.readline()
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            return json.loads(line) if line else {"status": code, "output": output.read(1 << 16)}

    def note_request(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Sees each library that Python is asked to load, even where the error is then swallowed."""
        index = {"ctypes.dlopen": 0, "import": 1}.get(event)
        if index is not None and isinstance(arguments[index], (str, bytes, os.PathLike)):
            self.emit(event="request", path=os.fsdecode(arguments[index]))

    def note_bytecode(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Vouch for each .pyc that the stock import system writes: only those may serve a later run."""
        if event == "os.rename" and str(arguments[1]).endswith(".pyc"):
            with contextlib.suppress(Exception):
                # What it meant to write: on a full disk, Python renames a cut-off file into place.
                data, loader = sys._getframe(1).f_locals["data"], sys._getframe(2).f_locals.get("self")
                if type(loader) is SourceFileLoader and SourceFileLoader.source_to_code is STOCK_COMPILER:
                    append(self.plan["bytecode_log"], {os.fspath(arguments[1]): zlib.crc32(data)})

    def validate(self) -> None:
        sys.addaudithook(self.note_request)
        sys.addaudithook(self.note_bytecode)
        imports = (self.step("import", name, partial(import_module, name)) for name in self.plan["modules"])
        imported = not any("errors" in result for result in imports)
        mapped = self.step("state", "", lambda: {"mapped": mapped_files(), **torch_facts()}).get("mapped")
        if imported:
            if self.plan["operators"] or self.plan["links_torch"]:
                self.step("operators", "", partial(check_operators, self.plan["operators"]))
            for library in self.plan["libraries"]:
                if mapped is not None and library["path"] not in mapped:
                    self.examine(library)
            for name in self.plan["side_modules"]:
                self.step("side import", name, partial(import_module, name), apart=True)
        self.step("packages", "", package_facts, apart=True)
        for name, call, files in self.plan["version_calls"]:
            chosen = next((file for file in files if file in (mapped or ())), files[0])
            self.step("version", name, partial(library_version, chosen, call), apart=True)

    def examine(self, library: Result) -> None:
        path = library["path"]
        operators = self.step("load", path, lambda: load_library(library), apart=True).get("operators")
        if operators:
            self.step("callers", path, lambda: find_callers(path, operators, self.plan["sources"]), apart=True)


def append(path: str, record: Result, dumps: Any = json.dumps, opener: Any = open) -> None:
    with opener(path, "a") as file:
        file.write(dumps(record) + "\n")


def attempt(work: Callable[[], Result]) -> Result:
    try:
        return work()
    except BaseException as error:
        return {"errors": list(exception_chain(error))}


def exception_chain(error: BaseException | None) -> Iterator[Result]:
    """Outermost first, through causes and even suppressed contexts."""
    for _ in range(20):
        if error is None:
            return
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__ and f.filename[:1] != "<"
        ]
        text = attempt_text(error)
        module = getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None
        if part := re.match(r"cannot import name '(\w+)' from '([\w.]+)' \(unknown location\)", text):
            module = f"{part[2]}.{part[1]}"  # a namespace package holds nothing but modules
        place = [frames[-1].filename, frames[-1].lineno] if frames else None
        explicit = error.__cause__ is not None
        yield {
            "type": type(error).__name__,
            "message": text[:4000],
            "module": module,
            "at": place,
            "explicit": explicit,
        }
        error = error.__cause__ or error.__context__


def attempt_text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(unprintable)"


def import_module(name: str) -> Result:
    spec = importlib.util.find_spec(name) if name not in sys.modules else None
    module = importlib.import_module(name)
    origin = spec.origin if spec else vars(module).get("__file__")
    return {"origin": os.path.realpath(origin) if origin and os.path.isabs(origin) else origin}


def mapped_files() -> list[str] | None:
    if not os.path.exists("/proc/self/maps"):
        return None
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(None, 5) for line in maps]
    # Data-only libraries have no executable segment.
    return sorted(
        {row[5] for row in rows if len(row) == 6 and row[5][:1] == "/" and ("x" in row[1] or ".so" in row[5])}
    )


def registered_operators() -> set[str]:
    with contextlib.suppress(Exception):
        return {name.partition(".")[0] for name in sys.modules["torch"]._C._dispatch_get_all_op_names()}
    return set()


def torch_facts() -> Result:
    """Private attributes come and go, so each look-up stands alone."""
    torch: Any = sys.modules.get("torch")

    def cudnn() -> str:
        return ".".join(map(str, torch._C._cudnn.getCompileVersion()))

    def nccl() -> str:
        return ".".join(map(str, torch.cuda.nccl.version()[:3]))

    def namespaces() -> dict[str, int]:
        names = [name.partition("::")[0] for name in registered_operators()]
        return {namespace: names.count(namespace) for namespace in set(names)}

    facts = {}
    for key, look_up in (("cudnn", cudnn), ("nccl", nccl), ("namespaces", namespaces)):
        with contextlib.suppress(Exception):
            facts[key] = look_up()
    return {"torch": facts}


def check_operators(required: list[str]) -> Result:
    torch = importlib.import_module("torch")
    missing = []
    for entry in required:
        name, _, key = entry.partition("@")
        namespace, _, rest = name.partition("::")
        base, _, overload = rest.partition(".")
        try:
            overloads = getattr(getattr(torch.ops, namespace), base).overloads()
        except (AttributeError, RuntimeError):
            overloads = []
        overloads = [found for found in overloads if not overload or found == overload]
        names = [f"{namespace}::{base}" + ("" if found == "default" else f".{found}") for found in overloads]
        if not names:
            missing.append([name, "is not registered"])
        elif key and not any(has_kernel(torch, full_name, key) for full_name in names):
            missing.append([name, f"has no kernel for {key}"])
    return {"missing": missing}


def has_kernel(torch: Any, name: str, key: str) -> bool:
    keys = [key, "CompositeExplicitAutograd", "CompositeImplicitAutograd"]
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, each) for each in keys)


def load_library(library: Result) -> Result:
    before, module = registered_operators(), library["module"]
    # Importing a whole subpackage for each of its modules would be slow; it is the second resort.
    result = (
        {"errors": []}
        if module and module.rpartition(".")[0] in (*sys.modules, "")
        else attempt(lambda: open_library(library["path"]))
    )
    if "errors" in result and module:
        result = attempt(lambda: import_module(module))
    return {**result, "mapped": mapped_files(), "operators": sorted(registered_operators() - before)}


def open_library(path: str) -> Result:
    ctypes.CDLL(path)
    return {}


def find_callers(library: str, operators: list[str], sources: list[list[str]]) -> Result:
    """Which of the package's modules call these operators, and whether any would load their library."""
    stem = re.sub(r"^lib", "", os.path.basename(library).partition(".")[0])
    calls, on_demand, callers = [], False, []
    for module, path in sources:
        with open(path, "rb") as file:
            text = file.read()
        wanted = [name for name in operators if name.partition("::")[2].encode() in text]
        if wanted or stem.encode() in text:
            with contextlib.suppress(SyntaxError, ValueError):
                tree = ast.parse(text)
                on_demand = on_demand or names_library(tree, stem)
                called = called_operators(tree).intersection(wanted)
                calls += [[path, name] for name in sorted(called)]
                callers += [module] if called else []
    for module in [] if on_demand else callers:
        attempt(partial(import_module, module))
    return {"calls": calls, "on_demand": on_demand or library in (mapped_files() or ())}


def called_operators(tree: ast.AST) -> set[str]:
    """`torch.ops.ns.name`, or `alias.name` after `alias = torch.ops.ns`."""

    def last_name(node: ast.AST) -> str:
        return getattr(node, "attr", None) or getattr(node, "id", "")

    def namespace(node: ast.AST) -> str | None:
        return node.attr if isinstance(node, ast.Attribute) and last_name(node.value) == "ops" else None

    nodes = list(ast.walk(tree))
    aliases = {last_name(n.targets[0]): namespace(n.value) for n in nodes if isinstance(n, ast.Assign)}
    attributes = (node for node in nodes if isinstance(node, ast.Attribute))
    return {f"{namespace(node.value) or aliases.get(last_name(node.value))}::{node.attr}" for node in attributes}


def names_library(tree: ast.AST, stem: str) -> bool:
    """Whether code, not a comment or a docstring, spells the library's name."""
    nodes = list(ast.walk(tree))
    prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in prose]
    texts += [node.name for node in nodes if isinstance(node, ast.alias)]
    texts += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    spelled = re.compile(rf"(?:^|[/\\.])(?:lib)?{re.escape(stem)}(?:$|[.*])")
    return any(isinstance(text, str) and spelled.search(text) for text in texts)


def package_facts() -> Result:
    numpy = importlib.import_module("numpy")
    core = sys.modules.get("numpy._core._multiarray_umath") or numpy.core._multiarray_umath
    return {"numpy_baseline": " ".join(core.__cpu_baseline__)}


def library_version(path: str, call: str) -> Result:
    style, name, *packing = call.split(":")
    function = getattr(ctypes.CDLL(path), name)
    numbers = [ctypes.c_int64() for _ in range(3)]
    pointers = [ctypes.byref(number) for number in numbers]
    if style == "text":
        text = ctypes.create_string_buffer(256)
        status, version = function(text, ctypes.c_size_t(len(text))), text.value.decode()
    elif style == "property":
        status = any([function(index, pointer) for index, pointer in enumerate(pointers)])  # noqa: C419
        version = ".".join(str(number.value) for number in numbers)
    elif style in ("pair", "triple"):
        length = 2 if style == "pair" else 3
        status, version = function(*pointers[:length]), ".".join(str(n.value) for n in numbers[:length])
    else:
        status = function(pointers[0]) if style == "pointer" else 0
        version = unpack_version(numbers[0].value if style == "pointer" else function(), packing[0])
    return {"file": path, "version": None if status else version}


def unpack_version(number: int, packing: str) -> str:
    major, minor = PACKINGS[packing](number)  # type: ignore[no-untyped-call]
    parts = [number // major, number % major // minor, number % minor]
    return ".".join(map(str, parts[:2] if packing == "cuda" else parts))


def cuda_devices() -> Result:
    driver, number = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(number)):
        return {"devices": []}
    devices = []
    for index in range(number.value):
        name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
        driver.cuDeviceGetName(name, len(name), index)
        driver.cuDeviceGetAttribute(ctypes.byref(major), 75, index)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, index)
        devices.append([name.value.decode(), f"sm_{major.value}{minor.value}"])
    return {"devices": devices}


def run_script(path: str) -> Result:
    sys.argv = [path]
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
    return {"used_gpu": attempt(has_active_context).get("active", False)}


def has_active_context() -> Result:
    """Whether this process has really opened a device: a script that skips its GPU part has not."""
    for path in mapped_files() or ():
        prefix = {"libcuda": "cu", "libamdhip64": "hip"}.get(os.path.basename(path).partition(".")[0])
        for device in range(16) if prefix else ():
            flags, active = ctypes.c_uint(), ctypes.c_int()
            get_state = getattr(ctypes.CDLL(path), f"{prefix}DevicePrimaryCtxGetState")
            if not get_state(device, ctypes.byref(flags), ctypes.byref(active)) and active.value:
                return {"active": True}
    return {}


def main() -> None:
    with open(sys.argv[1]) as file:
        plan = json.load(file)
    faulthandler.enable(all_threads=False)
    sys.argv, probe = [""], Probe(plan)
    sys.path += [folder for folder in plan["sys_path"] if folder not in sys.path]
    if plan["job"] == "validate":
        probe.validate()
    elif plan["job"] == "devices":
        probe.step("devices", "", cuda_devices)
    else:
        probe.step("script", plan["script"], lambda: run_script(plan["script"]))
    # Left open: a crash while the interpreter shuts down belongs to this step.
    probe.emit(event="begin", step="exit", subject="")


if __name__ == "__main__":
    main()
