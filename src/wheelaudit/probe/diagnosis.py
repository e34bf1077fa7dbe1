"""From a failed step to its root cause, by joining the exception chain with what the loader would do."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from wheelaudit.accelerators.torch import suits
from wheelaudit.accelerators.variants import parse_variant
from wheelaudit.binary.mangling import demangle, differ_in_string_abi, scope
from wheelaudit.binary.reader import read_linking
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.profiles import paired_torch
from wheelaudit.knowledge.tables import Framework
from wheelaudit.linking.installed import undefined_symbols
from wheelaudit.model.findings import Evidence
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.run import Cause, Failure
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Step
from wheelaudit.support.text import count, last_lines, listing

_UNOPENED = re.compile(r"([\w.+-]+): cannot open shared object file")
_LOADER_ERROR = re.compile(r"cannot open shared object|undefined symbol|version `.*' not found")
_TORCH_API = re.compile(r"(?:module|from) 'torch[.']|No module named 'torch\.")
_INSPECT = "rerun with --keep-env, and import it there"


@dataclass(frozen=True)
class Diagnostician:
    plan: Plan
    # The files that the process had mapped.
    mapped: Sequence[str]

    def explain(self, subject: str, step: Step, suspects: Sequence[str], *, whole_package: bool = False) -> Failure:
        """`suspects` are libraries that were asked for and are not mapped, the likeliest first."""
        if step.ending:
            failure = self._crash(step)
        else:
            error = _root_error(step.errors)
            foreign_module = error["module"] and not self.plan.modules.owns(error["module"])
            traced = (self.why_unloadable(path, whole_package) for path in ([] if foreign_module else suspects))
            failure = next(filter(None, traced), None) or self._exception(error)
        text = " ".join((step.output, *(error["message"] for error in step.errors)))
        if self.plan.summary.variant.target.backend != "cpu" and self._needs_gpu(text, failure):
            failure = replace(failure, cause="needs a GPU")
        return replace(failure, subject=subject)

    def why_unloadable(self, path: str, whole_package: bool) -> Failure | None:
        """With `whole_package`, missing symbols are listed for every library, not only the first to fail."""
        if (found := self.plan.resolver.closure(path, self.mapped)) is None:
            return None
        if missing := [(needer, name) for needer, name in found.missing if needer not in self.mapped]:
            return self._missing_libraries(missing)
        others = (
            self.plan.resolver.closure(other, self.mapped) for other in (self.plan.shipped if whole_package else ())
        )
        loadable = [found, *(other for other in others if other and not other.missing)]
        pulled_in = list(dict.fromkeys(file for each in loadable for file in each.loaded))
        providers = list(dict.fromkeys((*pulled_in, *self.mapped, *self.plan.shipped)))
        undefined = undefined_symbols((file for file in pulled_in if file not in self.mapped), providers)
        return self._missing_symbols(undefined, providers) if undefined.keys() & found.loaded.keys() else None

    def _missing_libraries(self, missing: list[tuple[str, str]]) -> Failure:
        verdicts = [(self._missing_library(needer, name), name) for needer, name in missing]
        order = ("wrong torch variant", "broken wheel", "library out of reach", "missing requirement", "needs a GPU")
        (cause, what, fix), _ = min(verdicts, key=lambda verdict: order.index(verdict[0][0]))
        names = tuple(dict.fromkeys(name for verdict, name in verdicts if verdict[0] == cause))
        evidence = (
            Evidence(self.plan.site.shown(needer), f"needs {name}") for needer, name in missing if name in names
        )
        return Failure("", cause, f"{listing(names)}: {what}", fix, tuple(evidence), missing_libraries=names)

    def _missing_library(self, needer: str, name: str) -> tuple[Cause, str, str]:
        library = self.plan.knowledge.entry_of(name)
        framework = self.plan.knowledge.framework_of(name)
        if present := self.plan.site.libraries.get(name):
            if framework:
                return (
                    "library out of reach",
                    f"{framework} was not imported first",
                    f"import {framework} before loading the library",
                )
            entry = os.path.relpath(os.path.dirname(present[0]), os.path.dirname(needer))
            return (
                "library out of reach",
                "installed, but no search path leads there",
                f"add {f'$ORIGIN/{entry}'.removesuffix('/.')} to the RPATH, or load it first",
            )
        if self.plan.torch and (
            framework == "torch" or (library and library.with_torch and library.origin != "driver")
        ):
            variant = parse_variant(self.plan.torch[1])
            if not suits(variant, self.plan.summary) or (framework and self.plan.knowledge.backend_of(name)):
                return (
                    "wrong torch variant",
                    f"not in torch {self.plan.torch[0]}, which is for {variant}",
                    self._torch_fix(),
                )
        if parse_library_name(name).hashed:
            return (
                "broken wheel",
                "a vendored library is not in the package",
                "repair the wheel again, and remove nothing after",
            )
        if library and library.origin == "driver":
            if self.plan.summary.variant.target.backend == "cpu":
                return "broken wheel", "a CPU build needs the GPU driver", "build with the GPU back end off"
            return "needs a GPU", "part of the GPU driver", "load it lazily, or audit on a machine with a GPU"
        project = framework or (library.projects[0] if library and library.projects else "PROJECT")
        return (
            "missing requirement",
            "not in the environment",
            f"require the project that ships it, or bundle it; try --with {project}",
        )

    def _missing_symbols(self, undefined: dict[str, list[str]], providers: list[str]) -> Failure:
        symbols = list(dict.fromkeys(symbol for names in undefined.values() for symbol in names))
        evidence = tuple(
            Evidence(self.plan.site.shown(path), demangle(s)) for path, names in undefined.items() for s in names
        )
        needers = count(len(undefined), "library needs", "libraries need")
        lacking = f"{count(len(symbols), 'symbol')} that {needers}"
        knowledge = self.plan.knowledge
        torch = knowledge.framework["torch"]
        from_torch = _any_is_of(torch, torch.namespaces, symbols)
        # Its other namespaces, such as absl, are not a framework's alone.
        owners = [name for name, known in knowledge.framework.items() if _any_is_of(known, [name], symbols)]
        cause: Cause
        if _offered_with_other_abi(symbols[:20], providers):
            cause, message = "C++ ABI mismatch", f"nothing defines {lacking}, as the std::string ABIs differ"
            fix = "build with the -D_GLIBCXX_USE_CXX11_ABI value of the libraries that it links"
            fix += f", or {self._torch_fix()}" if from_torch else ""
        elif owners and not any(knowledge.framework_of(os.path.basename(path)) in owners for path in providers):
            cause, message = "missing requirement", f"{owners[0]} has {lacking}, and is neither linked nor loaded"
            fix = f"link {owners[0]} and require it, or load it with RTLD_GLOBAL first"
        elif self.plan.torch and from_torch:
            cause = (
                "wrong torch version"
                if suits(parse_variant(self.plan.torch[1]), self.plan.summary)
                else "wrong torch variant"
            )
            message, fix = f"torch {self.plan.torch[0]} lacks {lacking}", self._torch_fix()
        else:
            cause, message = "broken wheel", f"nothing defines {lacking}"
            fix = "compile and link the source file or library that defines it"
        return Failure("", cause, message, fix, evidence, missing_symbols=tuple(map(demangle, symbols)))

    def _torch_fix(self) -> str:
        paired = paired_torch(self.plan.package, self.plan.knowledge.profile_of(self.plan.package.name))
        variant = (
            "" if self.plan.summary.variant.target.backend == "cpu" else f", for {self.plan.summary.variant.title}"
        )
        return f"use the torch that it was built against{variant}: try --with 'torch=={paired or 'X.Y'}.*'"

    def _exception(self, error: dict[str, Any]) -> Failure:
        lines = [line for line in self._shown(error["message"]).splitlines() if line.strip()]
        message = f"{error['type']}: {lines[0][:300]}" if lines else error["type"]
        place = f"{self.plan.site.shown(error['at'][0])}:{error['at'][1]}" if error["at"] else self.plan.package.file
        evidence = tuple(Evidence(place, line.strip()[:300]) for line in lines[1:6]) or (
            Evidence(place, "raised here"),
        )
        if unopened := _UNOPENED.search(error["message"]):
            needer = error["at"][0] if error["at"] else str(self.plan.site.root)
            if unopened[1] not in self.plan.package.file_names and f"/{unopened[0]}" in error["message"]:
                return Failure(
                    "",
                    "broken wheel",
                    f"it loads {unopened[1]}, which is not in the package",
                    "add the file to the package",
                    evidence,
                )
            return self._missing_libraries([(needer, unopened[1])])
        if self.plan.torch and _TORCH_API.search(error["message"]):
            return Failure("", "wrong torch version", message, self._torch_fix(), evidence)
        if error["module"] and not self.plan.modules.owns(error["module"]):
            return Failure("", "missing requirement", message, self._requirement_fix(error["module"]), evidence)
        return Failure("", "broken wheel", message, _INSPECT, evidence)

    def _requirement_fix(self, module: str) -> str:
        package, project = self.plan.package, canonicalize_name(module)
        if project in required_projects(package, extras=True).keys() - required_projects(package).keys():
            return f"only an extra brings {project}: require it always, or audit with --with '{package.name}[EXTRA]'"
        return f"add the project that provides {module} to the requirements; try --with {project}"

    def _crash(self, step: Step) -> Failure:
        output, _, stack = self._shown(step.output).partition("Fatal Python error: ")
        frames = (m for m in re.finditer(r'File "([^"<]+)", line (\d+)', stack) if not m[1].endswith("probe/script.py"))
        place = next(
            (f"{frame[1]}:{frame[2]}" for frame in frames if not os.path.isabs(frame[1])), self.plan.package.file
        )
        evidence = tuple(Evidence(place, line.strip()) for line in last_lines(output, 4).splitlines())
        fix = f"raise --timeout, or {_INSPECT}" if "hung" in (step.ending or "") else f"{_INSPECT} under gdb"
        return Failure(
            "", "broken wheel", f"the process {step.ending}", fix, evidence or (Evidence(place, "no message"),)
        )

    def _needs_gpu(self, text: str, failure: Failure) -> bool:
        is_traced = failure.missing_libraries or failure.missing_symbols
        # A stub has only the symbols that binaries link; ctypes may ask it for others.
        signs = (*self.plan.knowledge.names.no_device_messages, re.escape(f"{self.plan.site.stand_ins}/"))
        return not is_traced and any(re.search(pattern, text) for pattern in signs)

    def _shown(self, text: str) -> str:
        return self._homes.sub("", text)

    @cached_property
    def _homes(self) -> re.Pattern[str]:
        return re.compile(
            "|".join(
                re.escape(f"{folder}/")
                for folder in (self.plan.site.root, *self.plan.site.site_packages, self.plan.site.scratch)
            )
        )


def _root_error(chain: list[dict[str, Any]]) -> dict[str, Any]:
    """The loader's own complaint if there is one, else the innermost exception that the outer ones wrap."""
    if complaints := [error for error in chain if _LOADER_ERROR.search(error["message"])]:
        return complaints[-1]
    for error, inner in pairwise(chain):
        # A module that is missing in a fallback branch is the fault itself, not the first attempt.
        if not error["explicit"] and error["module"] and inner["module"]:
            return error
    return chain[-1]


def _any_is_of(framework: Framework, namespaces: Sequence[str], symbols: Sequence[str]) -> bool:
    return any(set(scope(s)[:1]) & set(namespaces) or re.match(framework.symbols or "$", s) for s in symbols)


def _offered_with_other_abi(symbols: list[str], providers: list[str]) -> bool:
    named = [(symbol, parts[-1]) for symbol in symbols if (parts := scope(symbol))]
    for binary in filter(None, (read_linking(Path(path), symbols=True) for path in (providers if named else ()))):
        for symbol, name in named:
            offers = binary.symbols.exports_containing(f"{len(name)}{name}")
            if any(differ_in_string_abi(symbol, offered) for offered in offers):
                return True
    return False
