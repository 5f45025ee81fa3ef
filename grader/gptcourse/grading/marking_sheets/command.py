"""`gptcourse mark --sheet`, which writes marking sheets, and `mark --read`, which reads them."""

from pathlib import Path

from gptcourse.grading.config import read_settings
from gptcourse.grading.course import open_course
from gptcourse.grading.export.results import export_results
from gptcourse.grading.grades import identify_people, read_kept_roster, update_grades
from gptcourse.grading.marking_sheets.answers import list_answers
from gptcourse.grading.marking_sheets.formats import read_rows
from gptcourse.grading.marking_sheets.reading import enter_rows
from gptcourse.grading.marking_sheets.writing import name_sheets, write_sheets
from gptcourse.grading.nbgrader_config import grading_seed


def write(
    folder: Path,
    sheet: Path,
    markers: str | None = None,
    assignment: str | None = None,
    is_anonymous: bool = False,
) -> list[str]:
    """Write the answers that wait for a mark to a sheet for each marker, and return a summary."""
    # Refuse bad options before the course is opened.
    settings = read_settings(folder)
    paths = name_sheets(sheet, markers)
    requested = None if assignment is None else settings.named(assignment)

    with open_course(folder, settings) as course:
        people = identify_people(course, read_kept_roster(course))
        grades = update_grades(course, people).grades
        if requested:
            grades = [grade for grade in grades if grade.chapter in requested.chapters]
        answers = list_answers(grades, grading_seed(folder))
        return write_sheets(course, answers, paths, is_anonymous)


def read(folder: Path, sheets: list[Path], overwrite: bool = False) -> tuple[list[str], list[str]]:
    """Take the marks in some sheets, and bring every result up to date.

    Returns a summary, and a sentence for each row that was refused.
    """
    settings = read_settings(folder)
    rows = []
    for path in dict.fromkeys(sheets):  # A file that is given twice is read once.
        rows += read_rows(path)

    with open_course(folder, settings) as course:
        class_lists = read_kept_roster(course)
        people = identify_people(course, class_lists)
        answers = list_answers(update_grades(course, people).grades, grading_seed(folder))
        tally = enter_rows(rows, answers, course.ledger, overwrite)

        class_grades = update_grades(course, people)  # Again, with the new marks.
        roster = class_lists[0] if class_lists else None
        summary = export_results(course, people, class_grades, roster, [tally.describe()])
        return summary, tally.refusals
