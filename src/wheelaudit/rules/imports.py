"""What installing and importing showed."""

import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from wheelaudit.accelerators.variants import parse_variant
from wheelaudit.config.options import Options
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.findings import Evidence, Level, Severity
from wheelaudit.model.metadata import is_extra, valid_requirements
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import Component, Failure, ImportRun, Installation
from wheelaudit.rules.engine import Checked, Fault, Outcome, grouped, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support.units import major, version_key

_NOT_IMPORTED = Absent("nothing was imported")


@rule("install-failed", Severity.ERROR)
def install_failed(installation: Installation) -> Iterator[Fault]:
    """The package, or one of its requirements, cannot be installed.

    An index that cannot be reached makes the verdict `incomplete` instead.

    Fix: correct the requirement that the installer names, or add the index that has it.
    """
    if installation.error:
        lines = [Evidence("installer", line) for line in installation.error.splitlines()]
        if installation.conflict:
            fix = "correct the requirement, or add the index that has it (--extra-index-url, --find-links)"
            yield Fault("its requirements cannot be met", lines, fix)
        else:
            yield Fault("the installer refused it", lines, "mend what the installer names, and build again")


@rule("import-failed", Severity.ERROR, asked_by=("import",))
def import_failed(run: ImportRun) -> Iterator[Outcome]:
    """The package does not import, or hides the failure to load one of its libraries.

    The finding names the root cause: a missing requirement, the wrong torch version, the wrong torch
    variant, a C++ ABI mismatch, a library out of reach, or a broken wheel. A crash, a hang or an early
    exit is a failure too. An import that cannot work without a real GPU is `incomplete`.

    Fix: follow the finding. `--keep-env` keeps the environment, and prints how to enter it.
    """
    yield Checked("import")
    by_cause: dict[tuple[str, str], list[Failure]] = {}
    for failure in run.failures:
        if failure.cause == "needs a GPU":
            yield Absent(f"{failure.subject} needs a real GPU or driver: {failure.message}", Blocks.ALWAYS)
        else:
            by_cause.setdefault((failure.cause, failure.message), []).append(failure)
    for (cause, message), failures in by_cause.items():
        evidence = (item for failure in failures for item in failure.evidence)
        yield Fault(f"{failures[0].subject} failed, {cause}: {message}", evidence, failures[0].fix)


@rule("library-not-loaded", Severity.ERROR)
def library_not_loaded(run: ImportRun) -> Iterator[Outcome]:
    """A shipped library that nothing loads holds operators that the package's Python calls.

    The import succeeds, and the call fails later for want of the operator. A library that is merely
    loaded on demand, or that nothing calls, is a note.

    Fix: load the library where the others are loaded, or leave it and its callers out of the package.
    """
    if not run.libraries and run.level is Level.STATIC:
        yield _NOT_IMPORTED
    if failed := sum(load.state == "failed" for load in run.libraries):
        yield Absent(f"{failed} of {len(run.libraries)} libraries could not be loaded here")
    forgotten = (
        "nothing loads a library whose operators the package's Python calls",
        "load it on import with the others (torch.ops.load_library)",
        Severity.ERROR,
    )
    lazy = ("a library is not loaded on import", "none, if it is meant to load on demand", Severity.NOTE)
    cases = []
    for load in run.libraries:
        if load.state == "apart" and load.called_operators and not load.on_demand:
            calls = (f"{call.detail}, called in {call.path}" for call in load.called_operators)
            cases += [(forgotten, Evidence(load.path, call)) for call in calls]
        elif load.state == "apart" and run.modules:
            cases.append((lazy, Evidence(load.path, "loads when asked")))
        elif (
            load.failure and not load.attempted and not (load.failure.missing_libraries or load.failure.missing_symbols)
        ):
            cause = ("a library that import does not load fails to load", load.failure.fix, Severity.WARNING)
            cases.append((cause, Evidence(load.path, load.failure.message)))
    yield from grouped(cases)


@rule("host-library", Severity.WARNING)
def host_library(run: ImportRun) -> Iterator[Fault]:
    """The import worked only thanks to a library of this machine, which users may not have.

    What the platform tag promises, the GPU driver and a system ROCm do not count.

    Fix: require the project that ships the library, or bundle it.
    """
    if run.host_libraries:
        fix = "require the project that ships it, bundle it, or list it in external-libraries"
        yield Fault("relies on a library of this machine", run.host_libraries, fix)


