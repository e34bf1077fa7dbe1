"""The searches that every source file gets while the archive goes by. Each must stay linear and quick."""

import re
from codecs import BOM_UTF8

from wheelaudit.model.skim import Skim
from wheelaudit.python.loads import LOADING_CALLS, loader_strings

NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".cl", ".metal")
NATIVE_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc")
# Generated modules reach a few megabytes. A larger file is listed as not checked.
LARGEST_SOURCE = 4 << 20

_IMPORT = re.compile(
    rb"import(?:"
    rb"[ \t]*\((?:[^()#]+|#[^\n]*)*\)?"  # names in parentheses
    rb"|_(?:module|_)\([^()]{0,400}\)"
    rb"|[ \t*](?:[^\n#;\\]+|\\\r?\n)*"  # the line, and any that continue it
    rb")"
)
_LOADING_CALLS = tuple(call.encode() for call in LOADING_CALLS)
_FROM = re.compile(rb"from[ \t.][\w. \t]*\Z")
_LONGEST_FROM = 200
# In Path(), abspath(), dirname() or split(), or by itself.
_OWN_PATH = re.compile(rb"__file__(?:(?<=(?:[Pp]ath|name|plit)\(__file__)|(?<=[\s=]__file__))")
_RESOURCE_CALL = re.compile(rb"files\(|get_data\(|resource_[fs]|resources\.(?:read|open|path)")
_CHANGES_THE_IMPORT_SYSTEM = re.compile(
    rb"sys\.m(?:eta_path|odules(?:\[[^\n=]{1,200}\]\s{0,9}=|\.setdefault|\.update))"
)

# For each minor version, newest first: patterns of which any file in its syntax matches one.
# A pattern that starts with plain text is searched for many times faster, hence the look-behinds.
_TYPE_NAME = rb"(?:None|int|float|complex|str|bytes|bytearray|bool|object|list|dict|tuple|set|frozenset|type)\b"
_SYNTAX_HINTS = {
    14: (rb"except [\w.]{1,80}, ?[A-Za-z]", rb'"(?<=[ (=\[]t")', rb"'(?<=[ (=\[]t')"),
    13: (rb"def \w{1,200}\[", rb"class \w{1,200}\["),
    12: (
        rb"type (?<!\Stype )(?<!\w type )\w{1,200}(?: ?=|\[)",
        # A replacement field that is still open at a quote, a backslash or the end of the line.
        rb'"(?:(?<=f")|(?<=fr"))(?:[^"{\n]{0,500}\{[^}"\\\n]{0,200}\}){0,20}[^"{\n]{0,500}\{[^}"\\\n]{0,200}["\\\n]',
        rb"'(?:(?<=f')|(?<=fr'))(?:[^'{\n]{0,500}\{[^}'\\\n]{0,200}\}){0,20}[^'{\n]{0,500}\{[^}'\\\n]{0,200}['\\\n]",
        # A backslash in a field of a triple-quoted string, as in {"\n".join(lines)}.
        rb"""\{[\w.(, ]{0,100}["'][^{}\n\\"']{0,20}\\[^{}\n]{0,200}\)\}""",
    ),
    11: (rb"except ?\*", rb"\*(?:(?<=\w\[\*)|(?<=\w: \*))\w", rb"\*(?<=, \*)\w{1,80}\]"),
    10: (
        rb"case(?<=[ \t]case)(?<![\w,.#] case)[ (\[][^\n]{0,300}(?::|[(\[{]\r?\n)",
        rb"\|\s{0,200}" + _TYPE_NAME,
        rb"\|(?:(?<=None \|)|(?<=int \|)|(?<=str \|)|(?<=float \|)|(?<=bool \|)|(?<=bytes \|))",
        rb"\|(?:(?<=\] \|)|(?<=[\w\]]\|)[A-Z]|(?<=\w \|) [\w.]{0,80}[A-Z][a-z]{0,40}\b ?[,)=:\[\n])",
    ),
    9: (
        rb"\[(?:(?<=list\[)|(?<=dict\[)|(?<=tuple\[)|(?<=set\[)|(?<=type\[))(?<![\w.]list\[)(?<![\w.]dict\[)",
        rb"with \(",
    ),
    8: (rb":=", rb"/(?<=[\s,]/)\s{0,200}[,)]", rb"\{[^{}\n=]{1,100}= ?[}!:]"),
    7: (rb"__future__[^\n]{0,200}annotations",),
    6: (rb'"(?<=\Wf")', rb"'(?<=\Wf')"),
}
_DIRECTIVE = re.compile(rb'^[ \t]*#[ \t]*(if\w*|endif|define|include)\b[ \t]*("[^"\n]{1,300}"|\w*)', re.MULTILINE)
_C_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_SOURCE_SUFFIX = re.compile(rf"\.(?:{'|'.join(suffix[1:] for suffix in NATIVE_SOURCES)})(?=[\"'])".encode())
_QUOTED_INCLUDE = re.compile(rb'include ?"')


