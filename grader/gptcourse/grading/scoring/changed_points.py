"""Noticing that a test which computes its own score has been given other points.

A test that ends in a number is written for a certain maximum: `sum(cases)` over two cases gives 2
at most. If its points are then raised to 4, a perfect answer would get half marks.
"""

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.grade import Grade
from gptcourse.hashing import digest
from gptcourse.notebook.master import Master
from gptcourse.sandbox.job import checked_name


def points_written_for(masters: dict[str, Master], known: dict[str, float]) -> dict[str, float]:
    """Return `known`, with today's points added for each instructor's test whose text is new."""
    known = dict(known)
    for chapter, master in masters.items():
        for test, source in master.tests.items():
            if not checked_name(source):
                known.setdefault(_key(chapter, test, source), master.points(test))
    return known


def hold_scores_on_an_old_scale(
    grades: list[Grade], masters: dict[str, Master], known: dict[str, float]
) -> None:
    for chapter, master in masters.items():
        for test, source in master.tests.items():
            points = master.points(test)
            written_for = known.get(_key(chapter, test, source), points)
            if points and written_for and written_for != points:
                own = [each for each in grades if each.chapter == chapter]
                _hold(own, test, written_for, points)


def _hold(grades: list[Grade], test: str, written_for: float, points: float) -> None:
    given = []
    for each in grades:
        result = each.attempt.result if each.attempt else None
        verdict = result.verdicts.get(test) if result else None
        if verdict and verdict.points:
            given.append((each, verdict.points))
    if max((score for _, score in given), default=points) == points:
        return  # The best answer gets just the new points, so those were changed to fit the test.
    flag = Flag(
        f"the test {test} computes its own score, and was written for {format_number(written_for)} "
        f"points, but is now worth {format_number(points)}",
        f"change its last line so that a perfect answer gets {format_number(points)}, and release again",
        holds_grade=True,
    )
    for each, _ in given:
        is_marked = any(
            x.question.name == test and x.manual_score is not None for x in each.question_scores
        )
        if not is_marked and not each.is_dismissed(flag):
            each.flags.append(flag)


def _key(chapter: str, test: str, source: str) -> str:
    return f"{chapter}/{test}/{digest(source)}"
