"""Runs inside the test environment, as `python -I script.py PLAN.json`. It observes; rules judge.

It is one file that uses only the standard library, for Python 3.8 and later. Each step writes an event to a
file when it begins and when it ends, so that a crash, a hang or an early exit still names its step.
"""

from __future__ import annotations

import _imp
import ast
import contextlib
import ctypes
import faulthandler
import functools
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
from functools import partial
from typing import Any, Callable, Dict, Iterator

Result = Dict[str, Any]
Work = Callable[[], Result]

MOST_CHAINED_ERRORS = 20
MOST_FRAMES = 40
MOST_LOADING_MODULES = 4
# Each takes a process, and a package that loads lazily may offer thousands.
MOST_OFFERED_MODULES = 64
KEPT_OUTPUT = 1 << 16
SUCCESS = 0
MOST_DEVICES = 16

# --- Steps


class Steps:
    def __init__(self, events: str, timeout: float) -> None:
        self.events, self.timeout = events, timeout
        self.pid = os.getpid()
        self.current = "import"

    def emit(self, event: str, **fields: Any) -> None:
        """Imported code may close descriptors, so the file is opened anew. A process that it forks says nothing."""
        if os.getpid() == self.pid:
            append(self.events, {"event": event, "step": self.current, **fields})

    def run(self, name: str, subject: str, work: Work) -> Result:
        self.begin(name, subject)
        return self.finish(subject, work)

    def run_apart(self, name: str, subject: str, work: Work, then: Callable[[Result], None] | None = None) -> Result:
        """In a child process, where an abort or a second registration of an operator harms nothing else.

        `then` goes on in that child, with what the step has loaded.
        """
        if not hasattr(os, "fork"):
            result = self.run(name, subject, work)
            if then:
                then(result)
            return result
        self.begin(name, subject)
        answer, output = f"{self.events}.{self.pid}.answer", f"{self.events}.{self.pid}.output"
        open(answer, "w").close()
        child = os.fork()
        if not child:
            try:
                self.become_child(output)
                result = self.finish(subject, partial(with_output, work, output))
                append(answer, result)
                signal.setitimer(signal.ITIMER_REAL, 0)
                if then:
                    then(result)
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        line = read_text(answer, None)
        if line:
            return dict(json.loads(line))
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        result = {"status": code, "output": read_text(output, KEPT_OUTPUT)}
        self.emit("end", subject=subject, **result)
        return result

    def become_child(self, output: str) -> None:
        self.pid = os.getpid()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, self.timeout)
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)

    def begin(self, name: str, subject: str) -> None:
        self.current = name
        self.emit("begin", subject=subject)

    def finish(self, subject: str, work: Work) -> Result:
        started = time.monotonic()
        result = attempt(work)
        self.emit("end", subject=subject, seconds=time.monotonic() - started, **result)
        if os.getpid() != self.pid:  # imported code forked, and this is its child
            os._exit(0)
        return result


def append(path: str, record: Result, dumps: Any = json.dumps, opener: Any = open) -> None:
    """The defaults are bound early, because imported code may replace either."""
    with opener(path, "a") as file:
        file.write(dumps(record) + "\n")


def read_text(path: str, limit: int | None) -> str:
    with open(path, errors="replace") as file:
        return file.read(limit)


def attempt(work: Work) -> Result:
    try:
        return work()
    except BaseException as error:
        return {"errors": list(exception_chain(error))}


def with_output(work: Work, output: str) -> Result:
    result = attempt(work)
    if failed(result):
        result["output"] = read_text(output, KEPT_OUTPUT)
    return result


def failed(result: Result) -> bool:
    return "errors" in result or "status" in result


def exception_chain(error: BaseException | None) -> Iterator[Result]:
    """Outermost first, through causes and even suppressed contexts."""
    for _ in range(MOST_CHAINED_ERRORS):
        if error is None:
            return
        yield describe_error(error)
        error = error.__cause__ or error.__context__


