"""JUnit XML: a suite for each package, and a case for each finding and each skipped check."""

from xml.etree import ElementTree

from wheelaudit.model.findings import Severity
from wheelaudit.model.report import PackageReport, Report
from wheelaudit.render.overview import outcome
from wheelaudit.support.text import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, *, verbose: bool = False) -> str:
    root = ElementTree.Element("testsuites", name="wheelaudit")
    root.extend([_suite(wheel) for wheel in report.wheels])
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _suite(wheel: PackageReport) -> ElementTree.Element:
    suite = ElementTree.Element("testsuite", name=printable(wheel.file))

    def case(name: str, tag: str, message: str, body: list[str]) -> None:
        parent = ElementTree.SubElement(suite, "testcase", classname=printable(wheel.file), name=printable(name))
        attributes = {} if tag == "system-out" else {"message": printable(message)}
        ElementTree.SubElement(parent, tag, attributes).text = "\n".join(map(printable, [message, *body]))

    case("audit", "system-out", outcome(wheel), [])
    failing = Severity.WARNING if wheel.failed_on_warnings else Severity.ERROR
    for finding in wheel.findings:
        body = [*(f"{item.path}   {item.detail}".rstrip() for item in finding.evidence), f"fix: {finding.fix}"]
        case(
            finding.rule,
            "failure" if finding.severity is failing else "system-out",
            f"{finding.severity}: {finding.message}",
            body,
        )
    for skip in wheel.skipped:
        case(skip.rule, "error" if skip.blocking else "skipped", skip.reason, [])
    return suite
