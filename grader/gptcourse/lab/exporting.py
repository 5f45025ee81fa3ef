"""Showing a failed check only once in an exported notebook.

A failed check has two outputs: its explanation as HTML, and the same words as an error. In
JupyterLab a style hides the second, but an export drops that style or has nowhere to apply it.
"""

from typing import Any

from nbconvert.preprocessors import Preprocessor
from nbformat import NotebookNode

# As in gptcheck.notebooks.cells, which would load torch into the Jupyter server.
FAILURE_CLASS = "gptcourse-failure"
FAILURE_ERROR = "CheckFailed"


class DropRepeatedFailure(Preprocessor):
    """Removes a failed check's error if its HTML is there too. config/everyone names this class."""

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> tuple[Any, Any]:
        outputs = cell.get("outputs", [])
        if any(FAILURE_CLASS in output.get("data", {}).get("text/html", "") for output in outputs):
            cell.outputs = [output for output in outputs if output.get("ename") != FAILURE_ERROR]
        return cell, resources
