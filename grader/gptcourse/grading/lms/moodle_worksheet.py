"""Moodle's grading worksheet, which follows its mod/assign/gradingtable.php.

In English its columns are: Identifier, Full name, Email address, Status, Grade, Maximum Grade,
Grade can be changed, Last modified (submission), and so on, with others in between on some sites.
The titles are in the instructor's language, so where they are not English, a column is found by its
values and its place. Column 0 is then the identifier.
"""

import re

from gptcourse.grading.common.csv_files import MOST_ROWS_TO_HEADER, Table, read_number
from gptcourse.grading.common.names import normalize, normalize_id
from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.lms import moodle_words
from gptcourse.grading.lms.system import Column, Sheet
from gptcourse.grading.students.roster import row_identity
from gptcourse.hashing import digest
from gptref import CourseError

WORKSHEET_SOURCE = "moodle-sheet"
PARTICIPANT = re.compile(r"\s*(?P<word>\D{2,}?)\s*(?P<id>\d+)\s*")  # As "Participant 102".
OTHER_SYSTEMS_TITLES = {"student", "lastname", "orgdefinedid", "endoflineindicator"}
FEWEST_COLUMNS = 3  # The identifier, the grade and its maximum.
NAME_COLUMN = 1
MOST_MAXIMA_SHOWN = 3

# A feedback file counts as a change to the grade, and a worksheet may not undo a later change.
UPLOAD_ORDER = "Upload the grades before the feedback zip, or Moodle skips them as out of date."


