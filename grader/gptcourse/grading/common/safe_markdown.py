"""Making people's Markdown safe for a browser: in formgrader, and on the feedback page."""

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

LONGEST_RENDERED = 20_000  # Past this, Markdown can take minutes.
LONGEST_FORMULA = 1000
MATHML = {"math", "mfrac", "mi", "mn", "mo", "mover", "mroot", "mrow", "mspace", "msqrt", "mstyle"}
MATHML |= {"msub", "msubsup", "msup", "mtable", "mtd", "mtext", "mtr", "munder", "munderover"}
PICTURE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=\s]*", re.ASCII)
# MathJax's ways to make a link, restyle the page or load more of itself.
LIVE_TEX = re.compile(r"\\(?=href|require|style|class|cssId|unicode|mmlToken|bbox)")


class Inert(IPythonRenderer):
    """Shows HTML and links as text, and no picture that would have to be fetched."""

    def __init__(self, pictures: dict[str, str]) -> None:
        super().__init__(escape=True, exclude_anchor_links=True)
        self.unshown = pictures
        self.pictures = dict(pictures)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return text if text == escape(url) else f"{text} ({escape(url)})"

    def image(self, text: str, url: str, title: str | None = None) -> str:
        name = url.removeprefix("attachment:")
        self.unshown.pop(name, None)
        return _picture(self.pictures.get(name, url))

    def block_code(self, code: str, info: str | None = None) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(code)}</pre>\n'

    def multiline_math(self, text: str) -> str:
        return escape(text)

    def latex_environment(self, name: str, body: str, **_: Any) -> str:
        return escape(f"\\begin{{{name}}}{body}\\end{{{name}}}")


class Typeset(Inert):
    """For a page with no script, where formulas are MathML."""

    def inline_math(self, body: str) -> str:
        are_prices = body[:1].isdigit() and body[-1:].isspace()  # As in "$5 or $6".
        return escape(f"${body}$") if are_prices else _formula(body, "inline")

    def block_math(self, body: str) -> str:
        return _formula(body, "block")

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return _picture(url) if PICTURE.fullmatch(url) else "[a picture]"


def _formula(tex: str, display: str) -> str:
    try:
        mathml = (
            convert(tex, display=display).replace("\\_", "_") if len(tex) <= LONGEST_FORMULA else ""
        )
    except Exception:  # It has a class of its own for each way in which TeX can be wrong.
        mathml = ""
    kept = {"*": {"display", "mathvariant", "stretchy", "accent", "linethickness"}}
    return nh3.clean(mathml, tags=MATHML, attributes=kept) or escape(f"${tex}$")


@lru_cache(maxsize=1024)
def as_html(markdown: str) -> str:
    """HTML and links are shown as text, and nothing is fetched."""
    renderer = Typeset({})
    if len(PICTURE.sub("", markdown)) > LONGEST_RENDERED:
        return renderer.block_code(markdown[:LONGEST_RENDERED])
    return str(MarkdownWithMath(renderer).render(markdown))


def _picture(address: str) -> str:
    if PICTURE.fullmatch(address):
        return f'<img alt="A picture of the student\'s" src="{address}">'
    return f"[a picture that is not in the notebook: {escape(address[:200])}]"


def inert_markdown(prose: Prose) -> str:
    """The source of a Markdown cell that shows all of this, and does nothing."""
    pictures = {
        name: f"data:{kind};base64,{data}"
        for name, forms in prose.pictures.items()
        for kind, data in forms.items()
    }
    renderer = Inert(pictures)
    if len(PICTURE.sub("", prose.text)) > LONGEST_RENDERED:
        html = renderer.block_code(prose.text)
    else:
        html = LIVE_TEX.sub("\\\\\u200b", MarkdownWithMath(renderer).render(prose.text))
        may_stay = not pictures and "attachment:" not in prose.text
        if may_stay and html == markdown2html_mistune(prose.text):
            return prose.text
    html += "".join(map(_picture, renderer.unshown.values()))
    # On one line, it is one block of HTML, which formgrader's Markdown passes on as it is.
    return "<div>{}</div>".format(re.sub(r"\r\n?|\n", "&#10;", html))
