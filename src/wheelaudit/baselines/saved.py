"""Reading a saved JSON report."""

import json
import os
import re
import sys
from pathlib import Path

from wheelaudit.model.codec import decode
from wheelaudit.model.report import SCHEMA, Report
from wheelaudit.support.errors import UsageError
from wheelaudit.support.files import read_text

_REPORT_KEY = re.compile(r'"(?:schema|wheels|wheelaudit)"\s*:')
# What a write that broke off leaves behind before the first key is whole.
_FIRST_BYTES = re.compile(r'[\s\0]*(?:\{\s*(?:"\w*"?)?)?')


class OtherJson(UsageError):
    """A file that was never a report, as against a report that is damaged."""


def load_report(path: Path) -> Report:
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if _REPORT_KEY.search(text, 0, 200) or _FIRST_BYTES.fullmatch(text):
            raise UsageError(f"{path} is not a wheelaudit report, or was cut off: {error}") from error
        raise OtherJson(f"{path} is not a wheelaudit report: {error}") from error
    if not isinstance(document, dict) or type(document.get("schema")) is not int:
        raise OtherJson(f"{path} is not a wheelaudit report: it has no schema number")
    failure = UsageError if "wheels" in document else OtherJson
    if document["schema"] > SCHEMA:
        raise failure(f"{path} has schema {document['schema']}; upgrade wheelaudit, which reads up to {SCHEMA}")
    try:
        return decode(Report, document)
    except (ValueError, RecursionError) as error:
        raise failure(f"{path} is not a wheelaudit report: {error}") from error


def is_standard_output(path: Path) -> bool:
    """With `> reports/new.json`, the shell has made that file, empty, before the command starts."""
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError, AttributeError):
        return False
