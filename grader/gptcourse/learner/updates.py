"""`start --update`."""

from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.files import replace_keeping_old
from gptcourse.learner.repair.restoration import up_to_date
from gptcourse.learner.workspace import _saved, as_file, master_for
from gptcourse.notebook.cells import Notebook, substance
from gptcourse.notebook.master import (
    packaged_masters,
)
from gptcourse.notebook.stamps import as_handed_out, edition
from gptcourse.notebook.written_answers import OUTDATED_ANSWER


def changed_chapters(folder: Path) -> list[str]:
    """The chapters that have changed, in the course or its handout, since they were copied."""
    changed = []
    for chapter in packaged_masters():
        if notebook := _saved(folder, chapter):
            stock, latest = (
                packaged_masters()[chapter].notebook,
                master_for(folder, chapter, notebook),
            )
            began_as = as_handed_out(notebook, stock) or stock
            has_other_points = latest.notebook is not stock and _points(began_as) != _points(
                latest.notebook
            )
            if edition(notebook) != edition(latest.notebook) or has_other_points:
                changed.append(chapter)
    return changed


def _points(notebook: Notebook) -> list[object]:
    return [points for *_, points in map(substance, notebook["cells"]) if points is not None]


def update_chapter(folder: Path, chapter: str) -> Path | None:
    """Move a chapter's work into its present edition. Returns the backup."""
    path = folder / f"{chapter}.ipynb"
    notebook = read_notebook(path)
    return replace_keeping_old(
        path, as_file(up_to_date(notebook, master_for(folder, chapter, notebook)))
    )


def has_an_outdated_answer(folder: Path, chapter: str) -> bool:
    cells = read_notebook(folder / f"{chapter}.ipynb")["cells"]
    return any(OUTDATED_ANSWER in cell["source"] for cell in cells)
