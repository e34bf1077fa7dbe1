"""What is noted of a file of source code while the archive goes by."""

from typing import NamedTuple


class LoaderString(NamedTuple):
    """The last component of a string in Python that loads libraries, which may name one."""

    text: str
    # The code completes it, as in f"libops_{name}.so".
    is_prefix: bool = False
    # It stands in code that runs on import, and is not only in a function that waits to be called.
    on_import: bool = False
    # Nothing guards it: no test, and no handler.
    is_sure: bool = False


class Skim(NamedTuple):
    """All but `loader_strings` come from quick searches, which match in comments and strings too: each is a lead."""

    # Import statements as they are written: those that start a line, and the others.
    imports: tuple[str, ...] = ()
    inner_imports: tuple[str, ...] = ()
    # The minor version of the newest Python 3 whose syntax the file may use.
    may_need_python: int = 0
    # It uses `__file__` or package resources.
    names_files: bool = False
    # It uses `sys.modules` or `sys.meta_path`, by which a module can exist without a file.
    makes_modules: bool = False
    # None unless it loads libraries by hand.
    loader_strings: tuple[LoaderString, ...] | None = None
    # For C, C++ and GPU sources: the headers that it includes in quotes, outside any #if.
    includes: tuple[str, ...] = ()
    # For Python that `names_files`: the native sources in its strings, such as `kernel.cu` or `*.cu`.
    named_sources: tuple[str, ...] = ()
