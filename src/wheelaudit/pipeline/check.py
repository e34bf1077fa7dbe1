"""The main job: gather the facts of each package, run the rules, and give a verdict."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelaudit.archive.reader import read_package
from wheelaudit.baselines.finder import Baselines
from wheelaudit.config.settings import Settings
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.pipeline.again import without_blame_for_an_older_torch
from wheelaudit.pipeline.audit import Audit, describe, validate_settings
from wheelaudit.pipeline.baseline import judge_against_baseline, with_baseline
from wheelaudit.pipeline.imports import SiteOpener, new_site_opener, with_import
from wheelaudit.pipeline.jobs import audit_each
from wheelaudit.pipeline.ranges import with_ranges
from wheelaudit.pipeline.release import as_release
from wheelaudit.pipeline.sizes import with_advice_if_too_large
from wheelaudit.pipeline.static import with_static_facts
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.facts import IMPORT_FACTS

_NEED_A_READABLE_PACKAGE = ("source", "links", "fixes", "comparison", "baseline", "ranges", *IMPORT_FACTS)


def check(paths: Sequence[Path], settings: Settings) -> Report:
    validate_settings(settings)

    def check_file(path: Path) -> PackageReport:
        package = read_package(path, settings.knowledge, wait_for_hash=False)
        with contextlib.closing(Baselines(settings.knowledge)) as baselines:
            return audit_package(describe(package, settings), baselines, new_site_opener(paths), paths)

    return as_release(audit_each(paths, check_file, settings), settings)


def audit_package(
    audit: Audit, baselines: Baselines, open_site: SiteOpener, paths: Sequence[Path] = ()
) -> PackageReport:
    """`paths` are all the package files of this call."""
    if audit.package.readable:
        audit = with_static_facts(audit)
        # The file was hashed on another core meanwhile.
        audit = audit.reporting(sha256=audit.package.wait_for_sha256())
        audit = with_advice_if_too_large(audit)
        audit = with_baseline(audit, baselines, only_input=len(paths) <= 1)
        audit = without_blame_for_an_older_torch(with_import(audit, open_site), open_site)
        audit = with_ranges(audit, open_site, paths)
    else:
        unread = audit.facts.package
        audit = replace(audit, summary=replace(audit.summary, sha256=audit.package.wait_for_sha256()))
        audit = audit.knowing(**dict.fromkeys(_NEED_A_READABLE_PACKAGE, unread))
    findings, skips = evaluate(audit.facts)
    return judge_against_baseline(audit, findings, (*skips, *audit.skips))
