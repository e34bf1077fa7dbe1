"""What changed between two packages, from their reports alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from packaging.utils import canonicalize_name

from wheelaudit.compare.tree import OTHER, OVERHEAD, Leaves, build_tree, code_name, file_leaves, overhead
from wheelaudit.knowledge.file_names import without_hash
from wheelaudit.model.device_code import arch_key
from wheelaudit.model.metadata import valid_requirements
from wheelaudit.model.report import BinaryReport, FileSize, PackageReport
from wheelaudit.model.sizes import Change, Comparison, FileChange, KernelGroup
from wheelaudit.support.units import format_size

_VERSIONED_PARTS = (
    (re.compile(r"^[^/]+(\.dist-info|\.data)/"), r"*\1/"),
    (re.compile(r"-[^/-]+(\.dist-info/)"), r"\1"),
    (re.compile(r"^lib/python[\d.]+t?/"), "lib/python/"),
    (re.compile(r"\.(?:cpython-\d+\w*-[\w-]+|cp\d+t?-win\w+|abi3)(\.so|\.pyd)$"), r"\1"),
    (re.compile(r"\.cpython-\d+(\.pyc)$"), r"\1"),
    (re.compile(r"(?:[-.]\d[\d.]*)?(\.so|\.dylib)(?:\.\d+)*$"), r"\1"),
    (re.compile(r"64_[\d_]+(\.dll)$"), r"\1"),
)


def stable_name(path: str) -> str:
    """A path without the parts that change from one release or Python to the next."""
    path = without_hash(path)
    for pattern, plain in _VERSIONED_PARTS:
        path = pattern.sub(plain, path)
    return path


def compare(old: PackageReport, new: PackageReport, *, binaries_known: bool = True) -> Comparison:
    leaves: Leaves = {(OTHER, OVERHEAD): (overhead(new) - overhead(old), 0)}
    files = []
    old_binaries, new_binaries = ({binary.path: binary for binary in side.binaries} for side in (old, new))
    for before, after in _pairs(old, new):
        old_binary, new_binary = old_binaries.get(before.path), new_binaries.get(after.path)
        if before == after and old_binary == new_binary:
            continue
        if not binaries_known:
            old_binary = new_binary = new_binary and replace(new_binary, sections=(), device_code=())
        changed = _changed_leaves(before, old_binary, after, new_binary)
        leaves.update(changed)
        if before != after:
            files.append(_file_change(before, after, changed))
    files.sort(key=lambda file: (-abs(file.download), -abs(file.unpacked), file.path))
    changes = tuple(_changes(old, new)) if binaries_known else ()
    return Comparison(
        old.file, old.version, old.size, binaries_known, build_tree(new.file, leaves), tuple(files), changes
    )


def compare_kernels(old: tuple[KernelGroup, ...], new: tuple[KernelGroup, ...]) -> tuple[KernelGroup, ...]:
    before, after = ({(stable_name(k.path), k.name): k for k in side} for side in (old, new))
    changes = []
    for key in before.keys() | after.keys():
        nothing = KernelGroup((after.get(key) or before[key]).path, key[1], 0, 0, ())
        was, now = before.get(key, nothing), after.get(key, nothing)
        sizes = (dict(was.size_by_arch), dict(now.size_by_arch))
        archs = sorted(sizes[0].keys() | sizes[1].keys(), key=arch_key)
        by_arch = tuple((arch, sizes[1].get(arch, 0) - sizes[0].get(arch, 0)) for arch in archs)
        if now.size != was.size or now.instances != was.instances:
            changes.append(KernelGroup(now.path, now.name, now.instances - was.instances, now.size - was.size, by_arch))
    return tuple(sorted(changes, key=lambda group: (-abs(group.size), group.path, group.name)))


_ABSENT = FileSize("", 0, 0)


def _pairs(old: PackageReport, new: PackageReport) -> Iterator[tuple[FileSize, FileSize]]:
    """By path, then by stable name, then by a file name that moved to another folder."""
    before, after = list(old.contents), list(new.contents)
    keys: tuple[Callable[[str], str], ...] = (str, stable_name, lambda path: stable_name(path).rpartition("/")[2])
    for key in keys:
        groups: dict[str, tuple[list[FileSize], list[FileSize]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((before, after)):
            for file in files:
                groups[key(file.path)][side].append(file)
        before, after = [], []
        for olds, news in groups.values():
            ambiguous = key is keys[-1] and (len(olds) != 1 or len(news) != 1)
            paired = 0 if ambiguous else min(len(olds), len(news))
            yield from zip(olds[:paired], news[:paired], strict=True)
            before += olds[paired:]
            after += news[paired:]
    yield from ((file, _ABSENT) for file in before)
    yield from ((_ABSENT, file) for file in after)


def _changed_leaves(
    before: FileSize, old_binary: BinaryReport | None, after: FileSize, new_binary: BinaryReport | None
) -> Leaves:
    path = after.path or before.path
    was, now = (file_leaves(before._replace(path=path), old_binary), file_leaves(after._replace(path=path), new_binary))
    sides = ((key, was.get(key, (0, 0)), now.get(key, (0, 0))) for key in sorted(was.keys() | now.keys()))
    return {key: (new[0] - old[0], new[1] - old[1]) for key, old, new in sides if old != new}


def _file_change(before: FileSize, after: FileSize, changed: Leaves) -> FileChange:
    change = FileChange(after.path, "changed", after.download - before.download, after.unpacked - before.unpacked)
    if before is _ABSENT:
        return replace(change, status="added")
    if after is _ABSENT:
        return replace(change, path=before.path, status="removed")
    if before.path != after.path:
        change = replace(change, status="renamed", old_path=before.path)
    if sections := build_tree("", {key[2:]: size for key, size in changed.items() if key[2:]}).children:
        targets = ", ".join(f"{n.name} {format_size(n.unpacked, signed=True)}" for n in sections[0].children[:3])
        where = f"{sections[0].name} {format_size(sections[0].unpacked, signed=True)}"
        change = replace(change, where=f"{where} ({targets})" if targets else where)
    return change


def _changes(old: PackageReport, new: PackageReport) -> Iterator[Change]:
    for topic, describe in (("library", _libraries), ("requirement", _requirements), ("floor", _floors)):
        yield from _between(topic, describe(old), describe(new))
    yield from _between("architecture", _architectures(old), _architectures(new))


def _between(topic: Any, old: Mapping[str, set[str]], new: Mapping[str, set[str]]) -> Iterator[Change]:
    """What is lost and gained under one key is one thing becoming another."""
    for key in sorted(old.keys() | new.keys(), key=arch_key):
        was, now = old.get(key, set()), new.get(key, set())
        yield from (Change(topic, *pair) for pair in zip_longest(sorted(was - now), sorted(now - was)))


def _grouped(pairs: Iterator[tuple[str, str]]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for key, value in pairs:
        groups[key].add(value)
    return groups


def _libraries(report: PackageReport) -> dict[str, set[str]]:
    shipped = {binary.path.rpartition("/")[2] for binary in report.binaries}
    gpu = {path for library in report.gpu_libraries if library.linkage == "bundled" for path in library.files}
    names = [(need, "links") for b in report.binaries for need in b.needs if need.rpartition("/")[2] not in shipped]
    names += [(b.path.rpartition("/")[2], "bundles") for b in report.binaries if b.bundled and b.path not in gpu]
    described = _grouped((stable_name(name), f"{verb} {without_hash(name)}") for name, verb in names)
    held = (library for library in report.gpu_libraries if library.linkage != "external")
    return described | _grouped((g.name, f"{g.linkage} {g.name} {g.version or ''}".strip()) for g in held)


def _requirements(report: PackageReport) -> dict[str, set[str]]:
    lines = report.requirements if report.ecosystem == "conda" else map(str, valid_requirements(report.requirements))
    return _grouped((canonicalize_name(re.split(r"[^\w.-]", line)[0]), line) for line in lines)


def _floors(report: PackageReport) -> dict[str, set[str]]:
    return {name: {f"{name} {version}"} for name, version in report.floors.items()}


def _architectures(report: PackageReport) -> dict[str, set[str]]:
    main = (code for binary in report.binaries for code in binary.device_code if code.place == "main")
    return _grouped((re.sub(r"(?<=\d\d)[af]$|:.*", "", code_name(code)), code_name(code)) for code in main)
