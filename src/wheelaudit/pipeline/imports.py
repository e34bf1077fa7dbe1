"""Installing a package and importing it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelaudit.linking.needs import Links
from wheelaudit.model.findings import Level, Severity, Skip
from wheelaudit.model.report import PackageReport
from wheelaudit.model.run import ImportRun, Installation
from wheelaudit.pipeline.audit import Audit
from wheelaudit.pipeline.static import with_links
from wheelaudit.python.facts import PythonSource
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.facts import IMPORT_FACTS, Absent, Blocks
from wheelaudit.rules.run_report import run_report
from wheelaudit.rules.wording.fixes import PackageFixes
from wheelaudit.support.errors import Unavailable

# Environments and the probe are imported only when used: a static audit of a small wheel is mostly start-up.
if TYPE_CHECKING:
    from wheelaudit.environments.site import Site

SiteOpener = Callable[[Audit], AbstractContextManager["Site"]]

# No installer is given a package that breaks one of these.
_UNFIT_TO_INSTALL = ("archive-invalid", "unsafe-path", "metadata-invalid")


def new_site_opener(siblings: Sequence[Path]) -> SiteOpener:
    """Each package gets an environment of its own. It may require one of its `siblings`."""

    def open_site(audit: Audit) -> AbstractContextManager["Site"]:
        from wheelaudit.environments.conda_site import conda_site
        from wheelaudit.environments.wheel_site import wheel_site

        if audit.package.ecosystem == "conda":
            return conda_site(audit.package, audit.summary, audit.options)
        return wheel_site(audit.package, audit.summary, audit.options, audit.knowledge, siblings)

    return open_site


def with_import(audit: Audit, open_site: SiteOpener) -> Audit:
    """Sets the facts `installation`, `trial` and `run`, each to its value or to why it is absent."""
    if audit.options.static:
        return _not_run(audit, Absent("--static installs and imports nothing", Blocks.IF_FLAGGED, flag="--static"))
    if not audit.package.installed and _is_unfit_to_install(audit):
        return _not_run(audit, Absent("the package is not fit to install"))
    from wheelaudit.environments.installers import Refused

    blocks = Blocks.IF_ASKED if audit.options.required_level is Level.STATIC else Blocks.ALWAYS
    try:
        with open_site(audit) as site:
            return _imported(audit, site)
    except Refused as refusal:
        refused = Installation(str(refusal), refusal.conflict)
        return _not_run(audit, Absent("the package did not install")).knowing(installation=refused)
    except Unavailable as error:
        return _not_run(audit, Absent(str(error), blocks))
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        reason = f"the test environment cannot be set up: {error.strerror or error}{place}"
        return _not_run(audit, Absent(reason, blocks))


def _is_unfit_to_install(audit: Audit) -> bool:
    findings, _ = evaluate(audit.facts, _UNFIT_TO_INSTALL)
    return any(finding.severity is Severity.ERROR for finding in findings)


def _not_run(audit: Audit, why: Absent) -> Audit:
    return audit.knowing(**dict.fromkeys(IMPORT_FACTS, why))


def _imported(audit: Audit, site: "Site") -> Audit:
    from wheelaudit.archive.installed import conda_records, neighbours_of
    from wheelaudit.probe.observed_links import as_observed
    from wheelaudit.probe.plan import Plan
    from wheelaudit.probe.validation import try_package

    package, source = audit.package, audit.facts.source
    assert isinstance(source, PythonSource), "the static facts come first"
    trial = try_package(Plan(package, audit.summary, source, site, audit.options, audit.knowledge))
    if package.ecosystem == "conda":
        audit = with_links(audit.knowing(neighbours=neighbours_of(package, conda_records(site.prefix))))
    links = audit.facts.links
    assert isinstance(links, Links)
    fixes = PackageFixes(package, audit.summary, audit.knowledge, trial.torch)
    baseline = audit.facts.baseline if isinstance(audit.facts.baseline, PackageReport) else None
    run = run_report(trial, source, fixes, audit.options, baseline)
    audit = audit.reporting(run=run, level=run.level, simulated=trial.simulated)
    audit = audit.knowing(installation=Installation(), trial=trial, run=run)
    audit = audit.knowing(links=as_observed(links, trial), fixes=replace(fixes, summary=audit.summary))
    return _with_gpu_skip(audit, run)


def _with_gpu_skip(audit: Audit, run: ImportRun) -> Audit:
    has_gpu_code = audit.summary.variant.found != ("cpu",)
    if has_gpu_code and run.level is not Level.GPU and run.level_reason and not run.failures:
        return audit.skipping(Skip("gpu", run.level_reason))
    return audit
