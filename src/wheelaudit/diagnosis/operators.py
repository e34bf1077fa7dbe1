"""The torch operators that the probe saw."""

from collections import defaultdict
from collections.abc import Iterator

from wheelaudit.accelerators.torch_operators import without_overload
from wheelaudit.diagnosis.trial import Operators, RequiredOperator
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript

# The steps that list the package's operators. A library that loads on demand may add kernels to any of them.
_LISTING_STEPS = ("operators", "modules loaded", "load", "second load")


def operators(plan: Plan, transcript: Transcript) -> Operators:
    errors = [error.message for step in transcript.all("required operators") for error in step.errors]
    has_torch = bool(transcript.all("operators"))
    kernels = _kernels(transcript) if transcript.data("operators").get("kernels") is not None else None
    return Operators(
        required=tuple(_required(plan, transcript)),
        lookup_error=errors[0] if errors else None,
        kernels=kernels,
        torch_cannot_list=has_torch and kernels is None,
        count=_count(plan, transcript),
    )


def _count(plan: Plan, transcript: Transcript) -> int:
    names = set(map(without_overload, transcript.data("operators").get("kernels") or ()))
    namespaces = {name.partition("::")[0] for name, _ in plan.required_operators} | set(plan.main_modules)
    return sum(name.partition("::")[0] in namespaces for name in names) or len(names)


def _required(plan: Plan, transcript: Transcript) -> Iterator[RequiredOperator]:
    answers = transcript.data("required operators").get("overloads", ())
    for (name, key), overloads in zip(plan.required_operators, answers, strict=False):
        has_kernel = None if None in overloads else any(overloads)
        yield RequiredOperator(name, key, bool(overloads), has_kernel)


def _kernels(transcript: Transcript) -> dict[str, tuple[str, ...]] | None:
    kernels: dict[str, set[str]] = defaultdict(set)
    for name in _LISTING_STEPS:
        for step in transcript.all(name):
            for operator, keys in (step.data.get("kernels") or {}).items():
                if keys is None:
                    return None
                kernels[operator].update(keys)
    return {operator: tuple(sorted(kernels[operator])) for operator in sorted(kernels)}
