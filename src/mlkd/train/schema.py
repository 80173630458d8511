"""Building typed records from TOML tables, refusing unknown keys and wrong types."""

import difflib
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from mlkd.core.errors import DehazeError


def _record(kind: Any, table: dict[str, Any], where: str) -> Any:
    hints = get_type_hints(kind)
    prefix = f"{where}." if where else ""
    for key in table.keys() - hints.keys():
        advice = difflib.get_close_matches(key, hints, 1) or hints
        raise DehazeError(f"unknown key {prefix}{key}; try {', '.join(advice)}")
    for field in fields(kind):
        if field.default is MISSING and field.name not in table:
            raise DehazeError(f"{prefix}{field.name} is missing")
    return kind(**{key: build(hints[key], value, prefix + key) for key, value in table.items()})


def build(kind: Any, value: Any, where: str = "") -> Any:
    """Return `value` as a `kind`: a dataclass, tuple, optional, literal or scalar."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return build(next(option for option in arguments if option is not NoneType), value, where)
    if is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, where)
    if origin is tuple and isinstance(value, list):
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) == len(value):
            return tuple(build(item_kind, item, where) for item_kind, item in zip(kinds, value, strict=True))
    if (origin is Literal and value in arguments) or type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    if origin is Literal:
        expected = f"one of {', '.join(arguments)}"
    elif origin is tuple:
        expected = "a list" if arguments[-1] is ... else f"a list of {len(arguments)}"
    else:
        expected = "a table" if is_dataclass(kind) else kind.__name__
    raise DehazeError(f"{where} must be {expected}, not {value!r}")
