"""Finding the column of an LMS's gradebook that belongs to each assignment.

Grades in the wrong column would replace those of other work. So a column is taken only if its title
leaves no doubt. With no likely column a new one is added, and in between the instructor is asked.
"""

import re
from dataclasses import dataclass, field

from gptcourse.grading.common.names import normalize, words
from gptcourse.grading.config import SETTINGS, Assignment, toml_string
from gptcourse.grading.course import Course
from gptcourse.grading.lms.system import Column, Sheet
from gptcourse.notebook.locations import chapter_names
from gptref import CourseError

# What else a title may say and still be no more than the work on its chapters. "Quiz" says more.
FILLER_WORDS = (
    "week|hw|homework|assignment|chapter|ch|lab|problemset|pset|ps|notebooks?|exercises?"
    "|unit|module|part|and|gpt"
)
MOST_TITLES = 4  # That an error lists.


@dataclass(frozen=True)
class Target:
    """A column to fill in, and the chapters whose total goes into it."""

    chapters: list[str]
    column: Column
    is_new: bool = False  # We added it to the file.
    hint: str = ""  # About an existing column that the instructor may have meant instead.


@dataclass
class _Candidates:
    """The columns that an assignment might have."""

    certain: list[Column] = field(default_factory=list)  # The title names it, and nothing else.
    possible: list[Column] = field(default_factory=list)  # The title has to do with it.


def find_targets(
    course: Course, sheet: Sheet, assignments: list[Assignment], is_requested: bool
) -> list[Target]:
    """Return a column for each assignment, adding to the sheet any that it lacks.

    `is_requested` says that the instructor asked for just this assignment, with --assignment.
    """
    columns = sheet.columns()
    targets: dict[int, Target] = {}  # By the column's index.
    without_column = []
    for assignment in assignments:
        candidates = _find_candidates(sheet, columns, assignment, is_requested)
        is_unreleased = set(assignment.chapters) <= set(course.state.unreleased)
        if len(candidates.certain) == 1:
            target = _make_target(course, sheet, assignment, candidates.certain[0])
            earlier = targets.setdefault(target.column.index, target)
            if earlier.chapters != target.chapters:
                problem = "belongs to another assignment too"
                raise _unclear_column_error(sheet, assignment, [target.column], problem)
        elif is_unreleased and not is_requested:
            continue  # A student has worked ahead. That calls for no new column, and no error.
        elif unclear := candidates.certain or candidates.possible:
            raise _unclear_column_error(sheet, assignment, unclear, "may or may not be it")
        else:
            without_column.append(assignment)

    unused = [column for column in columns if column.index not in targets]
    added = []
    for assignment in without_column:
        points = sum(course.layouts[chapter].maximum() for chapter in assignment.chapters)
        column = sheet.add_column(assignment.column or assignment.name, points)
        hint = _suggest_existing_column(assignment, unused)
        added.append(Target(assignment.chapters, column, is_new=True, hint=hint))
    return [*targets.values(), *added]


def _make_target(course: Course, sheet: Sheet, assignment: Assignment, column: Column) -> Target:
    """Return an assignment's column as a target. Raises CourseError if it cannot be filled in."""
    if column.refusal:
        raise CourseError(
            f"The column {toml_string(sheet.header[column.index])} {column.refusal}. Give it a "
            "number of points in the LMS, and export it again."
        )
    # Chapters that nobody has declared as an assignment can share a column, whose title names them.
    chapters = assignment.chapters if assignment.is_declared else _find_chapters(column.title)
    for chapter in chapters:
        if chapter not in course.layouts:
            raise CourseError(
                f"The column {toml_string(column.title)} includes {chapter}, which this course "
                "has not released. Release it, and export again."
            )
    return Target(chapters, column)


