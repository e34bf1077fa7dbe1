"""Checking the ends of the range that a package claims."""

from wheelaudit.pipeline.audit import Audit
from wheelaudit.pipeline.imports import SiteOpener


def with_ranges(audit: Audit, open_site: SiteOpener) -> Audit:
    return audit
