"""What a wheel says of itself."""

from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import InvalidVersion, Version

from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.metadata import parse_headers, parse_wheel_name, undo_download_renaming, valid_requirements
from wheelaudit.model.package import Package, Tags
from wheelaudit.rules.engine import Fault, rule


@rule("metadata-invalid", Severity.ERROR)
def metadata_invalid(package: Package) -> Iterator[Fault]:
    """The file name, METADATA or WHEEL is missing or malformed, or they disagree on name or version.

    A name that a download has changed (`%2B`, ` (1)`) is only a note: the wheel is audited under its
    true name.

    Fix: set the name and version in the build. Renaming a wheel does not change what is inside it.
    """
    if not package.is_wheel_file:
        return
    if (true_name := undo_download_renaming(package.file)) != package.file:
        evidence = [Evidence(package.file, f"audited as {true_name}")]
        yield Fault("a download renamed the file", evidence, f"rename it to {true_name}", Severity.NOTE)
    if faults := list(_faults(package)):
        fix = "set the name, version and requirements in the build and build again; do not rename the file"
        yield Fault("installers will refuse the wheel's name or metadata", faults, fix)


def _faults(package: Package) -> Iterator[Evidence]:
    if parse_wheel_name(package.file) is None:
        yield Evidence(package.file, "is not NAME-VERSION-PYTHON-ABI-PLATFORM.whl")
    if len(package.dist_infos) != 1:
        yield Evidence(package.file, f"has {len(package.dist_infos)} .dist-info folders, not one")
    if package.dist_info is None:
        return
    name, _, version = package.dist_info.removesuffix(".dist-info").rpartition("-")
    yield from _disagreements(package, package.dist_info, name, version)
    for file, check in (("METADATA", _core_metadata_faults), ("WHEEL", _wheel_faults)):
        if (path := f"{package.dist_info}/{file}") in package.texts:
            yield from check(package, path, parse_headers(package.texts[path]))
        else:
            yield Evidence(path, "missing")


def _core_metadata_faults(package: Package, path: str, fields: dict[str, list[str]]) -> Iterator[Evidence]:
    if absent := [key.title() for key in ("metadata-version", "name", "version") if not any(fields.get(key, ()))]:
        yield Evidence(path, f"has no {' or '.join(absent)}")
        return
    try:
        Version(fields["version"][0])
        SpecifierSet(package.requires_python or "")
    except (InvalidVersion, InvalidSpecifier) as error:
        yield Evidence(path, str(error))
    yield from _disagreements(package, path, fields["name"][0], fields["version"][0])
    for line in package.requirements:
        if not valid_requirements([line]):
            yield Evidence(path, f"invalid requirement: {line}")


def _wheel_faults(package: Package, path: str, fields: dict[str, list[str]]) -> Iterator[Evidence]:
    version = next(iter(fields.get("wheel-version", ())), "")
    if version.partition(".")[0] != "1":
        yield Evidence(path, f"Wheel-Version is {version or 'missing'}, not 1.x")


def _disagreements(package: Package, path: str, name: str, version: str) -> Iterator[Evidence]:
    if canonicalize_name(name) != canonicalize_name(package.name):
        yield Evidence(path, f"names the project {name}, the file name {package.name}")
    if _normal(version) != _normal(package.version):
        yield Evidence(path, f"gives the version {version}, the file name {package.version}")


def _normal(version: str) -> str:
    # Some builders escape the + of a local version in folder names.
    return canonicalize_version(version if "+" in version else version.replace("_", "+", 1))


@rule("tag-mismatch", Severity.WARNING)
def tag_mismatch(package: Package) -> Iterator[Fault]:
    """The tags in WHEEL differ from the file name's, so the wheel was renamed instead of retagged.

    Installers choose by the file name, and `pip check` later judges by WHEEL.

    Fix: retag with `wheel tags`, or let `auditwheel repair` do it.
    """
    path = f"{package.dist_info}/WHEEL"
    if not package.is_wheel_file or path not in package.texts or not package.tags.platform:
        return
    lines = parse_headers(package.texts[path]).get("tag", [])
    recorded = {tag for line in lines if line.count("-") == 2 for tag in Tags(*line.split("-")).expanded()}
    if recorded != (named := package.tags.expanded()):
        detail = f"{', '.join(sorted(recorded)) or 'no tag'}, but the file name has {', '.join(sorted(named))}"
        fix = "retag with `wheel tags` instead of renaming the file"
        yield Fault("WHEEL and the file name give different tags", [Evidence(path, detail)], fix)
