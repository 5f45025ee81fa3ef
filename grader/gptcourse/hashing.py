"""Short hashes of data, which serve as ids and show when something has changed."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """Return 16 hex digits of the SHA-256 of some values, written as JSON.

    An object such as a dataclass is written as its attributes, so renaming a field changes its
    digest. Courses store these digests as ids: the same values must always give the same one.
    """
    text = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
