"""The variant that a package claims, and the back ends that its binaries show."""

import json
import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from wheelaudit.accelerators.ownership import gpu_library_in, is_bundled
from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.profiles import recorded_variant
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.binary import Binary
from wheelaudit.model.gpu import Backend, Claim, Variant, Variants
from wheelaudit.model.package import Package
from wheelaudit.support.units import major, version_key

_SPELLING = re.compile(r"(cpu)|(cuda|cu(?=[\s:_-]?\d)|rocm|xpu)(?:[\s:_-]?(\d+(?:[._-]\d+){0,2})(?:\.?x)?)?")
_IN_LABEL = re.compile(
    r"(?<![a-z])(?:cpu|xpu|cu\d{2,3}|cuda\d*(?:\.\d\b)?|rocm(?:\d+(?:\.\d+)?)?)(?=$|[^a-z]|torch|py)"
)
_IN_NAME = re.compile(r"-(cpu|cu\d{2,3}|cuda(?:\d{2,3}x?)?|rocm(?:-?\d+(?:-\d+)?)?)(?=-|$)")
_STAMP = re.compile(r"^(__version__|__variant__|cuda|hip|rocm)\b[^=\n]*= *(?:version *= *)?['\"]([^'\"\n]+)", re.M)


def parse_variant(text: str) -> Variant:
    """`cpu`, `cuda`, `cuda:12.8`, `cu128`, `rocm`, `rocm:7.0` or `rocm7.0`. Raises ValueError."""
    if not (match := _SPELLING.fullmatch(text.strip().lower())):
        raise ValueError(f"{text!r} is not a variant such as cpu, cuda, cuda:12.8, cu128, rocm or rocm:7.0")
    if match[1] or match[2] == "xpu":
        return Variant("cpu" if match[1] else "xpu")
    backend: Backend = "rocm" if match[2] == "rocm" else "cuda"
    version = re.sub(r"[_-]", ".", match[3] or "")
    if version.isdigit():
        # cu128 is 12.8, cu92 is 9.2 and rocm64 is 6.4; cu12 and rocm7 are majors.
        digits = 2 if version[0] in ("12" if backend == "cuda" else "1") else 1
        version = f"{version[:digits]}.{version[digits:]}".rstrip(".")
    return Variant(backend, ".".join(version.split(".")[:2]) or None)


def variant_in_label(label: str) -> Variant | None:
    """The variant in a local version or build string, such as `cu128torch2.8` or `cuda129_py311h1`."""
    found = [parse_variant(word) for word in _IN_LABEL.findall(label.lower())]
    return found[0] if len({variant.backend for variant in found}) == 1 else None


def variant_in_name(project: str) -> Variant | None:
    """A bare `cuda` or `rocm` counts only as the last word: nvidia-cuda-nvcc is no variant of anything."""
    name = canonicalize_name(project)
    words = [m[1] for m in _IN_NAME.finditer(name) if m.end() == len(name) or re.search(r"\d", m[1])]
    return parse_variant(words[-1]) if words else None


def assess(package: Package, requested: Claim | None, knowledge: Knowledge) -> Variants:
    claims = (*filter(None, [requested]), *_claims(package, knowledge))
    found = tuple(sorted({backend for binary in package.binaries for backend in signs(binary, knowledge)}))
    own = [binary for binary in package.binaries if not is_bundled(binary, knowledge)]
    toolkits = _toolkits(own, knowledge)
    if not any("." in (toolkit.version or "") for toolkit in toolkits):  # the kernels are in bundled libraries
        toolkits = _toolkits(list(package.binaries), knowledge)
    if not claims:
        return Variants(None, found or ("cpu",), Variant(found[0] if found else "cpu"), (), toolkits)
    backend = claims[0].variant.backend
    agreeing = (claim.variant for claim in claims if claim.variant.backend == backend)
    target = next((variant for variant in agreeing if variant.version), Variant(backend))
    return Variants(backend, found or ("cpu",), target, claims, toolkits)


