"""JUnit XML: a suite for each package, and a case for each finding and each skipped check."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wheelaudit.model.findings import Finding, Severity, Skip
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.render import overview
from wheelaudit.support.text import printable

# The attribute that counts each element.
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
# The element of a case that passes.
_PASSED = "system-out"


def render(report: Report, *, verbose: bool = False) -> str:
    root = Element("testsuites", name="wheelaudit")
    for wheel in report.wheels:
        root.append(_suite(wheel))
    for element in (root, *root):
        for attribute, counted in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{counted}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(wheel: PackageReport) -> Element:
    suite = Element("testsuite", name=printable(wheel.file))
    if wheel.configuration:
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="configuration", value=printable(wheel.configuration))
    _add_case(suite, "audit", _PASSED, overview.outcome(wheel))
    failing = Severity.WARNING if wheel.failed_on_warnings else Severity.ERROR
    for finding in wheel.findings:
        is_named = finding.rule in wheel.failed_on or not wheel.failed_on
        result = "failure" if finding.severity is failing and is_named else _PASSED
        _add_case(suite, finding.rule, result, f"{finding.severity}: {finding.message}", _body(finding))
    for finding in wheel.old_findings:
        body = [*_body(finding), overview.OLD_FINDINGS_TITLE]
        _add_case(suite, f"{finding.rule} (old)", _PASSED, f"{finding.severity}: {finding.message}", body)
    for skip in wheel.skipped:
        result = "error" if skip.blocking else "skipped"
        _add_case(suite, skip.rule, result, skip.reason, _options_set(skip))
    return suite


def _body(finding: Finding) -> list[str]:
    lines = [f"{item.path}   {item.detail}".rstrip() for item in finding.evidence]
    return [*lines, f"fix: {finding.fix}"]


def _options_set(skip: Skip) -> list[str]:
    return [f"{option} is set, but was not checked" for option in skip.asked_by]


def _add_case(suite: Element, name: str, result: str, message: str, body: Sequence[str] = ()) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    element = SubElement(case, result)
    if result != _PASSED:
        element.set("message", printable(message))
    element.text = "\n".join(printable(line) for line in (message, *body))