def syntax_hints(oldest_minor: int) -> list[tuple[int, bytes]]:
    return [(minor, hint) for minor, hints in _SYNTAX_HINTS.items() if minor > oldest_minor for hint in hints]


class PythonSkimmer:
    """`oldest_minor` is what the package's tags promise: syntax that this Python has is not searched for."""

    def __init__(self, oldest_minor: int) -> None:
        self._hints = [(minor, re.compile(hint)) for minor, hint in syntax_hints(oldest_minor)]

    def skim(self, data: bytes) -> Skim:
        data = b"\n" + data.removeprefix(BOM_UTF8)
        imports, inner_imports = _import_statements(data)
        names_files = _names_files(data, imports + inner_imports)
        may_load_libraries = any(call in data for call in _LOADING_CALLS)
        return Skim(
            imports,
            inner_imports,
            may_need_python=self._newest_hinted(data),
            names_files=names_files,
            named_sources=_named_sources(data) if names_files else (),
            makes_modules=_CHANGES_THE_IMPORT_SYSTEM.search(data) is not None,
            loader_strings=loader_strings(data[1:]) if may_load_libraries else None,
        )

    def _newest_hinted(self, data: bytes) -> int:
        for minor, hint in self._hints:
            if hint.search(data):
                return minor
        return 0


def _import_statements(data: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that start a line, and the others."""
    outer: dict[str, None] = {}
    inner: dict[str, None] = {}
    for match in _IMPORT.finditer(data):
        start = match.start()
        before = data[max(0, start - _LONGEST_FROM) : start].rpartition(b"\n")[2]
        if source := _FROM.search(before):
            start -= len(source[0])
        statements = outer if data.startswith(b"\n", start - 1) else inner
        statements[data[start : match.end()].decode(errors="replace")] = None
    return tuple(outer), tuple(inner)


def _names_files(data: bytes, imports: tuple[str, ...]) -> bool:
    if (b"__file__" in data and _OWN_PATH.search(data)) or b"(__path__[0]" in data:
        return True
    statements = "\n".join(imports)
    uses_resources = "resources" in statements or "pkgutil" in statements
    return uses_resources and _RESOURCE_CALL.search(data) is not None


def _named_sources(data: bytes) -> tuple[str, ...]:
    names = []
    for suffix in _SOURCE_SUFFIX.finditer(data):
        before = data[max(0, suffix.start() - _LONGEST_FROM) : suffix.end()]
        names.append(re.split(rb"[\"'/]", before)[-1].decode(errors="replace"))
    return tuple(dict.fromkeys(names))


def is_cython(extension: bytes) -> bool:
    return b"__pyx_" in extension


def skim_native(data: bytes) -> Skim | None:
    """None for a file that includes nothing in quotes, or that Cython wrote: nobody compiles that again."""
    if not _QUOTED_INCLUDE.search(data) or b"Generated by Cython" in data[:200]:
        return None
    includes = []
    # For each open #if, whether it is a true condition rather than an include guard.
    conditions: list[bool] = []
    open_conditions = 0
    guard = None
    for directive, argument in _DIRECTIVE.findall(_C_COMMENT.sub(b"", data)):
        if directive.startswith(b"if"):
            conditions.append(True)
            open_conditions += 1
        elif directive == b"define" and argument == guard and len(conditions) == 1:
            conditions[0] = False
            open_conditions -= 1
        elif directive == b"endif" and conditions:
            open_conditions -= conditions.pop()
        elif directive == b"include" and argument.startswith(b'"') and not open_conditions:
            includes.append(argument[1:-1].decode(errors="replace"))
        guard = argument if directive == b"ifndef" else None
    return Skim(includes=tuple(includes))
