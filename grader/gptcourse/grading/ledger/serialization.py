"""Turning the ledger's dataclasses into JSON's plain data, and back, with pydantic.

The JSON itself is left to the `json` module. Unlike pydantic's, it writes and reads every text
and number that a student's work can produce, such as a lone surrogate, NaN or infinity.
"""

from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, with_config

T = TypeVar("T")


def stored_as(key: str) -> Any:
    """Give a field the key that it has in stored files, where that is not its name in Python.

    The keys are the file format, so they never change. A field's name in Python may.
    """
    return Field(alias=key)


def refuse_unknown_keys(stored_class: type[T]) -> type[T]:
    """Make loading a dataclass fail on an unknown key, in it or in any dataclass inside it.

    Otherwise the key would be dropped, and its value would be lost at the next save.
    """
    return with_config(ConfigDict(extra="forbid"))(stored_class)


def to_stored(value: Any) -> dict[str, Any]:
    """Return a dataclass as a dict that `json.dumps` can write."""
    return _adapter_for(value.__class__).dump_python(value, by_alias=True)


def from_stored(stored_class: type[T], stored: dict[str, Any]) -> T:
    """Return the dataclass that a dict describes. Raises ValueError if the dict does not fit."""
    any_class: type = stored_class  # mypy does not know that a `type[T]` is hashable.
    return _adapter_for(any_class).validate_python(stored)


@cache
def _adapter_for(stored_class: type) -> TypeAdapter[Any]:
    """Return pydantic's adapter for a class. Building one takes milliseconds."""
    return TypeAdapter(stored_class)
