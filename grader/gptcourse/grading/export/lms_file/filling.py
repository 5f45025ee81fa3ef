"""Filling in one column of an LMS's file.

A cell is changed only if it is blank or holds what an earlier run exported. A number that the
instructor typed is kept, unless they give --overwrite. Text such as "EX", for excused, always is.
"""

from dataclasses import dataclass

from gptcourse.grading.common.csv_files import format_number, read_number, rounded
from gptcourse.grading.common.names import normalize
from gptcourse.grading.config import SETTINGS, toml_string
from gptcourse.grading.course import Course
from gptcourse.grading.export.lms_file.cells import ROUNDING, Cell, are_equal
from gptcourse.grading.export.lms_file.columns import Target
from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.totals import assignment_total
from gptcourse.grading.students.people import People, Person, explain_missing_row
from gptcourse.wording import count_of


@dataclass(frozen=True)
class CellRemark:
    """Something that the instructor should know about one cell: a row of lms-remarks.csv."""

    student: str
    column: str
    text: str


@dataclass(frozen=True)
class ColumnOutcome:
    """What became of one column."""

    summary: str
    remarks: list[CellRemark]


@dataclass(frozen=True)
class _CellOutcome:
    is_filled: bool  # The cell stands for the student's grade.
    remarks: list[str]


