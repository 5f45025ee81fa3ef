"""The set-up cell's first lines: when they install, and that their address changes no edition."""

import sys
from types import SimpleNamespace

import nbformat
import pytest
from nbgrader.utils import compute_checksum

from gptcheck.notebooks.definitions import find_dependencies
from gptcheck.notebooks.statements import statements
from gptcourse.authoring.setup_cell import FIRST_LINE, INSTALL_LINES, address_notebook
from gptcourse.learner import updates
from gptcourse.learner.repair.editions import update_notebook
from gptcourse.learner.repair.restoration import repair_notebook
from gptcourse.notebook.cells import fingerprint_text, website_in, with_website
from gptcourse.notebook.master import Master, packaged_masters
from gptcourse.notebook.master import tests_in as checks_in
from gptcourse.notebook.student_work import extract_work
from support import CHAPTERS, ROOT, cell, chapter, save

NORM = "02_layernorm"
SITE, OTHER_SITE = "https://one.example/gpt%20course/", "https://two.example/"


def downloaded(address, edition="chapters"):
    content = (ROOT / edition / f"{NORM}.ipynb").read_bytes()
    return nbformat.reads(address_notebook(content, address).decode(), 4)


def test_every_chapter_begins_with_the_same_lines():
    for name in CHAPTERS:
        source = cell(chapter(name, "chapters"), "setup").source
        assert source.startswith(FIRST_LINE + INSTALL_LINES) and source.count(FIRST_LINE) == 1


@pytest.mark.parametrize("is_there", [True, False], ids=["installed", "missing"])
@pytest.mark.parametrize("address", [SITE, ""])
@pytest.mark.parametrize("place", ["colab", "laptop", "grading on colab"])
def test_it_installs_only_on_colab_where_the_course_is_missing(
    is_there, address, place, monkeypatch
):
    monkeypatch.setenv("COLAB_RELEASE_TAG", "test" if "colab" in place else "")
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde" if "grading" in place else "")
    commands = []
    shell = SimpleNamespace(run_line_magic=lambda *words: commands.append(" ".join(words)))
    code = with_website(INSTALL_LINES, address)
    if is_there:
        exec(code, {"get_ipython": lambda: shell})
    else:  # This stand-in for pip installs nothing, as when the site cannot be reached.
        monkeypatch.setitem(sys.modules, "gptcheck", None)
        with pytest.raises(ModuleNotFoundError, match="(?s)course.py start.*--no-deps") as raised:
            exec(code, {"get_ipython": lambda: shell})
        assert (address or "its website") in str(raised.value)
    should_install = place == "colab" and address and not is_there
    wanted = f"pip install --no-deps --no-index -f {SITE}start.html gptcourse"
    assert commands == ([wanted] if should_install else [])


def test_no_answer_can_depend_on_the_install():
    """Or `export` would copy it, and the exported file would demand the course."""
    notebook = statements(INSTALL_LINES)
    names = {name for statement in notebook for name in statement.binds} | {"get_ipython"}
    needed = find_dependencies(names, notebook)
    assert needed and not [each for each in needed if each.source.startswith("if ")]


@pytest.mark.parametrize(("mine", "courses"), [(SITE, ""), ("", SITE), (SITE, OTHER_SITE)])
def test_another_address_is_neither_damage_nor_an_update_nor_work(mine, courses, tmp_path):
    notebook, blank = downloaded(mine), downloaded(courses)
    master = Master(NORM, blank, checks_in(blank))
    assert repair_notebook(notebook, master).damage == []
    save(notebook, tmp_path / f"{NORM}.ipynb")
    assert updates.changed_chapters(tmp_path) == []

    updated = update_notebook(notebook, master)["cells"]
    assert [each["id"] for each in updated] == [each.id for each in blank.cells]
    assert [website_in(each["source"]) for each in updated if each["id"] == "setup"] == [
        courses or mine
    ]

    del notebook.metadata["gptcourse"]  # As by an editor that drops the stamp.
    work = extract_work(notebook, master)
    assert work.notes == work.flags == [] and "COURSE_WEBSITE" not in "".join(work.code)


@pytest.mark.parametrize("accident", ["merged", "edited"])
def test_a_repaired_cell_keeps_its_address(accident):
    notebook = downloaded(SITE)
    setup = cell(notebook, "setup")
    original = setup.source
    if accident == "merged":
        setup.source += "\n\n" + notebook.cells.pop(notebook.cells.index(setup) + 1).source
    else:
        setup.source = original.replace("import math\n", "")
    repair = repair_notebook(notebook, packaged_masters()[NORM])
    assert repair.damage
    sources = [each["source"] for each in repair.notebook["cells"]]
    assert sources == [each.source for each in downloaded(SITE).cells]


def test_only_an_address_is_overlooked():
    with_code = INSTALL_LINES.replace('WEBSITE = ""', 'WEBSITE = ""; x = ""')
    assert fingerprint_text(with_code) != fingerprint_text(INSTALL_LINES)


def test_an_address_changes_one_line_and_nbgraders_checksum():
    path = ROOT / "chapters" / f"{NORM}.ipynb"
    assert address_notebook(path.read_bytes(), "") == path.read_bytes()
    setup = cell(downloaded(SITE), "setup")
    assert website_in(setup.source) == SITE
    assert setup.metadata.nbgrader.checksum == compute_checksum(setup)
