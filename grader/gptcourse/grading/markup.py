"""Making a student's Markdown safe for formgrader, which renders it in the marker's browser."""

import re
from html import escape
from typing import Any

from nbconvert.filters.markdown_mistune import (
    IPythonRenderer,
    MarkdownWithMath,
    markdown2html_mistune,
)

from gptcourse.grading.written import Prose

LONGEST_RENDERED = 20_000  # Past this, Markdown can take minutes.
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


def _picture(address: str) -> str:
    if PICTURE.fullmatch(address):
        return f'<img alt="A picture of the student\'s" src="{address}">'
    return f"[a picture that is not in the notebook: {escape(address[:200])}]"


def inert(prose: Prose) -> str:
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
