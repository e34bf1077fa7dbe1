"""The container: is it sound, and does it hold what it should?"""

import base64
import csv
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelaudit.config.options import Options
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Member, Package
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent
from wheelaudit.support.text import count

_UNSAFE = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)|\0")
_LITTER = re.compile(r"(?:^|/)(?:\.git/|\.DS_Store$|\.pytest_cache/|\.mypy_cache/)")


@rule("archive-invalid", Severity.ERROR)
def archive_invalid(archive: Package) -> Iterator[Fault]:
    """The file is not a sound archive.

    It is not a zip, is truncated, has a bad CRC, duplicate names, headers that disagree or bad ZIP64
    fields, or is past a limit of the reader. Python's zipfile accepts some of these, and uv does not.

    Fix: download or build it again. If a script edits the wheel, repack it with `wheel pack`.
    """
    if archive.defects:
        message = "the archive is malformed" if archive.readable else "the archive cannot be read"
        yield Fault(message, archive.defects, "build or download it again; repack an edited wheel with `wheel pack`")


@rule("unsafe-path", Severity.ERROR)
def unsafe_path(archive: Package) -> Iterator[Fault]:
    """A member would land outside the install folder. Such a package is never installed.

    Fix: give every member a relative path with no `..` in it.
    """
    if archive.installed:
        return
    names = (*(member.path for member in archive.members), *archive.layout.directories)
    culprits = [Evidence(name) for name in names if _UNSAFE.search(name)]
    for member in (member for member in archive.members if member.link):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(member.path), member.link or "."))
        if _UNSAFE.search(target) and any(name.startswith(f"{member.path}/") for name in names):
            culprits.append(Evidence(member.path, f"files are written through this link to {member.link}"))
    if culprits:
        yield Fault("a member would land outside the install folder", culprits, "use relative paths with no `..`")


@rule("record-mismatch", Severity.ERROR)
def record_mismatch(package: Package) -> Iterator[Outcome]:
    """RECORD and the contents differ in names, sizes or hashes.

    Neither pip nor uv checks the hashes, but other installers do, and a stale RECORD shows that the wheel
    was edited after it was built.

    Fix: make edits between `wheel unpack` and `wheel pack`, which writes RECORD again.
    """
    if not package.is_wheel_file or package.dist_info is None:
        return
    fix = "write RECORD again after the last edit: `wheel unpack`, edit, `wheel pack`"
    record = f"{package.dist_info}/RECORD"
    if record not in package.texts:
        yield Fault("the wheel has no RECORD", [Evidence(record, "missing")], fix)
        return
    try:
        rows = [row for row in csv.reader(io.StringIO(package.texts[record], newline="")) if row]
    except csv.Error as error:
        yield Fault("RECORD is not valid CSV", [Evidence(record, str(error))], fix)
        return
    listed = {row[0].replace("\\", "/"): row for row in rows if not row[0].endswith("/")}
    members = {member.path: member for member in package.members}
    exempt = (record, f"{record}.jws", f"{record}.p7s")
    faults = [Evidence(path, "in RECORD, but not in the wheel") for path in listed if path not in members]
    for path, member in members.items():
        if path not in exempt and (fault := _disagreement(member, listed.get(path))):
            faults.append(Evidence(path, fault))
    if faults:
        yield Fault("RECORD does not describe the contents", sorted(faults), fix)
    if any(len(row) > 1 and row[1].startswith(_STRONG_HASHES[1:]) for row in rows):
        yield Absent("hashes other than SHA-256 are not compared")


_STRONG_HASHES = ("sha256=", "sha384=", "sha512=", "sha3_", "blake2")


def _disagreement(member: Member, row: list[str] | None) -> str | None:
    if row is None:
        return "not in RECORD"
    if len(row) != 3:
        return f"its row has {count(len(row), 'field')}, not 3"
    _, digest, size = row
    if size and size.strip() != str(member.size):
        return f"RECORD says {size} bytes, the file has {member.size}"
    if not digest.startswith(_STRONG_HASHES):
        return "RECORD gives no SHA-256 or stronger hash"
    actual = "sha256=" + base64.urlsafe_b64encode(bytes.fromhex(member.sha256)).decode().rstrip("=")
    if digest.startswith("sha256=") and digest.rstrip("=") != actual:
        in_hex = digest[7:].lower() == member.sha256
        return "its hash is in hexadecimal, not base64" if in_hex else "its hash differs from RECORD's"
    return None


@rule("stray-files", Severity.WARNING, asked_by=("expect-files", "forbid-files"))
def stray_files(package: Package, options: Options) -> Iterator[Outcome]:
    """The package holds files that do not belong in it, or lacks one that does.

    These are bytecode, a top-level `tests`, names that differ only by case, and whatever `expect-files`
    and `forbid-files` rule on.

    Fix: adjust the build backend's include and exclude lists, and build from a clean tree.
    """
    paths = [member.path for member in package.members]
    site_paths = [package.site_path(path) or path for path in paths]
    if package.is_wheel_file and (litter := [p for p in paths if p.endswith((".pyc", ".pyo")) or _LITTER.search(p)]):
        yield Fault("ships bytecode or tool caches", map(Evidence, litter), "exclude them, or build from a clean tree")
    folders = [path.partition("/")[0] for path in site_paths if path.startswith(("tests/", "test/"))]
    if tests := [Evidence(f"{name}/", count(folders.count(name), "file")) for name in sorted(set(folders))]:
        fix = "exclude it, or move it inside the package"
        yield Fault("installs a top-level tests package, which collides with other projects'", tests, fix)
    by_lower_case = defaultdict(set)
    for path in paths:
        by_lower_case[path.lower()].add(path)
    if twins := [sorted(group) for group in by_lower_case.values() if len(group) > 1]:
        evidence = (Evidence(group[0], f"and {', '.join(group[1:])}") for group in twins)
        yield Fault("names differ only by case, and collide on Windows and macOS", evidence, "rename one of each pair")
    yield Checked("expect-files")
    yield Checked("forbid-files")
    if absent := [glob for glob in options.expect_files if not any(_matches(path, glob) for path in site_paths)]:
        yield Fault(
            "an expected file is missing", map(Evidence, absent), "add it to the build, or correct expect-files"
        )
    if banned := [Evidence(p, f"matches {g}") for g in options.forbid_files for p in site_paths if _matches(p, g)]:
        yield Fault("holds a file that forbid-files rules out", banned, "exclude it from the build")


def _matches(path: str, glob: str) -> bool:
    return fnmatchcase(path, glob) or fnmatchcase(posixpath.basename(path), glob.removeprefix("**/"))
