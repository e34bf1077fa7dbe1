"""Frozen facts to plain JSON values and back, led by their annotations."""

import dataclasses
import types
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def encode(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool, float):
        return value
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "_fields"):
        return {name: encode(item) for name, item in zip(value._fields, value, strict=True)}
    if dataclasses.is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value]


def decode(kind: type[T], value: object, where: str = "") -> T:
    """Unknown keys are dropped and absent ones take their default. Raises ValueError, naming the place."""
    return cast(T, _decode(kind, value, where))


def _decode(kind: Any, value: Any, where: str) -> Any:
    if kind in (str, int, bool, float):
        _expect(type(value) is kind or (kind is float and type(value) is int), kind.__name__, where)
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None else _decode(arguments[0], value, where)
    if origin is Literal:
        _expect(value in arguments, f"one of {', '.join(arguments)}", where)
        return value
    if origin is tuple:
        _expect(isinstance(value, list), "a list", where)
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        _expect(len(kinds) == len(value), f"a list of {len(kinds)}", where)
        return tuple(_decode(kinds[i], item, f"{where}[{i}]") for i, item in enumerate(value))
    if origin is None and issubclass(kind, Enum):
        return kind(_decode(Literal[tuple(member.value for member in kind)], value, where))
    _expect(isinstance(value, dict), "an object", where)
    if origin is Mapping:
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    hints, required = _fields(kind)
    _expect(required <= value.keys(), f"an object with {', '.join(sorted(required - value.keys()))}", where)
    return kind(**{key: _decode(hints[key], value[key], f"{where}.{key}") for key in hints if key in value})


@cache
def _fields(kind: Any) -> tuple[dict[str, Any], set[str]]:
    if hasattr(kind, "_fields"):
        return get_type_hints(kind), set(kind._fields) - set(kind._field_defaults)
    absent = dataclasses.MISSING
    fields = dataclasses.fields(kind)
    return get_type_hints(kind), {f.name for f in fields if f.default is f.default_factory is absent}


def _expect(holds: bool, wanted: str, where: str) -> None:
    if not holds:
        raise ValueError(f"{where.lstrip('.') or 'the top level'} should be {wanted}")