def describe_error(error: BaseException) -> Result:
    description: Result = {"type": type(error).__name__, "message": "(unprintable)"}
    with contextlib.suppress(Exception):
        description["message"] = str(error)[:4000]
    description["kinds"] = [kind.__name__ for kind in type(error).__mro__]
    description["has_cause"] = error.__cause__ is not None
    for key in ("name", "filename"):
        value = getattr(error, key, None)
        if isinstance(value, (str, os.PathLike)):
            description[key] = os.fsdecode(value)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_source_file(frame.filename)]
    description["frames"] = [[frame.filename, frame.lineno] for frame in frames[-MOST_FRAMES:]]
    description["code"] = (frames[-1].line or "") if frames else ""
    return description


def is_source_file(filename: str) -> bool:
    return filename != __file__ and not filename.startswith("<")


# --- Watching what Python loads


class LoadWatcher:
    """Sees each library and extension module that Python loads, even where the error is then swallowed."""

    def __init__(self, steps: Steps, own_libraries: set[str]) -> None:
        self.steps, self.own_libraries = steps, own_libraries
        # The operators that the package's libraries registered.
        self.operators: set[str] = set()
        # The top-level modules that were there before the package's first library.
        self.imported_first: list[str] | None = None

    def install(self) -> None:
        self.wrap(ctypes, "_dlopen", lambda name: name)
        self.wrap(_imp, "create_dynamic", lambda spec: spec.origin)
        self.wrap(_imp, "exec_dynamic", lambda module: getattr(module, "__file__", None))

    def wrap(self, module: Any, name: str, path_of: Callable[[Any], Any]) -> None:
        original = getattr(module, name, None)
        if original is None:
            return

        def watched(first: Any, *others: Any) -> Any:
            path = path_of(first)
            if not isinstance(path, (str, bytes, os.PathLike)):
                return original(first, *others)
            with self.watching(os.fsdecode(path)):
                return original(first, *others)

        setattr(module, name, watched)

    @contextlib.contextmanager
    def watching(self, path: str) -> Iterator[None]:
        is_own = os.path.realpath(path) in self.own_libraries
        if is_own and self.imported_first is None:
            self.imported_first = [name for name in list(sys.modules) if "." not in name]
        before = registered_operators() if is_own else None
        self.steps.emit("request", path=path)
        try:
            yield
        except BaseException as error:
            self.steps.emit("loaded", path=path, caller=calling_file(), errors=list(exception_chain(error)))
            raise
        self.steps.emit("loaded", path=path, caller=calling_file(), **process_modes())
        if before is not None:
            self.operators |= (registered_operators() or before) - before


def calling_file() -> str | None:
    """The nearest Python file that is neither this one nor part of ctypes or the import system."""
    helpers = (__file__, "<", os.path.dirname(ctypes.__file__), contextlib.__file__)
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_code.co_filename.startswith(helpers):
            return frame.f_code.co_filename
    return None


def process_modes() -> Result:
    """What a library can change for the whole process. The floating-point mode shows in arithmetic."""
    smallest, epsilon, one = sys.float_info.min, sys.float_info.epsilon, float(bool(sys.version))
    return {
        "flushes_to_zero": smallest / 2 * 2 != smallest,
        "rounds_otherwise": one + epsilon / 8 != one or one - epsilon / 8 != one,
        "gil": getattr(sys, "_is_gil_enabled", lambda: True)(),
    }


def mapped_files() -> list[str] | None:
    """The libraries in this process. None where the system does not tell."""
    if not os.path.exists("/proc/self/maps"):
        return None
    paths = set()
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            _, permissions, _, _, _, path = (*line.rstrip("\n").split(None, 5), "")[:6]
            # A library of only data has no executable segment.
            if path.startswith("/") and ("x" in permissions or ".so" in path):
                paths.add(path)
    return sorted(paths)


# --- The jobs


