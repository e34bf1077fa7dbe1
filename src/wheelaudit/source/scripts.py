"""The scripts that a wheel ships as files, as against those that the installer writes for an entry point."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelaudit.model.package import SHIPPED_SCRIPT, Package
from wheelaudit.source.guards import Runs
from wheelaudit.source.import_statements import parse_import
from wheelaudit.source.missing_modules import ModuleFinder
from wheelaudit.source.reader import Code, Reader

# Installers rewrite only `#!python`. These folders may have the interpreter on a user's machine too.
_FOREIGN_PYTHON = re.compile(r"#! *(?!/usr/bin/|/usr/local/bin/|/bin/)(/\S*/python[\d.]*t?)(?!\S)")
_RUNS_PYTHON = re.compile(r"#![^\n]*python")
_IMPORT_WORD = re.compile("import")


class BrokenScript(NamedTuple):
    path: str
    # Its first line names a Python of the build machine.
    interpreter: str | None = None
    # It imports a module of the package that was left out.
    absent_module: str | None = None


def find_broken_scripts(package: Package, reader: Reader, finder: ModuleFinder) -> Iterator[BrokenScript]:
    for path, text in package.texts.items():
        if not SHIPPED_SCRIPT.fullmatch(path) or not _RUNS_PYTHON.match(text):
            continue
        if foreign := _FOREIGN_PYTHON.match(text):
            yield BrokenScript(path, interpreter=foreign[1])
        absent: list[str] = reader.study_text(text, lambda code: _absent_modules(code, finder), [])
        for module in absent:
            yield BrokenScript(path, absent_module=module)


def _absent_modules(code: Code, finder: ModuleFinder) -> list[str]:
    absent = []
    for statement in code.outline.statements_with(_IMPORT_WORD):
        if statement.keyword in ("import", "from") and code.guards.runs(statement) is Runs.ON_IMPORT:
            for imported in parse_import(statement.text, ""):
                absent += finder.absent(imported, "")
    return absent
