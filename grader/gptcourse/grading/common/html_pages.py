"""The Jinja environment for the templates of the feedback and the report, with its filters."""

import re
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gptcheck import picturing
from gptcheck.notebooks import grade_ids
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.safe_markdown import as_html
from gptcourse.sandbox.job import Verdict

# In every page, so that `grade` removes only the pages that it has written itself.
GENERATOR = '<meta name="generator" content="gptcourse">'


def _format_score(value: float | None) -> str:
    """Return a score as text, or a dash if it is not known."""
    return format_number(value) or "–"


def _mark_up_code(text: str) -> Markup:
    """Escape a message, and set as code whatever it has between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _render_markdown(text: str) -> Markup:
    return Markup(as_html(text))


def _render_failure(verdict: Verdict) -> Markup:
    """Return a failing check's message with its pictures, as a notebook shows them."""
    return Markup(picturing.failure(verdict.message, verdict.exhibits))


def _title_of_question(grade_id: str) -> str:
    """Return a grade id as a page shows it: an exercise's name, or "written answer"."""
    if grade_id.startswith(grade_ids.WRITTEN):
        return "written answer"
    return grade_id.removeprefix(grade_ids.CHECK)


PAGES = Environment(
    loader=PackageLoader("gptcourse.grading"), autoescape=True, undefined=StrictUndefined
)
PAGES.globals["generator"] = Markup(GENERATOR)
PAGES.filters |= {
    "number": _format_score,
    "with_code": _mark_up_code,
    "markdown": _render_markdown,
    "pictured": _render_failure,
    "title_of": _title_of_question,
    "feedback_link": lambda person: f"feedback/{quote(person.id)}.html",
}