class ColumnFiller:
    """Writes the grades into one column of a sheet, and notes each value in the course's state."""

    def __init__(
        self,
        course: Course,
        people: People,
        grades: dict[Person, dict[str, Grade]],
        sheet: Sheet,
        target: Target,
        overwrite: bool,
    ) -> None:
        self.state = course.state
        self.people = people
        self.grades = grades  # By person, and then by chapter.
        self.sheet = sheet
        self.target = target
        self.overwrite = overwrite
        # A total is scaled from the chapters' points to the column's, where the file gives those.
        self.maximum = sum(course.layouts[chapter].maximum() for chapter in target.chapters)
        self.out_of = target.column.points or self.maximum
        self.cells = [self._read_cell(identity, row) for identity, row in sheet.people()]
        self.may_lms_deduct = self._may_lms_deduct()

    def fill(self) -> ColumnOutcome:
        """Fill in every cell that can be, and return what to tell the instructor."""
        column = self.target.column
        self.sheet.filled_columns.add(column.index)
        without_row = self._find_students_without_row()
        remarks = []
        filled_count = 0
        missing_count = 0
        for cell in self.cells:
            if cell.total is None:
                missing_count += 1
                texts = [self._explain_no_submission(cell, is_any_without_row=bool(without_row))]
            else:
                outcome = self._fill_cell(cell)
                texts = outcome.remarks
                if outcome.is_filled:
                    filled_count += 1
            if texts:
                remarks.append(CellRemark(cell.person.label, column.title, "; ".join(texts)))
        for person in without_row:
            text = f"left out: {explain_missing_row(person)}"
            remarks.append(CellRemark(person.label, column.title, text))
        left_out_count = len(self.cells) - filled_count - missing_count + len(without_row)
        return ColumnOutcome(self._summarize(filled_count, left_out_count, missing_count), remarks)

    def _read_cell(self, identity: Identity, row: list[str]) -> Cell:
        chapters = self.target.chapters
        person = self.people.person_for(identity)
        by_chapter = self.grades.get(person, {})
        text = row[self.target.column.index].strip()
        # A Moodle participant's ref holds their name, which may change.
        row_key = identity.ids.get("participant", identity.ref)
        history_key = f"{'+'.join(chapters)}/{row_key}"
        return Cell(
            person=person,
            identity=identity,
            row=row,
            text=text,
            number=self.sheet.value_in(text),
            grades=[by_chapter[chapter] for chapter in chapters if chapter in by_chapter],
            total=assignment_total(by_chapter, chapters),
            history_key=history_key,
            history=self.state.exported_values.get(history_key) or self._format_1_history(person),
        )

    def _format_1_history(self, person: Person) -> list[float]:
        """Return what format 1, which kept no history, exported: going by its grades.csv."""
        earned = 0.0
        maximum = 0.0
        for chapter in self.target.chapters:
            stored = self.state.format_1_totals.get(f"{chapter}/{person.label}")
            chapter_total, chapter_maximum = stored or (0, 0)
            if not chapter_maximum:
                return []
            earned += chapter_total
            maximum += chapter_maximum
        return [round(earned * self.out_of / maximum, 2)]

    def _may_lms_deduct(self) -> bool:
        """Return whether the LMS may have taken its own late deduction off what we exported."""
        if not self.sheet.has_own_late_policy:
            return False
        # A late policy applies to everybody, so late work that has kept our grade rules it out.
        # A 0 would be kept in any case.
        return not any(
            cell.is_late_in_lms and cell.number and cell.find_in_history() is not None
            for cell in self.cells
        )

    def _find_students_without_row(self) -> list[Person]:
        """Return those who have submitted the column's chapters, but are not in the file."""
        listed = {cell.person for cell in self.cells}
        return [
            person
            for person, by_chapter in self.grades.items()
            if person not in listed and assignment_total(by_chapter, self.target.chapters)
        ]

    def _fill_cell(self, cell: Cell) -> _CellOutcome:
        """Write the grade of a student who has submitted, unless something speaks against it."""
        assert cell.total
        # Is the cell's number one of ours, either as we exported it or less a late deduction?
        index = cell.find_in_history()
        before_deduction = None
        if index is None and self.may_lms_deduct:
            index = cell.find_before_deduction(self.out_of)
            if index is not None:
                before_deduction = cell.history[index]
        is_ours = index is not None
        if is_ours:
            # Once the LMS shows a later value of ours, an earlier one there is a person's choice.
            cell.history = cell.history[index:]
            self.state.exported_values[cell.history_key] = cell.history

        obstacle = self._find_obstacle(cell)
        if obstacle or cell.total.value is None:
            remarks = [f"left out: {obstacle}"] if obstacle else []
            if is_ours:
                remarks.append(f"its cell still holds {cell.text}, from an earlier export")
            return _CellOutcome(is_filled=False, remarks=remarks)

        value, remarks = self._scale(cell.total.value)
        is_typed_by_instructor = not is_ours and not self._is_blank(cell)
        if before_deduction is not None:
            remarks.append(self._explain_deduction(cell, before_deduction, value))
        elif is_typed_by_instructor and not are_equal(value, cell.number):
            if not self.overwrite or cell.number is None:
                return _CellOutcome(is_filled=False, remarks=[self._explain_kept(cell, value)])
            remarks.append(f"replaced your {cell.text} with {format_number(value)}")

        # If the grade is the same as before the deduction, the LMS has the right value already.
        if not are_equal(value, before_deduction):
            self._write(cell, value)

        if cell.total.lacking:
            remarks.append(f"{', '.join(cell.total.lacking)} was not handed in, and counts as 0")
        if flags := [flag for grade in cell.grades for flag in grade.flags]:
            remarks.append(f"filled, though flagged: {flags[0].text}")
        return _CellOutcome(is_filled=True, remarks=remarks)

    def _is_blank(self, cell: Cell) -> bool:
        return cell.text.casefold() in self.sheet.blanks

    def _find_obstacle(self, cell: Cell) -> str:
        """Return why no grade may go into a cell, or "" if one may."""
        assert cell.total
        obstacle = cell.total.obstacle or _find_mismatch(cell) or self.sheet.refusal(cell.row)
        if not obstacle and not self.maximum:
            return "the assignment is worth no points"
        return obstacle

    def _scale(self, total: float) -> tuple[float, list[str]]:
        """Return a total in the column's points, and a remark if extra credit takes it too high."""
        value = total * self.out_of / self.maximum
        if value <= self.out_of + ROUNDING:
            return rounded(value), []
        out_of = format_number(self.out_of)
        remark = f"extra credit makes {format_number(value)} of {out_of}"
        if self.sheet.takes_extra_credit:
            return rounded(value), [remark]
        remark += f", which {self.sheet.system} would skip, so it gets {out_of}"
        return rounded(self.out_of), [remark]

    def _write(self, cell: Cell, value: float) -> None:
        is_changed = not are_equal(value, cell.number)
        # Blackboard's "Needs Grading(4.00)" has the value 4, but only a plain 4 grades the attempt.
        if is_changed or read_number(cell.text) is None:
            cell.row[self.target.column.index] = self.sheet.score(value)
        if is_changed:
            earlier = [exported for exported in cell.history if exported != value]
            self.state.exported_values[cell.history_key] = [*earlier, value]

    def _explain_no_submission(self, cell: Cell, is_any_without_row: bool) -> str:
        """Return the remark on a student who submitted nothing, or only other chapters."""
        remark = "no submission of this assignment"
        if cell.find_in_history() is not None:
            return f"{remark}; its cell still holds {cell.text}, from an earlier export"
        if not self._is_blank(cell):
            return f"{remark}; its cell keeps {cell.text}"
        if is_any_without_row:
            remark += ", unless it is one of those that fit no row"
        return f"{remark}. {self.sheet.meaning_of_a_blank}: if it should count, enter 0 there"

    def _explain_deduction(self, cell: Cell, before_deduction: float, value: float) -> str:
        """Return the remark on a cell that holds our grade less the LMS's late deduction."""
        system = self.sheet.system
        remark = f"{cell.text} is {format_number(before_deduction)} less {system}'s late deduction"
        if not are_equal(value, before_deduction):
            replacement = format_number(value)
            remark += f", so it is replaced with {replacement}, from which {system} deducts again"
        if any(grade.penalty for grade in cell.grades):
            remark += f"; {SETTINGS} has a late penalty too, so switch one of the two off"
        return remark

    def _explain_kept(self, cell: Cell, value: float) -> str:
        """Return the remark on a cell that keeps what the instructor typed, in place of `value`."""
        remark = f"kept your {cell.text}, where the grade is {format_number(value)}"
        if cell.number is None:
            return remark
        remark += " (--overwrite replaces it)"
        is_below_ours = cell.number < max(cell.history, default=0)
        if self.may_lms_deduct and cell.is_late_in_lms and is_below_ours:
            remark += f"; it may instead come from {self.sheet.system}'s late policy"
        return remark

    def _summarize(self, filled_count: int, left_out_count: int, missing_count: int) -> str:
        """Return the summary's line on this column, with any advice about uploading it."""
        column = self.target.column
        counts = f"{count_of(filled_count, 'grade')} filled in, {left_out_count} left out"
        if missing_count:
            counts += f", {count_of(missing_count, 'student')} with no submission"
        which = "The new column" if self.target.is_new else "The column"
        result = (
            f"{which} {toml_string(column.title)} is out of {format_number(self.out_of)}, "
            f"and counts {' + '.join(self.target.chapters)}: {counts}."
        )
        advice = column.advice
        if column.points is None and not advice:
            advice = "The file does not say what it is out of."
        sentences = [result, advice, self.target.hint, self.sheet.upload_advice]
        return " ".join(sentence for sentence in sentences if sentence)


def _find_mismatch(cell: Cell) -> str:
    """Return why a row is another group's or another assignment's than the grade, or "".

    Rows are matched with people, so a grade could otherwise follow a name into the wrong row.
    """
    row = cell.identity
    row_groups = {normalize(group) for group in row.groups}
    groups = {grade.attempt.group for grade in cell.grades if grade.attempt} - {""}
    if row_groups and not groups <= row_groups:
        return (
            f"this file has them in {row.groups[0]}, and the assignment in another group. If "
            "the file is right, export with --assignment and --regroup"
        )

    # Moodle gives a student a new participant id in each assignment. A group's work has the group's
    # id, and work from elsewhere has none, so neither says anything about the row.
    attempts = [attempt for grade in cell.grades for attempt in grade.attempts]
    ids = {attempt.submitter.ids.get("participant") for attempt in attempts if not attempt.members}
    can_compare = "participant" in row.ids and bool(ids) and None not in ids
    if can_compare and row.ids["participant"] not in ids:
        return "their submission is from another Moodle assignment, or from a namesake"
    return ""
