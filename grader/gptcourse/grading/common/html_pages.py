"""The templates of the feedback and the report, and their filters."""

import re
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gptcheck import picturing
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.safe_markdown import as_html

GENERATOR = '<meta name="generator" content="gptcourse">'

PAGES = Environment(
    loader=PackageLoader("gptcourse.grading"), autoescape=True, undefined=StrictUndefined
)
PAGES.globals["generator"] = Markup(GENERATOR)
PAGES.filters |= {
    "number": lambda value: format_number(value) or "–",
    "with_code": lambda text: Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text)))),
    "markdown": lambda text: Markup(as_html(text)),
    "pictured": lambda verdict: Markup(picturing.failure(verdict.message, verdict.exhibits)),
    "title_of": lambda name: re.sub("^check-", "", re.sub("^written-.*", "written answer", name)),
    "feedback_link": lambda person: f"feedback/{quote(person.id)}.html",
}
