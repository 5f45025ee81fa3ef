"""Checks that compare a learner's answer with the reference, and say what is wrong.

The public names are imported on first use. They need torch, which takes seconds to import, and the
command reads the time limit from this package before it shows its help.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gptcheck.auditing.auditor import audit
    from gptcheck.auditing.report import AuditReport
    from gptcheck.evaluating import evaluate
    from gptcheck.judging.findings import Report
    from gptcheck.notebooks.cells import CheckFailed, check, earlier_answers, practise

__all__ = [
    "AuditReport",
    "CheckFailed",
    "Report",
    "audit",
    "check",
    "earlier_answers",
    "evaluate",
    "practise",
]
AUDIT_NAMES = ("AuditReport", "audit")


def __getattr__(name: str) -> Any:
    """Import the audit's names, or all the others, when the first of them is asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in AUDIT_NAMES:
        return getattr(import_module("gptcheck.auditing.auditor"), name)
    cells = import_module("gptcheck.notebooks.cells")  # It defines or imports every other name.
    for public_name in __all__:
        if public_name not in AUDIT_NAMES:
            globals()[public_name] = getattr(cells, public_name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
