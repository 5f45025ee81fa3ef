"""Reading the notebook that is running. A kernel cannot see its cells, so it reads the file."""

from typing import Any

from gptcheck.notebooks import hosts
from gptcheck.notebooks.reading import read_notebook
from gptref import CourseError


def saved_cells(chapter: str) -> list[dict[str, Any]]:
    """Return this notebook's cells: as last saved, or on Colab, as its page has them.

    The file is looked for under the `chapter`'s name, unless the editor has said which it is.
    """
    if cells := hosts.cells_on_colab():
        return cells
    path = hosts.opened_notebook() or hosts.chapters_folder() / f"{chapter}.ipynb"
    if not path.is_file():
        raise CourseError(
            f"Cannot find this notebook. Save it as {chapter}.ipynb, and {hosts.how_to_be_found()}."
        )
    return read_notebook(path)["cells"]
