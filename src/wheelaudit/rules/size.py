"""Ceilings, growth and waste."""

from collections.abc import Iterator

from wheelaudit.compare.headroom import ceilings, growth_limits
from wheelaudit.compare.savings import duplicates
from wheelaudit.config.options import Options
from wheelaudit.model.binary import is_dwarf
from wheelaudit.model.findings import Evidence, Severity
from wheelaudit.model.report import PackageReport
from wheelaudit.model.sizes import Comparison, FileChange
from wheelaudit.rules.engine import Checked, Fault, Outcome, rule
from wheelaudit.rules.facts import Absent, Blocks
from wheelaudit.support.units import format_size

_FILES_SHOWN = 5
_TRIVIAL_DEBUG_INFO = 100_000


@rule("size-limit", Severity.ERROR, asked_by=("max-size", "max-unpacked-size"))
def size_limit(summary: PackageReport, options: Options) -> Iterator[Outcome]:
    """The package is larger than `--max-size` or `--max-unpacked-size`.

    Fix: `wheelaudit size` shows where the bytes are, and what each possible saving is worth.
    """
    if options.max_size is None and options.max_unpacked_size is None:
        yield Absent("no size limit given (--max-size)", flag="--max-size")
    elif options.max_size is not None and not summary.size.download:
        yield Absent("an installed package has no download size", Blocks.IF_FLAGGED, "max-size")
    else:
        yield Checked("max-size")
    yield Checked("max-unpacked-size")
    for ceiling in ceilings(summary.size, options):
        if ceiling.left < 0:
            measure = ceiling.what.split()[0]
            files = sorted(summary.contents, key=lambda file: -getattr(file, measure))[:_FILES_SHOWN]
            yield Fault(
                f"the {ceiling.what} is {format_size(ceiling.used)}, "
                f"{format_size(-ceiling.left)} over the limit of {format_size(ceiling.limit)}",
                (Evidence(file.path, format_size(getattr(file, measure))) for file in files),
                "run `wheelaudit size` on it for savings, or raise the limit",
            )


@rule("size-regression", Severity.ERROR, asked_by=("max-growth", "max-unpacked-growth"))
def size_regression(comparison: Comparison, summary: PackageReport, options: Options) -> Iterator[Outcome]:
    """The package has grown past `--max-growth` since the baseline.

    The limit holds for the download and for the unpacked size, unless `--max-unpacked-growth` sets the
    second apart.

    Fix: `wheelaudit diff --kernels OLD NEW` traces the growth to sections, architectures and kernels.
    """
    limits = growth_limits(comparison.size, summary.size, options)
    if not limits:
        yield Absent("no growth limit given (--max-growth)", flag="--max-growth")
    elif options.max_growth and not (comparison.size.download and summary.size.download):
        yield Absent("an installed package has no download size", Blocks.NEVER, "max-growth")
    else:
        yield Checked("max-growth")
    yield Checked("max-unpacked-growth")
    if broken := [limit for limit in limits if limit.left < 0]:
        measures = [limit.what.split()[0] for limit in broken]
        clauses = (
            f"{measure} {format_size(limit.used, signed=True)} "
            f"({limit.used / (getattr(comparison.size, measure) or 1):+.1%}; {format_size(limit.limit)} allowed)"
            for measure, limit in zip(measures, broken, strict=True)
        )
        grown = sorted(comparison.files, key=lambda file: -getattr(file, measures[0]))[:_FILES_SHOWN]
        yield Fault(
            f"grew since {comparison.version}: {', '.join(clauses)}",
            (Evidence(file.path, _growth(file)) for file in grown if getattr(file, measures[0]) > 0),
            "trace it with `wheelaudit diff --kernels OLD NEW`; if it is intended, raise --max-growth",
        )


def _growth(file: FileChange) -> str:
    sizes = f"{format_size(file.download, signed=True)} download, {format_size(file.unpacked, signed=True)} unpacked"
    return f"{sizes}; {file.where or 'new'}" if file.where or file.status == "added" else sizes


@rule("debug-info", Severity.WARNING)
def debug_info(summary: PackageReport) -> Iterator[Fault]:
    """A binary carries DWARF debug information. A symbol table does not count.

    Fix: build without `-g`, or run `strip --strip-debug` before `auditwheel repair`.
    """
    loadable = (binary for binary in summary.binaries if binary.kind != "object")
    dwarf = {binary.path: [s for s in binary.sections if is_dwarf(s.name)] for binary in loadable}
    sizes = {path: sum(section.unpacked for section in sections) for path, sections in dwarf.items() if sections}
    if total := sum(sizes.values()):
        download = sum(section.download for sections in dwarf.values() for section in sections)
        # Start-up objects of some toolchains bring a little with them.
        trivial = total < _TRIVIAL_DEBUG_INFO and total * 1000 < summary.size.unpacked
        yield Fault(
            f"debug info takes {format_size(total)} unpacked, and an estimated {format_size(download)} of the download",
            (Evidence(path, format_size(size)) for path, size in sorted(sizes.items(), key=lambda item: -item[1])),
            "build without -g, or run `strip --strip-debug` before the wheel is repaired",
            Severity.NOTE if trivial else None,
        )


@rule("duplicate-binary", Severity.WARNING)
def duplicate_binary(summary: PackageReport) -> Iterator[Fault]:
    """The same binary of 500 kB or more is shipped twice, usually because a symlink became a copy.

    Fix: keep only the name that others link against, which for a library is its SONAME.
    """
    if copies := [(copy, group[0]) for group in duplicates(summary) for copy in group[1:]]:
        download, unpacked = (sum(copy.download for copy, _ in copies), sum(copy.unpacked for copy, _ in copies))
        yield Fault(
            f"identical binaries waste {format_size(download)} of the download and {format_size(unpacked)} unpacked",
            (Evidence(copy.path, f"same as {first.path}") for copy, first in copies),
            "ship one file under the name that is used; a wheel cannot hold symlinks",
        )
