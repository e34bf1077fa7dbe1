"""From a failed step to its root, by joining the exception chain with what the loader would do."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from wheelaudit.accelerators.torch import TORCH, suits
from wheelaudit.linking.installed import Installed, explain_symbols, undefined_imports
from wheelaudit.linking.loader import Closure, Link
from wheelaudit.linking.needs import Need, Origin, Use
from wheelaudit.linking.providers import Common, supply_of
from wheelaudit.model.binary import Binary
from wheelaudit.probe.child.errors import is_source_file
from wheelaudit.probe.facts import Diagnosis, Reason
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.sandbox import blocked_write_behind, refusal_in_output
from wheelaudit.probe.transcript import Raised, Step
from wheelaudit.support.text import last_lines

# What the loader, Python and NumPy say.
UNOPENED = re.compile(r"([^\s:'\"]*/)?([\w.+-]+): cannot open shared object file")
_LOADER_ERROR = re.compile(r"cannot open shared object|undefined symbol|version `.*' not found")
_NO_INIT_FUNCTION = re.compile(r"does not define module export function \((.+)\)")
_LACKING_NAME = re.compile(
    r"(?:cannot import name '(?P<name>\w+)' from [\w ]*|module )'(?P<parent>[\w.]+)'"
    r"(?: has no attribute '(?P<attribute>\w+))?"
)
_BUILT_FOR_NUMPY_1 = re.compile(
    r"compiled using NumPy 1\.x|_ARRAY_API not found|numpy\.dtype size changed.*Expected 96 from C header, got 88"
)
_LIBRARY_NAME = re.compile(r"\blib[\w+-]{1,60}\.so(?:\.\d+)?")
_NOT_FOUND = re.compile(
    r"not (?:be )?(?:found|find|loaded|load)|no such file|fail\w+ (?:to )?(?:find|load)", re.IGNORECASE
)
_NUMPY_ABSENT = re.compile(r"multiarray failed to import.*No module named 'numpy'", re.DOTALL)
# What pybind11, nanobind and torch say.
_ALREADY_REGISTERED = re.compile(
    r"type [\"'].{1,300}[\"'] (?:is|was) already registered|Only a single TORCH_LIBRARY|Tried to register an operator"
)
_STACK_FRAME = re.compile(r'File "([^"<]+)", line (\d+)')
# A traceback that some handler printed: its heading, and each frame with its code.
_PRINTED_STACK = re.compile(r'Traceback \(most recent call last\):|^ +File ".*", line \d+.*(?:\n    .*)*', re.MULTILINE)
_OUTPUT_LINES = 6
_KILLED = -9
# A missing GPU can show as any of these. The others have a cause that no device would mend.
_UNTRACED = (Reason.EXCEPTION, Reason.GPU_LIBRARY_ABSENT, Reason.SYSTEM_EXIT, Reason.CRASH)
# The code that compiles kernels on import.
_BUILDERS = ("/torch/utils/cpp_extension.py", "/triton/runtime/build.py")


class Diagnoser:
    def __init__(self, plan: Plan, mapped: Iterable[str]) -> None:
        """`mapped` are the files that the process held."""
        self._plan, self._mapped = plan, dict.fromkeys(mapped)

    def explain(self, step: Step, suspects: Sequence[str] = (), *, whole_package: bool = False) -> Diagnosis:
        """`suspects` are libraries that were asked for and are not mapped, the likeliest first.

        With `whole_package`, missing symbols are listed for every library, not only for the first to fail.
        """
        if step.ending:
            diagnosis = self._of_ending(step)
        else:
            error = root_error(step.errors)
            if self._is_foreign(error.absent_module):
                suspects = ()
            diagnosis = self._first_unloadable(suspects, whole_package) or self._of_exception(error, step)
        if caused_by_us := self._caused_by_the_audit(step, diagnosis):
            return caused_by_us
        if step.beyond_the_simulation and (a_gpu_might_mend(diagnosis) or diagnosis.reason is Reason.HANG):
            return for_want_of_a_device(diagnosis, step.beyond_the_simulation)
        if a_gpu_might_mend(diagnosis) and step.notes_of("call") and _wants_the_rest_of_a_gpu_machine(step):
            return for_want_of_a_device(diagnosis, "comes without the files and programs of a machine that has one")
        if a_gpu_might_mend(diagnosis) and self._found_no_device(step):
            return for_want_of_a_device(diagnosis)
        if a_gpu_might_mend(diagnosis) and step.name == "module" and (library := self._sought_gpu_library(step)):
            return self._unopened(library, "")
        return diagnosis

    def _caused_by_the_audit(self, step: Step, diagnosis: Diagnosis) -> Diagnosis | None:
        if step.ending and step.ending.status == _KILLED and not step.notes_of("kill"):
            return replace(diagnosis, reason=Reason.KILLED)
        if diagnosis.reason not in (*_UNTRACED, Reason.OWN_FILE_ABSENT) or diagnosis.error_type == "NameError":
            return None
        if path := blocked_write_behind(step):
            return replace(diagnosis, reason=Reason.BLOCKED, name=self._plan.site.shown(path))
        if line := refusal_in_output(step):
            return replace(diagnosis, reason=Reason.BLOCKED, name="", error_text=self._plan.site.shortened(line))
        return None

    # --- What the loader would do

    def _first_unloadable(self, suspects: Sequence[str], whole_package: bool) -> Diagnosis | None:
        for path in suspects:
            closure = self._closure(path)
            if closure is None:
                continue
            if missing := [link for link in closure.missing if link.needer not in self._mapped]:
                needs = tuple(self._need(link, closure.loaded[link.needer]) for link in missing)
                return Diagnosis(Reason.LIBRARIES_MISSING, needs=needs)
            if diagnosis := self._undefined_symbols(closure, whole_package):
                return diagnosis
        return None

    def _closure(self, path: str) -> Closure | None:
        loaded_first = self._plan.loaded_first_by_python(path) if path in self._plan.shipped else []
        return self._plan.files.load(path, [*self._mapped, *loaded_first])

    def _need(self, link: Link, needer: Binary) -> Need:
        supply = supply_of(link.name, needer, self._providers)
        supply = replace(supply, file=supply.file and self._plan.shown(supply.file))
        return Need(self._plan.shown(link.needer), link.name, supply, Use.ON_IMPORT)

    @cached_property
    def _providers(self) -> tuple[Installed, Common]:
        knowledge = self._plan.knowledge
        return Installed(self._plan.site.libraries, knowledge, self._is_of_another_torch), Common(knowledge)

    def _is_of_another_torch(self, name: str) -> bool:
        """Whether a torch of the package's variant would have brought this absent library."""
        torch, knowledge = self._plan.torch, self._plan.knowledge
        if torch is None:
            return False
        unsuited = not suits(torch.variant, self._plan.summary)
        if knowledge.framework_of(name) == TORCH:
            return unsuited or knowledge.backend_of(name) is not None
        library = knowledge.entry_of(name)
        return unsuited and library is not None and library.with_torch and library.origin != "driver"

    def _undefined_symbols(self, failed: Closure, whole_package: bool) -> Diagnosis | None:
        pulled_in = dict.fromkeys(failed.loaded)
        for path in self._plan.shipped if whole_package else ():
            other = self._closure(path) if path not in pulled_in else None
            if other and not other.missing:
                pulled_in.update(dict.fromkeys(other.loaded))
        providers = list({**pulled_in, **self._mapped, **self._plan.shipped})
        undefined = undefined_imports((path for path in pulled_in if path not in self._mapped), providers)
        if undefined.keys().isdisjoint(failed.loaded):
            return None
        symbols = explain_symbols(undefined, providers, self._plan.knowledge)
        shown = tuple(replace(symbol, needer=self._plan.shown(symbol.needer)) for symbol in symbols)
        return Diagnosis(Reason.SYMBOLS_MISSING, symbols=shown)

    # --- What Python said

    def _of_exception(self, error: Raised, step: Step) -> Diagnosis:
        file, line = self._telling_frame(error)
        unopened = UNOPENED.search(error.message)
        if unopened and (not unopened[1] or self._was_sought_on_the_system(unopened[1], unopened[2], step)):
            return self._unopened(unopened[2], file)
        reason, name = self._classify(error, step)
        place = f"{self._plan.site.shown(file)}:{line}" if file else None
        text = self._plan.site.shortened(error.message)
        is_refusal = bool(error.raised_in) and error.type != "AssertionError" and self._is_in_own_file(error)
        return Diagnosis(
            reason,
            name,
            error_type=error.type,
            error_text=text,
            place=place,
            output=self._output(step),
            imports=tuple(error.imports),
            is_refusal=is_refusal,
            on_purpose=(is_refusal and error.raised_in == "<module>") or reason is Reason.SYSTEM_EXIT,
        )

    def _was_sought_on_the_system(self, folder: str, library: str, step: Step) -> bool:
        """In a folder that is not the package's, and then by its bare name."""
        return not self._plan.is_own_path(folder + library) and any(load.subject == library for load in step.loads)

    def _unopened(self, library: str, file: str) -> Diagnosis:
        needer = Binary(file or str(self._plan.site.root), 0, "elf")
        return Diagnosis(Reason.LIBRARIES_MISSING, needs=(self._need(Link(needer.path, library), needer),))

    def _is_in_own_file(self, error: Raised) -> bool:
        return bool(error.frames) and self._plan.member_at(error.frames[-1][0]) is not None

    def _telling_frame(self, error: Raised) -> tuple[str, int]:
        """The last one in the package, else the last outside the standard library."""
        frames = [frame for frame in reversed(error.frames) if not _is_standard_library(frame[0])]
        own_frames = [frame for frame in frames if self._plan.member_at(frame[0]) or self._plan.is_own_path(frame[0])]
        return next(iter(own_frames or frames), ("", 0))

    def _classify(self, error: Raised, step: Step) -> tuple[Reason, str]:
        plan = self._plan
        said = " ".join((*(each.message for each in step.errors), step.output))
        if any("NoNetwork" in each.kinds for each in step.errors):
            return Reason.NEEDS_NETWORK, ""
        if _BUILT_FOR_NUMPY_1.search(said):
            return Reason.BUILT_FOR_NUMPY_1, ""
        if _NUMPY_ABSENT.search(said) and all(each.name != "numpy" for each in plan.distributions):
            return Reason.OTHER_MODULE_ABSENT, "numpy"
        if _ALREADY_REGISTERED.search(error.message):
            return Reason.ALREADY_REGISTERED, ""
        if unopened := UNOPENED.search(error.message):
            return Reason.OWN_FILE_ABSENT, plan.site.shown(os.path.normpath(unopened[1] + unopened[2]))
        if "FileNotFoundError" in error.kinds and error.filename and plan.is_own_path(error.filename):
            return Reason.OWN_FILE_ABSENT, plan.site.shown(os.path.realpath(error.filename))
        if "PackageNotFoundError" in error.kinds:
            return Reason.DISTRIBUTION_ABSENT, error.name or error.message
        if module := error.absent_module:
            if not self._is_foreign(module):
                return Reason.OWN_MODULE_ABSENT, module
            if self._is_in_torch(module):
                return Reason.TORCH_DIFFERS, module
            return (Reason.OTHER_MODULE_DIFFERS if error.parent_is_a_package else Reason.OTHER_MODULE_ABSENT), module
        if left_out := self._left_out_submodule(error):
            return Reason.OWN_MODULE_ABSENT, left_out
        lacking = _LACKING_NAME.match(error.message)
        if lacking and self._is_foreign(lacking["parent"]):
            name = f"{lacking['parent']}.{lacking['name'] or lacking['attribute']}"
            return (Reason.TORCH_DIFFERS if self._is_in_torch(name) else Reason.OTHER_MODULE_DIFFERS), name
        if lacking and lacking["name"] and "partially initialized module" not in error.message:
            return Reason.EXCEPTION, f"{lacking['parent']}.{lacking['name']}"
        if init := _NO_INIT_FUNCTION.search(error.message):
            return Reason.NO_INIT_FUNCTION, init[1]
        if "SyntaxError" in error.kinds:
            return Reason.BAD_SYNTAX, plan.site.shown(error.filename or "")
        if "partially initialized module" in error.message:
            return Reason.CIRCULAR_IMPORT, ""
        if "SystemExit" in error.kinds:
            return Reason.SYSTEM_EXIT, ""
        if library := self._absent_gpu_library(error):
            return Reason.GPU_LIBRARY_ABSENT, library
        return Reason.EXCEPTION, ""

    def _left_out_submodule(self, error: Raised) -> str | None:
        """For `from . import gone`, Python names no module, and even blames a circular import."""
        if lacking := _LACKING_NAME.match(error.message):
            module = f"{lacking['parent']}.{lacking['name']}"
            if any(missing.module == module for missing in self._plan.source.missing_imports):
                return module
        return None

    def _absent_gpu_library(self, error: Raised) -> str | None:
        """Where the message names several majors, one that the package links comes first."""
        absent = []
        for name in _LIBRARY_NAME.findall(error.message) if _NOT_FOUND.search(error.message) else ():
            library = self._plan.knowledge.entry_of(name)
            if library is not None and library.origin == "package" and name not in self._plan.site.libraries:
                absent.append(name)
        majors = {need.rpartition(".")[2] for binary in self._plan.shipped.values() for need in binary.needs}
        return max(absent, key=lambda name: name.rpartition(".")[2] in majors, default=None)

    def _is_foreign(self, module: str | None) -> bool:
        return module is not None and not self._plan.source.modules.owns(module)

    def _is_in_torch(self, module: str) -> bool:
        return self._plan.torch is not None and module.partition(".")[0] == TORCH

    def _of_ending(self, step: Step) -> Diagnosis:
        assert step.ending is not None
        output, _, stack = step.output.partition("Fatal Python error: ")
        place = None
        for frame in _STACK_FRAME.finditer(stack):
            if self._plan.site.holds(frame[1]) and is_source_file(frame[1]):
                place = f"{self._plan.site.shown(frame[1])}:{frame[2]}"
                break
        reason = Reason.HANG if step.ending.status is None else Reason.CRASH
        if _BUILT_FOR_NUMPY_1.search(output):
            reason = Reason.BUILT_FOR_NUMPY_1
        elif _ALREADY_REGISTERED.search(output):
            reason = Reason.ALREADY_REGISTERED
        written = self._output(replace(step, output=output))
        return Diagnosis(reason, place=place, status=step.ending.status, output=written)

    def _found_no_device(self, step: Step) -> bool:
        """The vendors' runtimes say so only in words: in an exception, or else in what a dying process wrote."""
        plan = self._plan
        if not plan.vendors and not plan.options.simulate and (plan.summary.variant.claimed or plan.torch is None):
            return False
        if step.name == "module" and any(self._origin_of(load) == "driver" for load in step.loads if load.errors):
            return True
        text = step.output if step.ending else " ".join(error.message for error in step.errors)
        # A stub has only the symbols that binaries link, and ctypes may ask it for others.
        if f"{plan.site.stand_ins}/" in text or f"{plan.site.scratch}/simulated-" in text:
            return True
        return any(re.search(pattern, text) for pattern in plan.knowledge.names.no_device_messages)

    def _sought_gpu_library(self, step: Step) -> str | None:
        """The last library that the step asked for, if that is a GPU's and it was not found."""
        last = step.loads[-1] if step.loads else None
        return os.path.basename(last.subject) if last and last.errors and self._origin_of(last) else None

    def _origin_of(self, load: Step) -> str | None:
        library = self._plan.knowledge.entry_of(os.path.basename(load.subject))
        return library.origin if library else None

    def _output(self, step: Step) -> tuple[str, ...]:
        written = _PRINTED_STACK.sub("", self._plan.site.shortened(step.output))
        return tuple(line.strip() for line in last_lines(written, _OUTPUT_LINES).splitlines())


