"""The facts that come from the package alone."""

from wheelaudit.linking.links import analyse_links
from wheelaudit.pipeline.audit import Audit
from wheelaudit.source.facts import analyse_source


def with_static_facts(audit: Audit) -> Audit:
    links = analyse_links(audit.package, audit.knowledge, audit.options.external_libraries)
    return audit.knowing(source=analyse_source(audit.package), links=links)
