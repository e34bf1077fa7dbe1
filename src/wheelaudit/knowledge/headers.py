"""Headers that a user's compiler or toolkit provides."""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from wheelaudit.support.files import read_toml

_TABLE = Path(__file__).parent.parent / "data" / "headers.toml"


def is_foreign_header(name: str) -> bool:
    # The C++ library's headers have no suffix.
    return "." not in name or any(fnmatchcase(name, glob) for glob in _globs())


@cache
def _globs() -> list[str]:
    globs = []
    for names in read_toml(_TABLE).values():
        globs += names
    return globs
