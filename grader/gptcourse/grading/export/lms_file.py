"""Filling in the file that an LMS exports. Only blanks, and what `grade` wrote, are changed."""

from dataclasses import dataclass, field

from gptcourse.grading.common.csv_files import format_number, read_number, rounded
from gptcourse.grading.common.names import normalize
from gptcourse.grading.config import SETTINGS, toml_string
from gptcourse.grading.export.lms_columns import Target
from gptcourse.grading.ledger.records import CourseState, Identity
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.totals import Total, assignment_total
from gptcourse.grading.students.people import People, Person, explain_missing_row

ROUNDING = 0.0051  # An LMS gives back two decimal places.
DEDUCTION_STEP = 5  # Percent of a column's points. Smaller steps would fit too many typed grades.
ROUND_GRADE = 0.25  # People type multiples of this.


@dataclass
class Cell:
    """One student's cell in the column that is being filled."""

    person: Person
    who: Identity
    row: list[str]
    grades: list[Grade]  # On the column's chapters.
    total: Total | None
    text: str
    held: float | None  # The number in it.
    key: str  # In the course's memory.
    written: list[float]  # What earlier exports put into it, oldest first.

    @property
    def is_called_late(self) -> bool:
        """By the LMS itself, whatever the course's own due date says."""
        return any(attempt.late for each in self.grades for attempt in each.attempts)

    def place_in_written(self) -> int | None:
        """Which of the values that `grade` wrote it holds, if any."""
        for place, value in enumerate(self.written):
            if _are_equal(value, self.held):
                return place
        return None


def _are_equal(one: float, other: float | None) -> bool:
    return other is not None and abs(one - other) < ROUNDING


def _is_a_multiple(value: float, step: float) -> bool:
    return _are_equal(round(value / step) * step, value)


def _place_before_deduction(cell: Cell, out_of: float) -> int | None:
    """Which of the values that `grade` wrote a late policy has turned into the cell's, if any.

    Canvas deducts a percentage of the column's points, as in its app/models/late_policy.rb. A
    round number may as well be the instructor's, so it is never taken for such a result.
    """
    if cell.held is None or not cell.is_called_late or _is_a_multiple(cell.held, ROUND_GRADE):
        return None
    for place, value in reversed(list(enumerate(cell.written))):
        deduction = value - cell.held
        if deduction > ROUNDING and _is_a_multiple(deduction, out_of * DEDUCTION_STEP / 100):
            return place
    return None


