"""Which binaries are the project's own, and which are alternatives of one another."""

import re

from wheelaudit.knowledge.file_names import parse_library_name
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.model.binary import Binary

_VENDOR_FOLDER = re.compile(r"(?:^|/)(?:[^/]*\.libs|\.dylibs)/")
_TOOLKIT_MARK = re.compile(r"(?<![a-z])(?:cuda|cu|rocm|hip)[_-]?\d[\d._]*(?<![._])", re.IGNORECASE)


def gpu_library_in(binary: Binary, knowledge: Knowledge) -> str | None:
    """The GPU library that this file is, by its name or its SONAME."""
    if binary.kind != "library":
        return None
    return knowledge.library_of(binary.name) or (knowledge.library_of(binary.soname) if binary.soname else None)


def is_bundled(binary: Binary, knowledge: Knowledge) -> bool:
    if gpu_library_in(binary, knowledge):
        return True
    name, folder = parse_library_name(binary.path), _VENDOR_FOLDER.search(binary.path)
    # Repair tools move the project's own library into NAME.libs too.
    is_namesake = bool(folder) and name.stem.lower() == re.split(r"[_.]", binary.path.lower())[0]
    return (bool(folder) or name.hashed) and not is_namesake


def family(path: str) -> str:
    """One name for the builds of a library for several toolkits, of which a user loads one."""
    return _TOOLKIT_MARK.sub("*", path)
