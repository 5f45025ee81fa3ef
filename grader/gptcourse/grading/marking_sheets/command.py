"""`gptcourse mark`, with a sheet to write or some to read."""

from pathlib import Path

from gptcourse.grading.config import read_settings
from gptcourse.grading.course import open_course
from gptcourse.grading.export.results import export_results
from gptcourse.grading.grades import identify_people, read_kept_roster, update_grades
from gptcourse.grading.marking_sheets.formats import read_rows
from gptcourse.grading.marking_sheets.reading import Reader
from gptcourse.grading.marking_sheets.rows import answers
from gptcourse.grading.marking_sheets.writing import sheet_paths, write_sheets
from gptcourse.grading.nbgrader_config import grading_seed


def write(
    folder: Path,
    sheet: Path,
    markers: str | None = None,
    assignment: str | None = None,
    is_anonymous: bool = False,
) -> list[str]:
    settings, paths = read_settings(folder), sheet_paths(sheet, markers)
    named = None if assignment is None else settings.named(assignment)
    with open_course(folder, settings) as course:
        grades = update_grades(course, identify_people(course, read_kept_roster(course))).grades
        chosen = [each for each in grades if not named or each.chapter in named.chapters]
        found = list(answers(chosen, grading_seed(folder)))
        return list(write_sheets(course, found, paths, is_anonymous))


def read(folder: Path, sheets: list[Path], overwrite: bool = False) -> tuple[list[str], list[str]]:
    """Take the marks, and bring every result up to date. Returns a summary, and the refusals."""
    settings = read_settings(folder)
    rows = [row for path in dict.fromkeys(sheets) for row in read_rows(path)]
    with open_course(folder, settings) as course:
        lists = read_kept_roster(course)
        people = identify_people(course, lists)
        reader = Reader(
            [*answers(update_grades(course, people).grades, grading_seed(folder))], overwrite
        )
        reader.read(rows, course.ledger)
        counts = {"were there already": reader.known, "blank": reader.blank}
        others = "".join(f", {count} {what}" for what, count in counts.items() if count)
        summary = [f"Rows: {reader.taken} taken, {len(reader.refusals)} refused{others}."]
        summary = export_results(
            course, people, update_grades(course, people), next(iter(lists), None), summary
        )
        return summary, reader.refusals