class Worksheet(Sheet):
    """The worksheet of one assignment. Without a `maximum_column`, it is not one after all."""

    system = "Moodle"
    is_one_assignment = True
    takes_extra_credit = False
    meaning_of_a_blank = "Moodle leaves a blank out of their total if it excludes empty grades"
    upload_advice = UPLOAD_ORDER

    def __init__(self, table: Table, header_index: int, identifier_column: int) -> None:
        super().__init__(table, header_index)
        self.is_english = "identifier" in self.titles
        self.identifier_column = identifier_column
        self.student_rows = [
            row for row in self.body if PARTICIPANT.fullmatch(row[identifier_column])
        ]

        self.maximum_column = self._find_title("maximumgrade", "scale") or self._guess_maximum()
        self.grade_column = 0
        self.can_be_changed_column: int | None = None
        if self.maximum_column:
            self.grade_column = self._find_title("grade") or self.maximum_column - 1
            self.can_be_changed_column = self._find_can_be_changed(self.maximum_column)
            if mark := re.search("[.,]", self.student_rows[0][self.maximum_column]):
                self.decimal = mark.group()

    def _find_title(self, *titles: str) -> int | None:
        """Return the first column that has one of these English titles, or None."""
        for column, title in enumerate(self.titles):
            if title in titles:
                return column
        return None

    def _values_in(self, column: int) -> set[str]:
        return {row[column].strip() for row in self.student_rows}

    def _guess_maximum(self) -> int | None:
        """Return the last column in which every student has the same number, or the same scale."""
        for column in reversed(range(NAME_COLUMN + 1, len(self.header))):
            values = self._values_in(column)
            if len(values) == 1:
                (value,) = values
                if read_number(value) or _is_a_scale(value):
                    return column
        return None

    def _find_can_be_changed(self, maximum_column: int) -> int | None:
        """Return the column "Grade can be changed", or None.

        It follows the maximum grade and any marking workflow's state, and comes before the times.
        """
        if titled := self._find_title("gradecanbechanged"):
            return titled
        if self.is_english:
            return None  # It has been deleted.
        best_guess = None
        next_two_columns = range(maximum_column + 1, len(self.header))[:2]
        for column in next_two_columns:
            values = self._values_in(column)
            if any(normalize(value) in moodle_words.YES + moodle_words.NO for value in values):
                return column
            if values <= {"", "-"} or self._has_times(column):
                break
            best_guess = column  # It may hold yes and no in a language that is not listed.
        return best_guess

    def _has_times(self, column: int) -> bool:
        return any(moodle_words.TIME_OF_DAY.search(value) for value in self._values_in(column))

    def people(self) -> list[tuple[Identity, list[str]]]:
        titles = self._titles_in_english()
        people = [(self._read_student(titles, row), row) for row in self.student_rows]
        # Two rows of one worksheet are two people, but rows of two worksheets need not be.
        worksheet_id = digest(sorted(identity.key for identity, _ in people))
        for identity, _ in people:
            identity.sheet = worksheet_id
        return people

    def _titles_in_english(self) -> list[str]:
        """Return the titles by which `row_identity` can find a student's name and email."""
        titles = list(self.titles)
        titles[self.identifier_column] = ""  # It would be taken for a student's id.
        if self.is_english:
            return titles
        # Under blind marking there are no names, and only the status comes before the grade.
        has_names = self.grade_column > NAME_COLUMN + 1
        titles[NAME_COLUMN] = "fullname" if has_names else ""
        for column in range(NAME_COLUMN, self.grade_column):
            if any("@" in value for value in self._values_in(column)):
                titles[column] = "email"
                break
        return titles

    def _read_student(self, titles: list[str], row: list[str]) -> Identity:
        """Return the student in a row, with the key that their submission's folder would have."""
        participant = PARTICIPANT.fullmatch(row[self.identifier_column])
        assert participant
        identity = row_identity(WORKSHEET_SOURCE, titles, row) or Identity(WORKSHEET_SOURCE, "", "")
        identity.ids["participant"] = normalize_id(participant["id"])
        identity.ids["anonym"] = normalize(participant["word"])  # Their name under blind marking.
        identity.key = f"{identity.ids['participant']} {normalize(identity.name)}"
        anonymous_label = f"{participant['word']} {participant['id']}"
        identity.label = identity.name or identity.label or anonymous_label
        return identity

    def times(self) -> dict[str, str]:
        """Return when each student last changed their submission, as it is written, by ref."""
        column = self._find_time_column()
        if column is None:
            return {}
        return {identity.ref: row[column].strip() for identity, row in self.people()}

    def _find_time_column(self) -> int | None:
        """Return the column "Last modified (submission)": the first of times after the maximum."""
        titled = self._find_title("lastmodifiedsubmission")
        if titled is not None or self.is_english:
            return titled
        assert self.maximum_column
        for column in range(self.maximum_column + 1, len(self.header)):
            if self._has_times(column):
                return column
        return None

    def statuses(self) -> dict[str, str]:
        """Return the status of each submission that is out of the ordinary, by its row's ref.

        Each is "draft" (which includes reopened), "extension", "draft and extension", or "unknown"
        if its words cannot be read. Submitted rows and rows with no submission are left out.
        """
        column = self._find_status_column()
        if column is None and self.is_english:
            return {}  # It has been deleted.
        times = self.times()
        statuses = {}
        for identity, row in self.people():
            if column is None:
                status = "unknown"
            elif row[column].strip():
                status = moodle_words.read_status(row[column])
            else:
                continue
            # In any language, a row with no submission has a dash in place of its time.
            if status == "unknown" and times.get(identity.ref) == "-":
                continue
            if status:
                statuses[identity.ref] = status
        return statuses

    def _find_status_column(self) -> int | None:
        """Return the column "Status", or None if no column holds words that are known."""
        titled = self._find_title("status")
        if titled is not None:
            return titled
        # A name or a group may begin like a status, so the column with the most statuses wins.
        counts = []
        for column in range(self.grade_column):
            cells = [row[column] for row in self.student_rows]
            counts.append(len([cell for cell in cells if moodle_words.is_a_known_status(cell)]))
        if not any(counts):
            return None
        return counts.index(max(counts))

    def columns(self) -> list[Column]:
        assert self.maximum_column
        first_maximum = self.student_rows[0][self.maximum_column].strip()
        if self.titles[self.maximum_column] == "scale" or _is_a_scale(first_maximum):
            items = ", ".join(first_maximum.splitlines())
            raise CourseError(
                f"{self.path} is graded on a scale ({items}), and points cannot go into one. In "
                "the assignment's settings choose Grade > Type > Point, and download it again."
            )

        written_maxima = self._values_in(self.maximum_column)
        maxima = {read_number(text, self.decimal) for text in written_maxima}
        refusal = ""
        if len(maxima) > 1 or not all(maxima):
            shown = [repr(text) for text in sorted(written_maxima)[:MOST_MAXIMA_SHOWN]]
            refusal = f"is out of {' and '.join(shown)}"
        return [Column(self.grade_column, self.header[self.grade_column], maxima.pop(), refusal)]

    def refusal(self, row: list[str]) -> str:
        column = self.can_be_changed_column
        if column is None:
            return ""
        answer = row[column].strip()
        if normalize(answer) in moodle_words.YES:
            return ""
        if normalize(answer) in moodle_words.NO:
            return "Moodle has locked this grade, or it is overridden in its gradebook"
        return (
            f"{answer!r}, under {self.header[column]!r}, may mean that the grade is "
            "locked. Set your language in Moodle to English, and download the worksheet again"
        )


def _is_a_scale(maximum: str) -> bool:
    """Return whether a cell lists a scale, which has an item on each line."""
    return "\n" in maximum


def sheet(table: Table) -> Sheet | None:
    """Return a table as a Moodle worksheet, or None if it is not one."""
    for index, header in enumerate(table.rows[:MOST_ROWS_TO_HEADER]):
        column = _find_identifier_column(header, table.rows[index + 1 :])
        if column is not None:
            worksheet = Worksheet(table, index, column)
            return worksheet if worksheet.maximum_column else None
    return None


def _find_identifier_column(header: list[str], rows_below: list[list[str]]) -> int | None:
    """Return the column of the participants, or None if this row is no worksheet's header."""
    titles = [normalize(heading) for heading in header]
    if len([title for title in titles if title]) < FEWEST_COLUMNS:
        return None

    if "identifier" in titles:
        column = titles.index("identifier")
    else:
        has_blackboards_headings = any("]" in heading for heading in header)
        if has_blackboards_headings or OTHER_SYSTEMS_TITLES.intersection(titles):
            return None
        # With no title to go by, a participant has to begin the very next row.
        column = 0
        rows_below = rows_below[:1]

    if PARTICIPANT.fullmatch(header[column]):
        return None  # This row is a student's.
    if any(column < len(row) and PARTICIPANT.fullmatch(row[column]) for row in rows_below):
        return column
    return None
