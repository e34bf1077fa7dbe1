"""Running the product, and reading its answers."""

import json
import os
import subprocess
import sys

import wheelaudit
from helpers.published import DATA

COMMAND = [sys.executable, "-m", "wheelaudit"]


def sample(name):
    return (DATA / "device_code" / name).read_bytes()


def inspect(wheel, **options):
    return wheelaudit.audit(wheel, static=True, **options).wheels[0]


def validate(wheel, **options):
    return wheelaudit.audit(wheel, **options).wheels[0]


def fired(report, severity=None):
    """The rules that found errors or warnings, or those of one severity."""
    return {f.rule for f in report.findings if (f.severity == severity if severity else f.severity != "note")}


def severities(report, rule):
    return [str(finding.severity) for finding in report.findings if finding.rule == rule]


def said(report, rule):
    """All that the findings of one rule say."""
    findings = [finding for finding in report.findings if finding.rule == rule]
    assert findings, f"{rule} did not fire: {report.findings} {[s for s in report.skipped if s.blocking]}"
    return "\n".join(
        text for f in findings for text in (f.message, f.fix, *(f"{e.path} {e.detail}" for e in f.evidence))
    )


def blocked(report):
    assert report.verdict == "incomplete", report.findings
    return "\n".join(skip.reason for skip in report.skipped if skip.blocking)


def run(*command, env=(), **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env={**os.environ, **dict(env)}, timeout=900, **options
    )


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def cli(*arguments, **options):
    done = run(*COMMAND, *arguments, **options)
    assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
    return done


def cli_json(*arguments, **options):
    done = cli(arguments[0], "--format", "json", *arguments[1:], **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["wheels"]
