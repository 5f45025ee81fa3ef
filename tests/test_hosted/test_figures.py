"""Figures show without attachments, and grading takes neither kind for a student's."""

import base64
import json
import re
import tarfile
from functools import cache

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from gptcourse.authoring.build import solved_notebook
from gptcourse.notebook.master import Master, packaged_masters
from gptcourse.notebook.master import tests_in as checks_in
from gptcourse.notebook.opening import essentials
from gptcourse.notebook.stamps import as_handed_out, handout_stamp
from gptcourse.notebook.student_work import extract_work
from gptref import CourseError
from support import CHAPTERS, ROOT, chapter

SOURCES = ROOT / "solutions" / "source"
NORM = "02_layernorm"


@cache
def released_files():
    with tarfile.open(ROOT / "tests" / "test_chapters" / "chapters-4eb9c47.tar.xz") as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


def with_attachments(name):
    return nbformat.reads(released_files()[f"chapters/{name}.ipynb"], 4)


def written(notebook, master):
    return extract_work(json.loads(essentials(notebook, master)), master).written


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_figure_is_whole_and_has_a_cell_to_itself(name):
    names = re.findall(r"\(figures/(.*)\)", (SOURCES / f"{name}.py").read_text("utf-8"))
    cells = packaged_masters()[name].notebook["cells"]
    assert names and "attachment" not in json.dumps(cells)
    figures = [each["source"] for each in cells if "base64" in each["source"]]
    for figure, source in zip(names, figures, strict=True):
        page = BeautifulSoup(markdown2html_mistune(source), "html.parser")
        png = base64.b64decode(page.img["src"].removeprefix("data:image/png;base64,"))
        assert png == (SOURCES / "figures" / figure).read_bytes()
        assert page.img["alt"] and not page.text.strip()


@pytest.mark.parametrize(
    "prose", ["See ![a](figures/gpt.png).", "<details>\n\n![a](figures/gpt.png)\n\n</details>"]
)
def test_a_figure_that_cannot_have_a_cell_is_refused(prose, tmp_path):
    (source := tmp_path / "00_x.py").write_text(f'# %% [markdown]\n"""\n{prose}\n"""\n')
    with pytest.raises(CourseError, match="00_x.py: put each figure"):
        solved_notebook(source)


@pytest.mark.parametrize("name", CHAPTERS[:16])
def test_an_earlier_editions_figures_are_no_answer(name):
    assert written(with_attachments(name), packaged_masters()[name]) == {}


def test_nor_are_they_when_their_cell_is_edited():
    notebook = with_attachments(NORM)
    notebook.cells[0].source = notebook.cells[0].source.partition(".png)")[0] + ".png)"
    assert written(notebook, packaged_masters()[NORM]) == {}
    notebook.cells[0].source += "\n\nMy words."
    (answer,) = written(notebook, packaged_masters()[NORM]).values()
    assert answer.text.strip() == "My words." and not answer.pictures


def test_a_students_file_that_has_a_figures_name_is_still_shown_to_the_marker():
    notebook = chapter(NORM, "chapters")
    notebook.cells.append(nbformat.v4.new_markdown_cell("![map-02.png](attachment:map-02.png)"))
    (answer,) = written(notebook, packaged_masters()[NORM]).values()
    assert "map-02.png" in answer.text


@pytest.mark.parametrize("course_is_older", [False, True])
def test_a_figure_that_is_typed_into_or_merged_is_no_answer(course_is_older):
    master = packaged_masters()[NORM]
    if course_is_older:
        old = with_attachments(NORM)
        master = Master(NORM, old, checks_in(old), [master.notebook])
    notebook = chapter(NORM, "chapters")
    del notebook.metadata["gptcourse"]
    first, second, *_ = (each for each in notebook.cells if "base64" in each.source)
    first.source += "\n\n" + notebook.cells.pop(2).source
    second.source = second.source.replace("base64,", "base64,oops")
    assert written(notebook, master) == {}


def test_an_earlier_handout_gets_its_attachments_back_from_the_present_figures():
    stock, notebook = packaged_masters()[NORM].notebook, with_attachments(NORM)
    notebook["metadata"] |= handout_stamp(notebook, stock)
    names = list(notebook.cells[0].pop("attachments"))
    assert list(as_handed_out(notebook, stock)["cells"][0]["attachments"]) == names
