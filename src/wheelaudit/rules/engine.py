"""The registry of rules, and the loop that feeds each the facts that its signature names."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import NamedTuple, TypeVar

from wheelaudit.model.findings import Evidence, Finding, Severity, Skip

FAMILIES = (
    "archive", "metadata", "upload", "size", "platform", "linking", "symbols",
    "gpu_libraries", "variant", "architectures", "imports", "release",
)  # fmt: skip


class Fault(NamedTuple):
    """What a rule yields. Without a severity it takes the rule's."""

    message: str
    evidence: Iterable[Evidence]
    fix: str
    severity: Severity | None = None


class Absent(NamedTuple):
    """Why a fact is missing, or why a rule could not judge. Blocking, it makes the verdict `incomplete`."""

    reason: str
    blocking: bool = False


Check = Callable[..., Iterable[Fault | Absent]]
C = TypeVar("C", bound=Check)


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    check: Check = field(repr=False)

    @property
    def family(self) -> str:
        return self.check.__module__.rpartition(".")[2]

    @property
    def paragraphs(self) -> list[str]:
        """The docstring: a summary, then any detail, then the remedy."""
        return [" ".join(part.split()) for part in (inspect.getdoc(self.check) or "").split("\n\n")]


_registry: dict[str, Rule] = {}


def rule(rule_id: str, severity: Severity) -> Callable[[C], C]:
    """Declare a rule. Parameters name the facts it needs; one with a default is optional."""

    def register(check: C) -> C:
        _registry[rule_id] = Rule(rule_id, severity, check)
        return check

    return register


@cache
def all_rules() -> dict[str, Rule]:
    for family in FAMILIES:
        import_module(f"{__package__}.{family}")
    return dict(sorted(_registry.items(), key=lambda item: FAMILIES.index(item[1].family)))


def evaluate(facts: Mapping[str, object], only: Iterable[str] | None = None) -> tuple[list[Finding], list[Skip]]:
    """A rule whose fact is Absent is skipped with that reason; one whose fact is not offered does not apply."""
    findings, skips = [], []
    for known in all_rules().values() if only is None else (all_rules()[rule_id] for rule_id in only):
        parameters = inspect.signature(known.check).parameters
        needed = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
        if any(name not in facts for name in needed):
            continue
        absent = [fact for name in needed if isinstance(fact := facts[name], Absent)]
        present = {name: facts[name] for name in parameters if name in facts and not isinstance(facts[name], Absent)}
        for outcome in absent[:1] or known.check(**present):
            if isinstance(outcome, Absent):
                skips.append(Skip(known.id, outcome.reason, outcome.blocking))
            else:
                evidence = tuple(dict.fromkeys(outcome.evidence))
                findings.append(
                    Finding(known.id, outcome.severity or known.severity, outcome.message, evidence, outcome.fix)
                )
    return findings, skips


def grouped(cases: Iterable[tuple[tuple[str, str, Severity], Evidence]]) -> list[Fault]:
    """One fault for each distinct (message, fix, severity), with all its evidence."""
    evidence: dict[tuple[str, str, Severity], list[Evidence]] = {}
    for cause, item in cases:
        evidence.setdefault(cause, []).append(item)
    return [Fault(message, items, fix, severity) for (message, fix, severity), items in evidence.items()]
