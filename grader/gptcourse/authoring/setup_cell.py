"""The lines at the top of every set-up cell, which install the course on Colab.

They run before the course can be imported, so they cannot be moved into a function of its own.
Three things limit how they are written:

- They are plain Python, with no `%pip`, because grading runs the set-up cell without IPython.
- Their `if` statements give no name a value. An answer that used such a name would depend on the
  whole statement, and `export` would copy that into the learner's file.
- pip finds the wheel by its link on the page "Get the course", and asks no package index. So a
  notebook still works after the wheel's version, which is part of its file name, has changed.
"""

import nbformat
from nbgrader.utils import compute_checksum

from gptcheck.notebooks import grade_ids
from gptcourse.notebook.cells import with_website

FIRST_LINE = "# Run this cell first, and again whenever you restart the kernel.\n"
INSTALL_LINES = """\
from importlib.util import find_spec
from os import getenv

# Google Colab starts each session without the course, so these lines install it there.
COURSE_WEBSITE = ""
ON_COLAB = getenv("COLAB_RELEASE_TAG") and not getenv("NBGRADER_EXECUTION")
if ON_COLAB and COURSE_WEBSITE and not find_spec("gptcheck"):
    get_ipython().run_line_magic(
        "pip", f"install --no-deps --no-index -f {COURSE_WEBSITE}start.html gptcourse"
    )
if not find_spec("gptcheck"):
    raise ModuleNotFoundError(
        f"The course is not installed. Get gptcourse.zip from {COURSE_WEBSITE or 'its website'}\\n"
        "On your own computer: unzip it, and run `python course.py start` in its folder.\\n"
        "On Colab: upload it to the Files pane, and run `%pip install --no-deps gptcourse.zip`."
    )

# What this chapter uses.
"""


def add_install_lines(source: str) -> str:
    """Return an author's set-up cell, with the lines that all chapters share at its top."""
    return FIRST_LINE + INSTALL_LINES + source.removeprefix(FIRST_LINE)


def remove_install_lines(source: str) -> str:
    """Return only the part of a set-up cell that belongs to its chapter."""
    return source.removeprefix(FIRST_LINE).removeprefix(INSTALL_LINES)


def address_notebook(content: bytes, website: str) -> bytes:
    """Return a chapter's file, with a set-up cell that installs the course from `website`."""
    notebook = nbformat.reads(content.decode("utf-8"), as_version=4)
    for cell in notebook.cells:
        if grade_ids.grade_id(cell) == grade_ids.SETUP:
            cell.source = with_website(cell.source, website)
            # Otherwise nbgrader's Validate would say that the learner has changed a locked cell.
            if "checksum" in cell.metadata.nbgrader:
                cell.metadata.nbgrader.checksum = compute_checksum(cell)
    return f"{nbformat.writes(notebook)}\n".encode()
