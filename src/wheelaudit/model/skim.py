"""What quick searches find in a file of source code. They match in comments and strings too, so each is a lead."""

from typing import NamedTuple


class Skim(NamedTuple):
    # Import statements as they are written.
    imports: tuple[str, ...] = ()
    # The minor version of the newest Python 3 whose syntax the file may use.
    may_need_python: int = 0
    # It uses `__file__` or package resources.
    names_files: bool = False
    # It uses `sys.modules` or `sys.meta_path`, by which a module can exist without a file.
    makes_modules: bool = False
    # For C, C++ and GPU sources: the headers that it includes in quotes, outside any #if.
    includes: tuple[str, ...] = ()
    # For Python that `names_files`: the native sources in its strings, such as `kernel.cu` or `*.cu`.
    named_sources: tuple[str, ...] = ()