@rule("op-missing", Severity.ERROR, asked_by=("op",))
def op_missing(run: ImportRun) -> Iterator[Outcome]:
    """A torch operator that `--op` or the project's profile requires is not registered after the import.

    `NS::NAME@CUDA` also requires a kernel for that dispatch key, and `@target` one for the target's.

    Fix: check that the operator's source is compiled for this variant, and that its library is loaded.
    """
    if run.level is Level.STATIC:
        yield _NOT_IMPORTED
        return
    yield Checked("op")
    if run.missing_operators:
        fix = "check that its source is compiled for this variant, and that its library is loaded on import"
        yield Fault("a required operator is missing", run.missing_operators, fix)


@rule("smoke-failed", Severity.ERROR, asked_by=("smoke",))
def smoke_failed(run: ImportRun, options: Options) -> Iterator[Outcome]:
    """A `--smoke` script, or the profile's operation on a real GPU, failed, crashed or hung.

    Fix: run the script in the environment that `--keep-env` keeps.
    """
    if run.level is not Level.STATIC:
        yield Checked("smoke")
    if run.smoke_failures:
        yield Fault("a smoke test failed", run.smoke_failures, "run it in the environment that --keep-env keeps")
    elif run.level is Level.STATIC:
        yield _NOT_IMPORTED
    elif not options.smoke:
        yield Absent("no smoke script given (--smoke)", flag="--smoke")


@rule("runtime-mismatch", Severity.ERROR)
def runtime_mismatch(run: ImportRun, summary: PackageReport, knowledge: Knowledge) -> Iterator[Fault]:
    """torch, CUDA, cuDNN or NCCL at run time contradicts the target, the build or the requirements.

    A CPU package beside a CUDA torch is fine, and so is a newer minor version than the build's.

    Fix: install the torch of the package's variant, and pin the libraries that it was built against.
    """
    if not any(failure.cause == "wrong torch variant" for failure in run.failures):
        yield from _torch_against_target(run, summary)
    for name in ("cudnn", "nccl"):
        found = run.component(name)
        if found.runtime and (expectation := _unmet(found, summary, knowledge)):
            yield Fault(
                f"{name} is {found.runtime} at run time, but {expectation}",
                [Evidence(found.file or name, f"reports {found.runtime}")],
                f"pin {knowledge.library[name].projects[0]} to the build's version, and remove other copies",
            )


def _torch_against_target(run: ImportRun, summary: PackageReport) -> Iterator[Fault]:
    variants, target = summary.variant, summary.variant.target
    is_torch_or_its_extension = "torch" in summary.frameworks or summary.name == "torch"
    if (
        not run.torch_variant
        or not is_torch_or_its_extension
        or target.backend not in variants.found
        or target.backend == "cpu"
    ):
        return
    torch = parse_variant(run.torch_variant)
    built = [target] if target.version else [t for t in variants.toolkits if t.backend == target.backend]
    other_major = built and major(torch.version or "") not in {major(variant.version or "") for variant in built}
    if (torch.backend != target.backend and (variants.claimed or len(variants.found) == 1)) or (
        torch.backend == target.backend and other_major
    ):
        yield Fault(
            f"the package is for {built[0] if built else target}, but torch is for {torch}",
            [Evidence("torch", run.component("torch").runtime or "")],
            "test with the matching torch: --with torch==X.Y.Z+LABEL, and --extra-index-url for its index",
        )


def _unmet(found: Component, summary: PackageReport, knowledge: Knowledge) -> str | None:
    runtime = version_key(found.runtime or "")
    if found.build and (runtime[:1] != version_key(found.build)[:1] or runtime[:2] < version_key(found.build)[:2]):
        return f"the build used {found.build}"
    for requirement in valid_requirements(summary.requirements):
        if knowledge.library[found.name].comes_with(requirement.name) and not is_extra(requirement):
            # The library does not report the fourth number of its package's version.
            shortened = re.sub(r"(\d+\.\d+\.\d+)[\w.]+", r"\1", str(requirement.specifier))
            if not SpecifierSet(shortened).contains(found.runtime or "0"):
                return f"the package requires {requirement.name}{requirement.specifier}"
    return None


@rule("file-collision", Severity.WARNING)
def file_collision(run: ImportRun) -> Iterator[Fault]:
    """Two distributions in the environment own one file with different contents; the later install wins.

    The cu12 and cu13 packages of one NVIDIA library do this, and so do the variants of one project.

    Fix: require only one of the two.
    """
    if run.collisions:
        yield Fault("two distributions own the same files", run.collisions, "require only one of them")
