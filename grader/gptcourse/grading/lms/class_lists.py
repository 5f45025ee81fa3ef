"""Reading a class list from a roster, or from the file that an LMS exports."""

from pathlib import Path

from gptcourse.grading import lms
from gptcourse.grading.common.csv_files import read_csv
from gptcourse.grading.lms.moodle_worksheet import Worksheet
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.roster import listed_in, without_repeats
from gptref import CourseError


def class_list_in(sheet: Sheet) -> ClassList:
    """Return the class list in an LMS's export."""
    people = without_repeats([identity for identity, _ in sheet.people()])
    if isinstance(sheet, Worksheet):
        return ClassList(people, sheet.times(), sheet.statuses())
    return ClassList(people)


def read_class_list(path: Path) -> ClassList:
    """Read the file that is given with --roster, which may also be an LMS's export."""
    table = read_csv(path)
    sheet = lms.sheet_in(table)
    # A plain roster may have the titles of Canvas or Blackboard, with other ids under them. So only
    # a Moodle worksheet, and a file with Canvas's own "SIS Login ID", are read as an LMS's.
    if sheet and (isinstance(sheet, Worksheet) or "sisloginid" in sheet.titles):
        return class_list_in(sheet)
    people = without_repeats(listed_in(table))
    if not people:
        raise CourseError(f"{path} lists nobody under its header row. Is it the right file?")
    return ClassList(people)
