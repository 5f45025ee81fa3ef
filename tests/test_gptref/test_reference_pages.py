"""docs/reference-gptref.md and docs/reference-gptviz.md, which `build` generates."""

import ast
import re
from importlib import import_module

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from gptcourse.authoring.reference_pages import build_reference_pages, public_entries
from support import ROOT

PACKAGES = ["gptref", "gptviz"]


def page_of(package):
    return (ROOT / "docs" / f"reference-{package}.md").read_text("utf-8")


def entries_and_methods(package):
    return [member for entry in public_entries(package) for member in (entry, *entry.methods)]


def test_the_pages_are_up_to_date():
    for path, content in build_reference_pages(ROOT):
        assert path.read_text("utf-8") == content.decode(), "Run `python course.py build`."


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_has_one_entry(package):
    headings = re.findall(r"(?m)^### `(\w+)`$", page_of(package))
    assert sorted(headings) == sorted(import_module(package).__all__)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_has_a_docstring(package):
    assert [entry.name for entry in entries_and_methods(package) if not entry.docstring] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_markdown_shows_each_docstring_as_it_was_written(package):
    def characters(text):
        """Without what Markdown is meant to take away: backticks, list markers and layout."""
        return re.sub(r"(?m)^\s*(\d+\.|-) |[`\s]", "", text)

    html = MarkdownIt().render(page_of(package))
    shown = characters(BeautifulSoup(html, "html.parser").get_text())
    entries = entries_and_methods(package)
    assert [entry.name for entry in entries if characters(entry.docstring) not in shown] == []


def test_no_line_of_an_answer_is_shown():
    page_lines = {line.strip() for line in page_of("gptref").splitlines()}
    for name in EXERCISES:
        source = reference_source(name)
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Assign | ast.Return):
                assert source.splitlines()[node.lineno - 1].strip() not in page_lines, name
