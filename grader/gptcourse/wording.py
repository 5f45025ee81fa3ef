"""Helpers for the sentences that commands print."""

from collections.abc import Sequence


def list_some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
