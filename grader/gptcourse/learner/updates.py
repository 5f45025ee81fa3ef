"""`start --update`: finding the chapters that have changed, and moving the work into them."""

from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.learner import workspace
from gptcourse.learner.repair.editions import update_notebook
from gptcourse.learner.repair.rewriting import has_unprotected_challenge, rewrite_notebook
from gptcourse.notebook.cells import Notebook, substance
from gptcourse.notebook.master import packaged_masters
from gptcourse.notebook.stamps import as_handed_out, edition
from gptcourse.notebook.written_answers import OUTDATED_ANSWER


def changed_chapters(folder: Path) -> list[str]:
    """Return the chapters that have changed, in the course or a handout, since they were copied."""
    return [chapter for chapter in packaged_masters() if _has_changed(folder, chapter)]


def _has_changed(folder: Path, chapter: str) -> bool:
    notebook = workspace.read_chapter(folder, chapter)
    if notebook is None:
        return False
    stock = workspace.stock_notebook(chapter)
    handout = workspace.find_instructors_edition(folder, chapter, notebook)
    if edition(notebook) != edition(handout or stock):
        return True
    if handout is None:
        return False
    # A stamp covers only the text, and an instructor may have changed only the points.
    began_as = as_handed_out(notebook, stock) or stock
    return _list_points(began_as) != _list_points(handout)


def _list_points(notebook: Notebook) -> list[float]:
    points_by_cell = [substance(cell).points for cell in notebook["cells"]]
    return [points for points in points_by_cell if points is not None]


def update_chapter(folder: Path, chapter: str) -> Path | None:
    """Move a chapter's work into its present edition, and return the backup."""
    path = folder / f"{chapter}.ipynb"
    notebook = read_notebook(path)
    updated = update_notebook(notebook, workspace.master_for(folder, chapter, notebook))
    return rewrite_notebook(path, updated)


def protect_challenges(folder: Path) -> list[str]:
    """Keep each challenge's answer cell from being deleted. Return the chapters that needed it."""
    protected = []
    for chapter in packaged_masters():
        notebook = workspace.read_chapter(folder, chapter)
        if notebook and has_unprotected_challenge(notebook):
            rewrite_notebook(folder / f"{chapter}.ipynb", notebook)
            protected.append(chapter)
    return protected


def has_an_outdated_answer(folder: Path, chapter: str) -> bool:
    """Return whether a chapter has an answer with the note that its question has changed."""
    cells = read_notebook(folder / f"{chapter}.ipynb")["cells"]
    return any(OUTDATED_ANSWER in cell["source"] for cell in cells)
