"""Bits of TOML for messages, so that an instructor can copy them into course.toml as they are."""

import json
import re
from collections.abc import Sequence

SETTINGS = "course.toml"
PLAIN_WORD = re.compile(r"[a-z_]+")


def toml_string(text: str) -> str:
    """Return text in quotes, with TOML's escapes."""
    return json.dumps(text, ensure_ascii=False)


def table_heading(path: Sequence[str]) -> str:
    """Return a table's heading: ["assignments", "Week 2"] -> [assignments."Week 2"]."""
    keys = [key if PLAIN_WORD.fullmatch(key) else toml_string(key) for key in path]
    return f"[{'.'.join(keys)}]"


def line_to_add(table: str, key: str, value: str) -> str:
    """Return an instruction such as: add `"3fa2c1d0" = "why"` under [ignore] in course.toml.

    `value` must be TOML already.
    """
    return f"add `{toml_string(key)} = {value}` under [{table}] in {SETTINGS}"
