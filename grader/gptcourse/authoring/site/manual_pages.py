"""The front page, and the README and docs/ as the site's manual."""

import re
from collections.abc import Iterator

from gptcourse.notebook.locations import notebook_root

FRONT = """---
hide-toc: true
---

# Build GPT-2 from scratch

A Jupyter course in PyTorch. You write each part of a transformer, and watch your own code run the
real weights. [Read the first chapter](chapters/{first}.md), or [get the course](start.md).

Below is the real GPT-2, recorded on a few prompts. Click a head in the grid, or break the model at
the bottom. In chapter 08 the same explorer runs your own GPT-2, on any prompt.

```{{raw}} html
<div id="explorer"><noscript>The explorer needs JavaScript.</noscript></div>
<link rel="stylesheet" href="_static/explorer.css">
<script src="_static/explorer.js"></script>
```
"""


def files(chapters: list[str]) -> Iterator[tuple[str, bytes]]:
    root = notebook_root()
    readme = (root / "README.md").read_text("utf-8")
    pages = dict.fromkeys(re.findall(r"(?m)^\| \[.*?\]\((docs/[\w-]+)\.md\)", readme))
    pages |= dict.fromkeys(f"docs/{path.stem}" for path in sorted(root.glob("docs/*.md")))
    lists = [_contents("", ["start"], hidden=True)]
    lists += [
        _contents(part, [f"chapters/{n}" for n in names])
        for part, names in _parts(readme, chapters).items()
    ]
    lists.append(_contents("Manual", list(pages)))
    yield "index.md", "\n".join([FRONT.format(first=chapters[0]), *lists]).encode()
    yield "start.md", _start_page(readme, chapters).encode()
    for name in pages:
        text = (root / f"{name}.md").read_text("utf-8").replace("../README.md", "../start.md")
        yield f"{name}.md", _unlinked(text, r"\.\./(?!start\.md)").encode()
    yield from ((f"docs/images/{p.name}", p.read_bytes()) for p in root.glob("docs/images/*"))


def _parts(readme: str, chapters: list[str]) -> dict[str, list[str]]:
    """The chapters, under the parts of the README's table."""
    part, part_of = "Chapters", {}
    for title, number in re.findall(r"(?m)^\| (?:\*\*(Part .*?)\*\*|(\d\d) )", readme):
        part_of[number] = part = title or part
    parts: dict[str, list[str]] = {}
    for name in chapters:
        parts.setdefault(part_of.get(name[:2], "More chapters"), []).append(name)
    return parts


def _contents(caption: str, pages: list[str], hidden: bool = False) -> str:
    options = [":hidden:" if hidden else f":caption: {caption}", ":maxdepth: 1"]
    return "\n".join(["```{toctree}", *options, "", *pages, "```", ""])


def _unlinked(markdown: str, beginning: str) -> str:
    """Links to the repository's other files become text, since the site lacks those."""
    return re.sub(rf"\[([^]]*)\]\({beginning}[^)]*\)", r"\1", markdown)


def _start_page(readme: str, chapters: list[str]) -> str:
    """The README, with its table of chapters made into links."""
    text = _unlinked(re.sub(r"\A# .*", "# Get the course", readme), "(?!http|docs/|#)")
    for name in chapters:
        text = re.sub(rf"(?m)^\| ({name[:2]} [^|]*?) \|", rf"| [\1](chapters/{name}.md) |", text)
    return text
