"""Checks that hold a learner's answer against the reference, and say what is wrong.

These names load on first use. They need torch, which takes seconds to import, and the command
reads the time limit from this package before it shows its help.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gptcheck.evaluating import evaluate
    from gptcheck.judging.findings import Report
    from gptcheck.notebooks.cells import CheckFailed, check, earlier_answers, practise

__all__ = ["CheckFailed", "Report", "check", "earlier_answers", "evaluate", "practise"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    cells = import_module("gptcheck.notebooks.cells")  # It defines or imports every one of them.
    globals().update({each: getattr(cells, each) for each in __all__})
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
