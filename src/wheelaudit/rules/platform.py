"""Will the binaries load on every machine and Python that the tags promise?"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.binary.mangling import demangle, scope
from wheelaudit.knowledge.platforms import Platform, native_binaries, needed_versions, oldest_tag_for, platforms_of
from wheelaudit.model.binary import ORIGIN, Binary
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Package
from wheelaudit.rules.engine import Fault, grouped, rule
from wheelaudit.support.text import listing
from wheelaudit.support.units import version_key

_MACHINE_WORDS = re.compile(r"x86[_-]?64|amd64|x64|x86|i[36]86|aarch64|arm64|armv?\w*|ppc64(?:le)?|s390x|32|64", re.I)
_PYTHON_SUFFIX = re.compile(r"\.(?:cpython-|cp)(\d+t?)[dmu]*(?:-[\w-]+)?\.(?:so|pyd)$")
_NATIVE_NAME = re.compile(r"\.(?:abi3\.so|cpython-[\w-]+\.so|pyd)$")
_CONVENTIONAL_FOLDER = re.compile(r"(?:/usr|/opt/rocm)?/lib(?:64)?/?|/usr/local/lib/python[\d.]+/dist-packages/.*")
_SYSTEMS = {"elf": "Linux", "pe": "Windows", "macho": "macOS"}


@rule("platform-tag", Severity.ERROR)
def platform_tag(package: Package) -> Iterator[Fault]:
    """A binary needs a newer glibc, libstdc++ or macOS, or another machine or libc, than the tag promises.

    Installers trust the tag, so the wheel installs and then fails to load. The limits are auditwheel's.

    Fix: build in the manylinux image of the tag, or give the wheel the tag that the finding names.
    """
    platforms = platforms_of(package)
    if not platforms:
        return
    native = native_binaries(package)
    yield from _foreign(package, platforms, native)
    for system in dict.fromkeys(platform.system for platform in platforms):
        platform = next(platform for platform in platforms if platform.system == system)
        binaries = [binary for binary in native if platform.fits(binary)]
        if system == "any":
            yield from _tagged_pure(package)
        elif system == "macosx" and platform.version:
            yield from _too_new_for_macos(platform, binaries)
        elif system in ("manylinux", "musllinux"):
            # A wheel tagged for both holds static programs, or a build for each.
            if not {"manylinux", "musllinux"} <= {platform.system for platform in platforms}:
                yield from _other_libc(platform, binaries)
            yield from _too_new_for_linux(platform, binaries)


def _foreign(package: Package, platforms: list[Platform], native: list[Binary]) -> Iterator[Fault]:
    tag, paths = package.tags.platform, {binary.path for binary in native}
    twins = {_MACHINE_WORDS.sub("", binary.name) for binary in native}
    formats = {platform.binary_format for platform in platforms}
    fix = "build for the tag's machine, or correct the tag"
    cases = []
    for binary in package.loadables:
        if binary.path not in paths:
            needed = binary.is_extension or (binary.kind == "library" and binary.format in formats)
            fails = not native or (needed and _MACHINE_WORDS.sub("", binary.name) not in twins)
            cause = (f"a binary is for another platform than {tag}", fix, Severity.ERROR if fails else Severity.NOTE)
            cases.append((cause, Evidence(binary.path, _describe(binary))))
        elif binary.is_extension and not any(set(p.machines) <= set(binary.machines) for p in platforms):
            cause = (f"a module lacks a processor that {tag} promises", fix, Severity.ERROR)
            cases.append((cause, Evidence(binary.path, _describe(binary))))
    yield from grouped(cases)


def _describe(binary: Binary) -> str:
    return f"{_SYSTEMS[binary.format]} {' and '.join(binary.machines)}"


def _tagged_pure(package: Package) -> Iterator[Fault]:
    if package.libraries:
        # Windows or macOS helpers, or a build for each system, are picked at run time.
        only_for_one = {library.format for library in package.libraries} == {"elf"}
        modules = {library.format for library in package.libraries if library.is_extension}
        yield Fault(
            "native libraries are in a package that is tagged for any platform",
            (Evidence(library.path, _describe(library)) for library in package.libraries),
            "make the build backend write a platform tag, or retag with `wheel tags --platform-tag`",
            None if only_for_one or len(modules) == 1 else Severity.NOTE,
        )


def _other_libc(platform: Platform, binaries: list[Binary]) -> Iterator[Fault]:
    other = "libc.so.6" if platform.system == "musllinux" else "musl"
    names = ((binary, name) for binary in binaries for name in (*binary.needs, binary.interpreter or ""))
    if culprits := [Evidence(b.path, f"needs {n}") for b, n in names if other in n and re.search(r"libc\.|ld-", n)]:
        yield Fault(f"a binary needs another libc than {platform.tag} has", culprits, "build in the image of the tag")


def _too_new_for_linux(platform: Platform, binaries: list[Binary]) -> Iterator[Fault]:
    culprits, newest = [], dict[str, str]()
    for binary in binaries:
        needed = needed_versions(binary)
        over = {f: v for f, v in needed.items() if version_key(v) > version_key(platform.ceilings.get(f, v))}
        newest |= {f: max(v, newest.get(f, v), key=version_key) for f, v in over.items()}
        if over:
            culprits.append(Evidence(binary.path, "; ".join(_need(binary, *need) for need in sorted(over.items()))))
    if culprits:
        gaps = (f"{f} {v} (the tag allows {platform.ceilings[f]})" for f, v in sorted(newest.items()))
        honest = oldest_tag_for(newest, platform.machines[0])
        fix = f"build in the image of {platform.tag}" + (f", or tag the wheel {honest}" if honest else "")
        yield Fault(f"needs more than {platform.tag} promises: {', '.join(gaps)}", culprits, fix)


def _need(binary: Binary, family: str, version: str) -> str:
    names = (
        "::".join(scope(s.name)) or demangle(s.name)
        for s in binary.symbols.imports
        if s.version == f"{family}_{version}"
    )
    example = next((name for name in names if name != "std"), None)
    return f"{family}_{version}" + (f" for {example}" if example else "")


def _too_new_for_macos(platform: Platform, binaries: list[Binary]) -> Iterator[Fault]:
    cases = []
    for binary in binaries:
        for machine, version in binary.min_macos:
            promised = max(platform.version, (11, 0) if machine == "aarch64" else ())
            if machine in platform.machines and (needed := version_key(version)) > promised:
                # From macOS 11 on, a tag cannot state the minor version.
                severity = Severity.WARNING if needed[0] == promised[0] >= 11 else Severity.ERROR
                fix = "set MACOSX_DEPLOYMENT_TARGET for every library, or raise the tag"
                cause = (f"needs a newer macOS than {platform.tag} promises", fix, severity)
                cases.append((cause, Evidence(binary.path, f"macOS {version}")))
    yield from grouped(cases)


@rule("python-abi", Severity.ERROR)
def python_abi(package: Package) -> Iterator[Fault]:
    """An extension module's suffix contradicts the tag, as a cp312 module does in an abi3 wheel.

    Python finds such a module on one version only. A module shipped once for each version is fine.

    Fix: build from a clean tree with the interpreter of the tag; for abi3, build with Py_LIMITED_API.
    """
    tags = package.tags
    builds: dict[str, dict[str | None, Binary]] = defaultdict(dict)
    for binary in native_binaries(package):
        # A library with no init function, which Python loads by its path, may have any suffix.
        if not (binary.is_extension or (binary.has_extension_suffix and not package.loader_code)):
            continue
        suffix = _PYTHON_SUFFIX.search(binary.name)
        linked = (match[1] for name in binary.needs if (match := re.fullmatch(r"python(3\d+t?)\.dll", name)))
        module = posixpath.join(posixpath.dirname(binary.path), binary.name.partition(".")[0])
        builds[module][suffix[1] if suffix else next(linked, None)] = binary
    promised = set(re.findall(r"cp(\d\d+t?)", tags.python if tags.abi == "none" else tags.abi))
    culprits = [
        Evidence(binary.path, f"only for cp{version}")
        for versions in builds.values()
        if None not in versions and not (promised <= versions.keys() if promised else len(versions) > 1)
        for version, binary in versions.items()
    ]
    if culprits and tags.python and tags.platform != "any":
        fix = "build from a clean tree with the tag's Python; an abi3 module needs Py_LIMITED_API and an .abi3.so name"
        yield Fault(f"a module does not fit the tag {tags.python}-{tags.abi}", culprits, fix)


@rule("executable-stack", Severity.ERROR)
def executable_stack(package: Package) -> Iterator[Fault]:
    """A library asks for an executable stack, which glibc 2.41 and later refuse.

    An assembly file without a .note.GNU-stack section is the usual cause.

    Fix: link with `-Wl,-z,noexecstack`, or run `patchelf --clear-execstack`.
    """
    culprits = [b for b in native_binaries(package) if b.kind == "library" and b.executable_stack]
    if culprits and not package.tags.platform.startswith("musllinux"):
        message = "a library asks for an executable stack, and will not load on glibc 2.41 or later"
        yield Fault(message, (Evidence(b.path) for b in culprits), "link with -Wl,-z,noexecstack")


@rule("binary-damaged", Severity.ERROR)
def binary_damaged(package: Package) -> Iterator[Fault]:
    """A binary is cut off, misaligned, or not a binary at all.

    Running `strip` after `patchelf` can misalign segments. Device code that cannot be read is a warning:
    it may be damaged, or in a format newer than this tool.

    Fix: strip before the wheel is repaired, never after, and check that the build's disk was not full.
    """
    damaged = [Evidence(binary.path, fault) for binary in package.binaries for fault in binary.damage]
    parsed = {binary.path for binary in package.binaries}
    needed = {name for binary in package.binaries for name in binary.needs} - {b.name for b in package.binaries}
    for member in package.members:
        is_code = _NATIVE_NAME.search(member.path) or member.path.rpartition("/")[2] in needed
        if is_code and member.path not in parsed and member.link is None:
            damaged.append(Evidence(member.path, f"its {member.size:,} bytes are not a library; was it a symlink?"))
    if damaged:
        yield Fault(
            "a binary is damaged", damaged, "build it again; run strip before patchelf or auditwheel, not after"
        )
    if unread := [Evidence(binary.path, fault) for binary in package.binaries for fault in binary.unreadable]:
        fix = "check the file with cuobjdump or clang-offload-bundler; its GPUs are not counted here"
        yield Fault("device code is unreadable", unread, fix, Severity.WARNING)


@rule("build-path", Severity.WARNING)
def build_path(package: Package) -> Iterator[Fault]:
    """An RPATH or RUNPATH names a folder of the build machine, or one relative to the working folder.

    The library then works where it was built, and elsewhere loads whatever lies at that path.
    Conventional folders, such as /opt/rocm/lib, are a note.

    Fix: remove the entry, or make it relative to $ORIGIN (CMAKE_INSTALL_RPATH, or `patchelf --set-rpath`).
    """
    fix = "remove the entry, or make it relative to $ORIGIN"
    causes = {
        "build": ("a binary searches a folder of the build machine", fix, Severity.WARNING),
        "relative": ("a binary searches a folder relative to the working folder", fix, Severity.WARNING),
        "conventional": ("a binary searches a folder of the system", "none, if users install there", Severity.NOTE),
    }
    cases = []
    for binary in package.loadables:
        entries = defaultdict(list)
        for entry in binary.search_path:
            if not ORIGIN.match(entry) and not (package.installed and entry.startswith(f"{package.path}/")):
                absolute = "conventional" if _CONVENTIONAL_FOLDER.fullmatch(entry) else "build"
                entries[absolute if entry.startswith("/") else "relative"].append(entry or "(empty)")
        for kind, folders in entries.items():
            detail = f"{'RUNPATH' if binary.runpath else 'RPATH'} {listing(dict.fromkeys(folders), 2)}"
            cases.append((causes[kind], Evidence(binary.path, detail)))
    yield from grouped(cases)
