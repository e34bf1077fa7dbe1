"""Whether a statement runs for the package's users, from the blocks around it."""

import ast
import operator
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Runs(IntEnum):
    """From least to most certain."""

    # Only a type checker reads it.
    NEVER = 0
    # On another platform or Python.
    ELSEWHERE = 1
    # Its failure is caught, or it depends on a flag that cannot be read.
    GUARDED = 2
    # In a function, for some of its arguments.
    ON_CHOICE = 3
    ON_CALL = 4
    ON_IMPORT = 5


class Target(NamedTuple):
    """Where the package claims to run. None is unknown, or several."""

    oldest_minor: int | None = None
    # As in sys.platform.
    platform: str | None = None


class Place(NamedTuple):
    # By the branches and functions around it. Handlers are for `runs_unless` to weigh.
    runs: Runs = Runs.ON_IMPORT
    caught: frozenset[str] = frozenset()
    # The functions and classes that hold it, as `Class.method`, and the innermost function.
    definition: str = ""
    function: Function | None = None
    # An earlier statement of the function raises unless some flag holds.
    follows_a_check: bool = False

    def runs_unless(self, error: type[BaseException]) -> Runs:
        """For a statement that would fail with this error."""
        if self.caught.isdisjoint(kind.__name__ for kind in error.__mro__):
            return self.runs
        return min(self.runs, Runs.GUARDED)

    def at_most(self, runs: Runs) -> "Place":
        return self._replace(runs=min(self.runs, runs))


