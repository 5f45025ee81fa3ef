"""Turning the ledger's dataclasses into JSON's plain data, and back, with pydantic."""

from typing import Any, TypeVar

from pydantic import Field, TypeAdapter

T = TypeVar("T")
_ADAPTERS: dict[type, TypeAdapter[Any]] = {}


def stored_as(key: str) -> Any:
    """Give a field the key that it has in stored files, where that is not its name in Python.

    The keys are the file format, so they never change. A field's name in Python may.
    """
    return Field(alias=key)


def to_stored(value: Any) -> dict[str, Any]:
    """Return a dataclass as a dict that `json.dumps` can write."""
    return _adapter(type(value)).dump_python(value, by_alias=True)


def from_stored(kind: type[T], stored: dict[str, Any]) -> T:
    """Return the dataclass that a dict describes. Raises ValueError if the dict does not fit."""
    return _adapter(kind).validate_python(stored)


def _adapter(kind: type) -> TypeAdapter[Any]:
    """Building an adapter takes milliseconds, so each is built once."""
    if kind not in _ADAPTERS:
        _ADAPTERS[kind] = TypeAdapter(kind)
    return _ADAPTERS[kind]
