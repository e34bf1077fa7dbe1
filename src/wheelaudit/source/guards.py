"""Whether a statement runs for the package's users, from the blocks around it."""

import ast
import operator
import re
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from wheelaudit.source.outline import Outline, Statement


class Runs(IntEnum):
    """From least to most certain."""

    # Only a type checker reads it.
    NEVER = -1
    # Its failure is caught, or it depends on the platform, the Python, or a flag that cannot be read.
    GUARDED = 0
    # In a function, for some of its arguments.
    ON_CHOICE = 1
    ON_CALL = 2
    ON_IMPORT = 3


class Target(NamedTuple):
    """Where the package claims to run. None is unknown, or several."""

    oldest_minor: int | None
    # As in sys.platform.
    platform: str | None


_CATCHES = re.compile(r"except\s*:|Exception\b|(?:Import|NotFound|Syntax|Type|OS|IO)Error")
_SWALLOWING_CONTEXT = re.compile(r"suppress|raises|ignore|import|optional|catch|try", re.IGNORECASE)
_ABOUT_THE_MACHINE = re.compile(r"version_info|sys\.platform|os\.name|platform\.system|TYPE_CHECKING")
_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_NOT_VARIABLES = {"if", "elif", "not", "and", "or", "in", "is", "def", "async", "None", "True", "False"}
_COMPARES_WITH_TEXT = re.compile(r'if\s+\w+\s*(?:==\s*"|in\s*[(\[{]\s*")')
_LEAVES = {"return", "raise", "continue", "break"}
_LONGEST_CHAIN = 50
_BY_PLATFORM = {
    "os.name": {"linux": "posix", "darwin": "posix", "win32": "nt"},
    "platform.system()": {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"},
    "sys.platform": {"linux": "linux", "darwin": "darwin", "win32": "win32"},
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Guards:
    def __init__(self, outline: Outline, target: Target) -> None:
        self._outline, self._target = outline, target
        self._blocks: dict[Statement, Runs] = {}
        self._tests: dict[tuple[Statement, bool], Runs] = {}

    def runs(self, statement: Statement) -> Runs:
        result = self._after_early_exits(statement)
        for header in statement.ancestors():
            if header not in self._blocks:
                self._blocks[header] = min(self._block_runs(header), self._after_early_exits(header))
            result = min(result, self._blocks[header])
        return result

    def _block_runs(self, header: Statement) -> Runs:
        if header.keyword == "def":
            return Runs.ON_CALL
        if header.keyword in ("class", "finally"):
            return Runs.ON_IMPORT
        if header.keyword == "try":
            return Runs.GUARDED if self._is_caught(header) else Runs.ON_IMPORT
        if header.keyword == "with":
            return Runs.GUARDED if _SWALLOWING_CONTEXT.search(header.text) else Runs.ON_IMPORT
        if header.keyword in ("if", "elif", "else"):
            return self._branch_runs(header)
        if header.keyword in ("for", "while", "match", "case") and header.function:
            return Runs.ON_CHOICE
        return Runs.GUARDED

    def _is_caught(self, header: Statement) -> bool:
        """A handler that raises only rewords the failure of an import. In a function, it declines in good order."""
        handler = header.next
        while handler is not None and handler.keyword == "except":
            if _CATCHES.search(handler.text):
                return header.function is not None or handler not in self._blocks_that_raise
            handler = handler.next
        return False

    @cached_property
    def _blocks_that_raise(self) -> set[Statement | None]:
        return {statement.parent for statement in self._outline.statements if statement.keyword == "raise"}

    def _branch_runs(self, header: Statement) -> Runs:
        """A branch needs its own test to hold, and each test before it to fail."""
        result = Runs.ON_IMPORT
        branch: Statement | None = header
        for _ in range(_LONGEST_CHAIN):
            if branch is None or branch.keyword not in ("if", "elif", "else"):
                break
            if branch.keyword != "else":
                result = min(result, self._test_gives(branch, branch is header))
            if branch.keyword == "if":
                return result
            branch = branch.previous
        return Runs.GUARDED

    def _test_gives(self, branch: Statement, wanted: bool) -> Runs:
        if (branch, wanted) not in self._tests:
            self._tests[branch, wanted] = self._judge_test(branch, wanted)
        return self._tests[branch, wanted]

    def _judge_test(self, branch: Statement, wanted: bool) -> Runs:
        if _ABOUT_THE_MACHINE.search(branch.text):
            node = self._outline.parse(branch)
            truth = _truth(node.test, self._target) if isinstance(node, ast.If) else None
            if truth is wanted:
                return Runs.ON_IMPORT
            if truth is not None and "TYPE_CHECKING" in branch.text:
                return Runs.NEVER
            return Runs.GUARDED
        if _is_callers_choice(branch):
            return Runs.ON_CHOICE
        return Runs.GUARDED

    def _after_early_exits(self, statement: Statement) -> Runs:
        result = Runs.ON_IMPORT
        for offset, survives in self._early_exits.get(statement.parent, {}).items():
            if offset < statement.start:
                result = min(result, survives)
        return result

    @cached_property
    def _early_exits(self) -> dict[Statement | None, dict[int, Runs]]:
        """For each block, where it may be left, as by `if x: return`, and how sure the rest then is."""
        exits: dict[Statement | None, dict[int, Runs]] = {}
        for statement in self._outline.statements:
            if statement.keyword not in _LEAVES and not statement.text.startswith(("sys.exit", "pytest.")):
                continue
            branch = statement.parent
            if branch is None:
                block, survives = None, Runs.GUARDED
            elif branch.keyword == "if":
                block, survives = branch.parent, self._survives(branch, statement)
            else:
                continue
            known = exits.setdefault(block, {})
            if survives not in known.values():
                known[statement.start] = survives
        return exits

    def _survives(self, branch: Statement, leaving: Statement) -> Runs:
        survives = self._test_gives(branch, False)
        # A check that raises is passed by whoever can use the code at all.
        if leaving.keyword == "raise" and not _ABOUT_THE_MACHINE.search(branch.text):
            return Runs.ON_IMPORT
        return survives


def _is_callers_choice(branch: Statement) -> bool:
    function = branch.function
    if function is None:
        return False
    if _COMPARES_WITH_TEXT.search(branch.text):
        return True
    tested = set(_WORD.findall(branch.text)) - _NOT_VARIABLES
    return not tested.isdisjoint(_WORD.findall(function.text[:2000].partition("(")[2]))


def _truth(test: ast.expr, target: Target) -> bool | None:
    """None where the target does not decide it."""
    try:
        return _evaluate(test, target)
    except (LookupError, ValueError, TypeError, RecursionError):
        return None


def _evaluate(test: ast.expr, target: Target) -> bool | None:
    match test:
        case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return False
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            truth = _truth(operand, target)
            return None if truth is None else not truth
        case ast.BoolOp(op=op, values=values):
            deciding = isinstance(op, ast.Or)
            truths = {_truth(value, target) for value in values}
            if deciding in truths:
                return deciding
            return None if None in truths else not deciding
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _COMPARISONS[type(op)](_value(left, target), ast.literal_eval(right))
        case ast.Call(func=ast.Attribute(value=subject, attr="startswith"), args=[prefix]):
            return str(_value(subject, target)).startswith(ast.literal_eval(prefix))
    return None


def _value(node: ast.expr, target: Target) -> object:
    """Raises LookupError for what is not known."""
    name = ast.unparse(node)
    if name in _BY_PLATFORM:
        return _BY_PLATFORM[name][target.platform or ""]
    if target.oldest_minor is None:
        raise LookupError(name)
    minor = target.oldest_minor
    # The last patch release: a test of the patch level is taken to pass.
    versions = {"": (3, minor, 99), "[:2]": (3, minor), "[0]": 3, ".major": 3, "[1]": minor, ".minor": minor}
    return versions[name.removeprefix("sys.").removeprefix("version_info")]
