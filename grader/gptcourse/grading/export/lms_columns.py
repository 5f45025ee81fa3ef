"""Which column of an LMS's file is an assignment's."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from gptcourse.grading.common.names import normalize, words
from gptcourse.grading.config import SETTINGS, Assignment, Settings, toml_string
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.lms.system import Column, Sheet
from gptcourse.grading.students.people import People
from gptcourse.notebook.locations import chapter_names
from gptref import CourseError

# What else a title may say and still be no more than the work on its chapters. "Quiz" is more.
FILLER = "week|hw|homework|assignment|chapter|ch|lab|problemset|pset|ps|notebooks?|exercises?"
FILLER += "|unit|module|part|and|gpt"


@dataclass
class Target:
    chapters: list[str]
    column: Column
    is_new: bool = False
    hint: str = ""


def targets(
    sheet: Sheet,
    assignments: list[Assignment],
    maxima: dict[str, float],
    unreleased: Collection[str],
    is_named: bool,
) -> list[Target]:
    """A column for each assignment. `is_named` says that the instructor asked for just this one."""
    columns = sheet.columns()
    found: dict[int, Target] = {}
    lacking = []
    for assignment in assignments:
        is_optional = {*assignment.chapters} <= {*unreleased} and not is_named
        fitting, doubtful = _candidates(sheet, columns, assignment, is_named)
        if len(fitting) == 1:
            column = fitting[0]
            chapters = assignment.chapters
            if not assignment.is_declared:
                chapters = _chapters_in(column.title)
            if column.refusal:
                raise CourseError(
                    f"The column {toml_string(sheet.header[column.index])} {column.refusal}. Give it a "
                    "number of points in the LMS, and export it again."
                )
            if unknown := [chapter for chapter in chapters if chapter not in maxima]:
                raise CourseError(
                    f"The column {toml_string(column.title)} includes {unknown[0]}, which this course "
                    "has not released. Release it, and export again."
                )
            if found.setdefault(column.index, Target(chapters, column)).chapters != chapters:
                raise _unclear(sheet, assignment, [column], "belongs to another assignment too")
        elif (fitting or doubtful) and not is_optional:
            raise _unclear(sheet, assignment, fitting or doubtful, "may or may not be it")
        elif not is_optional:
            lacking.append(assignment)
    added = []
    for assignment in lacking:
        points = sum(maxima[chapter] for chapter in assignment.chapters)
        column = sheet.add_column(assignment.column or assignment.name, points)
        free = [each for each in columns if each.index not in found]
        added.append(Target(assignment.chapters, column, True, _near_miss(assignment, free)))
    return [*found.values(), *added]


def _near_miss(assignment: Assignment, columns: list[Column]) -> str:
    """A title with a chapter's topic or number alone may be anything, so it is only pointed out."""
    signs = [rf"{normalize(c[2:])}|(chapters?|ch)0?{int(c[:2])}(?!\d)" for c in assignment.chapters]
    near = [
        column.title for column in columns if re.search("|".join(signs), normalize(column.title))
    ]
    heading = f"[assignments.{toml_string(assignment.name)}]"
    return (
        f"To use another, put `column = {toml_string(near[0])}` under {heading} in {SETTINGS}."
        if near
        else ""
    )


def _chapters_in(title: str) -> list[str]:
    return [chapter for chapter in chapter_names() if normalize(chapter) in normalize(title)]


def _candidates(
    sheet: Sheet, columns: list[Column], assignment: Assignment, is_named: bool
) -> tuple[list[Column], list[Column]]:
    """The columns that are this assignment's, and failing any, those that might be."""
    wanted = assignment.column or assignment.name
    exact = [c for c in columns if wanted in (c.title, sheet.header[c.index].strip())]
    exact = exact or [c for c in columns if normalize(c.title) == normalize(wanted)]
    if exact or assignment.column:
        return exact, []
    fitting, doubtful = [], []
    name = r"(?<![^\W_])" + r"[\W_]*".join(map(re.escape, words(wanted))) + r"(?![^\W_]|\.\d)"
    for column in columns:
        rest, mentions = re.subn(name, " ", column.title, flags=re.IGNORECASE)
        chapters, own = {*_chapters_in(column.title)}, {*assignment.chapters}
        if assignment.is_declared or is_named:
            is_whole = chapters == own or (bool(mentions) and not chapters)
        else:  # Chapters that nobody has declared can share a column.
            is_whole = own <= chapters
        rest = normalize(rest)
        for chapter in chapters:
            rest = rest.replace(normalize(chapter), "")
        if is_whole and re.fullmatch(rf"({FILLER}{'|[0-9]' * bool(chapters)})*", rest):
            fitting.append(column)
        elif mentions or chapters & own:
            doubtful.append(column)
    return fitting, doubtful


