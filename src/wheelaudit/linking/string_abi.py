"""Undefined symbols that exist with libstdc++'s other std::string."""

from collections import defaultdict
from collections.abc import Iterable

from wheelaudit.binary.mangling import differ_in_string_abi, scope
from wheelaudit.model.symbols import SymbolTable

# So few overloads of one name are compared, which keeps the cost linear.
_MOST_OVERLOADS = 64
_FEW_NAMES = 8


def offered_with_other_abi(undefined: Iterable[str], tables: Iterable[SymbolTable]) -> set[str]:
    by_scope: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in undefined:
        if parts := scope(name):
            by_scope[parts].append(name)
    if not by_scope:
        return set()
    found = set()
    for table in tables:
        for offered in _candidates(table, {parts[-1] for parts in by_scope}):
            for wanted in by_scope.get(scope(offered), [])[:_MOST_OVERLOADS]:
                if differ_in_string_abi(wanted, offered):
                    found.add(wanted)
    return found


def _candidates(table: SymbolTable, function_names: set[str]) -> Iterable[str]:
    if len(function_names) > _FEW_NAMES:
        return table.exports()
    return (offered for name in function_names for offered in table.exports_containing(f"{len(name)}{name}"))
