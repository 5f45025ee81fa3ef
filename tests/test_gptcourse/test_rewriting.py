"""What `repair`, `start --update` and `reset` do to Jupyter's trust, and to a challenge's cell."""

import nbformat
import pytest
from jupyter_server.services.contents.filemanager import FileContentsManager
from nbformat.sign import NotebookNotary
from nbformat.v4 import new_code_cell, new_output

from gptcourse.learner.repair.command import advise_repair
from gptcourse.notebook.master import is_challenge, packaged_masters
from gptcourse.notebook.stamps import stamp
from support import CHAPTERS, chapter, invoke, save

NAME = CHAPTERS[0]
FILE = f"{NAME}.ipynb"
PLOT = new_output("display_data", {"text/html": "<svg>\n</svg>", "text/plain": "A plot"})


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def jupyter(work):
    """What saves and opens notebooks for JupyterLab."""
    notary = NotebookNotary(data_dir=str(work.parent / "data"))
    yield FileContentsManager(root_dir=str(work), notary=notary)
    notary.store.close()


def save_with_a_plot(jupyter, notebook, is_trusted):
    notebook.cells.append(new_code_cell("plot()", outputs=[PLOT], metadata={"trusted": is_trusted}))
    jupyter.save({"type": "notebook", "content": notebook}, FILE)


def plots_are_trusted(jupyter, path=FILE):
    cells = jupyter.get(path)["content"].cells
    (answer,) = {cell.metadata.trusted for cell in cells if cell.get("outputs")}
    return answer


def challenge_in(notebook):
    return next(filter(is_challenge, notebook.cells))


def lose_a_cell(notebook):
    del notebook.cells[2]


def make_outdated(notebook):
    notebook.cells[0].source = "# An old title"
    notebook.metadata.update(stamp(notebook))


def unprotect(notebook):
    del challenge_in(notebook).metadata["deletable"]


def repair(work):
    return invoke("repair", work / FILE).output


def update(work):
    return invoke("start", work, "--no-lab", "--update").output


@pytest.mark.parametrize("is_trusted", [True, False])
@pytest.mark.parametrize(
    ("change", "command"),
    [
        (lose_a_cell, repair),
        (unprotect, repair),
        pytest.param(make_outdated, update, marks=pytest.mark.lengthy),
    ],
)
def test_a_notebook_is_trusted_only_if_it_was_before(work, jupyter, change, command, is_trusted):
    notebook = chapter(NAME, "chapters")
    change(notebook)
    save_with_a_plot(jupyter, notebook, is_trusted)
    assert "The old notebook is" in command(work)
    assert plots_are_trusted(jupyter) == is_trusted


def test_an_output_that_comes_from_a_handout_is_not_trusted(work, jupyter):
    handout = chapter(NAME, "chapters")
    handout.cells.insert(2, new_code_cell("show()"))
    handout.metadata.update(stamp(handout))
    notebook = nbformat.from_dict(handout)
    handout.cells[2].outputs = [new_output("display_data", {"text/html": "<script></script>"})]
    save(handout, work / ".handouts" / FILE)
    lose_a_cell(notebook)
    save_with_a_plot(jupyter, notebook, is_trusted=True)
    repair(work)
    assert "<script>" in (work / FILE).read_text() and not plots_are_trusted(jupyter)


def test_reset_leaves_no_output_to_trust_and_its_backup_keeps_its_plots(work, jupyter):
    save_with_a_plot(jupyter, chapter(NAME, "chapters"), is_trusted=True)
    invoke("reset", work / FILE)
    assert not any(cell.get("outputs") for cell in nbformat.read(work / FILE, 4).cells)
    assert plots_are_trusted(jupyter, f"backups/{NAME}-1.ipynb")


def test_every_challenge_is_protected_as_it_is_handed_out():
    cells = [cell for name in CHAPTERS for cell in packaged_masters()[name].cells]
    assert {cell["metadata"].get("deletable") for cell in cells if is_challenge(cell)} == {False}


@pytest.mark.parametrize("command", [repair, pytest.param(update, marks=pytest.mark.lengthy)])
def test_a_challenge_of_an_earlier_edition_is_protected_once(work, command):
    notebook = chapter(NAME, "chapters")
    challenge_in(notebook).source += "\n# My work."
    expected = nbformat.from_dict(notebook)
    unprotect(notebook)
    path = save(notebook, work / FILE)
    assert advise_repair(path, notebook, packaged_masters()[NAME]) is None  # It is no damage.
    assert "deleted by accident" in command(work)
    assert nbformat.read(path, 4) == expected
    assert "deleted by accident" not in command(work)
    assert len(list(work.glob("backups/*"))) == 1
