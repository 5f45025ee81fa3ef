"""Moving a notebook's work into another edition of its chapter."""

from collections import defaultdict

from gptcheck.notebooks.grade_ids import SETUP, grade_id
from gptcourse.learner.repair.damage import RECOVERED_FROM
from gptcourse.learner.repair.merges import labels_of
from gptcourse.learner.repair.recovery import recover_cells
from gptcourse.notebook.cells import (
    Cell,
    Notebook,
    fingerprint,
    is_code,
    is_empty,
    website_in,
    with_website,
    without_whitespace,
)
from gptcourse.notebook.master import Master, is_answer_cell, is_challenge, questions_in
from gptcourse.notebook.matching import TOP, Match, Rule, match_cells
from gptcourse.notebook.stamps import edition
from gptcourse.notebook.written_answers import OUTDATED_ANSWER


def update_notebook(notebook: Notebook, master: Master) -> Notebook:
    """Return the master, with the notebook's answers in their places and its own cells among them.

    Of two copies of an answer, the first takes the place and the second goes below it, so that the
    last definition is still the last.
    """
    old_cells = [_relabel(match, master) for match in recover_cells(notebook, master)]
    handed_out = {*edition(notebook), *edition(master.notebook)}
    labelled = {grade_id(cell) for cell in old_cells}
    old_questions = _find_changed_questions(old_cells, set(edition(notebook)), master)

    answers: dict[int, Cell] = {}
    own_cells: dict[int, list[Cell]] = defaultdict(list)
    place = TOP
    for match in match_cells(old_cells, master, handed_out):
        is_masters = _is_sure_match(match, master, labelled)
        if is_masters:
            place = match.place
        if match.is_unchanged or is_empty(match.cell):
            continue
        if is_masters and is_answer_cell(master.cells[place]) and place not in answers:
            old_question = old_questions.get(match.name, "")
            answers[place] = _fill_in(master.cells[place], match.cell, old_question)
        else:
            cell_id = f"own-{place + 1}-{len(own_cells[place])}"
            own_cells[place].append(plain_copy(match.cell, cell_id))

    cells = list(own_cells[TOP])
    for place, original in enumerate(master.cells):
        cells.append(answers.get(place, original))
        cells += own_cells[place]
    return master.notebook | {"cells": keep_website(cells, notebook)}


def keep_website(cells: list[Cell], old_notebook: Notebook) -> list[Cell]:
    """Return the cells, with the old notebook's website in the set-up cell if that names none.

    Without it, a chapter that was downloaded for Colab could no longer install the course there.
    """
    addresses = [website_in(cell["source"]) for cell in old_notebook["cells"]]
    old_address = next(filter(None, addresses), "")
    kept = []
    for cell in cells:
        if old_address and grade_id(cell) == SETUP and not website_in(cell["source"]):
            cell = cell | {"source": with_website(cell["source"], old_address)}
        kept.append(cell)
    return kept


def _relabel(match: Match, master: Master) -> Cell:
    """Return a cell, with its labels back if it is a recovered answer, or a challenge's answer."""
    if not match.is_matched:
        return match.cell
    original = master.cells[match.place]
    is_recovered_answer = RECOVERED_FROM in match.cell and is_answer_cell(original)
    # Left among the learner's own cells, it could end up above the new stub, which would win.
    is_challenges_answer = (
        is_challenge(original) and match.rule is Rule.DEFINITION and is_code(match.cell)
    )
    if is_recovered_answer or is_challenges_answer:
        return match.cell | labels_of(original)
    return match.cell


def _is_sure_match(match: Match, master: Master, labelled: set[str]) -> bool:
    """Return whether a cell is to be moved to the place that it matches.

    Any other stays below the cell that it follows. `labelled` are the notebook's grade ids.
    """
    if match.rule is Rule.CELL_ID:  # A challenge, or else prose or a demonstration, edited.
        return is_challenge(master.cells[match.place])
    if match.rule in (Rule.GRADE_ID, Rule.DEFINITION):
        is_scratch_copy = match.name in labelled and match.name != grade_id(match.cell)
        return not is_scratch_copy
    return match.rule is Rule.TEXT


def _fill_in(stub: Cell, answer: Cell, old_question: str) -> Cell:
    """Return an answer cell with the learner's text in it.

    If the question has changed, a note says so. Otherwise the student, or a marker, would take
    this for an answer to the new one.
    """
    source = answer["source"]
    if old_question and OUTDATED_ANSWER not in source:
        note = OUTDATED_ANSWER + " ".join(old_question.split())
        source = f"# {note}\n{source}" if is_code(stub) else f"{note}\n\n{source}"
    filled = stub | {"source": source}
    if "attachments" in answer and not is_code(stub):
        filled["attachments"] = answer["attachments"]
    return filled


def _find_changed_questions(
    old_cells: list[Cell], handed_out: set[str], master: Master
) -> dict[str, str]:
    """Return the old wording of each hand-marked question that has changed, by grade id."""
    course_cells = [cell for cell in old_cells if grade_id(cell) or fingerprint(cell) in handed_out]
    whole_text = without_whitespace("".join(cell["source"] for cell in old_cells))
    changed = {}
    for cell, question in questions_in({"cells": course_cells}):
        name = grade_id(cell)
        if name not in master.wordings:
            continue
        old = without_whitespace(question)
        new = without_whitespace(master.question(name))
        # It is not enough that the two differ. If the learner has typed into the question's cell,
        # then `question` is the text of the cell above it.
        is_shortened = new in old and new != old
        if is_shortened or new not in whole_text:
            changed[name] = question
    return changed


def plain_copy(cell: Cell, cell_id: str) -> Cell:
    """Return a cell without its metadata, which would lock it or make it a second answer cell."""
    cell_type = cell.get("cell_type", "raw")
    copy = {"cell_type": cell_type, "id": cell_id, "metadata": {}, "source": cell["source"]}
    if is_code(cell):
        copy["execution_count"] = None
        copy["outputs"] = cell.get("outputs") or []
    elif "attachments" in cell:
        copy["attachments"] = cell["attachments"]
    return copy
