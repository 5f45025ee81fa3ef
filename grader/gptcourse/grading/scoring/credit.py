"""Partial credit: what a failing answer earns, by the table [credit] of course.toml.

Without that table it earns nothing. With it, a diagnosed mistake can keep a share of the points,
and an answer that fails only because it calls a wrong helper can keep them all.
"""

from gptcourse.grading.config import Credit
from gptcourse.sandbox.job import WITHHELD, Faults, Verdict

FORGIVEN = "This answer is right in itself, so it keeps its marks. An answer that it calls is not."
DECIMALS = 6  # Scores are rounded to this many, which hides floating-point noise.


def earned(verdict: Verdict, points: float, credit: Credit) -> float:
    """Return how many of a test's points an answer earns."""
    if _is_forgiven(verdict, credit):
        if verdict.points_with_right_helpers is None:
            return points
        return min(verdict.points_with_right_helpers, points)
    if verdict.passed:
        return verdict.earned(points)
    return round(share(verdict, credit) * points, DECIMALS)


def share(verdict: Verdict, credit: Credit) -> float:
    """Return the share of the points that a failing answer keeps.

    The losses add up: mistakes with shares of 0.75 and 0.5 lose 0.25 and 0.5, and so leave 0.25.
    A mistake that has no share in course.toml, or that was not diagnosed, loses everything.
    """
    counted = _find_counted_faults(verdict, credit)
    if any(faults.is_whole is False or not faults.causes for faults in counted):
        return 0
    causes = {cause for faults in counted for cause in faults.causes}
    if any(cause not in credit.causes for cause in causes):
        return 0
    lost = sum(1 - credit.causes[cause].share for cause in causes)
    return max(0, 1 - lost)


def is_in_doubt(verdict: Verdict, credit: Credit) -> bool:
    """Return whether a failing answer earns a share for mistakes that may not be its only ones."""
    if not verdict.faults:
        return False  # An earlier release stored the verdict, and did not record this.
    is_unproved = any(faults.is_whole is None for faults in _find_counted_faults(verdict, credit))
    return is_unproved and share(verdict, credit) > 0


def comments(verdict: Verdict, credit: Credit) -> list[str]:
    """Return what the student is told beside the diagnosis, as Markdown."""
    if _is_forgiven(verdict, credit):
        return [FORGIVEN]
    if verdict.passed:
        return []
    if verdict.message == WITHHELD:
        return []  # A comment would give away what a hidden test found.

    causes = [cause for faults in _find_counted_faults(verdict, credit) for cause in faults.causes]
    allowances = [credit.causes[cause] for cause in causes if cause in credit.causes]
    if share(verdict, credit) == 0:
        # A comment that goes with a share may promise marks that this answer has not got.
        allowances = [allowance for allowance in allowances if allowance.share == 0]
    return list(dict.fromkeys(allowance.comment for allowance in allowances if allowance.comment))


def _is_forgiven(verdict: Verdict, credit: Credit) -> bool:
    """Return whether an answer fails only through its helpers, and the course forgives that."""
    return credit.forgive_helpers and verdict.is_right_in_itself


def _find_counted_faults(verdict: Verdict, credit: Credit) -> list[Faults]:
    """Return the faults that cost points: the answer's own, and its helpers' unless forgiven."""
    # An earlier release stored only the causes.
    own_faults, *helpers_faults = verdict.faults or [Faults(verdict.causes)]
    counted = [own_faults]
    if not credit.forgive_helpers:
        counted += helpers_faults
    return [faults for faults in counted if not faults.is_none]
