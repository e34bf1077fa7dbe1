"""GPU libraries and runtimes that should not be there, or not like this."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelaudit.accelerators.ownership import family
from wheelaudit.accelerators.projects import project_bringing
from wheelaudit.config.options import Options
from wheelaudit.knowledge.file_names import parse_library_name, without_hash
from wheelaudit.knowledge.tables import Knowledge, has_stem
from wheelaudit.linking.gpu_libraries import external_needs
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import ImportRun
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.support.units import major


@rule("driver-bundled", Severity.ERROR)
def driver_bundled(summary: PackageReport, knowledge: Knowledge) -> Iterator[Fault]:
    """The package ships libcuda, libnvidia-ml or another library of the GPU driver.

    These must match the kernel module exactly, so a copy fails on every machine with another driver.

    Fix: `auditwheel repair --exclude libcuda.so.1 --exclude libnvidia-ml.so.1`.
    """
    bundled = (library for library in summary.gpu_libraries if library.linkage == "bundled")
    files = [
        path for library in bundled if knowledge.library[library.name].origin == "driver" for path in library.files
    ]
    # A toolkit's link-time stubs lie where no loader looks.
    if files := [path for path in files if "/stubs/" not in path or summary.ecosystem == "wheel"]:
        fix = "leave it to the driver: `auditwheel repair --exclude libcuda.so.1 --exclude libnvidia-ml.so.1`"
        yield Fault("ships a library of the GPU driver", map(Evidence, files), fix)


@rule("library-forbidden", Severity.ERROR, asked_by=("forbid-libraries",))
def library_forbidden(package: Package, summary: PackageReport, options: Options) -> Iterator[Outcome]:
    """The package ships or links a library that `forbid-libraries` rules out.

    An entry is a glob on file names (`libgomp*`) or the name of a GPU library (`nccl`), which also
    finds a static copy. With the prefix `bundled:` it may still be linked from outside.

    Fix: remove the dependency from the build, or exclude it from the repair step.
    """
    uses = [(binary.path, binary.name, "shipped") for binary in package.libraries]
    uses += [(path, name, "linked") for name, paths in external_needs(package).items() for path in paths]
    for library in summary.gpu_libraries:
        how = {"bundled": "shipped", "static": "compiled in", "external": "linked"}[library.linkage]
        uses += [(path, library.name, how) for path in library.files]
    yield Checked("forbid-libraries")
    for entry in options.forbid_libraries:
        glob = entry.removeprefix("bundled:")
        culprits = {
            (path, how): Evidence(path, f"{name} is {how}")
            for path, name, how in uses
            if (how != "linked" or glob == entry)
            and any(fnmatchcase(text, glob) for text in (name, without_hash(name), parse_library_name(name).stem))
        }
        if culprits:
            yield Fault(f"uses a library that is forbidden as {entry}", culprits.values(), "take it out of the build")


@rule("runtime-duplicated", Severity.WARNING)
def runtime_duplicated(
    package: Package, summary: PackageReport, knowledge: Knowledge, run: ImportRun | None = None
) -> Iterator[Fault]:
    """One process gets two copies of the CUDA runtime, or two OpenMP runtimes.

    Two cudarts each keep their own error state and registered kernels. Two OpenMP runtimes each start a
    thread per core, and Intel's aborts when it meets another. A static cudart does not count.

    Fix: use the copy that torch or a requirement brings, and exclude yours from the repair step.
    """
    runtimes = {"CUDA": (knowledge.library["cudart"].stem,), "OpenMP": knowledge.names.openmp_runtimes}
    digests = {binary.path: binary.sha256 for binary in summary.binaries}
    for title, stems in runtimes.items():
        # Copies of one file are duplicate-binary's; builds for several toolkits are never loaded together.
        shipped = {digests[b.path]: b.path for b in package.libraries if has_stem(b.name, *stems)}
        copies = [Evidence(path, "bundled") for path in {family(path): path for path in shipped.values()}.values()]
        if not copies:
            continue
        copies += [
            Evidence(paths[0], f"needs {n}") for n, paths in external_needs(package).items() if has_stem(n, *stems)
        ]
        names = [item.detail.removeprefix("needs ") if item.detail != "bundled" else item.path for item in copies]
        if len(copies) == 1 and "torch" in summary.frameworks and parse_library_name(names[0]).hashed:
            copies.append(Evidence("torch", "loads its own"))
        elif title == "CUDA":
            copies = _sharing_a_major(copies, names)
        mapped = [path for path in run.mapped if has_stem(path, *stems)] if run else []
        if len(copies) < 2 and any(posixpath.basename(names[0]) == posixpath.basename(path) for path in mapped):
            copies = [Evidence(path, "loaded") for path in mapped]
        if len(copies) > 1:
            fix = "link every library to one copy: exclude yours from the repair step (`auditwheel repair --exclude`)"
            yield Fault(f"one process gets more than one {title} runtime", copies, fix)


def _sharing_a_major(copies: list[Evidence], names: list[str]) -> list[Evidence]:
    by_major = defaultdict(list)
    for item, name in zip(copies, names, strict=True):
        by_major[major(parse_library_name(name).version or "")].append(item)
    return max(by_major.values(), key=len)


@rule("gpu-library-incomplete", Severity.WARNING)
def gpu_library_incomplete(package: Package, summary: PackageReport, knowledge: Knowledge) -> Iterator[Fault]:
    """cuDNN's dispatcher is bundled without the sub-libraries that do its work.

    They are opened by name at the first call, so repair tools do not see them. The import passes, and
    the first convolution aborts unless the user has a matching cuDNN installed.

    Fix: do not bundle cuDNN; require `nvidia-cudnn-cu12` or `nvidia-cudnn-cu13` instead.
    """
    for library in (library for library in summary.gpu_libraries if library.linkage == "bundled"):
        parts = knowledge.library[library.name].parts.get(major(library.version or ""), ())
        stems = {parse_library_name(path).stem for path in library.files}
        absent = [part for part in parts if part not in stems]
        if (
            absent
            and library.name in stems
            and not project_bringing(library.path, required_projects(package), knowledge)
        ):
            yield Fault(
                f"bundles {library.name}'s dispatcher without its sub-libraries, so the first call fails",
                [Evidence(library.path, f"opens {' and '.join(absent)}, not in the package")],
                f"require {knowledge.library[library.name].projects[0]} instead, or bundle all of it",
            )
