"""One package on its way through a command. Each step takes an Audit and returns one that knows more."""

from dataclasses import dataclass, replace
from typing import Any

from wheelaudit.archive.summary import summarise
from wheelaudit.config.options import Options
from wheelaudit.config.settings import Settings
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.findings import Skip
from wheelaudit.model.package import Package
from wheelaudit.model.report import PackageReport
from wheelaudit.rules.facts import Absent, Facts
from wheelaudit.rules.policy import check_rule_ids
from wheelaudit.sizes.headroom import ceilings
from wheelaudit.support.errors import UsageError


@dataclass(frozen=True)
class Audit:
    package: Package
    # The report so far: no findings and no verdict yet.
    summary: PackageReport
    facts: Facts
    # What was not checked, where no rule speaks for it.
    skips: tuple[Skip, ...] = ()

    @property
    def options(self) -> Options:
        return self.facts.options

    @property
    def knowledge(self) -> Knowledge:
        return self.facts.knowledge

    def knowing(self, **facts: Any) -> "Audit":
        """With these fields of Facts set."""
        return replace(self, facts=replace(self.facts, **facts))

    def reporting(self, **fields: Any) -> "Audit":
        """With these fields of the report set. Rules see them too, in `summary`."""
        summary = replace(self.summary, **fields)
        return replace(self, summary=summary).knowing(summary=summary)

    def skipping(self, skip: Skip) -> "Audit":
        return replace(self, skips=(*self.skips, skip))


def validate_settings(settings: Settings) -> None:
    """Mistakes are found before any long work."""
    check_rule_ids(settings)
    for layer in settings.layers:
        for script in layer.get("smoke", ()):
            if not script.is_file():
                raise UsageError(f"smoke: {script}: no such file")


def describe(package: Package, settings: Settings) -> Audit:
    """What every command starts from: the summary, and the options that apply to this package."""
    summary = summarise(package, settings.requested_variant(package.file), settings.knowledge)
    options = settings.options(package.file, summary.variant.target)
    summary = replace(summary, headroom=tuple(ceilings(summary.size, options)), configuration=settings.file)
    unapplied = tuple(Skip("configuration", reason) for reason in settings.unapplied)
    audit = Audit(package, summary, Facts(options, settings.knowledge, archive=package), unapplied)
    if package.readable:
        return audit.knowing(package=package, summary=summary)
    unread = Absent("the archive cannot be read")
    return audit.knowing(package=unread, summary=unread)
