"""One student's cell in an LMS's file, and telling who put the number there.

We may replace a number that an earlier run exported, but not one that the instructor typed into the
LMS. The file does not say which it is, so the course keeps the values exported to each cell.
"""

from dataclasses import dataclass

from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.totals import Total
from gptcourse.grading.students.people import Person

ROUNDING = 0.0051  # An LMS gives back two decimal places.
DEDUCTION_STEP = 5  # Percent of a column's points. Smaller steps would fit too many typed grades.
ROUND_GRADE = 0.25  # People type multiples of this.


@dataclass
class Cell:
    """One student's cell in the column that is being filled in."""

    person: Person
    identity: Identity  # As the file's row names them.
    row: list[str]  # The sheet's own row, into which the grade is written.
    text: str  # What the cell holds in the instructor's file.
    number: float | None  # The number in that text, if there is one.
    grades: list[Grade]  # The student's, on the column's chapters.
    total: Total | None  # None if they have submitted none of those.
    history_key: str  # The cell's key in `CourseState.exported_values`.
    history: list[float]  # The values that earlier runs exported to it, oldest first.

    @property
    def is_late_in_lms(self) -> bool:
        """Whether the LMS itself calls the work late, whatever the course's own due date says."""
        return any(attempt.late for grade in self.grades for attempt in grade.attempts)

    def find_in_history(self) -> int | None:
        """Return the index in `history` of the number that the cell holds, if it is there."""
        for index, value in enumerate(self.history):
            if are_equal(value, self.number):
                return index
        return None

    def find_before_deduction(self, out_of: float) -> int | None:
        """Return the index in `history` of the latest value that a late policy could make this.

        Canvas deducts a percentage of the column's points, as in its app/models/late_policy.rb.
        """
        if self.number is None or not self.is_late_in_lms:
            return None
        if _is_multiple(self.number, ROUND_GRADE):  # It may as well be the instructor's.
            return None
        step = out_of * DEDUCTION_STEP / 100
        for index in reversed(range(len(self.history))):
            deduction = self.history[index] - self.number
            if deduction > ROUNDING and _is_multiple(deduction, step):
                return index
        return None


def are_equal(value: float, other: float | None) -> bool:
    """Return whether two grades are the same, but for the LMS's rounding."""
    return other is not None and abs(value - other) < ROUNDING


def _is_multiple(value: float, step: float) -> bool:
    return are_equal(round(value / step) * step, value)
