"""report.html, for the instructor alone: who needs a look, and what the class got wrong.

The page's sections are in templates/report.html, and its tables' columns in report_tables.py.
"""

from collections import defaultdict
from pathlib import Path

from gptcourse.files import write_if_changed
from gptcourse.grading.common.csv_files import read_csv
from gptcourse.grading.common.html_pages import PAGES
from gptcourse.grading.config import EARN_NOTHING, line_to_add
from gptcourse.grading.course import Course
from gptcourse.grading.export import report_tables
from gptcourse.grading.export.class_statistics import ChapterStatistics
from gptcourse.grading.export.summary import RunOutcome, describe_statuses
from gptcourse.grading.export.tables import NOT_GRADED
from gptcourse.grading.scoring.grade import Grade, answers_to_mark
from gptcourse.wording import count_of, list_some


def write_report(course: Course, outcome: RunOutcome, statistics: list[ChapterStatistics]) -> None:
    """Write report.html."""
    grades = outcome.grades
    late = [grade for grade in grades if grade.lateness.is_late]
    repaired = [grade for grade in grades if grade.status == "repaired"]
    page = PAGES.get_template("report.html").render(
        # The values, in the order of the page's sections.
        status_counts=describe_statuses(grades),
        unmarked_count=answers_to_mark(grades),
        isolation_gaps=_find_isolation_gaps(grades),
        warnings=outcome.warnings,
        grades_to_check=report_tables.make_notes_table(outcome.grades_to_check),
        changes=report_tables.make_changes_table(outcome.notable_changes),
        lms_error=outcome.lms_file.error,
        lms_summary=outcome.lms_file.summary,
        lms_remarks=report_tables.make_remarks_table(outcome.lms_file.remarks),
        feedback_zips=outcome.feedback_zips,
        chapters=statistics,
        credit_by_cause=course.settings.credit.causes,
        late=report_tables.make_late_table(late, course.settings.zone),
        students_with_solution_markers=_find_solution_markers(grades),
        missing=[grade for grade in grades if grade.status == "missing"],
        repaired=report_tables.make_notes_table(repaired),
        not_graded=report_tables.make_not_graded_table(_read_not_graded(course.folder)),
        # The functions that the template calls.
        suggest_credit=_suggest_credit,
        count_of=count_of,
        list_some=list_some,
    )
    write_if_changed(course.folder / "report.html", page.encode(errors="replace"))


def _find_isolation_gaps(grades: list[Grade]) -> list[str]:
    """Return what any student's code could reach, because it was run without isolation."""
    gaps: set[str] = set()
    for grade in grades:
        if grade.attempt and grade.attempt.result:
            gaps.update(grade.attempt.result.not_isolated)
    return sorted(gaps)


def _find_solution_markers(grades: list[Grade]) -> dict[str, list[str]]:
    """Return, by chapter, the students whose answers have the line `### BEGIN SOLUTION`."""
    students = defaultdict(list)
    for grade in grades:
        attempt = grade.attempt
        if attempt and attempt.result and attempt.summary and attempt.summary.has_solution_markers:
            students[grade.chapter].append(grade.person.label)
    return dict(sorted(students.items()))


def _read_not_graded(folder: Path) -> list[report_tables.UngradedFile]:
    """Return the rows of not-graded.csv, which may be from an earlier run than this one."""
    path = folder / NOT_GRADED
    if not path.exists():
        return []
    rows = read_csv(path).rows[1:]  # Without the titles.
    return [report_tables.UngradedFile(file, " ".join(reason)) for file, *reason in rows]


def _suggest_credit(cause: str) -> str:
    """Return how to give part marks for a cause in course.toml, or "" if it can earn none."""
    if cause in EARN_NOTHING:
        return ""
    return line_to_add("credit", cause, '{ share = 0.5, comment = "" }')
