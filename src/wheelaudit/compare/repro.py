"""Why two builds of one source differ."""

import re
from collections.abc import Callable, Iterator
from itertools import islice

from wheelaudit.archive.reader import open_members
from wheelaudit.binary.source import BLOCK_BYTES, Source
from wheelaudit.model.binary import Binary, Section
from wheelaudit.model.package import Member, Package
from wheelaudit.model.sizes import Difference, Reproducibility
from wheelaudit.support.text import count

_FILES_TRACED = 50
_BLOCKS_SEARCHED = 16
_STRINGS = re.compile(rb"[\x20-\x7e]{5,}")
_EPOCH = "set SOURCE_DATE_EPOCH"
# The first pattern whose matches differ between the two builds names the cause.
_CAUSES = (
    (
        r"tmpxft_[0-9a-f]+_[\w.-]*",
        "nvcc's temporary names",
        "strip the symbol table (link with -s), or compile with nvcc --keep",
    ),
    (
        r"(?:_GLOBAL__N_|_INTERNAL_|__nv_static_|__hip_cuid_)\w+",
        "names that the GPU compiler makes up",
        "give each file a fixed seed (nvcc --frandom-seed, hipcc -cuid)",
    ),
    (
        r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[.\d]*|[A-Z][a-z]{2} [ \d]\d \d{4}|\d{4}-\d\d-\d\d",
        "an embedded date or time",
        f"remove __DATE__, __TIME__ and build stamps, or {_EPOCH}",
    ),
    (
        r"(?:[A-Z]:\\|/)[\w.@+~-]+(?:[/\\][\w.@+~-]+)+",
        "an embedded build path",
        "build in a fixed folder, or compile with -ffile-prefix-map=$PWD=.",
    ),
    (r"(?:GCC: |clang version |Cuda compilation tools).*", "different compilers", "pin the toolchain"),
    (
        r"\b1[5-9]\d{8}(?:\.\d+)?\b",
        "an embedded date or time",
        "remove the build stamp, or derive it from SOURCE_DATE_EPOCH",
    ),
)
_BUILD_ID = (
    "the build id",
    "link with -Wl,--build-id=sha1; if so already, stripped debug info differs: use -ffile-prefix-map",
)
_UNKNOWN = ("different contents, for no known reason", "compare the two files with diffoscope")
_ARCHIVE_ASPECTS: tuple[tuple[Callable[[Member], object], str, str], ...] = (
    (lambda member: member.modified, "file times", _EPOCH),
    (lambda member: member.mode, "file modes", "build with a fixed umask, such as 022"),
    (
        lambda member: (member.method, member.compressed),
        "compression",
        "pin the zlib version and the compression level",
    ),
)


def compare_builds(first: Package, second: Package) -> Reproducibility:
    if first.sha256 == second.sha256:
        return Reproducibility("identical", (second.file,))
    if differences := tuple(_content_differences(first, second)):
        return Reproducibility("content", (second.file,), differences)
    fallback = Difference(first.file, "", "headers or packaging metadata", f"{_EPOCH}, and pin the packaging tool")
    return Reproducibility("archive", (second.file,), tuple(_archive_differences(first, second)) or (fallback,))


def _archive_differences(first: Package, second: Package) -> Iterator[Difference]:
    theirs = {member.path: member for member in second.members}
    if moved := next((a.path for a, b in zip(first.members, second.members, strict=False) if a.path != b.path), None):
        yield Difference(
            moved, "the first one out of place", "the order of files", "sort the files before they are packed"
        )
    # A conda member's compressed size is only a share of the whole.
    for aspect, cause, remedy in _ARCHIVE_ASPECTS[: 2 if first.ecosystem == "conda" else 3]:
        if paths := [
            m.path for m in first.members if aspect(m) != aspect(theirs[m.path]) and not _is_record(m.path, cause)
        ]:
            yield Difference(paths[0], f"and {count(len(paths) - 1, 'other file')}" if paths[1:] else "", cause, remedy)


