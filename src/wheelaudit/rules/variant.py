"""Is the package what it says it is?"""

import re
from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.accelerators.ownership import family, is_bundled
from wheelaudit.accelerators.variants import signs, toolkits_of, variant_in_name
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.gpu import BACKEND_TITLES, Backend, Variant
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.rules.engine import Fault, rule
from wheelaudit.support.units import major


@rule("variant-mismatch", Severity.ERROR)
def variant_mismatch(package: Package, summary: PackageReport, knowledge: Knowledge) -> Iterator[Fault]:
    """A CPU target has GPU links or requirements, or a GPU target shows no sign of that GPU.

    The target is `--variant`, else `CU_VERSION`, else what the package claims in its version label,
    variant label, version file or name. Host code that links a GPU library is a sign; a string is not.

    Fix: check that the build found the toolkit that was meant, and only that one, or correct the label.
    """
    variants = summary.variant
    if not variants.claims:
        return
    claim, backend = variants.claims[0], variants.target.backend
    said = f"{claim.source} says {BACKEND_TITLES[backend]}"
    required = _gpu_requirements(package, knowledge)
    if backend == "cpu":
        evidence = [Evidence(b.path, sign) for b in package.binaries for sign in signs(b, knowledge).values()]
        evidence += [Evidence("requirements", project) for project in required]
        if evidence:
            fix = "build with the GPU back end off and against a CPU torch, or correct the label"
            yield Fault(f"{said}, but the package needs a GPU back end", evidence, fix)
            return
    elif backend not in variants.found:
        own_code = any(binary.is_extension for binary in package.libraries) or bool(summary.frameworks)
        relies_on_requirement = backend in required.values() and (claim.weak or not package.binaries)
        shows_another = variants.found != ("cpu",)
        if shows_another or not (relies_on_requirement or (claim.weak and not own_code)):
            found = " and ".join(BACKEND_TITLES[name] for name in variants.found)
            yield Fault(
                f"{said}, but no binary holds or links {BACKEND_TITLES[backend]} code",
                [Evidence(package.file, f"found {found} code" if package.binaries else "has no native code")],
                "check that the build found the toolkit (CUDA_HOME, ROCM_PATH, FORCE_CUDA=1), or correct the label",
                # A name may only mean that the package opens the GPU libraries at run time.
                Severity.WARNING if claim.weak and not shows_another and not summary.frameworks else None,
            )
            return
    if others := [other for other in variants.claims if other.variant.backend != backend and not other.weak]:
        evidence = [Evidence(other.source, f"says {other.variant}") for other in others]
        yield Fault(f"{said}, but the package says otherwise", evidence, "give the build one variant throughout")


def _gpu_requirements(package: Package, knowledge: Knowledge) -> dict[str, Backend]:
    found: dict[str, Backend] = {}
    for project in required_projects(package):
        backends = [library.backend for library in knowledge.library.values() if library.comes_with(project)]
        named = variant_in_name(project)
        if backends or (named and named.backend != "cpu"):
            found[project] = backends[0] if backends else named.backend if named else "cpu"
        elif re.fullmatch(r"nvidia-(?!ml-py)[\w-]+|cuda-?toolkit|cuda-version|__cuda", project):
            found[project] = "cuda"
    return found


@rule("toolkit-mismatch", Severity.ERROR)
def toolkit_mismatch(package: Package, summary: PackageReport, knowledge: Knowledge) -> Iterator[Fault]:
    """The package was built with, or requires, another CUDA or ROCm major version than its target's.

    A package with one library for each toolkit passes if one of them fits. With no version in the
    target, its requirements are held against its binaries.

    Fix: put the toolkit that was meant first on the build's PATH and in CUDA_HOME, or correct the label.
    """
    variants, backend = summary.variant, summary.variant.target.backend
    required = {
        project: major(named.version)
        for project in required_projects(package)
        if (named := variant_in_name(project)) and named.backend == backend and named.version
    }
    claims = [c for c in variants.claims if c.variant.backend == backend and c.variant.version]
    if claims:
        source, wanted = claims[0].source, major(claims[0].variant.version or "")
    elif len(set(required.values())) == 1:
        source, wanted = f"the requirement {min(required)}", min(required.values())
    else:
        return
    builds = defaultdict(list)
    for binary in package.binaries:
        toolkits = {v: why for v, why in toolkits_of(binary, knowledge).items() if v.backend == backend}
        library = knowledge.entry_of(binary.name)
        if library and library.major_is_toolkit and (version := parse_library_name(binary.name).version):
            toolkits = {Variant(backend, version): f"is of version {version}"}
        elif is_bundled(binary, knowledge) or not binary.loadable:
            continue
        linked = {variant: why for variant, why in toolkits.items() if why.startswith("needs")}
        for variant, why in (linked or toolkits).items():
            builds[family(binary.path) if library is None else library.stem].append(
                (major(variant.version or ""), Evidence(binary.path, why))
            )
    evidence = [item for group in builds.values() if all(number != wanted for number, _ in group) for _, item in group]
    evidence += [Evidence(c.source, f"says {c.variant}") for c in claims if major(c.variant.version or "") != wanted]
    if wanted not in required.values():
        evidence += [Evidence("requirements", project) for project in required]
    if evidence:
        fix = "build with the toolkit that was meant (PATH, CUDA_HOME, ROCM_PATH), or correct the label"
        yield Fault(f"{source} says {Variant(backend, wanted)}, but the package is for another major", evidence, fix)
