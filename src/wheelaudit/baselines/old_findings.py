"""Telling the findings that the baseline has too from those that are new."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from wheelaudit.model.findings import Evidence, Finding
from wheelaudit.model.report import PackageReport
from wheelaudit.model.sizes import Comparison
from wheelaudit.sizes.diff import stable_name
from wheelaudit.support.secrets import redact

# What differs from one build to the next while the fault stays the same.
_CHANGING_PARTS = (
    re.compile(r"(?<![\w.])[+-]?\d[\d,.]* ?(?:[kKMGT]i?B|B|bytes)\b"),  # a size
    re.compile(r"\bline \d+|(?<=\.py):\d+"),  # a line number
    re.compile(r"/tmp/[^/\s]+"),  # a build's temporary folder
)
_WORD = re.compile(r"[^\s,;:()'\"`]+")


class Sorted(NamedTuple):
    new: list[Finding]
    old: list[Finding]


class _Sign(NamedTuple):
    """One piece of evidence, in a form that two releases share."""

    rule: str
    path: str
    detail: str


def sort_out(
    findings: Iterable[Finding], package: PackageReport, baseline: PackageReport, comparison: Comparison
) -> Sorted:
    """A finding with some new evidence is split in two. One that became more severe is new."""
    known = _worst_rank_of_each_sign(baseline)
    old_names = {file.path: file.old_path for file in comparison.files if file.old_path}

    def was_known(finding: Finding, evidence: Evidence) -> bool:
        as_it_was_named = replace(evidence, path=old_names.get(evidence.path, evidence.path))
        return known.get(_sign(finding, as_it_was_named, package), -1) >= finding.severity.rank

    result = Sorted([], [])
    for finding in findings:
        if not finding.evidence:
            side = result.old if was_known(finding, _message_as_evidence(finding)) else result.new
            side.append(finding)
            continue
        new, old = [], []
        for evidence in finding.evidence:
            if was_known(finding, evidence):
                old.append(evidence)
            else:
                new.append(evidence)
        if new:
            result.new.append(replace(finding, evidence=tuple(new)))
        if old:
            result.old.append(replace(finding, evidence=tuple(old)))
    return result


def _worst_rank_of_each_sign(baseline: PackageReport) -> dict[_Sign, int]:
    ignored = [entry.finding for entry in baseline.ignored]
    ranks: dict[_Sign, int] = {}
    for finding in (*baseline.findings, *baseline.old_findings, *ignored):
        for evidence in finding.evidence or [_message_as_evidence(finding)]:
            sign = _sign(finding, evidence, baseline)
            ranks[sign] = max(finding.severity.rank, ranks.get(sign, -1))
    return ranks


def _message_as_evidence(finding: Finding) -> Evidence:
    return Evidence("", finding.message)


def _sign(finding: Finding, evidence: Evidence, package: PackageReport) -> _Sign:
    return _Sign(finding.rule, _steady(evidence.path, package), _steady(evidence.detail, package))


def _steady(text: str, package: PackageReport) -> str:
    # A saved report has its credentials masked.
    text = redact(text).replace(package.file, "*")
    for pattern in _CHANGING_PARTS:
        text = pattern.sub("*", text)

    def steady_word(word: re.Match[str]) -> str:
        if word[0] == package.version:
            return "*"
        return stable_name(word[0])

    return _WORD.sub(steady_word, text)
