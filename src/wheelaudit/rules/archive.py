"""The container: is it sound, and does it hold what it should?"""

import base64
import bisect
import csv
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from wheelaudit.config.globs import alternatives, items_of, matches_member
from wheelaudit.config.options import Options
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.package import Member, Package
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support import limits
from wheelaudit.support.errors import Malformed
from wheelaudit.support.text import count

_UNSAFE = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)|\0")
_LITTER = re.compile(r"\.py[co]$|(?:^|/)(?:\.git/|\.DS_Store$|\.pytest_cache/|\.mypy_cache/)")
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?")
_OTHER_STRONG_HASHES = ("sha384=", "sha512=", "sha3_", "blake2")
# Of the rows of RECORD that name no file, only so many are listed.
_STRAY_ROWS_LISTED = 1000


@rule("archive-invalid", Severity.ERROR)
def archive_invalid(archive: Package) -> Iterator[Fault]:
    """The file is not a sound archive.

    It is not a zip, is truncated, has a bad CRC, duplicate names, headers that disagree or bad ZIP64
    fields, or is past a limit of the reader. Python's zipfile accepts some of these, and uv does not.

    Fix: download or build it again. If a script edits the wheel, repack it with `wheel pack`.
    """
    if archive.defects:
        message = "the archive cannot be read"
        if archive.readable:
            message = "the archive is malformed"
        yield Fault(message, archive.defects, "build or download it again; repack an edited wheel with `wheel pack`")


@rule("unsafe-path", Severity.ERROR)
def unsafe_path(archive: Package) -> Iterator[Fault]:
    """A member would land outside the install folder. Such a package is never installed.

    Fix: give every member a relative path with no `..` in it.
    """
    if archive.installed:  # its files have landed, and scripts rightly lie outside site-packages
        return
    names = sorted([*(member.path for member in archive.members), *archive.layout.directories])
    culprits = [Evidence(name) for name in names if _UNSAFE.search(name)]
    for member in archive.members:
        if _links_outside(member) and _has_names_below(member.path, names):
            culprits.append(Evidence(member.path, f"files are written through this link to {member.link}"))
    if culprits:
        yield Fault("a member would land outside the install folder", culprits, "use relative paths with no `..`")


def _links_outside(member: Member) -> bool:
    if not member.link:
        return False
    target = posixpath.normpath(posixpath.join(posixpath.dirname(member.path), member.link))
    return bool(_UNSAFE.search(target))


def _has_names_below(folder: str, sorted_names: list[str]) -> bool:
    first = bisect.bisect_left(sorted_names, f"{folder}/")
    return first < len(sorted_names) and sorted_names[first].startswith(f"{folder}/")


@rule("record-mismatch", Severity.ERROR)
def record_mismatch(package: Package) -> Iterator[Outcome]:
    """RECORD and the contents differ in names, sizes or hashes.

    Neither pip nor uv checks the hashes, but other installers do, and a stale RECORD shows that the wheel
    was edited after it was built.

    Fix: make edits between `wheel unpack` and `wheel pack`, which writes RECORD again.
    """
    if package.ecosystem == "conda":  # it has paths.json instead, which archive-invalid covers
        return
    if package.installed:
        yield Absent("installers may rewrite files, so RECORD is compared only in a wheel", Blocks.NEVER)
        return
    if package.dist_info is None:
        yield Absent("the wheel has no .dist-info folder", Blocks.NEVER)
        return
    fix = "write RECORD again after the last edit: `wheel unpack`, edit, `wheel pack`"
    path = f"{package.dist_info}/RECORD"
    paths = {member.path for member in package.members}
    if path not in paths:
        yield Fault("the wheel has no RECORD", [Evidence(path, "missing")], fix)
        return
    if path not in package.texts:
        yield Fault("RECORD cannot be read", [Evidence(path, "it is damaged, or too large")], fix)
        return
    try:
        record = _read_record(package.texts[path], paths)
    except csv.Error as error:
        yield Fault("RECORD is not valid CSV", [Evidence(path, str(error))], fix)
        return
    except Malformed as error:
        yield Fault("RECORD is too large", [Evidence(path, str(error))], fix)
        return
    faults = [Evidence(name, "in RECORD, but not in the wheel", "stray") for name in record.stray_names]
    if record.further_stray_rows:
        faults.append(
            Evidence(path, f"{count(record.further_stray_rows, 'more row')} with no file in the wheel", "stray")
        )
    unlisted_by_design = (path, f"{path}.jws", f"{path}.p7s")
    for member in package.members:
        fault = _disagreement(member, record.rows.get(member.path))
        if fault and member.path not in unlisted_by_design:
            faults.append(Evidence(member.path, fault))
    if faults:
        yield Fault("RECORD does not describe the contents", sorted(faults), fix)
    if any(len(row) > 1 and row[1].startswith(_OTHER_STRONG_HASHES) for row in record.rows.values()):
        yield Absent("hashes other than SHA-256 are not compared")


@dataclass
class _Record:
    # The rows that name a file of the wheel, by its path.
    rows: dict[str, list[str]] = field(default_factory=dict)
    stray_names: set[str] = field(default_factory=set)
    further_stray_rows: int = 0


