"""The course's additions to the preprocessors with which nbgrader makes a learner's notebook."""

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
    """Removes the cell that shows a written question's rubric, since a class is marked on that."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[Any, Any]:
        notebook.cells = [cell for cell in notebook.cells if POINTS not in cell.metadata]
        return notebook, resources


class StampEdition(NbGraderPreprocessor):
    """Stamps an instructor's edition of a chapter, if it differs from the course's.

    The stamp lets a student's `check`, `repair` and `reset` use that edition.
    """

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[Any, Any]:
        if stock := notebooks("chapters").get(resources["nbgrader"]["notebook"]):
            notebook.metadata.pop(HANDOUT, None)
            notebook.metadata.update(handout_stamp(notebook, nbformat.read(stock, as_version=4)))
        return notebook, resources


def release_preprocessors() -> list[type]:
    """Return nbgrader's steps from a solved notebook to a learner's, with InsertStarterCode."""
    steps = list(GenerateAssignment.preprocessors.default())
    steps.insert(steps.index(ClearSolutions) + 1, InsertStarterCode)
    return steps
