"""A person's total on an assignment, which may be several chapters."""

from dataclasses import dataclass, field

from gptcourse.grading.scoring.grade import Standing

UNMARKED = "a written answer is not marked yet"


@dataclass
class Total:
    """A person's result on an assignment."""

    value: float | None
    obstacle: str = ""  # Why it must not go to the LMS.
    lacking: list[str] = field(default_factory=list)  # Chapters that count as 0.


def total_of(own: dict[str, Standing], chapters: list[str]) -> Total | None:
    """None if they handed in nothing of it."""
    handed_in = [own[c] for c in chapters if c in own and own[c].attempt]
    lacking = [c for c in chapters if c not in own or not own[c].attempt]
    unknown = own.get("")
    about = [a.chapters for a in unknown.attempts] if unknown else []
    if unknown and any(not each or {*each} & {*lacking} for each in about) and lacking:
        return Total(None, unknown.notes[0])
    if all(standing.is_incidental for standing in handed_in):
        return None
    totals = [standing.total for standing in handed_in]
    found = Total(None if None in totals else sum(filter(None, totals)), lacking=lacking)
    for standing in handed_in:
        held = [f"{flag.text}: {flag.fix}" for flag in standing.flags if flag.holds]
        if standing.total is None and not held:
            held = [UNMARKED if standing.to_mark else "; ".join(standing.notes + standing.fixes)]
        found.obstacle = found.obstacle or "".join(held[:1])
    return found
