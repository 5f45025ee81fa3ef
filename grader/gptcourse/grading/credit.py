"""What a failing answer earns, by the [credit] table of course.toml. Without one, nothing."""

from dataclasses import dataclass, field

from gptcourse.sandbox.job import Faults, Verdict

# No attempt, no honest one, or nothing that is known of it.
EARN_NOTHING = {
    "checker-failed",
    "not-defined",
    "not-written",
    "patches-checker",
    "stopped",
    "unexplained",
    "uses-reference",
}
FORGIVEN = "This answer is right in itself, so it keeps its marks. An answer that it calls is not."


@dataclass(frozen=True)
class Allowance:
    share: float = 0
    comment: str = ""


@dataclass(frozen=True)
class Credit:
    causes: dict[str, Allowance] = field(default_factory=dict)
    forgive_helpers: bool = False

    def __bool__(self) -> bool:
        return bool(self.causes) or self.forgive_helpers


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


def earned(verdict: Verdict, points: float, credit: Credit) -> float:
    return verdict.earned(points) if verdict.passed else round(share(verdict, credit) * points, 6)


def comments(verdict: Verdict, credit: Credit) -> list[str]:
    """What the student is told beside the diagnosis, as Markdown."""
    if verdict.passed:
        return []
    if credit.forgive_helpers and verdict.is_right_in_itself:
        return [FORGIVEN]
    causes = [cause for each in _counted(verdict, credit) for cause in each.causes]
    known = (credit.causes[cause] for cause in causes if cause in credit.causes)
    return list(dict.fromkeys(each.comment for each in known if each.comment))