_BY_PLATFORM = {
    "os.name": {"linux": "posix", "darwin": "posix", "win32": "nt"},
    "platform.system": {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"},
    "sys.platform": {"linux": "linux", "darwin": "darwin", "win32": "win32"},
}
_ABOUT_THE_MACHINE = {*_BY_PLATFORM, "sys.version_info", "version_info"}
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
_OLD_SPELLINGS = {"IOError": "OSError", "EnvironmentError": "OSError"}
# Some of their parts may never be evaluated.
_SHORT_CIRCUITS = (ast.IfExp, ast.BoolOp, ast.Lambda)
_SIMPLE = (ast.Expr, ast.Assign, ast.Return, ast.ImportFrom)
_NO_EXPRESSIONS = (ast.stmt, ast.expr_context, ast.operator, ast.cmpop)
_LEAVES = (ast.Name, ast.Constant)


def placed_statements(
    tree: ast.Module, target: Target, is_wanted: Callable[[ast.stmt], bool]
) -> Iterator[tuple[ast.stmt, Place]]:
    """In the order of the file, without what lies in a statement that is not wanted.

    A stack stands in for recursion, since each `elif` nests one deeper.
    """
    pending = [_block(tree.body, Place(), target, is_wanted)]
    while pending:
        if (placed := next(pending[-1], None)) is None:
            pending.pop()
            continue
        yield placed
        if not isinstance(placed[0], _SIMPLE):
            for body, place in reversed(list(_inner_blocks(*placed, target))):
                pending.append(_block(body, place, target, is_wanted))


def expressions(statement: ast.stmt) -> Iterator[tuple[ast.AST, ast.AST, bool]]:
    """The nodes of a statement without its blocks: each with its parent, and whether it is surely evaluated."""
    pending: list[tuple[ast.AST, bool]] = [] if is_docstring(statement) else [(statement, True)]
    while pending:
        parent, is_sure = pending.pop()
        is_sure = is_sure and not isinstance(parent, _SHORT_CIRCUITS)
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, _NO_EXPRESSIONS):
                yield node, parent, is_sure
                if not isinstance(node, _LEAVES):
                    pending.append((node, is_sure))


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def dotted(node: ast.AST | None) -> str:
    """`a.b.c`, or nothing for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def parameters(function: Function) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}


def is_about_the_machine(test: ast.AST) -> bool:
    return any(dotted(node) in _ABOUT_THE_MACHINE for node in ast.walk(test))


def _block(
    body: list[ast.stmt], place: Place, target: Target, is_wanted: Callable[[ast.stmt], bool]
) -> Iterator[tuple[ast.stmt, Place]]:
    """What follows `if x: return` runs only where the test fails."""
    wanted = set(filter(is_wanted, body))
    for statement in body:
        if statement in wanted:
            wanted.remove(statement)
            yield statement, place
        if not wanted:
            return
        match statement:
            case ast.If(test=test, body=[*_, ast.Return() | ast.Continue() | ast.Break()]):
                place = place.at_most(_branch(test, False, place, target))
            # Any other check that raises is passed by whoever can use the code at all.
            case ast.If(test=test, body=[*_, ast.Raise()]) if is_about_the_machine(test):
                place = place.at_most(_branch(test, False, place, target))
            case ast.If(test=test, body=[*_, ast.Raise()]) | ast.Assert(test=test) if place.function:
                if not _is_callers_choice(test, place.function):
                    place = place._replace(follows_a_check=True)
            case ast.Raise() | ast.Return():
                place = place.at_most(Runs.GUARDED)


def _inner_blocks(statement: ast.stmt, place: Place, target: Target) -> Iterator[tuple[list[ast.stmt], Place]]:
    repeated = place.at_most(Runs.ON_CHOICE if place.function else Runs.GUARDED)
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            place = place._replace(definition=f"{place.definition}.{statement.name}".lstrip("."))
            if not isinstance(statement, ast.ClassDef):
                place = place.at_most(Runs.ON_CALL)._replace(function=statement)
            yield statement.body, place
        case ast.If(test=test):
            yield statement.body, place.at_most(_branch(test, True, place, target))
            yield statement.orelse, place.at_most(_branch(test, False, place, target))
        case ast.With() | ast.AsyncWith():
            yield statement.body, place._replace(caught=place.caught.union(*map(_suppressed, statement.items)))
        case ast.For() | ast.AsyncFor() | ast.While():
            yield statement.body + statement.orelse, repeated
        case ast.Match(cases=cases):
            yield from ((case.body, repeated) for case in cases)
        case _ if hasattr(statement, "handlers"):  # Python 3.10 has no ast.TryStar
            yield from _blocks_of_try(statement, place)


def _blocks_of_try(statement: Any, place: Place) -> Iterator[tuple[list[ast.stmt], Place]]:
    caught = set(place.caught)
    for handler in statement.handlers:
        # A handler that raises only rewords the failure of an import. In a function, it declines in good order.
        if place.function or not any(isinstance(inner, ast.Raise) for inner in handler.body):
            caught |= _error_names([handler.type]) if handler.type else {"BaseException"}
    yield statement.body, place._replace(caught=frozenset(caught))
    for body in (*(handler.body for handler in statement.handlers), statement.orelse):
        yield body, place.at_most(Runs.GUARDED)
    yield statement.finalbody, place


def _suppressed(item: ast.withitem) -> set[str]:
    match item.context_expr:
        case ast.Call(func=ast.Name(id="suppress") | ast.Attribute(attr="suppress"), args=errors):
            return _error_names(errors)
    return set()


def _error_names(errors: list[ast.expr]) -> set[str]:
    names = {last_name(node) for error in errors for node in ast.walk(error)}
    return {_OLD_SPELLINGS.get(name, name) for name in names}


def _branch(test: ast.expr, wanted: bool, place: Place, target: Target) -> Runs:
    truth = _truth(test, target)
    if truth is wanted:
        return Runs.ON_IMPORT
    if is_about_the_machine(test):
        return Runs.ELSEWHERE
    if truth is not None:
        return Runs.NEVER
    return Runs.ON_CHOICE if place.function and _is_callers_choice(test, place.function) else Runs.GUARDED


def _is_callers_choice(test: ast.expr, function: Function) -> bool:
    match test:
        case ast.Compare(left=ast.Name(), ops=[ast.Eq() | ast.In()], comparators=[choice]):
            if any(isinstance(node, ast.Constant) and isinstance(node.value, str) for node in ast.walk(choice)):
                return True
    return not parameters(function).isdisjoint(node.id for node in ast.walk(test) if isinstance(node, ast.Name))


def _truth(test: ast.expr, target: Target) -> bool | None:
    """None where the target does not decide it."""
    try:
        match test:
            case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING") | ast.Constant(value=False):
                return False
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                truth = _truth(operand, target)
                return None if truth is None else not truth
            case ast.BoolOp(op=op, values=values):
                deciding = isinstance(op, ast.Or)
                truths = {_truth(value, target) for value in values}
                return deciding if deciding in truths else None if None in truths else not deciding
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return _COMPARISONS[type(op)](_value(left, target), ast.literal_eval(right))
            case ast.Call(func=ast.Attribute(value=subject, attr="startswith"), args=[prefix]):
                return str(_value(subject, target)).startswith(ast.literal_eval(prefix))
    except (LookupError, ValueError, TypeError, RecursionError):
        pass
    return None


def _value(node: ast.expr, target: Target) -> object:
    """Raises LookupError for what is not known."""
    name = dotted(node.func if isinstance(node, ast.Call) else node)
    if name in _BY_PLATFORM:
        return _BY_PLATFORM[name][target.platform or ""]
    minor = target.oldest_minor
    if minor is None or not is_about_the_machine(node):
        raise LookupError(name)
    # The last patch release: a test of the patch level is taken to pass.
    versions = {"": (3, minor, 99), "[:2]": (3, minor), "[0]": 3, ".major": 3, "[1]": minor, ".minor": minor}
    return versions[ast.unparse(node).removeprefix("sys.").removeprefix("version_info")]
