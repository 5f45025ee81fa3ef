"""The notebook that formgrader shows: the master, with a student's work and results in place."""

import textwrap

from nbconvert.filters import strip_ansi

from gptcheck.notebooks.grade_ids import POINTS, grade_id, grading
from gptcourse.grading.common.safe_markdown import PICTURE, inert_markdown
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.notebook.cells import Cell, Notebook
from gptcourse.notebook.stamps import HANDOUT
from gptcourse.notebook.student_work import StudentWork
from gptcourse.notebook.written_answers import Prose, Written
from gptcourse.sandbox.job import Result

FOR_MARKERS: Cell = {POINTS: []}  # `nbgrader generate_feedback` leaves out a cell with this.


def graded_notebook(
    work: StudentWork,
    result: Result,
    points: dict[str, float],
    notice: str = "",
    rubrics: Rubrics | None = None,
) -> Notebook:
    """`notice` is Markdown for the marker, to go at the top."""
    rubrics = rubrics or Rubrics([work.master])

    def with_code(cell: Cell, index: int) -> Cell:
        text = result.outputs.get(index)
        outputs: list[Cell] = (
            [{"output_type": "stream", "name": "stdout", "text": text}] if text else []
        )
        for form in work.drawn.get(index, {}).values():
            if all(PICTURE.fullmatch(f"data:{kind};base64,{data}") for kind, data in form.items()):
                outputs.append({"output_type": "display_data", "data": form, "metadata": {}})
        return cell | {"source": work.code[index], "outputs": outputs}

    def own_cells(place: int) -> list[Cell]:
        made: list[Cell] = []
        for item in work.own[place]:
            cell: Cell = {"id": f"own-{place + 1}-{len(made)}", "metadata": {}}
            if isinstance(item, Prose):
                made.append(cell | {"cell_type": "markdown", "source": inert_markdown(item)})
            elif item not in work.answers.values():
                made.append(with_code(cell | {"cell_type": "code", "execution_count": None}, item))
        return made

    cells = own_cells(-1)
    if notice:
        cells.insert(0, _for_markers("notice", inert_markdown(Prose(notice))))
    for place, cell in enumerate(work.master.notebook["cells"]):
        name = grade_id(cell)
        if name in points:
            worth = {"nbgrader": grading(cell) | {"points": points[name]}}
            cell = cell | {"metadata": cell["metadata"] | worth}
        asked = work.old_questions.get(name, "")
        if asked and name not in work.written:
            cells.append(
                _for_markers(f"asked-{place}", inert_markdown(Prose(_as_it_was_asked(asked))))
            )
        if name in work.answers:
            cell = with_code(cell, work.answers[name])
        elif name in work.written:
            cell = cell | {"source": inert_markdown(_with_its_question(work.written[name], asked))}
        elif verdict := result.verdicts.get(name):
            shown = {"output_type": "stream", "name": "stdout", "text": verdict.message}
            failure = {"ename": "CheckFailed", "evalue": "", "traceback": [verdict.message]}
            cell = cell | {
                "outputs": [shown if verdict.passed else {"output_type": "error"} | failure]
            }
        cells.append(cell)
        if error := _hidden_error(name, result):
            cells.append(_for_markers(f"hidden-error-{place}", error))
        if rubric := _rubric(name, work, rubrics):
            cells.append(_for_markers(f"rubric-{place}", rubric))
        cells += own_cells(place)
    # A handout's metadata holds a second copy of every cell, with its figures. Only `reset` and
    # `repair` need that, and it would double the size of every graded notebook.
    metadata = dict(work.master.notebook["metadata"])
    metadata.pop(HANDOUT, None)
    return work.master.notebook | {"cells": cells, "metadata": metadata}


def _for_markers(cell_id: str, markdown: str) -> Cell:
    return {"id": cell_id, "cell_type": "markdown", "metadata": FOR_MARKERS, "source": markdown}


def _hidden_error(name: str, result: Result) -> str:
    verdict = result.verdicts.get(name)
    if not verdict or not verdict.private_message:
        return ""
    heading = "**For the marker: the hidden test's error.** The student is not shown this."
    # An error can quote the student's values, so it is treated as their text is.
    lines = "\n".join(strip_ansi(verdict.private_message).splitlines())
    return inert_markdown(Prose(f"{heading}\n\n{textwrap.indent(lines, '    ')}"))


def _rubric(name: str, work: StudentWork, rubrics: Rubrics) -> str:
    master = work.master
    is_answer = name in master.written or name in master.answers
    if name not in master.tasks and not (is_answer and master.is_marked_by_hand(name)):
        return ""
    heading = "**For the marker: the model answer.**"
    if asked := work.old_questions.get(name):
        heading = "**For the marker: the model answer to the earlier wording.**"
        text = rubrics.for_wording(master.chapter, name, asked)
        if not text:
            return "> **For the marker:** there is no model answer for the earlier wording."
    else:
        text = rubrics.for_released_wording(master, name)
    if not text:
        return ""
    if name in master.answers:
        text = f"```python\n{text}\n```"
    return "> " + f"{heading}\n\n{text}".replace("\n", "\n> ")


def _with_its_question(answer: Written, asked: str) -> Prose:
    if not asked:
        return answer
    return Prose(f"{_as_it_was_asked(asked)}\n\n{answer.text}", answer.pictures)


def _as_it_was_asked(question: str) -> str:
    quoted = question.replace("\n", "\n> ")
    return f"> **This student's copy has an earlier wording of the question:** {quoted}"
