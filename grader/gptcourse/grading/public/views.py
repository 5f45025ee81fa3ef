"""The facts that a page for students can show.

The templates of those pages never see a `Grade` or a `Verdict`. They see only the views below, into
which the public facts are copied, and `render` refuses to hand them anything else. To show students
something new, add a field to a view.
"""

from dataclasses import dataclass, field, fields

from markupsafe import Markup

from gptcourse.grading.common.html_pages import PAGES


@dataclass(frozen=True)
class View:
    """Facts that students may be shown."""


@dataclass(frozen=True)
class CellView(View):
    """One graded cell of the student's own notebook."""

    name: str
    score: float | None
    points: float
    outcome: str  # "pass", "fail", or "" for part marks and for no mark yet.
    remark: str = ""  # Where the score came from, if not from the test alone.
    question: str = ""  # In Markdown, as this student was asked it.
    answer: str | None = None  # What they wrote, if a person marks it.
    is_code: bool = False  # That answer is code, and not Markdown.
    diagnosis: Markup = Markup()  # Why its test failed, as HTML.
    comments: list[str] = field(default_factory=list)  # In Markdown.


@dataclass(frozen=True)
class ChapterView(View):
    """One student's result on one chapter."""

    chapter: str
    is_late: bool
    unreadable: str = ""  # Which file could not be graded, and why. Then no more is set.
    automatic: float | None = None
    automatic_maximum: float = 0
    written: float | None = None
    written_maximum: float = 0
    days_late: int | None = 0
    penalty: float | None = 0
    total: float | None = None
    cells: list[CellView] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AssignmentView(View):
    """One student's total on one assignment."""

    name: str
    total: float | None
    maximum: float
    is_settled: bool  # If not, the instructor has yet to look at something. It is not said what.
    lacking: list[str]  # The chapters that they did not hand in.


@dataclass(frozen=True)
class MistakeView(View):
    """A common mistake. Its example is the catalogue's own, and never a student's code."""

    cause: str
    students: int  # How many made it.
    exercises: list[str]  # The grade ids of the tests that it failed.
    explanation: str  # What the check says of it.
    example: str  # Lines of code that make it.
    question: str  # To put to the class.


@dataclass(frozen=True)
class ClassView(View):
    """How the whole class did on one chapter."""

    chapter: str
    graded: int  # How many students have an automatic score.
    out_of: float
    scores: list[tuple[float, int]]  # Each score, with the number of students who have it.
    passes: list[tuple[str, int]]  # Each exercise, with the number who passed it.
    mistakes: list[MistakeView]


def render(template: str, **values: object) -> Markup:
    """Return a page for students, or a part of one, from views, text and numbers alone."""
    for value in values.values():
        _require_public(value)
    return Markup(PAGES.get_template(template).render(values))


def _require_public(value: object) -> None:
    """Raise TypeError unless a value is made of views, text and numbers, all the way down."""
    if isinstance(value, View):
        for view_field in fields(value):
            _require_public(getattr(value, view_field.name))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_public(item)
    elif not isinstance(value, str | int | float | None):
        raise TypeError(f"A {type(value).__name__} is not known to be public.")
