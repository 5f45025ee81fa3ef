"""What the students' edition of a notebook may hold.

nbgrader clears the solutions and the hidden tests. `KeepPublicParts` runs after it, under `release`
and under stock nbgrader alike, and keeps only the metadata and the pictures known to be public.
"""

import re
from typing import Any
from urllib.parse import unquote

from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor

from gptcheck.notebooks.grade_ids import grading
from gptcourse import errors

# A notebook that has been run can hold much else, such as the saved state of its widgets.
PUBLIC_METADATA = ("kernelspec", "language_info", "gptcourse", "gptcourse_handout")
# Editors keep notes and their users' names in a cell's other metadata.
PUBLIC_CELL_METADATA = ("nbgrader", "deletable", "editable", "tags", "jupyter", "figure")
# nbgrader removes a private region only if its delimiters are spelt exactly. This also finds the
# near misses, such as "# begin hidden test", which would leave the region in the notebook.
DELIMITER = re.compile(
    r"^[\W_]*(BEGIN|END)[ _-]*(SOLUTIONS?|HIDDEN[ _-]*TESTS?|MARK[ _-]*SCHEME)[\W_]*$",
    re.IGNORECASE,
)
LONGEST_DELIMITER = 200  # A longer line is no delimiter, and would make the pattern slow.
RUBRIC = "**Rubric.**"  # It begins the rubric in a model answer.


def find_delimiter(text: str) -> str:
    """Return the first line that marks a solution, a hidden test or a mark scheme, or ""."""
    for line in text.splitlines():
        if len(line) < LONGEST_DELIMITER and DELIMITER.match(line):
            return line.strip()
    return ""


def require_public(notebook: dict[str, Any], name: str) -> None:
    """Raise CourseError if a students' notebook still shows signs of a private part."""
    for number, cell in enumerate(notebook["cells"], 1):
        sign = find_delimiter(cell["source"])
        if not sign and grading(cell).get("solution") and RUBRIC in cell["source"]:
            sign = RUBRIC
        if sign:
            raise errors.CourseError(
                f"Cell {number} of the students' edition of {name} still holds `{sign}`, so a "
                "private part may be in it. In your source notebook, put that part between "
                "nbgrader's exact lines, such as `### BEGIN HIDDEN TESTS` and "
                "`### END HIDDEN TESTS`, and release it again."
            )


class KeepPublicParts(NbGraderPreprocessor):
    """The preprocessor that keeps only a notebook's public metadata and the pictures it shows."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[Any, Any]:
        _keep_only(notebook.metadata, PUBLIC_METADATA)
        for cell in notebook.cells:
            _keep_only(cell.metadata, PUBLIC_CELL_METADATA)
            _keep_shown_pictures(cell)
        require_public(notebook, resources["nbgrader"]["notebook"])
        return notebook, resources


def _keep_only(metadata: NotebookNode, keys: tuple[str, ...]) -> None:
    for key in list(metadata):
        if key not in keys:
            del metadata[key]


def _keep_shown_pictures(cell: NotebookNode) -> None:
    """Keep only the attachments that a cell's text shows.

    A picture that was pasted into a model answer stays attached once the answer is cleared.
    """
    shown_text = unquote(cell.source)
    for name in list(cell.get("attachments", {})):
        if not re.search(rf"attachment:{re.escape(name)}(?![\w.-])", shown_text):
            del cell.attachments[name]
