"""What the course adds to nbgrader's way of making a learner's notebook."""

from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import GenerateAssignment
from nbgrader.preprocessors import ClearSolutions, NbGraderPreprocessor

from gptcheck.notebooks.grade_ids import POINTS
from gptcourse.notebook.locations import notebooks
from gptcourse.notebook.stamps import HANDOUT, handout_stamp


class InsertStarterCode(NbGraderPreprocessor):
    """Gives an answer cell the starter code in its metadata, where nbgrader would leave a stub."""

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> tuple[Any, Any]:
        if "starter" in cell.metadata:
            cell.source = cell.metadata.pop("starter")
        return cell, resources


class WithholdPoints(NbGraderPreprocessor):
    """Takes out the cell that tells what a good written answer says: a class is marked on that."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[Any, Any]:
        notebook.cells = [cell for cell in notebook.cells if POINTS not in cell.metadata]
        return notebook, resources


class StampEdition(NbGraderPreprocessor):
    """Records what an instructor hands out, where that is not the chapter as the course has it."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[Any, Any]:
        if stock := notebooks("chapters").get(resources["nbgrader"]["notebook"]):
            notebook.metadata.pop(HANDOUT, None)
            notebook.metadata.update(handout_stamp(notebook, nbformat.read(stock, 4)))
        return notebook, resources


def release_preprocessors() -> list[type]:
    """nbgrader's own steps from a solved notebook to a learner's, and ours among them."""
    steps = list(GenerateAssignment.preprocessors.default())
    steps.insert(steps.index(ClearSolutions) + 1, InsertStarterCode)
    return steps
