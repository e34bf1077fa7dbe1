"""A configuration that the packages of a report pass, for `init`."""

import glob
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wheelaudit.accelerators.architectures import is_headline
from wheelaudit.model.findings import Level, Severity
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.support.text import printable

_ROOM = 1.1
_GROWTH_PERCENT, _GROWTH_BYTES = 10, 100_000
# Without the import no configuration has anything to keep.
_NEVER_IGNORED = ("archive-invalid", "install-failed", "import-failed", "metadata-invalid", "unsafe-path")


def configuration_for(report: Report, added: Sequence[str]) -> str:
    variants: dict[str, list[PackageReport]] = defaultdict(list)
    for wheel in report.wheels:
        target = wheel.variant.target
        variants[f"{target.backend}:{target.version}" if target.version else target.backend].append(wheel)
    lines = [*_baseline(report.wheels), *_entry("with", added), *_exceptions(report.wheels)]
    for variant, wheels in sorted(variants.items()):
        if len(variants) > 1:
            lines += ["", "[[overrides]]", *_entry("match-variant", variant)]
        elif all(_is_plainly(variant, wheel) for wheel in wheels):
            lines += _entry("variant", variant)
        lines += _limits(wheels)
    return "\n".join(lines) + "\n"


def unmendable(report: Report) -> list[str]:
    reasons = []
    for wheel in report.wheels:
        errors = [each for each in wheel.findings if each.severity is Severity.ERROR and each.rule in _NEVER_IGNORED]
        found = [f"{each.message}; {each.fix}" for each in errors]
        found += [skip.reason for skip in wheel.skipped if skip.blocking and skip.rule == "import-failed"]
        if wheel.level is Level.STATIC and wheel.run and wheel.run.level_reason:
            found.append(wheel.run.level_reason)
        reasons += [f"{wheel.file} will not pass yet: {reason}" for reason in found[:1]]
    return reasons


def _is_plainly(variant: str, wheel: PackageReport) -> bool:
    """A package with no GPU code may still be for a GPU, and `cpu` would end its import on simulated ones."""
    is_all_it_holds = len(wheel.variant.found) == 1 and variant.startswith(wheel.variant.found[0])
    return is_all_it_holds and not (variant == "cpu" and wheel.simulated)


def _baseline(wheels: Sequence[PackageReport]) -> Iterator[str]:
    if all(wheel.comparison for wheel in wheels):
        yield from _entry("baseline", "index")
        if (percent := max([_GROWTH_PERCENT, *_growths(wheels)])) > _GROWTH_PERCENT:
            yield f"# This release grew that much. Lower it to {_GROWTH_PERCENT}% once it is published."
        yield from _entry("max-growth", f"{percent}%,{_GROWTH_BYTES // 1000}kB")
        return
    reasons = (skip.reason for wheel in wheels for skip in wheel.skipped if skip.rule == "size-regression")
    yield f"# No baseline: {printable(next(reasons, 'a package cannot be read'))}."
    yield '# Once there is one, add: baseline = "index"'


def _growths(wheels: Sequence[PackageReport]) -> Iterator[int]:
    """In percent, rounded up."""
    for wheel in wheels:
        old, new = wheel.comparison.size if wheel.comparison else wheel.size, wheel.size
        for before, after in ((old.download, new.download), (old.unpacked, new.unpacked)):
            if before and after - before > _GROWTH_BYTES:
                yield math.ceil(100 * (after - before) / before)


def _exceptions(wheels: Sequence[PackageReport]) -> Iterator[str]:
    """Modules that do not import today, and errors. Each holds for its own files, so that a new fault still fails."""
    broken = [
        each for wheel in wheels if wheel.run for each in wheel.run.broken_modules if each.rule == "module-broken"
    ]
    if modules := sorted({name for each in broken for name in each.modules}):
        yield "# These do not import today. Mend them, and take them out."
        yield from _entry("optional-modules", [name for name in modules if name.rpartition(".")[0] not in modules])
    ignores = {}
    for wheel in wheels:
        for finding in wheel.findings:
            is_excused = finding.rule == "module-broken" and wheel.run and wheel.run.module_counts
            if finding.severity is Severity.ERROR and finding.rule not in _NEVER_IGNORED and not is_excused:
                for path in [item.path for item in finding.evidence] or [""]:
                    ignores[finding.rule, glob.escape(path).replace(wheel.version, "*")] = finding.message
    if ignores:
        yield "# These errors are there today. Mend them, and take them out."
        yield "ignore = ["
        for (rule, path), reason in ignores.items():
            fields = (*_entry("rule", rule), *_entry("path", path), *_entry("reason", reason))
            yield f"    {{ {', '.join(fields)} }},"
        yield "]"


def _limits(wheels: Sequence[PackageReport]) -> Iterator[str]:
    served = [[each for each in wheel.gpu_support.devices if each.status == "yes"] for wheel in wheels]
    shared = [device for device in served[0] if all(device.arch in (it.arch for it in its) for its in served)]
    gpus = list(filter(is_headline, shared)) or shared
    yield from _entry("gpu-archs", ", ".join(device.arch for device in gpus))
    yield from _entry("max-size", _with_room(wheel.size.download for wheel in wheels))
    yield from _entry("max-unpacked-size", _with_room(wheel.size.unpacked for wheel in wheels))


def _with_room(sizes: Iterable[int]) -> str:
    """A tenth more, rounded up to two digits."""
    kilobytes = max(100, math.ceil(max(sizes) * _ROOM / 1000))
    step = 10 ** (len(str(kilobytes)) - 2)
    kilobytes = math.ceil(kilobytes / step) * step
    return f"{kilobytes / 1000:g}MB" if kilobytes >= 1000 else f"{kilobytes}kB"


def _entry(key: str, value: str | Sequence[str]) -> list[str]:
    """JSON spells strings and their lists as TOML does."""
    plain = printable(value) if isinstance(value, str) else list(map(printable, value))
    return [f"{key} = {json.dumps(plain, ensure_ascii=False)}"] if value else []