@dataclass
class Filling:
    sheet: Sheet
    people: People
    grades: dict[Person, dict[str, Grade]]
    maxima: dict[str, float]
    state: CourseState
    overwrite: bool
    summary: list[str] = field(default_factory=list)
    remarks: list[tuple[str, str, str]] = field(default_factory=list)  # Student, column and remark.

    def fill(self, target: Target) -> None:
        column = target.column
        self.sheet.filled_columns.add(column.index)
        out_of = column.points or self._maximum(target)
        cells = [self._cell(who, row, target, out_of) for who, row in self.sheet.people()]
        listed = {cell.person for cell in cells}
        unmatched = [
            person
            for person, own in self.grades.items()
            if person not in listed and assignment_total(own, target.chapters)
        ]
        # A late policy applies to everybody, so late work that has kept our grade rules it out.
        may_deduct = self.sheet.has_own_late_policy and not any(
            cell.is_called_late and cell.held and cell.place_in_written() is not None
            for cell in cells
        )
        filled = missing = 0
        for cell in cells:
            if cell.total:
                is_filled, remarks = self._fill_cell(cell, target, out_of, may_deduct)
                filled += is_filled
            else:
                remarks = [self._no_submission(cell, bool(unmatched))]
                missing += 1
            if remarks:
                self.remarks.append((cell.person.label, column.title, "; ".join(remarks)))
        for person in unmatched:
            self.remarks.append(
                (person.label, column.title, f"left out: {explain_missing_row(person)}")
            )
        left_out = len(cells) - filled - missing + len(unmatched)
        counts = f"{filled} filled, {left_out} not"
        if missing:
            counts += f", {missing} with no submission"
        self._sum_up(target, out_of, counts)

    def _sum_up(self, target: Target, out_of: float, counts: str) -> None:
        column = target.column
        advice = column.advice
        if column.points is None and not advice:
            advice = "The file does not say what it is out of."
        result = (
            f"  {'Added' if target.is_new else 'Column'} {toml_string(column.title)}, "
            f"out of {format_number(out_of)}, from {' + '.join(target.chapters)}: {counts}."
        )
        sentences = [result, advice, target.hint, self.sheet.upload_advice]
        self.summary.append(" ".join(filter(None, sentences)))

    def _maximum(self, target: Target) -> float:
        return sum(self.maxima[chapter] for chapter in target.chapters)

    def _cell(self, who: Identity, row: list[str], target: Target, out_of: float) -> Cell:
        person = self.people.person_for(who)
        own = self.grades.get(person, {})
        text = row[target.column.index].strip()
        # A participant's ref holds their name, which may change.
        key = f"{'+'.join(target.chapters)}/{who.ids.get('participant', who.ref)}"
        return Cell(
            person,
            who,
            row,
            grades=[own[chapter] for chapter in target.chapters if chapter in own],
            total=assignment_total(own, target.chapters),
            text=text,
            held=self.sheet.value_in(text),
            key=key,
            written=self.state.exported_values.get(key) or self._inherited(person, target, out_of),
        )

    def _no_submission(self, cell: Cell, is_any_unmatched: bool) -> str:
        """What to say of a student who handed in nothing, or only other chapters."""
        remark = "no submission of this assignment"
        if cell.place_in_written() is not None:
            return f"{remark}; its cell still holds {cell.text}, from an earlier export"
        if cell.text.casefold() not in self.sheet.blanks:
            return f"{remark}; its cell keeps {cell.text}"
        if is_any_unmatched:
            remark += ", unless it is one of those that fit no row"
        return f"{remark}. {self.sheet.meaning_of_a_blank}: if it should count, enter 0 there"

    def _fill_cell(
        self, cell: Cell, target: Target, out_of: float, may_deduct: bool
    ) -> tuple[bool, list[str]]:
        """Whether the cell now holds the student's grade, and what there is to say of it."""
        total, maximum = cell.total, self._maximum(target)
        assert total
        obstacle = total.obstacle or self._mismatch(cell) or self.sheet.refusal(cell.row)
        if not obstacle and not maximum:
            obstacle = "the assignment is worth no points"

        place, before_deduction = cell.place_in_written(), None
        if place is None and may_deduct:
            place = _place_before_deduction(cell, out_of)
            before_deduction = None if place is None else cell.written[place]
        if place is not None:
            # Once the LMS shows a later value of ours, an earlier one there is a person's choice.
            cell.written = self.state.exported_values[cell.key] = cell.written[place:]
        is_ours = place is not None

        if obstacle or total.value is None:
            remarks = [f"left out: {obstacle}"] if obstacle else []
            if is_ours:
                remarks.append(f"its cell still holds {cell.text}, from an earlier export")
            return False, remarks

        value, remarks = self._within_limit(total.value * out_of / maximum, out_of)
        is_blank = cell.text.casefold() in self.sheet.blanks
        if before_deduction is not None:
            remarks.append(self._deduction(cell, before_deduction, value))
        elif not (is_ours or is_blank or _are_equal(value, cell.held)):
            if not self.overwrite or cell.held is None:
                return False, [self._kept(cell, value, may_deduct)]
            remarks.append(f"replaced your {cell.text} with {format_number(value)}")
        # If the grade is the same as before the deduction, the LMS has the right value already.
        if not _are_equal(value, before_deduction):
            self._write(cell, target, value)

        if total.lacking:
            remarks.append(f"{', '.join(total.lacking)} was not handed in, and counts as 0")
        if flags := [flag.text for each in cell.grades for flag in each.flags]:
            remarks.append(f"filled, though flagged: {flags[0]}")
        return True, remarks

    def _within_limit(self, value: float, out_of: float) -> tuple[float, list[str]]:
        """The value to write, and a remark if extra credit takes it above the maximum."""
        if value <= out_of + ROUNDING:
            return rounded(value), []
        remark = f"extra credit makes {format_number(value)} of {format_number(out_of)}"
        if self.sheet.takes_extra_credit:
            return rounded(value), [remark]
        remark += f", which {self.sheet.system} would skip, so it gets {format_number(out_of)}"
        return rounded(out_of), [remark]

    def _deduction(self, cell: Cell, before: float, value: float) -> str:
        system = self.sheet.system
        remark = f"{cell.text} is {format_number(before)} less {system}'s late deduction"
        if not _are_equal(value, before):
            remark += f", so it is replaced with {format_number(value)}, from which {system} deducts again"
        if any(each.penalty for each in cell.grades):
            remark += f"; {SETTINGS} has a late penalty too, so switch one of the two off"
        return remark

    def _kept(self, cell: Cell, value: float, may_deduct: bool) -> str:
        remark = f"kept your {cell.text}, where the grade is {format_number(value)}"
        if cell.held is None:
            return remark
        remark += " (--overwrite replaces it)"
        if may_deduct and cell.is_called_late and cell.held < max(cell.written, default=0):
            remark += f"; it may instead come from {self.sheet.system}'s late policy"
        return remark

    def _write(self, cell: Cell, target: Target, value: float) -> None:
        is_unchanged = _are_equal(value, cell.held)
        # "Needs Grading(4.00)" has the value 4, but only a plain 4 grades the new attempt.
        if not is_unchanged or read_number(cell.text) is None:
            cell.row[target.column.index] = self.sheet.score(value)
        if not is_unchanged:
            earlier = [each for each in cell.written if each != value]
            self.state.exported_values[cell.key] = [*earlier, value]

    def _mismatch(self, cell: Cell) -> str:
        """A grade must not follow a name into another group's row, or another assignment's."""
        who, grades = cell.who, cell.grades
        groups = {each.attempt.group for each in grades if each.attempt} - {""}
        if who.groups and groups - {*map(normalize, who.groups)}:
            return (
                f"this file has them in {who.groups[0]}, and the assignment in another group. If "
                "the file is right, export with --assignment and --regroup"
            )
        submitters = [a.submitter for each in grades for a in each.attempts if not a.members]
        ids = {submitter.ids.get("participant") for submitter in submitters}
        if "participant" in who.ids and ids and not ids & {None, who.ids["participant"]}:
            return "their hand-in is from another Moodle assignment, or from a namesake"
        return ""

    def _inherited(self, person: Person, target: Target, out_of: float) -> list[float]:
        """What a release that kept no account of it wrote here, going by its grades.csv."""
        old = [
            self.state.format_1_totals.get(f"{chapter}/{person.label}")
            for chapter in target.chapters
        ]
        totals = [each for each in old if each and each[1]]
        if len(totals) < len(old):
            return []
        return [round(sum(t for t, _ in totals) * out_of / sum(m for _, m in totals), 2)]