class Validation:
    """Import the package, then try each part that the import left out."""

    def __init__(self, plan: Result, steps: Steps) -> None:
        self.plan, self.steps = plan, steps
        self.libraries: dict[str, Result] = {library["path"]: library for library in plan["libraries"]}
        self.watcher = LoadWatcher(steps, set(self.libraries))

    def run(self) -> None:
        self.watcher.install()
        self.steps.run("start", "", lambda: {"pid": os.getpid(), **process_modes()})
        imported = import_all(self.steps, "import", self.plan["modules"])
        state = self.steps.run("state", "", self.state)
        if imported:
            self.try_the_rest(state)
        self.steps.run_apart("packages", "", package_facts)
        for name, call, files in self.plan["version_calls"]:
            in_use = [file for file in files if file in (state.get("mapped") or ())]
            self.steps.run_apart("version", name, partial(library_version, (in_use or files)[0], call))

    def state(self) -> Result:
        mapped = mapped_files()
        return {
            "mapped": mapped,
            "imported_first": self.watcher.imported_first,
            "versions": dict(declared_versions(self.plan["version_modules"])),
            "initialised": list(initialised_drivers(self.plan["drivers"], mapped or [])),
            "torch": torch_facts(),
            **process_modes(),
        }

    def try_the_rest(self, state: Result) -> None:
        plan, steps = self.plan, self.steps
        if plan["operators"] or plan["links_torch"]:
            steps.run("required operators", "", partial(check_operators, plan["operators"]))
        if "torch" in sys.modules:
            steps.run("operators", "", self.own_operators)
        if state.get("mapped") is not None:
            self.load_others(set(self.libraries) - set(state["mapped"]))
        for name in plan["side_modules"]:
            steps.run_apart("side import", name, partial(import_module, name))
        offered = self.offered_modules()
        steps.run("offered", "", lambda: {"untried": len(offered[MOST_OFFERED_MODULES:])})
        for name in offered[:MOST_OFFERED_MODULES]:
            steps.run_apart("offered import", name, partial(self.import_and_look, name))
        for script in plan["scripts"]:
            steps.run_apart("entry point", script["name"], partial(load_entry_point, script))

    def offered_modules(self) -> list[str]:
        """The package's own modules that `__all__` names, and that the import left out: the outermost first."""
        own, offered = set(self.plan["all_modules"]), []
        for parent in self.plan["modules"]:
            with contextlib.suppress(Exception):  # there is no __all__, or it is no list of names
                offered += [parent + "." + name for name in vars(sys.modules[parent])["__all__"]]
        return sorted(own.intersection(offered) - set(sys.modules), key=lambda name: (name.count("."), name))

    def load_others(self, paths: set[str]) -> None:
        """Extension modules go by package, so that the package around them is imported once."""
        by_package: dict[str, list[str]] = {}
        for path in sorted(paths):
            package = (self.libraries[path]["module"] or "").rpartition(".")[0]
            by_package.setdefault("" if package in sys.modules else package, []).append(path)
        self.load_each(by_package.pop("", []), {})
        for package, members in by_package.items():
            work = partial(self.import_and_look, package)
            result = self.steps.run_apart("package import", package, work, then=partial(self.load_each, members))
            if "status" in result:
                self.load_each(members, result)

    def load_each(self, paths: list[str], package_result: Result) -> None:
        for path in paths:
            load = partial(self.load, path, may_import=not failed(package_result))
            result = self.steps.run_apart("load", path, load)
            if "errors" in result:
                result = self.steps.run_apart("second load", path, partial(self.load_as_the_package_would, path, load))
            if result.get("new_operators"):
                self.steps.run_apart("callers", path, partial(self.find_callers, path, result["new_operators"]))

    def load(self, path: str, may_import: bool) -> Result:
        """Only an import runs a module's init function, and the imports that it makes."""
        module = self.libraries[path]["module"]
        before = set(self.watcher.operators)
        result = attempt(partial(import_module, module)) if module and may_import else {}
        # Of several builds of one module, the import takes only one.
        if not failed(result) and path not in (mapped_files() or ()):
            result = attempt(partial(open_library, path))
        new_operators = sorted({name.partition(".")[0] for name in self.watcher.operators - before})
        return {**result, **self.look(), "new_operators": new_operators}

    def load_as_the_package_would(self, path: str, load: Work) -> Result:
        """After its loader function, the libraries that its Python loads first, and the modules that name it."""
        for name in self.plan["modules"]:
            loader = vars(sys.modules[name]).get("load_library")
            if callable(loader):
                attempt(loader)
        for needed in self.libraries[path]["after"]:
            attempt(partial(open_library, needed, ctypes.RTLD_GLOBAL))
        for module in self.modules_naming(path)[:MOST_LOADING_MODULES]:
            attempt(partial(import_module, module))
        return load()

    def import_and_look(self, name: str) -> Result:
        return {**attempt(partial(import_module, name)), **self.look()}

    def look(self) -> Result:
        """What is in the process now. Kernels may come from a library that is loaded later than their operator."""
        return {"mapped": mapped_files(), **self.own_operators()}

    def own_operators(self) -> Result:
        registered = registered_operators()
        if registered is None:
            return {"kernels": None}
        namespaces = set(self.plan["namespaces"])
        own = self.watcher.operators | {name for name in registered if name.partition("::")[0] in namespaces}
        return {"kernels": {name: dispatch_keys(name, self.plan["dispatch_keys"]) for name in own}}

    def modules_naming(self, library: str) -> list[str]:
        stem = library_stem(library)
        sources = self.sources_holding([stem])
        return [
            module for module, _, tree in sources if module in self.plan["all_modules"] and names_library(tree, stem)
        ]

    def find_callers(self, library: str, operators: list[str]) -> Result:
        """Which of the package's modules call these operators, and whether any would load their library."""
        stem = library_stem(library)
        calls, callers, is_named = [], [], False
        for module, path, tree in self.sources_holding([stem, *(name.partition("::")[2] for name in operators)]):
            is_named = is_named or names_library(tree, stem)
            for operator in sorted(called_operators(tree).intersection(operators)):
                calls.append([path, operator])
                callers.append(module)
        if not is_named:
            for module in dict.fromkeys(callers):
                attempt(partial(import_module, module))
        return {"calls": calls, "on_demand": is_named or library in (mapped_files() or ())}

    def sources_holding(self, words: list[str]) -> Iterator[tuple[str, str, ast.AST]]:
        for module, path in self.plan["sources"]:
            with open(path, "rb") as file:
                text = file.read()
            if any(word.encode() in text for word in words):
                with contextlib.suppress(SyntaxError, ValueError):  # then it cannot run, and calls nothing
                    yield module, path, ast.parse(text)


