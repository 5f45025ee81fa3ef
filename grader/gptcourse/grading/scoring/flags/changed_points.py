"""Noticing that a test which computes its own score has been given other points.

A test that ends in a number is written for a certain maximum: `sum(cases)` over two cases gives 2
at most. If its points are then raised to 4, a perfect answer would get half marks. So the course
remembers the points that each of the instructor's tests had when its text was new.
"""

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.flags.dismissal import Dismissals
from gptcourse.grading.scoring.grade import Notes, QuestionScore
from gptcourse.grading.scoring.history import History
from gptcourse.hashing import digest
from gptcourse.notebook.master import Master
from gptcourse.sandbox.job import checked_name


def add_original_points(
    original_points: dict[str, float], masters: dict[str, Master]
) -> dict[str, float]:
    """Return `original_points`, with today's points for each instructor's test that is new."""
    updated = dict(original_points)
    for chapter, master in masters.items():
        for test, source in master.tests.items():
            is_instructors_test = not checked_name(source)
            if is_instructors_test:
                updated.setdefault(_key(chapter, test, source), master.points(test))
    return updated


def find_changed_points(
    histories: list[History], masters: dict[str, Master], original_points: dict[str, float]
) -> dict[History, dict[str, Flag]]:
    """Return, for each history, a flag for each test that has scored it out of outdated points."""
    flags: dict[History, dict[str, Flag]] = {}
    for chapter, master in masters.items():
        for test, source in master.tests.items():
            points = master.points(test)
            written_for = original_points.get(_key(chapter, test, source), points)
            if not points or not written_for or written_for == points:
                continue
            scores = _find_computed_scores(histories, chapter, test)
            if scores and max(scores.values()) == points:
                continue  # The best answer gets just the new points, so they do fit the test.
            for history in scores:
                flags.setdefault(history, {})[test] = _flag_test(test, written_for, points)
    return flags


def note_changed_points(
    flags_by_test: dict[str, Flag], scores: list[QuestionScore], dismissals: Dismissals
) -> Notes:
    """Return those of one grade's flags that are not dismissed, nor on a test marked by hand."""
    marked = {score.question.name for score in scores if score.manual_score is not None}
    flags = [
        flag
        for test, flag in flags_by_test.items()
        if test not in marked and not dismissals.covers(flag)
    ]
    return Notes(flags)


def _find_computed_scores(
    histories: list[History], chapter: str, test: str
) -> dict[History, float]:
    """Return the scores, other than 0, that a test has computed for the attempts that count."""
    scores = {}
    for history in histories:
        result = history.attempt.result
        if history.chapter != chapter or result is None:
            continue
        verdict = result.verdicts.get(test)
        if verdict and verdict.points:
            scores[history] = verdict.points
    return scores


def _flag_test(test: str, written_for: float, points: float) -> Flag:
    return Flag(
        f"the test {test} computes its own score, and was written for {format_number(written_for)} "
        f"points, but is now worth {format_number(points)}",
        f"change its last line so that a perfect answer gets {format_number(points)}, and release "
        "again",
        holds_grade=True,
    )


def _key(chapter: str, test: str, source: str) -> str:
    """Return the key under which a test's points are stored. An edit to the test changes it."""
    return f"{chapter}/{test}/{digest(source)}"
