"""A person's total on an assignment, which may be several chapters."""

from dataclasses import dataclass, field

from gptcourse.grading.scoring.grade import Grade

UNMARKED = "a written answer is not marked yet"


@dataclass
class Total:
    """A person's result on an assignment."""

    value: float | None
    obstacle: str = ""  # Why it must not go to the LMS.
    lacking: list[str] = field(default_factory=list)  # Chapters that count as 0.


def assignment_total(own: dict[str, Grade], chapters: list[str]) -> Total | None:
    """None if they handed in nothing of it."""
    handed_in = [own[c] for c in chapters if c in own and own[c].attempt]
    lacking = [c for c in chapters if c not in own or not own[c].attempt]
    unknown = own.get("")
    about = [a.chapters for a in unknown.attempts] if unknown else []
    if unknown and any(not each or {*each} & {*lacking} for each in about) and lacking:
        return Total(None, unknown.notes[0])
    if all(grade.is_incidental for grade in handed_in):
        return None
    totals = [grade.total for grade in handed_in]
    found = Total(None if None in totals else sum(filter(None, totals)), lacking=lacking)
    for grade in handed_in:
        held = [f"{flag.text}: {flag.fix}" for flag in grade.flags if flag.holds_grade]
        if grade.total is None and not held:
            held = [UNMARKED if grade.unmarked_count else "; ".join(grade.notes + grade.fixes)]
        found.obstacle = found.obstacle or "".join(held[:1])
    return found
