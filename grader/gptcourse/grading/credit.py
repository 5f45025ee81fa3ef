"""What a failing answer earns, by the [credit] table of course.toml. Without one, nothing."""

from dataclasses import dataclass, field

from gptcourse.sandbox.job import Verdict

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


def share(verdict: Verdict, credit: Credit) -> float:
    """Of a failing answer. Each cause costs what its share leaves, and an unknown one costs all."""
    if credit.forgive_helpers and verdict.passes_alone:
        return 1
    if verdict.has_more_wrong or not verdict.causes:
        return 0
    lost = sum(1 - credit.causes.get(cause, Allowance()).share for cause in {*verdict.causes})
    return max(0, 1 - lost)


def earned(verdict: Verdict, points: float, credit: Credit) -> float:
    return verdict.earned(points) if verdict.passed else round(share(verdict, credit) * points, 6)


def comments(verdict: Verdict, credit: Credit) -> list[str]:
    """What the student is told beside the diagnosis, as Markdown."""
    if verdict.passed:
        return []
    if credit.forgive_helpers and verdict.passes_alone:
        return [FORGIVEN]
    known = (credit.causes[cause] for cause in verdict.causes if cause in credit.causes)
    return list(dict.fromkeys(each.comment for each in known if each.comment))
