"""Importing a package once more in another environment, to see what is to blame for an error."""

from dataclasses import replace

from wheelaudit.accelerators.torch import TORCH
from wheelaudit.config.options import Options
from wheelaudit.model.findings import Finding, Severity
from wheelaudit.model.run import Cause, Failure
from wheelaudit.pipeline.audit import Audit
from wheelaudit.pipeline.imports import SiteOpener, with_import
from wheelaudit.pipeline.static import with_links
from wheelaudit.rules.engine import all_rules, evaluate
from wheelaudit.rules.policy import decide

_FACTS_OF_AN_IMPORT = frozenset(("links", "trial", "run"))


def imported_again(audit: Audit, open_site: SiteOpener, options: Options) -> Audit:
    # What the first import settled of the package's links does not hold in another environment.
    skips = tuple(skip for skip in audit.skips if skip.rule != "gpu")
    fresh = with_links(replace(audit.reporting(run=None, simulated=()), skips=skips)).knowing(options=options)
    return with_import(fresh, open_site)


def errors_of(audit: Audit) -> list[Finding]:
    """The errors of the rules that look at the import, less those that the user ignores."""
    rule_ids = []
    for rule in all_rules().values():
        facts = (*rule.needed_facts, *rule.optional_facts)
        if _FACTS_OF_AN_IMPORT.intersection(facts) and rule.family != "ranges":
            rule_ids.append(rule.id)
    findings, _ = evaluate(audit.facts, rule_ids)
    kept = decide(audit.summary, findings, (), audit.options).findings
    return [finding for finding in kept if finding.severity is Severity.ERROR]


def without_blame_for_an_older_torch(audit: Audit, open_site: SiteOpener) -> Audit:
    """An older torch may have been picked for its variant. If it alone causes an error, the later one counts."""
    run = audit.summary.run
    if not run or not (later := run.environment.torch_passed_over) or not (errors := errors_of(audit)):
        return audit
    second = imported_again(audit, open_site, replace(audit.options, with_=(*audit.options.with_, f"{TORCH}=={later}")))
    remaining = {finding.rule for finding in errors_of(second)}
    mended = [finding for finding in errors if finding.rule not in remaining]
    its_run = second.summary.run
    if not its_run or not mended or not remaining <= {finding.rule for finding in errors}:
        return audit
    older = dict(run.environment.packages)[TORCH]
    reason = f"since it fails beside {older}, the build of its variant"
    environment = replace(its_run.environment, torch_reason=reason, torch_not_tried=None)
    failure = Failure(older, Cause.WRONG_TORCH_VERSION, mended[0].message, "", mended[0].evidence)
    its_run = replace(its_run, environment=environment, older_torch_failure=failure)
    return second.reporting(run=its_run).knowing(run=its_run, options=audit.options)
