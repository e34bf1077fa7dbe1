"""The tables of one package: sizes, changes, GPU libraries and the runtime."""

from collections.abc import Iterator, Sequence

from wheelaudit.accelerators.architectures import summarise
from wheelaudit.compare.tree import largest
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import ImportRun
from wheelaudit.model.sizes import Breakdown, Comparison, KernelGroup, Node
from wheelaudit.render.table import Table
from wheelaudit.support.text import count
from wheelaudit.support.units import format_size

ESTIMATE_NOTE = "a download size within a file is an estimate"

# How many rows each level of a tree shows: categories, files, sections, architectures.
_BRIEF, _FULL = (9, 4, 2, 6), (9, 40, 8, 40)


def tables(report: PackageReport, *, verbose: bool) -> list[Table]:
    found: list[Table] = []
    if report.comparison and (report.breakdown or verbose):
        found += [
            tree_table("What changed", report.comparison.tree, verbose, signed=True),
            *change_tables(report.comparison, verbose),
        ]
    elif report.breakdown:
        found.append(tree_table("Where the bytes are", report.breakdown.tree, verbose, signed=False))
    found += breakdown_tables(report.breakdown, verbose) if report.breakdown else ()
    if verbose:
        found += [
            gpu_library_table(report),
            _coverage_table(report),
            *(runtime_tables(report.run) if report.run else ()),
        ]
    return [table for table in found if table.rows]


def tree_table(title: str, root: Node, verbose: bool, *, signed: bool) -> Table:
    def rows(nodes: Sequence[Node], limits: Sequence[int], indent: str) -> Iterator[tuple[str, ...]]:
        for node in largest(nodes, limits[0]):
            yield (
                format_size(node.download, signed=signed),
                format_size(node.unpacked, signed=signed),
                indent + node.name,
            )
            # Small branches stay closed.
            if limits[1:] and (verbose or abs(node.unpacked) * 50 >= scale):
                yield from rows(node.children, limits[1:], indent + "  ")

    scale = sum(abs(child.unpacked) for child in root.children)
    total = (format_size(root.download, signed=signed), format_size(root.unpacked, signed=signed), "total")
    return Table(
        f"{title} ({ESTIMATE_NOTE})",
        ("download", "unpacked", ""),
        [*rows(root.children, _FULL if verbose else _BRIEF, ""), total],
    )


def change_tables(comparison: Comparison, verbose: bool) -> Iterator[Table]:
    words = (
        (c.topic, f"{c.old} became {c.new}" if c.old and c.new else f"gained {c.new}" if c.new else f"lost {c.old}")
        for c in comparison.changes
    )
    yield Table("Gained and lost", ("", ""), list(words))
    moved = [
        (f.status, f.path if f.status != "renamed" else f"{f.old_path} to {f.path}")
        for f in comparison.files
        if f.status != "changed" and ".dist-info/" not in f.path
    ]
    yield Table(
        "Files", ("", ""), moved if verbose or len(moved) <= 9 else [*moved[:8], ("", f"and {len(moved) - 8:,} more")]
    )
    if comparison.kernels is not None:
        yield _kernel_table("Kernels that changed", comparison.kernels, verbose, signed=True)


def breakdown_tables(breakdown: Breakdown, verbose: bool) -> Iterator[Table]:
    if breakdown.kernels is not None:
        yield _kernel_table("Kernels by template", breakdown.kernels, verbose, signed=False)
    savings = breakdown.savings if verbose else breakdown.savings[:8]
    rows = [
        ("~" * s.download_is_estimate + format_size(s.download), format_size(s.unpacked), s.action) for s in savings
    ]
    yield Table("Possible savings (~ marks an estimate; they overlap)", ("download", "unpacked", ""), rows)


def _kernel_table(title: str, groups: Sequence[KernelGroup], verbose: bool, *, signed: bool) -> Table:
    shown, rest = (groups, ()) if verbose else (groups[:20], groups[20:])
    parts = [(g.size, g.instances, g.name, g.path.rpartition("/")[2]) for g in shown]
    if rest:
        parts.append((sum(g.size for g in rest), sum(g.instances for g in rest), count(len(rest), "other"), ""))
    parts.append((sum(g.size for g in groups), sum(g.instances for g in groups), "total", ""))
    rows = [
        (format_size(size, signed=signed), f"{n:+,}" if signed else f"{n:,}", name, file)
        for size, n, name, file in parts
    ]
    return Table(
        f"{title} (machine code, decompressed, over all architectures)", ("code", "instances", "kernel", "file"), rows
    )


def gpu_library_table(report: PackageReport) -> Table:
    rows = [
        (
            g.name,
            g.version or "-",
            g.linkage,
            format_size(g.size) if g.size else "-",
            g.provider or "-",
            f"{g.path}: {g.evidence}",
        )
        for g in report.gpu_libraries
    ]
    return Table("GPU libraries", ("library", "version", "linkage", "size", "provided by", "evidence"), rows)


def _coverage_table(report: PackageReport) -> Table:
    rows = [(c.name, "own" if c.own else "bundled", summarise(c.targets)) for c in report.gpu_support.coverage]
    return Table("GPU code by library", ("library", "", "targets"), rows)


def runtime_tables(run: ImportRun) -> Iterator[Table]:
    rows = [(c.name, c.build or "-", c.runtime or "-", c.file or c.detail or "") for c in run.components]
    yield Table("Runtime", ("component", "build", "runtime", "from"), rows)
    yield Table("Stubs", ("library", "symbols"), [(stub.name, str(stub.symbols)) for stub in run.stubs])
    yield Table("Installed packages", ("", ""), run.environment.packages)
    yield Table("Time", ("", ""), [(timing.step, f"{timing.seconds:.2f} s") for timing in run.timings])
