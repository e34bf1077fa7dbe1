"""Kernels' symbols, as people name them."""

import re

from wheelaudit.binary.mangling import scope

_ANONYMOUS = re.compile(r"_GLOBAL__N_.*|_INTERNAL_.*")


def template_name(symbol: str) -> str:
    """The qualified name without template arguments, which all instances of a template share."""
    if not symbol.startswith(("_Z", "__nv_static")):
        return symbol
    # nvcc prefixes a static kernel's symbol in relocatable code.
    parts = scope(symbol[symbol.find("_Z") :])
    return "::".join(_ANONYMOUS.sub("(anonymous namespace)", part) for part in parts) or symbol