def signs(binary: Binary, knowledge: Knowledge) -> dict[Backend, str]:
    """The GPU back ends that a binary shows, each with its best evidence."""
    shown: dict[Backend, str] = {}
    for signature in binary.signatures:
        shown[knowledge.library[signature.library].backend] = f"holds {signature.library}"
    for name in (*binary.optional_needs, *reversed(binary.needs)):
        if backend := knowledge.backend_of(name):
            shown[backend] = f"links {name}"
    if library := gpu_library_in(binary, knowledge):
        shown[knowledge.library[library].backend] = f"is {library}"
    for code in binary.device_code:
        shown["rocm" if code.kind == "gfx" else "cuda"] = "holds GPU kernels"
    for section in binary.sections:  # even where the code in them is unreadable, or lies elsewhere
        if section.name.startswith((".nv_fatb", ".hip_fat", ".rocm_kpack_ref")):
            shown.setdefault("cuda" if section.name.startswith(".nv") else "rocm", f"has a {section.name} section")
    return shown


def toolkits_of(binary: Binary, knowledge: Knowledge) -> dict[Variant, str]:
    """The toolkits that a binary was built with or needs, each with its evidence."""
    found = {Variant("cuda", version): f"built by CUDA {version}" for version in binary.cuda_toolkits}
    for version in binary.rocm_toolkits:
        found[Variant("rocm", ".".join(version.split(".")[:2]))] = f"built by ROCm {version}"
    for signature in binary.signatures:
        if signature.library == "cudart" and signature.version:
            # Linked-in vendor kernels may be older; the runtime is what the driver must support.
            found = {variant: why for variant, why in found.items() if variant.backend != "cuda"}
            found[Variant("cuda", signature.version)] = f"holds the CUDA {signature.version} runtime"
    for name in binary.needs:
        library = knowledge.entry_of(name)
        if library and library.major_is_toolkit and (needed := parse_library_name(name).version):
            same = [v for v in found if v.backend == library.backend and major(v.version or "") == major(needed)]
            for variant in same or [Variant(library.backend, major(needed))]:
                found[variant] = f"needs {name}"
    return found


def _toolkits(binaries: list[Binary], knowledge: Knowledge) -> tuple[Variant, ...]:
    found = {variant for binary in binaries for variant in toolkits_of(binary, knowledge)}
    refined = {Variant(v.backend, major(v.version)) for v in found if v.version and "." in v.version}
    return tuple(sorted(found - refined, key=lambda v: (v.backend, version_key(v.version or ""))))


def _claims(package: Package, knowledge: Knowledge) -> Iterator[Claim]:
    local = package.version.partition("+")[2]
    if variant := variant_in_label(local):
        yield Claim(variant, f"the version label +{local}")
    if variant := variant_in_label(package.label or "") or _in_variant_json(package):
        kind = "build string" if package.ecosystem == "conda" else "variant label"
        yield Claim(variant, f"the {kind} {package.label}")
    recorded = recorded_variant(package, knowledge.profile_of(package.name))
    if recorded and (variant := variant_in_label(recorded[0])):
        yield Claim(variant, recorded[1])
    for path, text in sorted(package.texts.items()):
        is_stamp = re.fullmatch(r"[^/]+/_?version\.py", package.site_path(path) or "")
        if is_stamp and (variant := _in_version_file(text)):
            yield Claim(variant, path)
    if variant := variant_in_name(package.name):
        yield Claim(variant, f"the name {package.name}", weak=True)


def _in_version_file(text: str) -> Variant | None:
    values = dict(_STAMP.findall(text))
    if variant := variant_in_label(values.get("__version__", "").partition("+")[2]):
        return variant
    return stamped_toolkit(values) or variant_in_label(values.get("__variant__", ""))


def stamped_toolkit(values: dict[str, str]) -> Variant | None:
    """From the assignments of a version.py. torch's `hip` is the HIP version, whose major and minor are ROCm's."""
    for key, backend in (("rocm", "rocm"), ("hip", "rocm"), ("cuda", "cuda")):
        if version := re.match(r"\d+\.\d+", values.get(key, ""), re.ASCII):
            return parse_variant(f"{backend}:{version[0]}")
    return None


def _in_variant_json(package: Package) -> Variant | None:
    """A label can be any word; its properties name the vendor."""
    try:
        vendors = json.loads(package.texts[f"{package.dist_info}/variant.json"])["variants"][package.label]
        return Variant("cuda") if "nvidia" in vendors else Variant("rocm") if "amd" in vendors else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
