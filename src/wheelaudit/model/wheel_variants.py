"""A wheel's variant.json, and the markers that go by it (PEP 825)."""

import json
import re

from wheelaudit.model.package import Package

_QUOTED = r"""['"]([^'"]*)['"]"""
_MEMBERSHIP = re.compile(rf"{_QUOTED}\s*(not\s+)?in\s+variant_(namespaces|features|properties)\b")
_LABEL = re.compile(rf"\bvariant_label\s*([=!])=\s*{_QUOTED}")
_PARTS = {"namespaces": 1, "features": 2, "properties": 3}


def variant_properties(package: Package) -> list[tuple[str, str, str]]:
    """Each is a namespace, a feature and a value. There are none without a readable file that has the wheel's label."""
    try:
        namespaces = json.loads(package.texts[f"{package.dist_info}/variant.json"])["variants"][package.label]
        return [
            (namespace, feature, str(value))
            for namespace, features in namespaces.items()
            for feature, values in features.items()
            for value in values
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []


def with_variant_markers_decided(line: str, package: Package) -> str:
    """Each comparison becomes one that every reader of requirements knows, and that has the same answer."""

    def membership(match: re.Match[str]) -> str:
        known = {"::".join(each[: _PARTS[match[3]]]) for each in variant_properties(package)}
        return _always(("".join(match[1].split()) in known) != bool(match[2]))

    def label(match: re.Match[str]) -> str:
        return _always((match[2] == package.label) == (match[1] == "="))

    return _LABEL.sub(label, _MEMBERSHIP.sub(membership, line))


def _always(answer: bool) -> str:
    return f'python_version {">" if answer else "<"} "0"'
