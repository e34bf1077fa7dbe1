"""Reading a saved JSON report."""

import json
from pathlib import Path

from wheelaudit.model.codec import decode
from wheelaudit.model.report import SCHEMA, Report
from wheelaudit.support.errors import UsageError
from wheelaudit.support.files import read_text


def load_report(path: Path) -> Report:
    try:
        document = json.loads(read_text(path))
        if not isinstance(document, dict) or type(document.get("schema")) is not int:
            raise ValueError("it has no schema number")
        if document["schema"] > SCHEMA:
            raise UsageError(f"{path} has schema {document['schema']}; upgrade wheelaudit, which reads up to {SCHEMA}")
        return decode(Report, document)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a wheelaudit report: {error}") from error
