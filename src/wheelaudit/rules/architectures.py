"""Which GPUs are served?"""

from collections.abc import Iterator

from wheelaudit.accelerators.architectures import backend_of, is_architecture_specific, is_ptx, summarise, title
from wheelaudit.accelerators.coverage import judge, serves
from wheelaudit.config.options import Options
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.gpu import BACKEND_TITLES, Backend, Coverage
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import ImportRun
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support.text import listing

_OLDEST_FOR_CUDA_13 = 75


@rule("arch-missing", Severity.ERROR, asked_by=("gpu-archs",))
def arch_missing(
    summary: PackageReport, options: Options, knowledge: Knowledge, run: ImportRun | None = None
) -> Iterator[Outcome]:
    """A library has no code for a GPU that `--gpu-archs` requires, or for the GPU of this machine.

    Compiled code runs on later minor versions of its major, an `a` target only on its own GPU, and plain
    PTX on anything later. A library that is meant for one generation, by its name or its `a` targets,
    need not serve the others. GPUs of another vendor than the package's are passed over, so one list can
    serve a whole release.

    Fix: add the architecture to TORCH_CUDA_ARCH_LIST, CMAKE_CUDA_ARCHITECTURES or PYTORCH_ROCM_ARCH.
    """
    backends = summary.variant.backends
    required = dict.fromkeys((*options.gpu_archs, *(device.arch for device in (run.devices if run else ()))))
    if backends == {"cpu"} and options.gpu_archs:
        yield Absent(
            "the package is for the CPU, so --gpu-archs does not apply",
            Blocks.NEVER if summary.variant.claimed else Blocks.IF_ASKED,
        )
    for backend in sorted(backends & {"cuda", "rocm"}):
        if not (gpus := [gpu for gpu in required if backend_of(gpu) == backend]):
            yield Absent(
                f"no {BACKEND_TITLES[backend]} GPUs were required (--gpu-archs)", Blocks.NEVER, flag="--gpu-archs"
            )
        elif any(binary.device_code_external for binary in summary.binaries):
            yield Absent("the device code lies in kpack archives, which are not read")
        elif any(binary.unreadable for binary in summary.binaries):
            yield Absent("some device code is unreadable")
        elif libraries := [library for library in summary.gpu_support.coverage if library.backend == backend]:
            yield Checked("gpu-archs")
            yield from _unserved(libraries, gpus, knowledge)
        elif set(gpus) & set(options.gpu_archs):
            evidence = [Evidence(summary.file, "holds no kernels that the runtime can launch")]
            yield Checked("gpu-archs")
            yield _no_code(gpus, evidence, backend, knowledge)


def _unserved(libraries: list[Coverage], gpus: list[str], knowledge: Knowledge) -> Iterator[Fault]:
    gaps: dict[Coverage, list[str]] = {}
    for gpu in gpus:
        nothing_runs = judge(libraries, gpu, knowledge).status == "no"
        for library in libraries:
            if (not library.specialised or (nothing_runs and library.own)) and not serves(library, gpu, knowledge):
                gaps.setdefault(library, []).append(gpu)
    if missing := [gpu for gpu in gpus if any(gpu in lacking for lacking in gaps.values())]:
        evidence = [_gap(library, lacking) for library, lacking in gaps.items()]
        yield _no_code(missing, evidence, libraries[0].backend, knowledge)


def _gap(library: Coverage, gpus: list[str]) -> Evidence:
    usual = max(library.units, key=lambda unit: unit[1])[0]
    has = summarise(usual if len(usual) > 1 else library.targets)
    return Evidence(library.files[0], f"lacks {listing(gpus)}; has {has}")


def _no_code(gpus: list[str], evidence: list[Evidence], backend: Backend, knowledge: Knowledge) -> Fault:
    if backend == "cuda":
        numbers = ";".join(f"{gpu[3:-1]}.{gpu[-1]}" for gpu in gpus)
        fix = f"add {numbers} to TORCH_CUDA_ARCH_LIST or CMAKE_CUDA_ARCHITECTURES"
        if any(int(gpu[3:]) < _OLDEST_FOR_CUDA_13 for gpu in gpus):
            fix += f"; below sm_{_OLDEST_FOR_CUDA_13} that takes CUDA 12 or older"
    else:
        fix = f"add {';'.join(gpus)} to PYTORCH_ROCM_ARCH or GPU_TARGETS"
    return Fault(f"no code for {', '.join(title(gpu, knowledge) for gpu in gpus)}", evidence, fix)


@rule("arch-dropped", Severity.ERROR)
def arch_dropped(summary: PackageReport, baseline: PackageReport, knowledge: Knowledge) -> Iterator[Outcome]:
    """A GPU that the baseline served is no longer served.

    GPUs are compared, not targets: sm_100a becoming sm_100f loses none.

    Fix: restore the architecture in the build. If the drop is intended, ignore this rule for one release.
    """
    if any(binary.unreadable or binary.device_code_external for binary in summary.binaries):
        yield Absent("some device code is unreadable, or lies in kpack archives")
        return
    coverage = summary.gpu_support.coverage
    now = (judge(coverage, device.arch, knowledge) for device in baseline.gpu_support.devices if device.served)
    if lost := [device for device in now if not device.served]:
        names = listing((title(device.arch, knowledge) for device in lost), 8)
        yield Fault(
            f"no longer runs on {names}, as {baseline.version} did",
            (Evidence(name, f"lacks {device.arch}") for device in lost for name in device.lacking or [summary.file]),
            "restore the architecture in the build; if the drop is intended, pass --ignore arch-dropped once",
        )


@rule("arch-uneven", Severity.NOTE)
def arch_uneven(summary: PackageReport, knowledge: Knowledge) -> Iterator[Fault]:
    """The project's libraries serve different GPUs, so on some GPUs only a part of the package works.

    Fix: build all libraries with one list of architectures, unless the difference is intended.
    """
    support = summary.gpu_support
    own = [library for library in support.coverage if library.own]
    evidence = []
    for library in own:
        gpus = (d.arch for d in support.devices if d.status != "no" and backend_of(d.arch) == library.backend)
        if lacking := [gpu for gpu in gpus if not serves(library, gpu, knowledge)]:
            evidence.append(_gap(library, lacking))
    if evidence:
        yield Fault("the libraries serve different GPUs", evidence, "build them with one list of architectures")


@rule("no-ptx", Severity.NOTE)
def no_ptx(summary: PackageReport) -> Iterator[Fault]:
    """A library has no portable PTX, so GPUs of a later generation cannot run it.

    PTX for an `a` or `f` target, and PTX in relocatable code, does not count.

    Fix: add `+PTX` to the last entry of TORCH_CUDA_ARCH_LIST, or a `-virtual` architecture in CMake.
    """
    libraries = (c for c in summary.gpu_support.coverage if c.own and c.backend == "cuda")
    portable = {c: any(is_ptx(t) and not is_architecture_specific(t) for t in c.targets) for c in libraries}
    if culprits := [
        Evidence(library.files[0], summarise(library.targets)) for library, ok in portable.items() if not ok
    ]:
        yield Fault("has no PTX, so future GPUs cannot run it", culprits, "add +PTX to the newest plain architecture")
