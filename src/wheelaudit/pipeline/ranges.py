"""Checking the ends of the range that a package claims."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelaudit.model.ranges import Ranges, Unproved
from wheelaudit.pipeline.audit import Audit
from wheelaudit.pipeline.imports import SiteOpener

# What reads indexes or makes environments is imported only when used: a static audit is mostly start-up.
if TYPE_CHECKING:
    from wheelaudit.compat.survey import Scope


def with_ranges(audit: Audit, open_site: SiteOpener, siblings: Sequence[Path] = ()) -> Audit:
    """Sets the fact `ranges`. Without --bounds, it holds only what the package itself shows."""
    audit = with_framework_abi(audit)
    if not audit.options.bounds:
        return audit
    from wheelaudit.compat.survey import Scope
    from wheelaudit.pipeline.lowest import import_at_the_lower_end

    audit = with_linking(audit, Scope(admitted_only=True), siblings)
    return _having(audit, import_at_the_lower_end(audit, open_site, _ranges_of(audit)))


def with_framework_abi(audit: Audit) -> Audit:
    if not audit.summary.frameworks:
        return _having(audit, Ranges())
    from wheelaudit.compat.abi import framework_abi

    return _having(audit, Ranges(framework_abi(audit.package, audit.summary, audit.knowledge)))


def with_linking(audit: Audit, scope: "Scope", siblings: Sequence[Path]) -> Audit:
    """Link the package against releases of its requirements: those on the indexes, and those that go out with it."""
    from wheelaudit.compat.demand import OutsideNeeds

    ranges = replace(_ranges_of(audit), link_ranges=())
    wants = OutsideNeeds(audit.package, audit.summary.variant.target.backend, audit.knowledge)
    may_have_suppliers = audit.package.requirements or audit.summary.frameworks or scope.against
    if not scope.against and not (wants.libraries and may_have_suppliers):
        return _having(audit, ranges)
    if obstacle := _obstacle_to_linking(audit):
        return _having(audit, replace(ranges, unproved=(Unproved(obstacle),)))

    from wheelaudit.compat.catalogue import Catalogue
    from wheelaudit.compat.store import Store
    from wheelaudit.compat.survey import Surveyor
    from wheelaudit.config.pip import pip_settings
    from wheelaudit.environments.cache import exports_folder, trim_cache

    pip = pip_settings(audit.options)
    unpublished = [path.absolute().as_uri() for path in siblings if path.suffix == ".whl"]
    pip = replace(pip, find_links=(*unpublished, *pip.find_links))
    store = Store(exports_folder(audit.options))
    with contextlib.closing(Catalogue(audit.summary, pip, store)) as catalogue:
        scope = replace(scope, pre=scope.pre or pip.pre)
        surveyor = Surveyor(audit.package, audit.summary, ranges.framework_abi, audit.knowledge, catalogue, scope)
        survey = surveyor.survey(wants)
    if store.has_grown:
        trim_cache(audit.options)
    if pip.offline and survey.rows:
        survey.unproved.append(Unproved("releases that are only on remote indexes", blocking=False, flag="--offline"))
    ranges = replace(ranges, link_ranges=tuple(survey.link_ranges), unproved=tuple(survey.unproved))
    return _having(audit.reporting(compatibility=tuple(survey.rows)), ranges)


def _obstacle_to_linking(audit: Audit) -> str | None:
    if audit.package.ecosystem == "conda":
        return "conda channels are not searched for releases to link against"
    if not any(binary.format == "elf" for binary in audit.package.loadables):
        return "linking against other releases is checked only for Linux binaries"
    return None


def _ranges_of(audit: Audit) -> Ranges:
    return audit.summary.ranges or Ranges()


def _having(audit: Audit, ranges: Ranges) -> Audit:
    return audit.reporting(ranges=ranges).knowing(ranges=ranges)