def import_all(steps: Steps, step: str, modules: list[str]) -> bool:
    """Stops at the first that fails."""
    return not any(failed(steps.run(step, name, partial(import_module, name))) for name in modules)


def import_after_requirements(plan: Result, steps: Steps) -> None:
    for name in plan["requirements"]:
        steps.run("requirement import", name, partial(import_module, name))
    import_all(steps, "import", plan["modules"])


def import_module(name: str) -> Result:
    spec = importlib.util.find_spec(name) if name not in sys.modules else None
    module = importlib.import_module(name)
    origin = spec.origin if spec else vars(module).get("__file__")
    if origin and os.path.isabs(origin):
        origin = os.path.realpath(origin)
    return {"origin": origin}


def open_library(path: str, mode: int = ctypes.DEFAULT_MODE) -> Result:
    ctypes.CDLL(path, mode)
    return {}


def load_entry_point(script: Result) -> Result:
    """As the script that the installer writes does, short of calling it."""
    sys.argv = [script["name"]]
    module = importlib.import_module(script["module"])
    first, *others = script["attribute"].split(".")
    __import__(script["module"], fromlist=[first])
    try:
        target = functools.reduce(getattr, [first, *others], module)
    except AttributeError:
        return {"target": "absent"}
    return {"target": "callable" if callable(target) else "not callable"}


def declared_versions(modules: list[str]) -> Iterator[tuple[str, str]]:
    for name in modules:
        version = getattr(sys.modules.get(name), "__dict__", {}).get("__version__")
        if isinstance(version, str):
            yield name, str(version)


def run_script(path: str) -> Result:
    sys.argv = [path]
    # Last on the path, so that a source checkout beside the script cannot stand in for the package.
    sys.path.append(os.path.dirname(path))
    sys.dont_write_bytecode = True
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
    return {}


# --- Reading the package's Python


def library_stem(path: str) -> str:
    return re.sub(r"^lib", "", os.path.basename(path).partition(".")[0])


