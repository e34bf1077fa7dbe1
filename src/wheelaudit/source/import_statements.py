"""One import statement, or one call that imports by a literal name, as the modules that it names."""

import re
from typing import NamedTuple

_IMPORT_KEYWORD = re.compile(r"\bimport\b")
_IMPORTED_NAME = re.compile(r"(?:\A|,)[\s(\\]*([\w.]+|\*)")
IMPORT_CALL = re.compile(
    r"""import(?:_module|__)\(\s*["'](?P<name>[\w.]+)["']\s*"""
    r"""(?:,\s*(?:package=)?(?:__\w+__|["'](?P<package>[\w.]+)["'])\s*)?\)"""
)
_BREAK_IN_A_NAME = re.compile(r"\.[\s\\]+")
_COMMENT = re.compile(r"#[^\n]*")
_LONGEST_NAME = 300


class Import(NamedTuple):
    # Absolute.
    module: str
    # What follows `import` in a `from` statement.
    names: tuple[str, ...] = ()
    # No statement imports it: a top-level package offers it in `__all__`, or loads it on first use.
    is_offered: bool = False

    @property
    def dotted_names(self) -> list[str]:
        """The module, and each name that is taken from it."""
        return [self.module, *(f"{self.module}.{name}" for name in self.names)]


def parse_import(statement: str, package: str) -> list[Import]:
    """`package` is where relative names start."""
    if statement.startswith("from"):
        keyword = _IMPORT_KEYWORD.search(statement)
        if keyword is None:
            return []
        source = "".join(statement[len("from") : keyword.start()].split())
        names = _IMPORTED_NAME.findall(_COMMENT.sub("", statement[keyword.end() :]))
        imports = [Import(_absolute(source, package), tuple(names))]
    elif call := IMPORT_CALL.match(statement):
        imports = [Import(_absolute(call["name"], call["package"] or package))]
    else:
        names = _IMPORTED_NAME.findall(_BREAK_IN_A_NAME.sub(".", statement.removeprefix("import")))
        imports = [Import(name) for name in names]
    return [found for found in imports if 0 < len(found.module) < _LONGEST_NAME]


def _absolute(name: str, package: str) -> str:
    """Empty for a relative name that leads above the top."""
    below = name.lstrip(".")
    dots = len(name) - len(below)
    if not dots:
        return name
    parts = package.split(".")
    if not package or dots > len(parts):
        return ""
    return ".".join([*parts[: len(parts) - dots + 1], below]).rstrip(".")
