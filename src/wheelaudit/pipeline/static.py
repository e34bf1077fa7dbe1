"""The facts that come from the package alone."""

from wheelaudit.linking.links import analyse_links
from wheelaudit.model.package import Neighbours
from wheelaudit.pipeline.audit import Audit
from wheelaudit.python.facts import analyse_source
from wheelaudit.rules.wording.advice import Advice


def with_static_facts(audit: Audit) -> Audit:
    advice = Advice(audit.package, audit.summary, audit.knowledge)
    return with_links(audit.knowing(source=analyse_source(audit.package), advice=advice))


def with_links(audit: Audit) -> Audit:
    neighbours = audit.facts.neighbours if isinstance(audit.facts.neighbours, Neighbours) else None
    links = analyse_links(audit.package, audit.knowledge, audit.options.external_libraries, neighbours)
    return audit.knowing(links=links)