def _unclear(sheet: Sheet, assignment: Assignment, columns: list[Column], why: str) -> CourseError:
    titles = [column.title for column in columns]
    if len({*titles}) < len(titles):
        titles = [sheet.header[column.index].strip() for column in columns]
    return CourseError(
        f"Cannot tell which column of {sheet.path} is {toml_string(assignment.name)}: "
        f"{' or '.join(map(toml_string, titles[:4]))} {why}. Put its title, or a new one, under this "
        f"heading in {SETTINGS}:\n"
        f"[assignments.{toml_string(assignment.name)}]\ncolumn = {toml_string(titles[0])}"
    )


def worksheet_target(
    sheet: Sheet,
    attempts: list[Attempt],
    people: People,
    assignment: Assignment | None,
    settings: Settings,
) -> Target:
    """A Moodle worksheet is one assignment. If it is not named, its participants' files tell."""
    column = sheet.columns()[0]
    if column.refusal:
        raise CourseError(f"The grade in {sheet.path} {column.refusal}: download it again.")
    rows = [who for who, _ in sheet.people()]
    participants = {(people.person_for(row), row.ids["participant"]) for row in rows}
    refs = {row.ref for row in rows}
    moodle = [a for a in attempts if a.submitter.source == "moodle"]
    own = [
        attempt
        for attempt in moodle
        if (people.by_ref.get(attempt.submitter.ref), attempt.submitter.ids["participant"])
        in participants
        or any(member.ref in refs for member in attempt.members)
    ]
    if not own:  # The groups may have come from the roster.
        groups = {normalize(group) for row in rows for group in row.groups}
        own = [attempt for attempt in moodle if attempt.group in groups]
    if assignment:
        chapters = sorted({c for a in own for c in a.chapters or [a.chapter]} - {""})
        if chapters and not {*chapters} & {*assignment.chapters}:
            raise CourseError(
                f"{sheet.path} is the worksheet of {', '.join(chapters)}, not of "
                f"{toml_string(assignment.name)}. Download the right one."
            )
        return Target(assignment.chapters, column)
    submitters = {attempt.submitter.ref for attempt in own}
    others = [attempt for attempt in moodle if attempt.submitter.ref not in submitters]
    if not own and not moodle:  # The hand-ins came another way.
        own = attempts
    return Target(_chapters_of(sheet, own, others, settings), column)


def _chapters_of(
    sheet: Sheet, own: list[Attempt], others: list[Attempt], settings: Settings
) -> list[str]:
    """The chapters of a worksheet, if its participants' work leaves only one answer.

    `others` are the attempts that came through other assignments in Moodle.
    """
    worked = [a for a in own if a.summary and not a.summary.is_blank]
    by_submitter = defaultdict(set)
    for attempt in worked or [a for a in own if a.chapter]:
        by_submitter[attempt.submitter.ref].add(attempt.chapter)
    chapters = sorted(set().union(*by_submitter.values()))
    assignments = {each.name: each for each in map(settings.assignment_of, chapters)}
    if len(assignments) == 1:
        return assignments.popitem()[1].chapters
    declared = [name for name, each in assignments.items() if each.is_declared]
    did_all_the_same = all(len(each) == len(chapters) for each in by_submitter.values())
    are_new = all(attempt.chapter not in chapters for attempt in others)
    if chapters and did_all_the_same and are_new and not declared:
        return chapters
    if chapters:
        reason = f"its participants have handed in {', '.join(chapters)}"
    else:
        reason = "none of its participants has a hand-in"
    if declared:
        fix = "Export with " + " or ".join(
            f"--assignment {toml_string(name)}" for name in assignments
        )
    else:
        fix = (
            'Declare them with `release --assignment "NAME" --chapters ...`, and export with '
            '`--assignment "NAME"`'
        )
    raise CourseError(f"Cannot tell which chapters {sheet.path} is for: {reason}. {fix}.")