def _read_record(text: str, paths: set[str]) -> _Record:
    """Row by row, so that memory goes with the number of files. Raises Malformed or csv.Error."""
    limits.within("the number of rows", max(text.count("\n"), text.count("\r")), limits.MEMBERS)
    limits.within("the number of fields", text.count(","), 3 * limits.MEMBERS)
    record = _Record()
    for row in csv.reader(line[0] for line in _LINE.finditer(text)):
        name = row[0].replace("\\", "/")
        if name in paths:
            record.rows[name] = row
        elif name.endswith("/"):
            continue  # some tools list folders
        elif len(record.stray_names) < _STRAY_ROWS_LISTED:
            record.stray_names.add(name)
        else:
            record.further_stray_rows += 1
    return record


def _disagreement(member: Member, row: list[str] | None) -> str | None:
    if row is None:
        return "not in RECORD"
    if len(row) != 3:
        return f"its row has {count(len(row), 'field')}, not 3"
    _, digest, size = row
    if size and size.strip() != str(member.size):
        return f"RECORD says {size[:40]} bytes, the file has {member.size}"
    if digest.startswith(_OTHER_STRONG_HASHES):
        return None
    if not digest.startswith("sha256="):
        return "RECORD gives no SHA-256 or stronger hash"
    stated = digest.removeprefix("sha256=").rstrip("=")
    if stated == base64.urlsafe_b64encode(bytes.fromhex(member.sha256)).decode().rstrip("="):
        return None
    if stated.lower() == member.sha256:
        return "its hash is in hexadecimal, not base64"
    return "its hash differs from RECORD's"


@rule("stray-files", Severity.WARNING, asked_by=("expect-files", "forbid-files"))
def stray_files(package: Package, options: Options) -> Iterator[Outcome]:
    """The package holds files that do not belong in it, or lacks one that does.

    Bytecode, a top-level `tests` package and names that differ only by case are warnings. A file that
    `expect-files` misses or that `forbid-files` matches is an error.

    Fix: adjust the build backend's include and exclude lists, and build from a clean tree.
    """
    yield from _litter(package)
    yield from _top_level_tests(package)
    yield from _names_that_differ_by_case(package)
    yield from _expected_files(package, options.expect_files)
    yield from _forbidden_files(package, options.forbid_files)


def _litter(package: Package) -> Iterator[Fault]:
    if not package.is_wheel_file:  # installers and conda-build add bytecode on purpose
        return
    litter = [Evidence(member.path) for member in package.members if _LITTER.search(member.path)]
    if litter:
        yield Fault("ships bytecode or tool caches", litter, "exclude them, or build from a clean tree")


def _top_level_tests(package: Package) -> Iterator[Fault]:
    files: Counter[str] = Counter()
    for member in package.members:
        path = _as_installed(package, member)
        if path.startswith(("tests/", "test/")):
            files[path.partition("/")[0]] += 1
    if files:
        evidence = [Evidence(f"{folder}/", count(files[folder], "file"), "") for folder in sorted(files)]
        fix = "exclude it, or move it inside the package"
        yield Fault("installs a top-level tests package, which collides with other projects'", evidence, fix)


def _names_that_differ_by_case(package: Package) -> Iterator[Fault]:
    spellings = defaultdict(set)
    for member in package.members:
        spellings[member.path.lower()].add(member.path)
    evidence = []
    for paths in spellings.values():
        first, *others = sorted(paths)
        if others:
            evidence.append(Evidence(first, f"and {', '.join(others)}", " ".join(others)))
    if evidence:
        yield Fault("names differ only by case, and collide on Windows and macOS", evidence, "rename one of each pair")


def _expected_files(package: Package, entries: tuple[str, ...]) -> Iterator[Outcome]:
    missing = []
    for entry in entries:
        is_one_name = "{" not in entry and _files_matching(package, entry)
        if is_one_name:  # it may have a comma in it
            continue
        for item in items_of(entry):
            missing += [Evidence(glob) for glob in alternatives(item) if not _files_matching(package, glob)]
    if missing:
        fix = "add it to the build, or correct expect-files: its paths start where the package is installed"
        yield Fault("an expected file is missing", missing, fix, Severity.ERROR)
    yield Checked("expect-files")


def _forbidden_files(package: Package, entries: tuple[str, ...]) -> Iterator[Outcome]:
    present: dict[str, Evidence] = {}
    for entry in entries:
        for glob in dict.fromkeys([*items_of(entry), entry]):
            for path in _files_matching(package, glob):
                present.setdefault(path, Evidence(path, f"matches {glob}"))
        for glob in items_of(entry):
            if meant := _without_source_folder(package, glob):
                reason = f"{glob} is a path of the source tree, and can never match; write {meant}"
                yield Absent(reason, option="forbid-files")
    if present:
        message = "holds a file that forbid-files rules out"
        yield Fault(message, present.values(), "exclude it from the build", Severity.ERROR)
    yield Checked("forbid-files")


def _without_source_folder(package: Package, glob: str) -> str | None:
    """demo/data for src/demo/data, if that is what the glob must have meant."""
    folder, _, rest = glob.removeprefix("./").partition("/")
    if folder not in ("src", "python") or _files_matching(package, f"/{folder}/"):
        return None
    top_level = rest.partition("/")[0]
    if top_level.isidentifier() and _files_matching(package, f"/{top_level}/"):
        return rest
    return None


def _files_matching(package: Package, glob: str) -> list[str]:
    """A glob with a folder in it may also spell a path as the archive does, as in demo-1.0.data/purelib/demo."""
    has_folder = "/" in glob.rstrip("/")
    found = []
    for member in package.members:
        path = _as_installed(package, member)
        if matches_member(path, glob) or (has_folder and path != member.path and matches_member(member.path, glob)):
            found.append(path)
    return found


def _as_installed(package: Package, member: Member) -> str:
    return package.site_path(member.path) or member.path
