"""What a failing answer earns, by the [credit] table of course.toml. Without one, nothing."""

from gptcourse.grading.config import Allowance, Credit
from gptcourse.sandbox.job import WITHHELD, Faults, Verdict

FORGIVEN = "This answer is right in itself, so it keeps its marks. An answer that it calls is not."


def _counted(verdict: Verdict, credit: Credit) -> list[Faults]:
    faults = verdict.faults or [Faults(verdict.causes)]
    return [each for each in faults[: 1 if credit.forgive_helpers else None] if not each.is_none]


def share(verdict: Verdict, credit: Credit) -> float:
    """Of a failing answer. Each cause costs what its share leaves, and an unknown one costs all."""
    counted = _counted(verdict, credit)
    if any(each.is_whole is False or not each.causes for each in counted):
        return 0
    causes = {cause for each in counted for cause in each.causes}
    return max(0, 1 - sum(1 - credit.causes.get(cause, Allowance()).share for cause in causes))


def is_in_doubt(verdict: Verdict, credit: Credit) -> bool:
    """Whether a failing answer earns a share for causes that may not be all that is wrong."""
    is_unproved = any(each.is_whole is None for each in _counted(verdict, credit))
    return bool(verdict.faults) and is_unproved and share(verdict, credit) > 0


def _is_forgiven(verdict: Verdict, credit: Credit) -> bool:
    return credit.forgive_helpers and verdict.is_right_in_itself


def earned(verdict: Verdict, points: float, credit: Credit) -> float:
    if _is_forgiven(verdict, credit):
        limit = verdict.points_with_right_helpers
        return points if limit is None else min(limit, points)
    if verdict.passed:
        return verdict.earned(points)
    return round(share(verdict, credit) * points, 6)


def comments(verdict: Verdict, credit: Credit) -> list[str]:
    """What the student is told beside the diagnosis, as Markdown."""
    if _is_forgiven(verdict, credit):
        return [FORGIVEN]
    if verdict.passed or verdict.message == WITHHELD:  # A comment would name the hidden cause.
        return []
    causes = [cause for each in _counted(verdict, credit) for cause in each.causes]
    allowances = [credit.causes[cause] for cause in causes if cause in credit.causes]
    if share(verdict, credit) == 0:  # A comment that goes with a share may promise those marks.
        allowances = [each for each in allowances if each.share == 0]
    return list(dict.fromkeys(each.comment for each in allowances if each.comment))
