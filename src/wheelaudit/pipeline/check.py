"""The main job: inspect, install and import-validate."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelaudit.archive.reader import read_package
from wheelaudit.compare.baselines import Baseline, Baselines, NoBaseline
from wheelaudit.compare.diff import compare
from wheelaudit.compare.headroom import ceilings, growth_limits
from wheelaudit.compare.summary import summarise
from wheelaudit.config.options import Options
from wheelaudit.config.settings import Settings
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.linking.links import analyse_links
from wheelaudit.model.findings import Level, Severity, Skip
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.model.run import ImportRun, Installation
from wheelaudit.rules.engine import Absent, evaluate
from wheelaudit.rules.policy import check_rule_ids, decide
from wheelaudit.support.errors import Unavailable, UsageError

if TYPE_CHECKING:
    from wheelaudit.environments.site import Site

Facts = dict[str, object]
SiteOpener = Callable[[PackageReport, Options], contextlib.AbstractContextManager["Site"]]

# No installer is given a package that breaks one of these.
_UNFIT_TO_INSTALL = ("archive-invalid", "unsafe-path", "metadata-invalid")


def check(paths: Sequence[Path], settings: Settings) -> Report:
    validate_settings(settings)
    baselines = Baselines(settings.knowledge)
    return as_release([_check_file(path, paths, settings, baselines) for path in paths], settings)


def validate_settings(settings: Settings) -> None:
    """Mistakes are found before any long work."""
    check_rule_ids(settings)
    for script in (script for layer in settings.layers for script in layer.get("smoke", ())):
        if not script.is_file():
            raise UsageError(f"smoke: {script}: no such file")


def as_release(reports: Iterable[PackageReport], settings: Settings) -> Report:
    """Hold the packages against one another. That can only make a verdict worse."""
    release = tuple(sorted(reports, key=lambda report: (report.file, report.sha256)))
    judged = []
    for report in release:
        findings, _ = evaluate({"summary": report, "release": release}, ["release-inconsistent"])
        again = (
            decide(report, findings, (), settings.options(report.file, report.variant.target)) if findings else report
        )
        judged.append(replace(again, verdict=max(again.verdict, report.verdict, key=lambda verdict: verdict.rank)))
    return Report(tuple(judged))


def describe(package: Package, settings: Settings) -> tuple[PackageReport, Options, Facts]:
    """What every command starts from: the summary, the options that apply, and the facts for rules."""
    summary = summarise(package, settings.requested_variant(package.file), settings.knowledge)
    options = settings.options(package.file, summary.variant.target)
    summary = replace(summary, headroom=tuple(ceilings(summary.size, options)))
    facts: Facts = {"archive": package, "options": options, "knowledge": settings.knowledge}
    unread = Absent("the archive cannot be read")
    facts |= (
        {"package": package, "summary": summary} if package.readable else dict.fromkeys(("package", "summary"), unread)
    )
    return summary, options, facts


def against(baseline: Baseline, summary: PackageReport, options: Options, facts: Facts) -> PackageReport:
    comparison = compare(baseline.report, summary, binaries_known=baseline.binaries_known)
    facts |= {"comparison": comparison, "baseline": baseline.report}
    growth = growth_limits(baseline.report.size, summary.size, options)
    return replace(summary, comparison=comparison, headroom=(*summary.headroom, *growth))


def audit_package(
    package: Package,
    settings: Settings,
    baselines: Baselines,
    open_site: SiteOpener,
    *,
    only_input: bool = True,
    extra: Facts | None = None,
) -> PackageReport:
    summary, options, facts = describe(package, settings)
    facts |= extra or {}
    skips = []
    if not package.readable:
        facts |= dict.fromkeys(("links", "comparison", "baseline", "installation", "run"), facts["package"])
        return decide(summary, *evaluate(facts), options)
    facts["links"] = analyse_links(package, settings.knowledge, options.external_libraries)
    summary = _with_baseline(package, summary, options, baselines, facts, only_input)
    if options.static:
        facts |= dict.fromkeys(("installation", "run"), Absent("--static installs and imports nothing"))
    elif not package.installed and any(f.severity is Severity.ERROR for f in evaluate(facts, _UNFIT_TO_INSTALL)[0]):
        facts |= dict.fromkeys(("installation", "run"), Absent("the package is not fit to install"))
    else:
        facts |= _install_and_import(package, summary, options, settings.knowledge, open_site)
    if isinstance(run := facts["run"], ImportRun):
        summary = replace(summary, run=run, level=run.level)
        if run.level is not Level.GPU and run.level_reason and not run.failures and summary.variant.found != ("cpu",):
            skips.append(Skip("gpu", run.level_reason))
    findings, unchecked = evaluate(facts)
    return decide(summary, findings, (*unchecked, *skips), options)


def _check_file(path: Path, paths: Sequence[Path], settings: Settings, baselines: Baselines) -> PackageReport:
    package = read_package(path, settings.knowledge)

    def open_site(summary: PackageReport, options: Options) -> contextlib.AbstractContextManager["Site"]:
        # The sandbox is imported only when used: a static audit of a small wheel is mostly start-up.
        from wheelaudit.environments.conda_site import conda_site
        from wheelaudit.environments.wheel_site import wheel_site

        if package.ecosystem == "conda":
            return conda_site(package, summary, options)
        return wheel_site(package, summary, options, settings.knowledge, paths)

    with contextlib.closing(baselines):  # each package's downloads go before the next one's come
        return audit_package(package, settings, baselines, open_site, only_input=len(paths) == 1)


def _with_baseline(
    package: Package, summary: PackageReport, options: Options, baselines: Baselines, facts: Facts, only_input: bool
) -> PackageReport:
    # A growth limit with nothing to measure from was asked for, and cannot be checked.
    limited = bool(options.max_growth or options.max_unpacked_growth) and not options.allow_missing_baseline
    absent = Absent("no baseline given (--baseline)", blocking=limited)
    if options.baseline:
        try:
            return against(
                baselines.find(summary, package.path, options, only_input=only_input), summary, options, facts
            )
        except NoBaseline as error:
            allowed = options.allow_missing_baseline
            absent = Absent(str(error).partition(";")[0] if allowed else str(error), blocking=not allowed)
        except Unavailable as error:
            absent = Absent(str(error), blocking=True)
    facts |= dict.fromkeys(("comparison", "baseline"), absent)
    return summary


def _install_and_import(
    package: Package, summary: PackageReport, options: Options, knowledge: Knowledge, open_site: SiteOpener
) -> Facts:
    from wheelaudit.archive.installed import conda_records, neighbours_of
    from wheelaudit.environments.installers import Refused
    from wheelaudit.probe.plan import Plan
    from wheelaudit.probe.validation import validate

    try:
        with open_site(summary, options) as site:
            facts: Facts = {
                "installation": Installation(),
                "run": validate(Plan(package, summary, site, options, knowledge)),
            }
            if package.ecosystem == "conda":
                facts["neighbours"] = neighbours_of(package, conda_records(site.prefix))
            return facts
    except Refused as refusal:
        return {
            "installation": Installation(str(refusal), refusal.conflict),
            "run": Absent("the package did not install"),
        }
    except Unavailable as error:
        reason = str(error)
    except OSError as error:
        reason = f"the test environment cannot be set up: {error.strerror or error}" + (
            f" ({error.filename})" if error.filename else ""
        )
    return dict.fromkeys(("installation", "run"), Absent(reason, blocking=options.required_level is not Level.STATIC))