def _is_record(path: str, cause: str) -> bool:
    return cause == "compression" and path.endswith(".dist-info/RECORD")


def _content_differences(first: Package, second: Package) -> Iterator[Difference]:
    ours, theirs = ({member.path: (member.sha256, member.link) for member in side.members} for side in (first, second))
    for path in sorted(ours.keys() ^ theirs.keys()):
        side = "first" if path in ours else "second"
        yield Difference(
            path, f"only in the {side} build", "different files", "build from a clean tree, with a fixed version"
        )
    changed = [path for path in ours if path in theirs and ours[path] != theirs[path]]
    # RECORD holds the other files' hashes, in their order.
    for record in [path for path in changed if path.endswith(".dist-info/RECORD")]:
        lines = [sorted(side.texts.get(record, "").splitlines()) for side in (first, second)]
        if len(changed) > 1 or ours.keys() != theirs.keys() or lines[0] == lines[1]:
            changed.remove(record)
    binaries = [{binary.path: binary for binary in side.binaries} for side in (first, second)]
    traced = set()
    for path, source in open_members(first, changed[:_FILES_TRACED]):
        for _, other in open_members(second, [path]):
            traced.add(path)
            yield from _trace(path, (source, other), (binaries[0].get(path), binaries[1].get(path)))
    yield from (Difference(path, "not traced", *_UNKNOWN) for path in changed if path not in traced)


def _trace(
    path: str, sources: tuple[Source, Source], binaries: tuple[Binary | None, Binary | None]
) -> Iterator[Difference]:
    ours, theirs = (
        {section.name: section for section in binary.sections}
        if binary and binary.sections
        else {"": Section("", 0, source.size)}
        for binary, source in zip(binaries, sources, strict=True)
    )
    explained, unexplained = [], sorted(ours.keys() ^ theirs.keys())
    for name in (name for name in ours if name in theirs):
        if blocks := list(islice(_differing_blocks(sources, ours[name], theirs[name]), _BLOCKS_SEARCHED)):
            causes = [
                Difference(path, f"{name}: {sample}" if name else sample, *cause) for sample, cause in _causes(blocks)
            ]
            explained += causes
            unexplained += [] if causes else [name]
    yield from explained
    # A longer string moves all that follows it, and any change at all gives a new build id.
    shifted = any(ours[name].size != theirs[name].size for name in ours.keys() & theirs.keys())
    derived = (".note.gnu.build-id", ".gnu_debuglink", *([".symtab", ".dynsym", ".gnu.hash"] if explained else []))
    others = [
        name
        for name in unexplained
        if name not in derived and not (explained and (shifted or name.startswith(".debug")))
    ]
    if others or not explained:
        cause = _BUILD_ID if unexplained and not others else _UNKNOWN
        if path.endswith(".pyc"):
            cause = ("bytecode, which holds its source's time", f"leave bytecode out, or {_EPOCH}")
        yield Difference(path, ", ".join((others or unexplained)[:6]), *cause)


def _differing_blocks(sources: tuple[Source, Source], ours: Section, theirs: Section) -> Iterator[tuple[bytes, bytes]]:
    for start in range(0, max(ours.size, theirs.size), BLOCK_BYTES):
        left, right = (
            source.peek(section.offset + start, max(0, min(BLOCK_BYTES, section.size - start)))
            for source, section in zip(sources, (ours, theirs), strict=True)
        )
        if left != right:
            yield left, right


def _causes(blocks: list[tuple[bytes, bytes]]) -> Iterator[tuple[str, tuple[str, str]]]:
    ours, theirs = ({text for pair in blocks for text in _STRINGS.findall(pair[side])} for side in (0, 1))
    texts = [b"\n".join(sorted(only)).decode() for only in (ours - theirs, theirs - ours)]
    for pattern, cause, remedy in _CAUSES:
        left, right = (set(re.findall(pattern, text)) for text in texts)
        if left - right and right - left:
            yield f"{min(left - right)[:80]!r} against {min(right - left)[:80]!r}", (cause, remedy)
        texts = [re.sub(pattern, "", text) for text in texts]
