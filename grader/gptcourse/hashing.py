"""Short, stable names for data."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """A short name for some plain data."""
    text = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
