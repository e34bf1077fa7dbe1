"""The second import of --bounds, and the further ones that show what is to blame when it fails."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name

from wheelaudit.baselines.old_findings import identities
from wheelaudit.environments.interpreter import OLDEST_MINOR
from wheelaudit.environments.lowest import oldest_interpreter, oldest_python
from wheelaudit.environments.pins import project_of
from wheelaudit.model.findings import Evidence, Finding, Severity
from wheelaudit.model.metadata import required_projects
from wheelaudit.model.ranges import EndFailure, LowestImport, Pinned, Ranges, Unproved
from wheelaudit.model.run import Installation
from wheelaudit.pipeline.again import errors_of, imported_again
from wheelaudit.pipeline.audit import Audit
from wheelaudit.pipeline.imports import SiteOpener
from wheelaudit.python.oldest_python import oldest_python as claimed_python
from wheelaudit.rules.engine import evaluate
from wheelaudit.rules.facts import Absent
from wheelaudit.rules.policy import apply_ignores
from wheelaudit.support.text import listing

# Each suspect costs one environment.
_MOST_SUSPECTS = 8
# How uv and pip say that a requirement rules the Python out, as against having no wheel for it on these indexes.
_RULES_OUT_PYTHON = re.compile(r"(?:requires|depends on) Python ?[>=~]|requires? a different python", re.IGNORECASE)


@dataclass(frozen=True)
class _Trial:
    """One import. It passed, or it failed with `error`, or it could not be made because of `obstacle`."""

    # The interpreter that was asked for. None is that of the first import.
    interpreter: str | None
    python: str = ""
    # The direct requirements, as installed.
    versions: Mapping[str, str] = field(default_factory=dict)
    error: Finding | None = None
    obstacle: str | None = None

    @property
    def passed(self) -> bool:
        return self.error is None and self.obstacle is None


def import_at_the_lower_end(audit: Audit, open_site: SiteOpener, ranges: Ranges) -> Ranges:
    """`ranges`, with what an import on the oldest Python with the lowest direct requirements adds to it."""
    if unproved := _why_not_to_try(audit):
        return replace(ranges, unproved=(*ranges.unproved, unproved))
    search = _Search(audit, open_site, ranges)
    search.run()
    return search.ranges


def _why_not_to_try(audit: Audit) -> Unproved | None:
    what = "the oldest Python and lowest requirements were not tried"
    if audit.options.static:
        return Unproved(f"{what}: --static imports nothing", blocking=False, flag="--static")
    if not audit.package.is_wheel_file:
        return Unproved(f"{what}: that needs a wheel file")
    if audit.summary.run is None or audit.summary.run.failures or not audit.summary.level.rank:
        # That has decided the verdict already, unless its error is excused.
        is_decided = bool(errors_of(audit)) and not audit.options.only_new
        return Unproved(f"{what}: the first import did not succeed", blocking=not is_decided)
    return None


class _Search:
    """Blame needs a failing and a passing import that differ in one thing."""

    def __init__(self, audit: Audit, open_site: SiteOpener, ranges: Ranges) -> None:
        self.ranges = ranges
        self._audit = audit
        self._open_site = open_site
        self._direct = required_projects(audit.package).keys()
        self._claimed_python = claimed_python(audit.package)
        self._failing_anyway = {each for finding in errors_of(audit) for each in identities(finding, audit.summary)}
        self._names_missing_anyway = set(_missing_names(audit).evidence)
        self._first = self._outcome(audit, None)
        self._older_version = self._first.python

    def run(self) -> None:
        interpreter = self._older_interpreter()
        if interpreter is None and not self._direct:
            self._record_pass(self._first)
            return
        lowest = self._try(interpreter, lowest=True)
        if lowest.passed:
            self._record_pass(lowest)
        elif interpreter is None:
            self._examine_requirements(self._first, lowest)
        else:
            self._examine_both(lowest)

    def _older_interpreter(self) -> str | None:
        """None if the first import had the oldest Python that can be had."""
        package = self._audit.package
        oldest = oldest_python(package)
        interpreter = oldest.interpreter if oldest else None
        if interpreter is None:
            interpreter = oldest_interpreter(package)
            self._note_absent_python()
        if interpreter is None or _series(interpreter.version) == _series(self._first.python):
            return None
        self._older_version = interpreter.version
        return str(interpreter.path)

    def _note_absent_python(self) -> None:
        claimed = self._claimed_python
        if claimed is None:
            return
        why = "none was found here; install it"
        if claimed.minor < OLDEST_MINOR:
            why = f"imports can be tried only from 3.{OLDEST_MINOR} on"
        self._not_proved(f"{claimed.claim} admits Python {claimed}, but {why}")

    def _examine_both(self, lowest: _Trial) -> None:
        """The Python and the requirements both differ from the first import."""
        newest = self._try(lowest.interpreter) if self._direct else lowest
        if newest.passed:
            self._examine_requirements(newest, lowest)
            return
        if newest.error:
            self._examine_python(newest)
        else:
            self._examine_obstacle(newest.obstacle or "")
        if self._direct and not self.ranges.requirement_failures:
            self._examine_requirements(self._first, self._try(None, lowest=True))

    def _examine_obstacle(self, obstacle: str) -> None:
        """Nothing could be imported on the oldest Python. That matters if the package names it."""
        if self._claimed_python and _RULES_OUT_PYTHON.search(obstacle):
            failure = EndFailure(
                python=self._older_version,
                error="its requirements cannot be installed there",
                evidence=(Evidence("installer", obstacle),),
                passing_python=self._first.python,
            )
            self.ranges = replace(self.ranges, python_failure=failure)
        else:
            reason = f"it was not imported on Python {self._older_version}: {obstacle}"
            self._not_proved(reason, blocking=self._claimed_python is not None)

    def _examine_python(self, failed: _Trial) -> None:
        """An older Python often gets older requirements too, so those are given to the first Python."""
        control = self._first
        if _differing(self._first, failed):
            control = self._try(None, pins=failed.versions)
        if control.passed:
            self.ranges = replace(self.ranges, python_failure=_failure(failed, control, ()))
        elif control.error:
            self._examine_requirements(self._first, control)
        else:
            assert failed.error
            self._not_proved(f"on Python {failed.python}, for a cause that was not found: {failed.error.message}")

    def _examine_requirements(self, good: _Trial, low: _Trial) -> None:
        """Both have the same Python."""
        if low.passed:
            self._record_pass(low)
            return
        if low.error is None:
            self._record_pass(replace(good, versions={}))
            self._not_proved(f"it was not imported with its lowest requirements: {low.obstacle}")
            return
        suspects = _differing(good, low)
        if not suspects:
            self._not_proved(f"a second import with the same versions failed: {low.error.message}")
            return
        failures = []
        if len(suspects) > 1:
            failures = self._failing_alone(good, low, suspects)
        failures = failures or [_failure(low, good, suspects)]
        self.ranges = replace(self.ranges, requirement_failures=tuple(failures))

    def _failing_alone(self, good: _Trial, low: _Trial, suspects: Sequence[str]) -> list[EndFailure]:
        account = str(low.error).lower()
        named_first = sorted(suspects, key=lambda project: project.replace("-", "_") not in account)
        failures = []
        for project in named_first[:_MOST_SUSPECTS]:
            trial = self._try(good.interpreter, pins={project: low.versions[project]})
            # If the old version drags another down with it, it has not been varied alone.
            if trial.error and _differing(good, trial) == [project]:
                failures.append(_failure(trial, good, [project]))
        return failures

    def _try(self, interpreter: str | None, *, lowest: bool = False, pins: Mapping[str, str] | None = None) -> _Trial:
        options = self._audit.options
        pins = pins or {}
        # A version that --with chose for the first import would hide the one to be tried.
        overridden = self._direct if lowest else pins.keys()
        added = [text for text in options.with_ if _is_file(text) or project_of(text) not in overridden]
        added += [f"{project}=={version}" for project, version in pins.items()]
        options = replace(
            options,
            python=interpreter or options.python,
            with_=tuple(added),
            lowest_requirements=lowest,
            keep_env=False,
        )
        return self._outcome(imported_again(self._audit, self._open_site, options), interpreter)

    def _outcome(self, audit: Audit, interpreter: str | None) -> _Trial:
        run, installation = audit.facts.run, audit.facts.installation
        if isinstance(installation, Installation) and installation.error:
            return _Trial(interpreter, obstacle=" ".join(installation.error.split()))
        if isinstance(run, Absent):
            return _Trial(interpreter, obstacle=run.reason)
        assert run is not None
        versions = {}
        for name, version in run.environment.packages:
            if canonicalize_name(name) in self._direct:
                versions[str(canonicalize_name(name))] = version
        trial = _Trial(interpreter, run.environment.python, versions)
        for finding in errors_of(audit):
            if not identities(finding, audit.summary) <= self._failing_anyway:
                return replace(trial, error=finding)
        names = _missing_names(audit)
        if new := tuple(item for item in names.evidence if item not in self._names_missing_anyway):
            lacking = listing(dict.fromkeys(item.detail.partition(" ")[0] for item in new), 2)
            return replace(
                trial, error=replace(names, message=f"its code uses {lacking}, which is absent", evidence=new)
            )
        if not run.level.rank:
            return replace(trial, obstacle=run.level_reason or "nothing was imported")
        return trial

    def _record_pass(self, trial: _Trial) -> None:
        lowest = LowestImport(trial.python, _pinned(trial, sorted(trial.versions)))
        self.ranges = replace(self.ranges, lowest_import=lowest)

    def _not_proved(self, reason: str, *, blocking: bool = True) -> None:
        self.ranges = replace(self.ranges, unproved=(*self.ranges.unproved, Unproved(reason, blocking)))


def _missing_names(audit: Audit) -> Finding:
    """With no evidence where none is missing."""
    findings, _ = evaluate(audit.facts, ["name-missing"])
    kept = apply_ignores(findings, audit.options.ignore).kept
    return kept[0] if kept else Finding("name-missing", Severity.WARNING, "")


def _failure(failed: _Trial, passed: _Trial, blamed: Sequence[str]) -> EndFailure:
    assert failed.error
    return EndFailure(
        python=failed.python,
        error=failed.error.message,
        evidence=failed.error.evidence,
        failing=_pinned(failed, blamed),
        passing=_pinned(passed, blamed),
        passing_python=passed.python,
    )


def _pinned(trial: _Trial, projects: Sequence[str]) -> tuple[Pinned, ...]:
    return tuple(Pinned(project, trial.versions[project]) for project in projects)


def _differing(one: _Trial, other: _Trial) -> list[str]:
    """The requirements that both have, in different versions."""
    shared = sorted(one.versions.keys() & other.versions.keys())
    return [project for project in shared if one.versions[project] != other.versions[project]]


def _is_file(requirement: str) -> bool:
    return "/" in requirement or requirement.endswith(".whl")


def _series(version: str) -> list[str]:
    return version.split(".")[:2]
