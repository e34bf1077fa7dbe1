"""The facts that come from the package alone."""

from wheelaudit.linking.links import analyse_links
from wheelaudit.model.package import Neighbours
from wheelaudit.pipeline.audit import Audit
from wheelaudit.python.facts import analyse_source
from wheelaudit.rules.wording.fixes import PackageFixes


def with_static_facts(audit: Audit) -> Audit:
    fixes = PackageFixes(audit.package, audit.summary, audit.knowledge)
    return with_links(audit.knowing(source=analyse_source(audit.package), fixes=fixes))


def with_links(audit: Audit) -> Audit:
    neighbours = audit.facts.neighbours if isinstance(audit.facts.neighbours, Neighbours) else None
    links = analyse_links(audit.package, audit.knowledge, audit.options.external_libraries, neighbours)
    return audit.knowing(links=links)