def names_library(tree: ast.AST, stem: str) -> bool:
    """Whether code, not a comment or a docstring, spells the library's name."""
    spelled = re.compile(rf"(?:^|[/\\.])(?:lib)?{re.escape(stem)}(?:$|[.*])")
    docstrings = set()
    for node in ast.walk(tree):
        text = None
        if isinstance(node, ast.Expr):
            docstrings.add(id(node.value))
        elif isinstance(node, ast.Constant) and id(node) not in docstrings:
            text = node.value
        elif isinstance(node, ast.alias):
            text = node.name
        elif isinstance(node, ast.ImportFrom):
            text = node.module
        if isinstance(text, str) and spelled.search(text):
            return True
    return False


def called_operators(tree: ast.AST) -> set[str]:
    """`torch.ops.ns.name`, or `alias.name` after `alias = torch.ops.ns`."""
    aliases = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            aliases[last_name(node.targets[0])] = operator_namespace(node.value)
    called = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            namespace = operator_namespace(node.value) or aliases.get(last_name(node.value))
            called.add(f"{namespace}::{node.attr}")
    return called


def last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def operator_namespace(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) and last_name(node.value) == "ops" else None


# --- torch and NumPy. Their private attributes come and go, so each look-up stands alone.


def registered_operators() -> set[str] | None:
    """None if torch is not imported, or cannot list them."""
    try:
        return set(sys.modules["torch"]._C._dispatch_get_all_op_names())
    except Exception:
        return None


def dispatch_keys(operator: str, keys: list[str]) -> list[str] | None:
    """Those of the keys that the operator has a kernel for. None if this torch cannot tell."""
    has_kernel = getattr(sys.modules["torch"]._C, "_dispatch_has_kernel_for_dispatch_key", None)
    if has_kernel is None:
        return None
    found = []
    for key in keys:
        with contextlib.suppress(RuntimeError, TypeError):  # a key that this torch does not know
            if has_kernel(operator, key):
                found.append(key)
    return found


def check_operators(required: list[Result]) -> Result:
    torch = importlib.import_module("torch")
    return {"kernels": [kernels_of(torch, operator["name"], operator["keys"]) for operator in required]}


def kernels_of(torch: Any, name: str, keys: list[str]) -> list[list[str] | None]:
    """For each overload that is registered under the name: the keys that it has."""
    namespace, _, rest = name.partition("::")
    base, _, wanted_overload = rest.partition(".")
    try:
        overloads = getattr(getattr(torch.ops, namespace), base).overloads()
    except (AttributeError, RuntimeError):
        return []
    found = []
    for overload in overloads:
        if wanted_overload in ("", overload):
            suffix = "" if overload == "default" else f".{overload}"
            found.append(dispatch_keys(f"{namespace}::{base}{suffix}", keys))
    return found


def torch_facts() -> Result:
    torch: Any = sys.modules.get("torch")
    facts = {}
    with contextlib.suppress(Exception):
        facts["neural_networks"] = dotted(torch._C._cudnn.getCompileVersion())
    with contextlib.suppress(Exception):
        facts["collectives"] = dotted(torch.cuda.nccl.version()[:3])
    return facts


def package_facts() -> Result:
    numpy = importlib.import_module("numpy")
    core = sys.modules.get("numpy._core._multiarray_umath") or numpy.core._multiarray_umath
    return {"numpy_baseline": " ".join(core.__cpu_baseline__)}


# --- GPU libraries and devices


def library_version(path: str, call: str) -> Result:
    """`call` is the library's `version_call` in the tables."""
    style, name, *packing = call.split(":")
    function = getattr(ctypes.CDLL(path), name)
    numbers = [ctypes.c_int64() for _ in range(3)]
    pointers = [ctypes.byref(number) for number in numbers]
    if style == "text":
        text = ctypes.create_string_buffer(256)
        status = function(text, ctypes.c_size_t(len(text)))
        version = text.value.decode()
    elif style == "property":
        status = sum(abs(function(index, pointer)) for index, pointer in enumerate(pointers))
        version = dotted([number.value for number in numbers])
    elif style in ("pair", "triple"):
        length = 2 if style == "pair" else 3
        status = function(*pointers[:length])
        version = dotted([number.value for number in numbers[:length]])
    elif style == "pointer":
        status = function(pointers[0])
        version = unpack_version(numbers[0].value, packing[0])
    else:
        status, version = 0, unpack_version(function(), packing[0])
    return {"file": path, "version": None if status else version}


