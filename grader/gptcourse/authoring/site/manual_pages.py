"""The front page, and the README and docs/ as the site's manual."""

import re
from collections.abc import Iterator
from pathlib import Path

from gptcourse.authoring.site.front_page import render_front_page
from gptcourse.notebook.locations import notebook_root

# The README's picture of a chapter, which the front page shows too.
CHAPTER_PICTURE = re.compile(r"!\[(?P<description>.*)\]\(docs/images/chapter\.png\)")
# A row of the README's table of pages, such as "| [Hosting](docs/hosted.md) | ...".
MANUAL_ROW = re.compile(r"(?m)^\| \[.*?\]\((docs/[\w-]+)\.md\)")
# A row of its table of chapters: "| **Part 1: ...** |", or "| 02 Layer norm |".
PART_OR_CHAPTER_ROW = re.compile(r"(?m)^\| (?:\*\*(?P<part>Part .*?)\*\*|(?P<number>\d\d) )")
# How a link begins, in the README and in docs/, if it leads to a file that the site lacks.
OFF_SITE_FROM_README = r"(?!http|docs/|#)"
OFF_SITE_FROM_DOCS = r"\.\./(?!overview\.md)"


def render_manual(chapters: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of the front page, the manual's pages and their images."""
    root = notebook_root()
    readme = (root / "README.md").read_text("utf-8")
    pages = _list_pages(root, readme)
    yield "index.md", _render_front_page(readme, chapters, pages).encode()
    yield "overview.md", _render_overview(readme, chapters).encode()
    for page in pages:
        text = (root / f"{page}.md").read_text("utf-8").replace("../README.md", "../overview.md")
        yield f"{page}.md", _remove_links(text, OFF_SITE_FROM_DOCS).encode()
    for image in root.glob("docs/images/*.png"):
        yield f"docs/images/{image.name}", image.read_bytes()


def _list_pages(root: Path, readme: str) -> list[str]:
    """Return names such as "docs/hosted": in the README's order, and then any that it omits."""
    listed_pages = MANUAL_ROW.findall(readme)
    all_pages = [f"docs/{path.stem}" for path in sorted(root.glob("docs/*.md"))]
    return list(dict.fromkeys(listed_pages + all_pages))


def _render_front_page(readme: str, chapters: list[str], manual_pages: list[str]) -> str:
    (chapter_picture,) = CHAPTER_PICTURE.findall(readme)
    blocks = [
        render_front_page(chapters[0], chapter_picture),
        _render_toctree(["start", "overview"], ":hidden:"),
    ]
    for part, part_chapters in _group_by_part(readme, chapters).items():
        pages = [f"chapters/{chapter}" for chapter in part_chapters]
        blocks.append(_render_toctree(pages, f":caption: {part}"))
    blocks.append(_render_toctree(manual_pages, ":caption: Manual"))
    return "\n".join(blocks)


def _group_by_part(readme: str, chapters: list[str]) -> dict[str, list[str]]:
    """Return the chapters under the title of each part, as the README's table groups them."""
    part_by_number = {}
    current_part = "Chapters"
    for row in PART_OR_CHAPTER_ROW.finditer(readme):
        if row["part"]:
            current_part = row["part"]
        else:
            part_by_number[row["number"]] = current_part

    chapters_by_part: dict[str, list[str]] = {}
    for chapter in chapters:
        part = part_by_number.get(chapter[:2], "More chapters")
        chapters_by_part.setdefault(part, []).append(chapter)
    return chapters_by_part


def _render_toctree(pages: list[str], option: str) -> str:
    """Return Sphinx's directive for a table of contents, which also fills the sidebar."""
    return "\n".join(["```{toctree}", option, ":maxdepth: 1", "", *pages, "```", ""])


def _render_overview(readme: str, chapters: list[str]) -> str:
    """Return the README under a new title, with its table of chapters made into links."""
    text = re.sub(r"\A# .*", "# Overview", readme)
    text = _remove_links(text, OFF_SITE_FROM_README)
    text = text.replace("*Get the course*", "[Get the course](start.md)")
    for chapter in chapters:
        first_column = rf"(?m)^\| ({chapter[:2]} [^|]*?) \|"
        text = re.sub(first_column, rf"| [\1](chapters/{chapter}.md) |", text)
    return text


def _remove_links(markdown: str, target_start: str) -> str:
    """Replace each link whose target begins with the pattern `target_start` by the link's text."""
    return re.sub(rf"\[([^]]*)\]\({target_start}[^)]*\)", r"\1", markdown)
