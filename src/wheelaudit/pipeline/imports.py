"""Installing a package and importing it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from wheelaudit.model.findings import Level, Severity, Skip
from wheelaudit.model.run import ImportRun, Installation
from wheelaudit.pipeline.audit import Audit
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.facts import Absent, Blocks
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
    """Sets the facts `installation` and `run`, each to its value or to why it is absent."""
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
        return audit.knowing(installation=refused, run=Absent("the package did not install"))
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
    return audit.knowing(installation=why, run=why)


def _imported(audit: Audit, site: "Site") -> Audit:
    from wheelaudit.archive.installed import conda_records, neighbours_of
    from wheelaudit.probe.plan import Plan
    from wheelaudit.probe.validation import validate

    run = validate(Plan(audit.package, audit.summary, site, audit.options, audit.knowledge))
    if audit.package.ecosystem == "conda":
        audit = audit.knowing(neighbours=neighbours_of(audit.package, conda_records(site.prefix)))
    audit = audit.reporting(run=run, level=run.level).knowing(installation=Installation(), run=run)
    return _with_gpu_skip(audit, run)


def _with_gpu_skip(audit: Audit, run: ImportRun) -> Audit:
    has_gpu_code = audit.summary.variant.found != ("cpu",)
    if has_gpu_code and run.level is not Level.GPU and run.level_reason and not run.failures:
        return audit.skipping(Skip("gpu", run.level_reason))
    return audit
