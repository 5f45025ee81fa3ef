"""Turning a notebook into the job that will be run, and the summary that the ledger keeps.

Sorting a notebook's cells is the dearest step of reading it, so it is done once, while the download
is read. Only the summary and the job are kept from it, and they are a few kilobytes each.
"""

import json
from dataclasses import replace
from functools import cache

from gptcheck.notebooks.grade_ids import POINTS
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.ledger.summaries import summarize_work
from gptcourse.grading.submissions.submitted_file import SubmittedFile
from gptcourse.notebook.cells import Notebook
from gptcourse.notebook.master import Master, packaged_masters
from gptcourse.notebook.student_work import extract_work
from gptcourse.sandbox.job import Job, Limits


def attach_jobs(files: list[SubmittedFile]) -> None:
    """Give each notebook its job and its summary. Its modules must have been attached."""
    for submitted in files:
        if submitted.master:
            notebook = json.loads(submitted.cells_json())
            submitted.job = prepare_job(submitted.attempt, notebook, submitted.master)


def prepare_job(attempt: Attempt, notebook: Notebook, master: Master) -> Job:
    """Set an attempt's summary, and return its job. The seed and the limits are left to `Batch`."""
    work = extract_work(notebook, master)
    work.modules = attempt.modules
    attempt.summary = summarize_work(work)
    return work.job(seed=None, limits=Limits(), hidden=[])


@cache
def default_master(chapter: str) -> Master:
    """Return the master that a course will have for a chapter, unless the instructor edits it.

    A download is read before its chapters are added to the course, so this stands in until then.
    It is the packaged chapter as a release leaves it: without the cells that show a good answer.
    """
    packaged = packaged_masters()[chapter]
    cells = [cell for cell in packaged.cells if POINTS not in cell["metadata"]]
    released = packaged.notebook | {"cells": cells}
    return replace(packaged, notebook=released, earlier=[packaged.notebook])


def are_interchangeable(one: Master, other: Master) -> bool:
    """Return whether `prepare_job` makes the same of every notebook with either master."""
    if one is other:
        return True
    return (
        one.version == other.version
        and _distinct_cells([one.notebook, *one.earlier])
        == _distinct_cells([other.notebook, *other.earlier])
        and _distinct_cells(one.solved) == _distinct_cells(other.solved)
    )


def _distinct_cells(notebooks: list[Notebook]) -> list[list[object]]:
    """Return the id, type and text of each notebook's cells, without repeating a notebook."""
    distinct: list[list[object]] = []
    for notebook in notebooks:
        cells: list[object] = [
            (cell.get("id"), cell["cell_type"], cell["source"]) for cell in notebook["cells"]
        ]
        if cells not in distinct:
            distinct.append(cells)
    return distinct
