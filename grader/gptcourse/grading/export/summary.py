"""The lines that `grade` prints about the results. report.html says the same at more length."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.export.changes import CHANGES_FILE, Change
from gptcourse.grading.export.feedback_zips import ZIPS_FOLDER, FeedbackZip
from gptcourse.grading.export.lms_file.writing import REMARKS_FILE, LmsOutcome
from gptcourse.grading.scoring.grade import Grade, answers_to_mark
from gptcourse.wording import count_of, list_some

MOST_LINES = 12  # Of one kind. The rest are counted, and are listed in a file.


@dataclass(frozen=True)
class RunOutcome:
    """What a run has to tell the instructor, in the summary and in the report."""

    grades: list[Grade]
    changes: list[Change]
    warnings: list[str]
    lms_file: LmsOutcome
    feedback_zips: list[FeedbackZip]

    @property
    def notable_changes(self) -> list[Change]:
        """The changes to grades that a student may have been given already."""
        return [change for change in self.changes if not change.is_routine]

    @property
    def grades_to_check(self) -> list[Grade]:
        """The grades that a person should look at."""
        return [grade for grade in self.grades if grade.status in ("flagged", "unreadable")]


def summarize_run(course: Course, outcome: RunOutcome, requested: Assignment | None) -> list[str]:
    """Return the lines to print. `requested` is the assignment given with --assignment, if any."""
    return [
        describe_statuses(outcome.grades),
        *_describe_changes(outcome),
        *_describe_work_left(outcome),
        *_describe_lms_file(outcome.lms_file),
        *_describe_feedback_zips(course, outcome, requested),
        f"See grades.csv, report.html and feedback/ in {course.folder}.",
    ]


def describe_statuses(grades: list[Grade]) -> str:
    """Return a line such as "The results cover 3 students and 5 notebooks: 4 graded, 1 missing"."""
    if not grades:
        return "There are no grades yet."
    students = count_of(len({grade.person for grade in grades}), "student")
    notebooks = count_of(len(grades), "notebook")
    statuses = Counter(grade.status for grade in grades)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    return f"The results cover {students} and {notebooks}: {counts}."


def _describe_changes(outcome: RunOutcome) -> list[str]:
    """Return lines that count the routine changes, and list the others."""
    notable = outcome.notable_changes
    routine_count = len(outcome.changes) - len(notable)
    sentences = []
    if routine_count:
        sentences.append(f"This run recorded {count_of(routine_count, 'new grade')}.")
    if notable:
        grades = count_of(len(notable), "earlier grade")
        sentences.append(f"{grades} changed, as {CHANGES_FILE} also records:")
    else:
        sentences.append("No earlier grade changed.")
    details = _shorten([change.describe() for change in notable], CHANGES_FILE)
    return [" ".join(sentences), *_indent(details)]


def _describe_work_left(outcome: RunOutcome) -> list[str]:
    """Return lines about what the instructor has to check, put right or mark."""
    lines = []
    students = list(dict.fromkeys(grade.person.label for grade in outcome.grades_to_check))
    if students:
        lines.append(f"report.html says what to check in the work of {list_some(students)}.")
    lines += [warning.strip() for warning in _shorten(outcome.warnings, "report.html")]
    if unmarked_count := answers_to_mark(outcome.grades):
        lines.append(
            f"You have {count_of(unmarked_count, 'written answer')} to mark. Run `mark` to do "
            "that in your browser, or `mark --sheet` to do it in a spreadsheet."
        )
    return lines


def _describe_lms_file(lms_file: LmsOutcome) -> list[str]:
    """Return what was filled in, and a line for each remark with all the students it is about."""
    students_by_remark = defaultdict(list)
    for remark in lms_file.remarks:
        students_by_remark[remark.column, remark.text].append(remark.student)
    remarks = [
        f"{list_some(students)}, {column}: {text}."
        for (column, text), students in students_by_remark.items()
    ]
    return [*lms_file.summary, *_indent(_shorten(remarks, REMARKS_FILE))]


def _describe_feedback_zips(
    course: Course, outcome: RunOutcome, requested: Assignment | None
) -> list[str]:
    """Return a line for each zip of an assignment that this run was about.

    Those of earlier weeks have been uploaded, and would be repeated in every run.
    """
    current = {course.settings.assignment_of(change.chapter).name for change in outcome.changes}
    if requested:
        current.add(requested.name)
    return [
        _describe_feedback_zip(feedback_zip)
        for feedback_zip in outcome.feedback_zips
        if feedback_zip.assignment in current
    ]


def _describe_feedback_zip(feedback_zip: FeedbackZip) -> str:
    if feedback_zip.page_count:
        pages = count_of(feedback_zip.page_count, "page")
        sentences = [f"{ZIPS_FOLDER}/{feedback_zip.filename} holds {pages} of feedback to upload."]
    else:
        sentences = [f"No feedback on {feedback_zip.assignment} is ready to upload."]
    for reason, students in feedback_zip.left_out.items():
        sentences.append(f"These students are left out, as {reason}: {list_some(students)}.")
    return " ".join([*sentences, *feedback_zip.advice])


def _shorten(lines: list[str], full_list: str) -> list[str]:
    """Return the first few lines. If there are more, a last line says which file has them."""
    if len(lines) <= MOST_LINES:
        return lines
    return [*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES} more, in {full_list}."]


def _indent(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