def _find_candidates(
    sheet: Sheet, columns: list[Column], assignment: Assignment, is_requested: bool
) -> _Candidates:
    """Return the columns whose titles name an assignment, or have to do with it."""
    exact = _find_by_title(sheet, columns, assignment.column or assignment.name)
    if exact or assignment.column:  # A title that course.toml gives is the only one to look for.
        return _Candidates(certain=exact)

    candidates = _Candidates()
    name_pattern = _make_name_pattern(assignment.name)
    wanted = set(assignment.chapters)
    for column in columns:
        has_name = name_pattern.search(column.title) is not None
        chapters = set(_find_chapters(column.title))
        if assignment.is_declared or is_requested:
            # The title lists exactly its chapters, or gives its name and lists no chapter.
            covers_assignment = chapters == wanted or (has_name and not chapters)
        else:  # Undeclared chapters can share a column, so the title may list others too.
            covers_assignment = wanted <= chapters

        if covers_assignment and _says_nothing_else(column.title, name_pattern):
            candidates.certain.append(column)
        elif has_name or chapters & wanted:
            candidates.possible.append(column)
    return candidates


def _find_by_title(sheet: Sheet, columns: list[Column], title: str) -> list[Column]:
    """Return the columns with just this title, or else those that differ in case or punctuation."""
    # The header has what the LMS adds, such as an id, which tells two of one title apart.
    identical = [
        column for column in columns if title in (column.title, sheet.header[column.index].strip())
    ]
    if identical:
        return identical
    return [column for column in columns if normalize(column.title) == normalize(title)]


def _make_name_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern for a name. That of "Week 2" finds "week_2", but no "Week 20" or "2.1"."""
    letter_or_digit = r"[^\W_]"
    separators = r"[\W_]*"
    spelling = separators.join(re.escape(word) for word in words(name))
    return re.compile(rf"(?<!{letter_or_digit}){spelling}(?!{letter_or_digit}|\.\d)", re.IGNORECASE)


def _says_nothing_else(title: str, name_pattern: re.Pattern[str]) -> bool:
    """Return whether a title has only filler beside the assignment's name and chapters' names."""
    chapters = _find_chapters(title)
    rest = normalize(name_pattern.sub(" ", title))
    for chapter in chapters:
        rest = rest.replace(normalize(chapter), "")
    filler = FILLER_WORDS
    if chapters:  # They say what the work is, so a number, as in "HW 3: 02_layernorm", is harmless.
        filler += "|[0-9]"
    return re.fullmatch(f"({filler})*", rest) is not None


def _find_chapters(title: str) -> list[str]:
    """Return the chapters whose full names are in a title, however they are punctuated."""
    return [chapter for chapter in chapter_names() if normalize(chapter) in normalize(title)]


def _suggest_existing_column(assignment: Assignment, columns: list[Column]) -> str:
    """Return a sentence about a column titled such as "LayerNorm" or "Chapter 2", or "".

    A title with only a chapter's topic or number may be anything, so it is never filled in unasked.
    """
    patterns = []
    for chapter in assignment.chapters:
        number, _, topic = chapter.partition("_")
        patterns += [normalize(topic), rf"(chapters?|ch)0?{int(number)}(?!\d)"]
    for column in columns:
        if re.search("|".join(patterns), normalize(column.title)):
            return (
                f"To use another, put `column = {toml_string(column.title)}` under "
                f"[assignments.{toml_string(assignment.name)}] in {SETTINGS}."
            )
    return ""


def _unclear_column_error(
    sheet: Sheet, assignment: Assignment, columns: list[Column], problem: str
) -> CourseError:
    """Return the error that asks the instructor to name an assignment's column in course.toml."""
    titles = [column.title for column in columns]
    if len(set(titles)) < len(titles):  # Only what the LMS adds to them tells them apart.
        titles = [sheet.header[column.index].strip() for column in columns]
    name = toml_string(assignment.name)
    choices = " or ".join(toml_string(title) for title in titles[:MOST_TITLES])
    return CourseError(
        f"Cannot tell which column of {sheet.path} is {name}: {choices} {problem}. "
        f"Put its title, or a new one, under this heading in {SETTINGS}:\n"
        f"[assignments.{name}]\n"
        f"column = {toml_string(titles[0])}"
    )