def a_gpu_might_mend(diagnosis: Diagnosis) -> bool:
    return diagnosis.reason in _UNTRACED and diagnosis.error_type != "NameError"


def for_want_of_a_device(diagnosis: Diagnosis, limit: str = "") -> Diagnosis:
    """`limit` says what a simulated GPU lacks."""
    return replace(diagnosis, reason=Reason.NEEDS_DEVICE, name=limit)


def lacks_a_driver(diagnosis: Diagnosis) -> bool:
    return any(need.supply.origin is Origin.DRIVER_ABSENT for need in diagnosis.needs)


def _wants_the_rest_of_a_gpu_machine(step: Step) -> bool:
    """As /proc/driver/nvidia, nvidia-smi or a compiler."""
    for error in step.errors:
        if {"FileNotFoundError", "CalledProcessError"}.intersection(error.kinds):
            return True
        if any(file.endswith(_BUILDERS) for file, _ in error.frames):
            return True
    return False


def _is_standard_library(path: str) -> bool:
    return "/lib/python3" in path and "-packages/" not in path


def root_error(chain: Sequence[Raised]) -> Raised:
    """The loader's own complaint if there is one, else the innermost exception that the outer ones wrap."""
    for error in reversed(chain):
        if _LOADER_ERROR.search(error.message):
            return error
    for error, inner in pairwise(chain):
        # A look-up that came to nothing says less than the error that was raised about it.
        if inner.type in ("KeyError", "StopIteration") and "ImportError" in error.kinds:
            return error
        # A module that is missing in a fallback branch is the fault itself, not the first attempt.
        if not error.has_cause and error.absent_module and inner.absent_module:
            return error
    return chain[-1]
