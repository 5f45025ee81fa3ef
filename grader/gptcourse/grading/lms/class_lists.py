"""Reading a class list from a roster, or from the file that an LMS exports."""

from pathlib import Path

from gptcourse.grading import lms
from gptcourse.grading.common.csv_files import read_csv
from gptcourse.grading.lms.moodle import Worksheet
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.roster import listed_in, without_repeats
from gptref import CourseError


def class_list_in(sheet: Sheet) -> ClassList:
    people = without_repeats([who for who, _ in sheet.people()])
    if isinstance(sheet, Worksheet):
        return ClassList(people, sheet.times(), sheet.statuses())
    return ClassList(people)


def read_class_list(path: Path) -> ClassList:
    table = read_csv(path)
    sheet = lms.sheet_in(table)
    # A plain list may have the titles of Canvas or Blackboard, but other ids under them.
    if sheet and (isinstance(sheet, Worksheet) or "sisloginid" in sheet.titles):
        return class_list_in(sheet)
    if people := without_repeats(listed_in(table)):
        return ClassList(people)
    raise CourseError(f"{path} lists nobody under its header row. Is it the right file?")
