"""Building the notebook that formgrader shows for a submission.

formgrader needs exactly the graded cells that the gradebook lists, and a student's file may have
lost or changed them. So the page is the chapter's master, with the student's answers, own cells and
results put into their places. Rubrics and notices are added in cells that only markers see. All
that a student wrote is made inert first, since it is shown in the marker's browser.
"""

import textwrap

from nbconvert.filters import strip_ansi

from gptcheck.notebooks.grade_ids import POINTS, grade_id, grading
from gptcourse.grading.common.safe_markdown import PICTURE, inert_markdown
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.notebook.cells import Cell, Notebook
from gptcourse.notebook.stamps import HANDOUT
from gptcourse.notebook.student_work import StudentWork
from gptcourse.notebook.written_answers import Prose
from gptcourse.sandbox.job import Result, Verdict

# `nbgrader generate_feedback` leaves out a cell with this metadata.
FOR_MARKERS: Cell = {POINTS: []}
# The place of the student's own cells that come before all of the master's.
AT_THE_TOP = -1


def graded_notebook(
    work: StudentWork,
    result: Result,
    points: dict[str, float],
    notice: str = "",
    rubrics: Rubrics | None = None,
) -> Notebook:
    """Return the page for a student's work. It shares unchanged cells with the master.

    `points` is what each graded cell is worth, and `notice` is Markdown for the top of the page.
    """
    rubrics = rubrics or Rubrics([work.master])
    cells = []
    if notice:
        cells.append(_make_markers_cell("notice", inert_markdown(Prose(notice))))
    cells += _make_own_cells(AT_THE_TOP, work, result)

    for place, master_cell in enumerate(work.master.notebook["cells"]):
        name = grade_id(master_cell)
        old_question = work.old_questions.get(name)
        if old_question and name not in work.written:  # A written answer quotes it in its own cell.
            quotation = inert_markdown(Prose(_quote_old_question(old_question)))
            cells.append(_make_markers_cell(f"asked-{place}", quotation))
        cells.append(_fill_in_cell(_set_points(master_cell, points), work, result))
        if error := _describe_hidden_error(result.verdicts.get(name)):
            cells.append(_make_markers_cell(f"hidden-error-{place}", error))
        if rubric := _describe_rubric(name, work, rubrics):
            cells.append(_make_markers_cell(f"rubric-{place}", rubric))
        cells += _make_own_cells(place, work, result)

    # A handout's metadata holds a second copy of every cell, with its figures. Only `reset` and
    # `repair` need that, and it would double the size of every graded notebook.
    metadata = dict(work.master.notebook["metadata"])
    metadata.pop(HANDOUT, None)
    return work.master.notebook | {"cells": cells, "metadata": metadata}


def _set_points(cell: Cell, points: dict[str, float]) -> Cell:
    """Return a cell of the master with the points that it has in the gradebook."""
    name = grade_id(cell)
    if name not in points:
        return cell
    nbgrader_metadata = grading(cell) | {"points": points[name]}
    return cell | {"metadata": cell["metadata"] | {"nbgrader": nbgrader_metadata}}


def _fill_in_cell(cell: Cell, work: StudentWork, result: Result) -> Cell:
    """Return a cell of the master with the student's answer in it, or with its test's verdict."""
    name = grade_id(cell)
    if name in work.answers:
        return _fill_in_code(cell, work.answers[name], work, result)
    if name in work.written:
        answer: Prose = work.written[name]
        if old_question := work.old_questions.get(name):
            answer = Prose(f"{_quote_old_question(old_question)}\n\n{answer.text}", answer.pictures)
        return cell | {"source": inert_markdown(answer)}
    if verdict := result.verdicts.get(name):
        return cell | {"outputs": [_make_verdict_output(verdict)]}
    return cell


def _fill_in_code(cell: Cell, index: int, work: StudentWork, result: Result) -> Cell:
    """Return a cell with the code `work.code[index]`, what it printed, and its saved pictures."""
    outputs = []
    if printed := result.outputs.get(index):
        outputs.append(_make_text_output(printed))
    for picture in work.drawn.get(index, {}).values():
        addresses = [f"data:{mime_type};base64,{data}" for mime_type, data in picture.items()]
        if all(PICTURE.fullmatch(address) for address in addresses):
            outputs.append({"output_type": "display_data", "data": picture, "metadata": {}})
    return cell | {"source": work.code[index], "outputs": outputs}


def _make_own_cells(place: int, work: StudentWork, result: Result) -> list[Cell]:
    """Return the cells that the student added after the master's cell at this index."""
    cells: list[Cell] = []
    for text_or_index in work.own[place]:
        cell: Cell = {"id": f"own-{place + 1}-{len(cells)}", "metadata": {}}
        if isinstance(text_or_index, Prose):
            cells.append(cell | {"cell_type": "markdown", "source": inert_markdown(text_or_index)})
        elif text_or_index not in work.answers.values():  # An answer is shown in its own place.
            code_cell = cell | {"cell_type": "code", "execution_count": None}
            cells.append(_fill_in_code(code_cell, text_or_index, work, result))
    return cells


def _make_markers_cell(cell_id: str, markdown: str) -> Cell:
    return {"id": cell_id, "cell_type": "markdown", "metadata": FOR_MARKERS, "source": markdown}


def _make_text_output(text: str) -> Cell:
    return {"output_type": "stream", "name": "stdout", "text": text}


def _make_verdict_output(verdict: Verdict) -> Cell:
    if verdict.passed:
        return _make_text_output(verdict.message)
    return {
        "output_type": "error",
        "ename": "CheckFailed",
        "evalue": "",
        "traceback": [verdict.message],
    }


def _describe_hidden_error(verdict: Verdict | None) -> str:
    """Return Markdown with the error of a hidden test, or "" if there is none."""
    if not verdict or not verdict.private_message:
        return ""
    heading = "**For the marker: the hidden test's error.** The student is not shown this."
    # An error can quote the student's values, so it is treated as their text is.
    error = "\n".join(strip_ansi(verdict.private_message).splitlines())
    return inert_markdown(Prose(f"{heading}\n\n{textwrap.indent(error, '    ')}"))


def _describe_rubric(name: str, work: StudentWork, rubrics: Rubrics) -> str:
    """Return Markdown with a cell's model answer, or "" unless a person marks that cell."""
    master = work.master
    is_answer = name in master.written or name in master.answers
    is_marked_by_hand = name in master.tasks or (is_answer and master.is_marked_by_hand(name))
    if not is_marked_by_hand:
        return ""

    if old_question := work.old_questions.get(name):
        heading = "**For the marker: the model answer to the earlier wording.**"
        rubric = rubrics.for_wording(master.chapter, name, old_question)
        if not rubric:
            return "> **For the marker:** there is no model answer for the earlier wording."
    else:
        heading = "**For the marker: the model answer.**"
        rubric = rubrics.for_released_wording(master, name)
        if not rubric:
            return ""
    if name in master.answers:
        rubric = f"```python\n{rubric}\n```"
    return _block_quote(f"{heading}\n\n{rubric}")


def _quote_old_question(question: str) -> str:
    return _block_quote(
        f"**This student's copy has an earlier wording of the question:** {question}"
    )


def _block_quote(markdown: str) -> str:
    return "> " + markdown.replace("\n", "\n> ")
