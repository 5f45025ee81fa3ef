"""Making people's Markdown safe for a browser: in formgrader, and on the feedback page.

A student's text must not run a script, fetch anything or restyle the page that a marker has open.
`inert_markdown` is for formgrader, which has MathJax. `as_html` is for pages that have no script.
"""

import re
from functools import lru_cache
from html import escape
from typing import Any

import nh3
from latex2mathml.converter import convert
from nbconvert.filters.markdown_mistune import (
    IPythonRenderer,
    MarkdownWithMath,
    markdown2html_mistune,
)

from gptcourse.notebook.written_answers import Prose

LONGEST_RENDERED = 20_000  # In characters. Past this, Markdown can take minutes.
LONGEST_FORMULA = 1000
LONGEST_ADDRESS_SHOWN = 200
MATHML_TAGS = {"math", "mfrac", "mi", "mn", "mo", "mover", "mroot", "mrow", "mspace", "msqrt"}
MATHML_TAGS |= {"mstyle", "msub", "msubsup", "msup", "mtable", "mtd", "mtext", "mtr", "munder"}
MATHML_TAGS |= {"munderover"}
MATHML_ATTRIBUTES = {"display", "mathvariant", "stretchy", "accent", "linethickness"}
PICTURE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=\s]*", re.ASCII)
# The backslash of MathJax's commands that make a link, restyle the page or load more of itself.
LIVE_TEX = re.compile(r"\\(?=href|require|style|class|cssId|unicode|mmlToken|bbox)")
ZERO_WIDTH_SPACE = "\u200b"


class InertRenderer(IPythonRenderer):
    """Shows HTML and links as text, and shows no picture that would have to be fetched."""

    def __init__(self, pictures: dict[str, str]) -> None:
        """`pictures` has the `data:` address of each of the cell's attachments, by its name."""
        super().__init__(escape=True, exclude_anchor_links=True)
        self.pictures = pictures
        self.unshown_pictures = dict(pictures)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if text == escape(url):
            return text
        return f"{text} ({escape(url)})"

    def image(self, text: str, url: str, title: str | None = None) -> str:
        name = url.removeprefix("attachment:")
        self.unshown_pictures.pop(name, None)
        return _render_picture(self.pictures.get(name, url))

    def block_code(self, code: str, info: str | None = None) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(code)}</pre>\n'

    def multiline_math(self, text: str) -> str:
        return escape(text)

    def latex_environment(self, name: str, body: str, **_: Any) -> str:
        return escape(f"\\begin{{{name}}}{body}\\end{{{name}}}")


class MathMLRenderer(InertRenderer):
    """Also turns formulas into MathML, for a page that has no script."""

    def inline_math(self, body: str) -> str:
        is_between_prices = body[:1].isdigit() and body[-1:].isspace()  # As in "$5 or $6".
        if is_between_prices:
            return escape(f"${body}$")
        return _render_formula(body, "inline")

    def block_math(self, body: str) -> str:
        return _render_formula(body, "block")

    def image(self, text: str, url: str, title: str | None = None) -> str:
        if PICTURE.fullmatch(url):
            return _render_picture(url)
        return "[a picture]"


@lru_cache(maxsize=1024)
def as_html(markdown: str) -> str:
    """Render Markdown for a page with no script. Its own HTML and its links are shown as text."""
    renderer = MathMLRenderer({})
    if _is_too_long(markdown):
        return renderer.block_code(markdown[:LONGEST_RENDERED])
    return str(MarkdownWithMath(renderer).render(markdown))


def inert_markdown(prose: Prose) -> str:
    """Return the source of a Markdown cell that shows a text and its pictures, and does nothing."""
    pictures = {}
    for name, forms in prose.pictures.items():
        for mime_type, data in forms.items():
            pictures[name] = f"data:{mime_type};base64,{data}"
    renderer = InertRenderer(pictures)

    if _is_too_long(prose.text):
        html = renderer.block_code(prose.text)
    else:
        html = MarkdownWithMath(renderer).render(prose.text)
        html = LIVE_TEX.sub(rf"\\{ZERO_WIDTH_SPACE}", html)  # It looks the same, but is no command.
        has_attachments = bool(pictures) or "attachment:" in prose.text
        if not has_attachments and html == markdown2html_mistune(prose.text):
            return prose.text  # formgrader makes the same of it, so it is harmless as it is.

    for address in renderer.unshown_pictures.values():
        html += _render_picture(address)
    # On one line, it is one block of HTML, which formgrader's Markdown passes on as it is.
    one_line = re.sub(r"\r\n?|\n", "&#10;", html)
    return f"<div>{one_line}</div>"


def _is_too_long(markdown: str) -> bool:
    """Return whether a text, not counting its pictures, is too long to render."""
    return len(PICTURE.sub("", markdown)) > LONGEST_RENDERED


def _render_formula(tex: str, display: str) -> str:
    """Return a formula as MathML, or as its own text if it cannot be converted."""
    as_text = escape(f"${tex}$")
    if len(tex) > LONGEST_FORMULA:
        return as_text
    try:
        mathml = convert(tex, display=display).replace("\\_", "_")
    except Exception:  # It has a class of its own for each way in which TeX can be wrong.
        return as_text
    return nh3.clean(mathml, tags=MATHML_TAGS, attributes={"*": MATHML_ATTRIBUTES}) or as_text


def _render_picture(address: str) -> str:
    """Return an <img> for a `data:` address, and a note in place of any other picture."""
    if PICTURE.fullmatch(address):
        return f'<img alt="A picture of the student\'s" src="{address}">'
    return f"[a picture that is not in the notebook: {escape(address[:LONGEST_ADDRESS_SHOWN])}]"
