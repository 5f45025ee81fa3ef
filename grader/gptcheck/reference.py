"""The source code of the reference answers, and copies of them that call other parts.

A copy lets a reference answer be built on a learner's earlier answers, or be edited to show a known
mistake, while gptref itself stays as it is.
"""

import inspect
import linecache
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from types import CodeType
from typing import Any

from gptcheck.judging.delegating import COPY_FILE
from gptcheck.topics import CHECKED


@cache
def reference_source(name: str) -> str:
    """Return the source of an exercise's reference answer."""
    return inspect.getsource(CHECKED[name].reference).rstrip()


def define_reference(name: str, parts: Mapping[str, Any], source: str | None = None) -> Any:
    """Return a fresh copy of a reference answer, which calls `parts` in place of gptref's own.

    `parts` holds answers by exercise name. With `source`, that code is run in place of the
    reference's, and sees the same imports and helpers.
    """
    module = sys.modules[CHECKED[name].reference.__module__]
    namespace = {**vars(module), **parts}
    exec(_compile_copy(source or reference_source(name)), namespace)
    return namespace[name]


@lru_cache(maxsize=4096)
def _compile_copy(source: str) -> CodeType:
    """Compile source under a made-up file name, from which `inspect` can read it back."""
    filename = f"{COPY_FILE} {hash(source):x}>"
    linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")
