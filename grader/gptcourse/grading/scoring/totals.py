"""A person's total on an assignment, which may be several chapters."""

from dataclasses import dataclass, field

from gptcourse.grading.scoring.grade import Grade, sum_if_known
from gptcourse.grading.scoring.missing import may_be_in_unreadable_file

UNMARKED = "a written answer is not marked yet"


@dataclass(frozen=True)
class Total:
    """A person's result on an assignment."""

    value: float | None
    obstacle: str = ""  # Why it must not go to the LMS yet, if it must not.
    lacking: list[str] = field(default_factory=list)  # Chapters not handed in, which count as 0.


def assignment_total(grades: dict[str, Grade], chapters: list[str]) -> Total | None:
    """Add up one person's grades, given by chapter, on the chapters of an assignment.

    Returns None if they have handed in nothing of it.
    """
    handed_in = []
    lacking = []
    for chapter in chapters:
        grade = grades.get(chapter)
        if grade and grade.attempt:
            handed_in.append(grade)
        else:
            lacking.append(chapter)

    if any(may_be_in_unreadable_file(chapter, grades) for chapter in lacking):
        why_unreadable = grades[""].notes[0]
        return Total(None, obstacle=why_unreadable)
    if all(grade.is_incidental for grade in handed_in):
        return None
    value = sum_if_known([grade.total for grade in handed_in])
    return Total(value, _find_obstacle(handed_in), lacking)


def _find_obstacle(grades: list[Grade]) -> str:
    """Return the first reason why any of some grades is not final, or "" if all of them are."""
    for grade in grades:
        for flag in grade.flags:
            if flag.holds_grade:
                return f"{flag.text}: {flag.fix}"
        if grade.total is None:
            if grade.unmarked_count:
                return UNMARKED
            if explanation := "; ".join(grade.notes + grade.fixes):
                return explanation
    return ""
