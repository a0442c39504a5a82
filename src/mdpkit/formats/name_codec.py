"""Names as JSON, with their types."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction
from typing import Any

from mdpkit.foundations.errors import ModelError
from mdpkit.model.names import Names, declared, plain

_SCALARS = (str, int, float, bool, type(None))


def to_json(name: Any, kind: str) -> Any:
    """A tuple becomes a list, and a number that JSON lacks becomes an object."""
    if type(name) in _SCALARS:
        return name
    if isinstance(name, tuple):
        return [to_json(part, kind) for part in name]
    name = plain(name)
    if type(name) in _SCALARS:
        return name
    if type(name) is Fraction:
        return {"fraction": [name.numerator, name.denominator]}
    if type(name) is Decimal:
        return {"decimal": str(name)}
    if type(name) is complex:
        return {"complex": [name.real, name.imag]}
    raise ModelError(
        f"cannot save the {kind} name {name!r}, of type {type(name).__name__}. "
        "Use numbers, strings, booleans, None and tuples of them."
    )


def from_json(spelled: Any) -> Any:
    if type(spelled) is list:
        return tuple(map(from_json, spelled))
    if type(spelled) is not dict:
        return spelled
    match spelled:
        case {"fraction": [int(numerator), int(denominator)]} if denominator:
            return Fraction(numerator, denominator)
        case {"decimal": str(digits)}:
            return Decimal(digits)
        case {"complex": [float(real), float(imaginary)]}:
            return complex(real, imaginary)
    raise ValueError(f"{str(spelled)[:40]} is not a name")


def names_to_json(names: Names) -> Any:
    if isinstance(names.items, range):
        return {"range": [names.items.start, names.items.stop, names.items.step]}
    return [to_json(name, names.kind) for name in names]


def names_from_json(spelled: Any, count: int | None, kind: str) -> Names:
    """The names, which must be distinct and, unless it is None, number `count`."""
    return declared(range(*spelled["range"]) if isinstance(spelled, dict) else map(from_json, spelled), count, kind)
