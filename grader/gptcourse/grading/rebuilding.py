"""The notebook that formgrader shows: the master, with a student's work and results in place."""

from gptcheck.notebooks.grade_ids import POINTS, grade_id, grading
from gptcourse.grading.markup import PICTURE, inert
from gptcourse.grading.masters import Master
from gptcourse.grading.repair import Repaired
from gptcourse.grading.written import Prose, Written
from gptcourse.sandbox.job import Result
from gptcourse.stamps import Cell, Notebook

FOR_MARKERS: Cell = {POINTS: []}  # `nbgrader generate_feedback` leaves out a cell with this.


def graded_notebook(
    work: Repaired, result: Result, points: dict[str, float], notice: str = ""
) -> Notebook:
    """`notice` is Markdown for the marker, to go at the top."""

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
                made.append(cell | {"cell_type": "markdown", "source": inert(item)})
            elif item not in work.answers.values():
                made.append(with_code(cell | {"cell_type": "code", "execution_count": None}, item))
        return made

    top = {
        "id": "notice",
        "cell_type": "markdown",
        "metadata": FOR_MARKERS,
        "source": inert(Prose(notice)),
    }
    cells = [top, *own_cells(-1)] if notice else own_cells(-1)
    for place, cell in enumerate(work.master.notebook["cells"]):
        name = grade_id(cell)
        if name in points:
            worth = {"nbgrader": grading(cell) | {"points": points[name]}}
            cell = cell | {"metadata": cell["metadata"] | worth}
        if name in work.answers:
            cell = with_code(cell, work.answers[name])
        elif name in work.written:
            cell = cell | {"source": inert(_with_its_question(work.written[name]))}
        elif verdict := result.verdicts.get(name):
            shown = {"output_type": "stream", "name": "stdout", "text": verdict.message}
            failure = {"ename": "CheckFailed", "evalue": "", "traceback": [verdict.message]}
            cell = cell | {
                "outputs": [shown if verdict.passed else {"output_type": "error"} | failure]
            }
        cells += [cell, *_rubric(name, work.master), *own_cells(place)]
    return work.master.notebook | {"cells": cells}


def _rubric(name: str, master: Master) -> list[Cell]:
    is_marked = name in master.tasks or (
        name in {*master.written, *master.answers} and master.is_marked_by_hand(name)
    )
    if not (text := master.rubric(name) if is_marked else ""):
        return []
    text = f"```python\n{text}\n```" if name in master.answers else text
    quoted = f"**For the marker: the model answer.**\n\n{text}".replace("\n", "\n> ")
    cell_id = f"rubric-{master.places_by_id[name]}"
    return [
        {"id": cell_id, "cell_type": "markdown", "metadata": FOR_MARKERS, "source": f"> {quoted}"}
    ]


def _with_its_question(answer: Written) -> Prose:
    if not answer.old_question:
        return answer
    quoted = answer.old_question.replace("\n", "\n> ")
    asked = f"> **This student's copy has an earlier wording of the question:** {quoted}"
    return Prose(f"{asked}\n\n{answer.text}", answer.pictures)
