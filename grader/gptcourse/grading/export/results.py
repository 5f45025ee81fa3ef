"""Writing every result of a run, and summing it up."""

from dataclasses import dataclass

from gptcourse.grading.common.csv_files import escape_formula, write_csv
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.export import changes, tables
from gptcourse.grading.export.feedback import Feedback
from gptcourse.grading.export.feedback_zips import write_returns
from gptcourse.grading.export.lesson import summarise, write_lesson
from gptcourse.grading.export.lms_columns import targets, worksheet_target
from gptcourse.grading.export.lms_file import Filling
from gptcourse.grading.export.notices import notices
from gptcourse.grading.export.report import count_by_status, write_report
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.scoring.grade import ClassGrades, Grade, answers_to_mark, group_by_person
from gptcourse.grading.scoring.missing import find_missing_grades
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People
from gptcourse.wording import list_some
from gptref import CourseError

FILLED, REMARKS = "lms-grades.csv", "lms-remarks.csv"
MOST_LINES = 12  # Of one kind, in the summary.


class LmsFileError(CourseError):
    """All was graded, but the LMS's file could not be filled."""

    def __init__(self, message: str, summary: list[str]) -> None:
        super().__init__(message)
        self.summary = summary


def export_results(
    course: Course,
    people: People,
    class_grades: ClassGrades,
    roster: ClassList | None,
    summary: list[str],
    sheet: Sheet | None = None,
    assignment: Assignment | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write every output of a run, and return `summary` with the lines about them added."""
    return _Export(course, people, class_grades, roster, summary).write(
        sheet, assignment, overwrite
    )


@dataclass
class _Export:
    course: Course
    people: People
    class_grades: ClassGrades
    roster: ClassList | None
    summary: list[str]

    def write(self, sheet: Sheet | None, named: Assignment | None, overwrite: bool) -> list[str]:
        course, folder, state = self.course, self.course.folder, self.course.state
        grades = [*self.class_grades.grades, *self._missing()]
        grades.sort(key=lambda each: (each.person.label.casefold(), each.chapter))
        moved = self._log_changes(grades)
        maxima = {chapter: layout.maximum() for chapter, layout in course.layouts.items()}
        tables.write_grades(folder, grades, course.settings)
        given = [a for a in self._assignments() if {*a.chapters} & {*course.handed_out}]
        tables.write_totals(folder, grades, given, maxima)
        tables.write_exercises(folder, grades, course.layouts)
        feedback = Feedback(course, grades)
        feedback.write()
        returns = list(write_returns(feedback, self._assignments()))
        warnings = [*course.warnings, *self.class_grades.problems]
        warnings += notices(course, self.people, grades, self.roster)
        filling, refusal = None, ""
        try:
            filling = sheet and self._fill(sheet, grades, maxima, named, overwrite)
        except CourseError as error:
            refusal = error.message
        lms_summary = filling.summary if filling else [refusal] * bool(refusal)
        if not filling and (folder / FILLED).exists():
            lms_summary.append(
                f"{FILLED} is stale, from an earlier run: --lms-gradebook makes a new one."
            )
        news = [change for change in moved if not change.is_routine]
        remarks = filling.remarks if filling else []
        summaries = summarise(grades)
        write_lesson(folder, summaries)
        write_report(
            folder,
            grades,
            summaries,
            course.settings,
            returns=returns,
            warnings=warnings,
            changes=news,
            lms_summary=lms_summary,
            lms_remarks=remarks,
        )
        state.unreported_changes = []
        course.save()
        self._sum_up(grades, moved, warnings)
        self.summary += [line for line in lms_summary if line != refusal] + _remarked(remarks)
        moving = {course.settings.assignment_of(change.chapter).name for change in moved}
        self.summary += [
            str(each) for each in returns if each.assignment in {*moving, named and named.name}
        ]
        self.summary.append(f"See grades.csv, report.html and feedback/ in {folder}.")
        if refusal:
            raise LmsFileError(refusal, self.summary)
        return self.summary

    def _log_changes(self, grades: list[Grade]) -> list[changes.Change]:
        """This comes before any grade is written, so that a kill hides no change."""
        state, now = self.course.state, changes.snapshot(grades)
        students = {each.person.label for each in grades}
        moved = changes.differences(state.logged_grades, now, students)
        changes.record(self.course.folder, moved)
        before, after = (
            {key.partition("/")[2] for key in each} for each in (state.logged_grades, now)
        )
        tables.remove_feedback(self.course.folder, before - after)
        moved = [*(changes.Change(**each) for each in state.unreported_changes), *moved]
        state.logged_grades, state.unreported_changes = now, list(map(vars, moved))
        self.course.save()
        return moved

    def _assignments(self) -> list[Assignment]:
        """Those of which anything has been handed in."""
        chapters = sorted(
            {each.chapter for each in self.class_grades.grades if not each.is_incidental}
            & self.course.layouts.keys()
        )
        found = map(self.course.settings.assignment_of, chapters)
        return list({assignment.name: assignment for assignment in found}.values())

    def _missing(self) -> list[Grade]:
        """A row for each person on the roster, for each assignment that others have handed in."""
        expected = {
            chapter: self.course.layouts[chapter]
            for assignment in self._assignments()
            for chapter in assignment.chapters
            if chapter in self.course.handed_out
        }
        enrolled = map(self.people.person_for, self.roster.people if self.roster else [])
        return find_missing_grades(self.class_grades, enrolled, expected)

    def _fill(
        self,
        sheet: Sheet,
        grades: list[Grade],
        maxima: dict[str, float],
        named: Assignment | None,
        overwrite: bool,
    ) -> Filling:
        course = self.course
        if named and (unknown := [c for c in named.chapters if c not in maxima]):
            raise CourseError(f"Nobody has handed in {unknown[0]}, so there is nothing to fill in.")
        if sheet.is_one_assignment:
            attempts = [attempt for each in grades for attempt in each.attempts]
            chosen = [worksheet_target(sheet, attempts, self.people, named, course.settings)]
        else:
            assignments = [named] if named else self._assignments()
            chosen = targets(sheet, assignments, maxima, course.state.unreleased, bool(named))
        filling = Filling(
            sheet, self.people, group_by_person(grades), maxima, course.state, overwrite
        )
        filling.summary.append(f"Filled in {FILLED}, for {sheet.system}:")
        for target in chosen:
            filling.fill(target)
        course.save()  # First, so that no value can reach the LMS without being known as ours.
        write_csv(course.folder / FILLED, sheet.rows_to_upload(), sheet.delimiter)
        remarks = [list(map(escape_formula, remark)) for remark in filling.remarks]
        write_csv(course.folder / REMARKS, [["student", "column", "remark"], *remarks])
        return filling

    def _sum_up(
        self, grades: list[Grade], moved: list[changes.Change], warnings: list[str]
    ) -> None:
        news = [str(change) for change in moved if not change.is_routine]
        routine = len(moved) - len(news)
        new = f" {routine} new or newly marked." if routine else ""
        changed = (
            f"{len(news)} changed (all are in {changes.CHANGES}):" if news else "None changed."
        )
        counts = count_by_status(grades)
        self.summary += [f"{counts}{new} {changed}", *_capped(news, changes.CHANGES)]
        troubled = [each for each in grades if each.status in ("flagged", "unreadable")]
        if labels := list(dict.fromkeys(each.person.label for each in troubled)):
            self.summary.append(f"To look at, in report.html: {list_some(labels)}.")
        self.summary += [line.strip() for line in _capped(warnings, "report.html")]
        if waiting := answers_to_mark(grades):
            self.summary.append(
                f"Written answers to mark: {waiting}. Run `mark`, or `mark --sheet`."
            )


def _capped(lines: list[str], where: str) -> list[str]:
    more = [f"and {len(lines) - MOST_LINES} more, in {where}."] * (len(lines) > MOST_LINES)
    return [f"  {line}" for line in lines[:MOST_LINES] + more]


def _remarked(remarks: list[tuple[str, str, str]]) -> list[str]:
    """A line for each remark, with all whom it is about."""
    students: dict[tuple[str, str], list[str]] = {}
    for student, column, text in remarks:
        students.setdefault((column, text), []).append(student)
    lines = [f"{list_some(each)}, {column}: {text}." for (column, text), each in students.items()]
    return _capped(lines, REMARKS)