def unpack_version(number: int, packing: str) -> str:
    """Each library packs its version into one number, with its own room for the minor and the patch."""
    if packing == "cuda":
        return dotted([number // 1000, number % 1000 // 10])
    major, minor = {"hip": (10_000_000, 100_000), "roc": (100_000, 100)}.get(packing, (10_000, 100))
    if packing in ("cudnn", "nccl") and number < 10_000:
        major = 1000
    return dotted([number // major, number % major // minor, number % minor])


def dotted(numbers: Any) -> str:
    return ".".join(map(str, numbers))


def loaded_drivers(drivers: list[Result], mapped: list[str]) -> Iterator[tuple[Result, ctypes.CDLL]]:
    for driver in drivers:
        for path in mapped:
            if os.path.basename(path).partition(".")[0] == driver["file_prefix"]:
                yield driver, ctypes.CDLL(path)


def initialised_drivers(drivers: list[Result], mapped: list[str]) -> Iterator[str]:
    """A stub keeps a mark when its init function is called. A real driver refuses all calls until then.

    Only success counts: a stub without that function, and the toolkit's own stub, refuse every call for good.
    """
    for driver, library in loaded_drivers(drivers, mapped):
        get_context = getattr(library, driver["function_prefix"] + "CtxGetCurrent", None)
        if hasattr(library, driver["mark"]):
            if ctypes.c_int.in_dll(library, driver["mark"]).value:
                yield driver["backend"]
        elif get_context and driver["needs_init"] and get_context(ctypes.byref(ctypes.c_void_p())) == SUCCESS:
            yield driver["backend"]


def has_active_context(drivers: list[Result]) -> Result:
    """Whether this process has really opened a device: a script that skips its GPU part has not."""
    for driver, library in loaded_drivers(drivers, mapped_files() or []):
        get_state = getattr(library, driver["function_prefix"] + "DevicePrimaryCtxGetState")
        for device in range(MOST_DEVICES):
            flags, active = ctypes.c_uint(), ctypes.c_int()
            if not get_state(device, ctypes.byref(flags), ctypes.byref(active)) and active.value:
                return {"active": True}
    return {"active": False}


def driver_devices(file: str) -> Result:
    """The GPUs that NVIDIA's driver offers: each one's name and compute capability."""
    capability_major, capability_minor = 75, 76
    driver, number = ctypes.CDLL(file), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(number)):
        return {"devices": []}
    devices = []
    for index in range(number.value):
        name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
        driver.cuDeviceGetName(name, len(name), index)
        driver.cuDeviceGetAttribute(ctypes.byref(major), capability_major, index)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), capability_minor, index)
        devices.append([name.value.decode(), f"sm_{major.value}{minor.value}"])
    return {"devices": devices}


def main() -> None:
    with open(sys.argv[1]) as file:
        plan = json.load(file)
    faulthandler.enable(all_threads=False)
    # The loader has read these. Programs that the package starts must not write to its log.
    os.environ.pop("LD_DEBUG", None)
    os.environ.pop("LD_DEBUG_OUTPUT", None)
    sys.argv = [""]
    sys.path += [folder for folder in plan["sys_path"] if folder not in sys.path]
    steps = Steps(plan["events"], plan["timeout"])
    if plan["job"] == "validate":
        Validation(plan, steps).run()
    elif plan["job"] == "order":
        import_after_requirements(plan, steps)
    elif plan["job"] == "devices":
        steps.run("devices", "", partial(driver_devices, plan["driver_file"]))
    else:
        steps.run("script", plan["script"], partial(run_script, plan["script"]))
        steps.run("context", "", partial(has_active_context, plan["drivers"]))
    # Left open: a crash while the interpreter shuts down belongs to this step.
    steps.begin("exit", "")


if __name__ == "__main__":
    main()
