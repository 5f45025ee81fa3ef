"""Moving a notebook's work into another edition of its chapter."""

from collections import defaultdict

from gptcheck.notebooks.grade_ids import CHALLENGE, grade_id
from gptcourse.notebook.cells import Cell, Notebook, fingerprint, without_whitespace
from gptcourse.notebook.master import Master, defined_names, questions_in
from gptcourse.notebook.stamps import edition
from gptcourse.notebook.written_answers import OUTDATED_ANSWER


def moved_work(old: Notebook, master: Master) -> Notebook:
    """The master, with the old notebook's answers in their places and its own cells among them."""
    cells = list(master.notebook["cells"])
    given = {*edition(old), *edition(master.notebook)}
    places = {grade_id(cell): place for place, cell in enumerate(cells) if grade_id(cell)}
    labelled = {grade_id(cell) for cell in old["cells"]}
    challenges = _challenges(master)
    places |= {name: master.places_by_id[name] for name in challenges}
    unanswered = {*master.answers, *master.written, *challenges}
    own: dict[int, list[Cell]] = defaultdict(list)
    old_questions = _changed_questions(old, master)
    place = -1
    for cell in old["cells"]:
        name = master.identity(cell, place)
        if name in labelled and name != grade_id(cell):  # A scratch copy of an answer.
            name = ""
        name = name or _challenge_of(cell, challenges, old)
        by_text = master.place_of(cell, place)
        place = places.get(name, place if by_text is None else by_text)
        if fingerprint(cell) in given or not cell["source"].strip():
            continue
        if name in unanswered:
            unanswered.remove(name)
            source = _with_a_note(
                cell["source"], old_questions.get(name, ""), name in master.answers
            )
            cells[place] = cells[place] | {"source": source} | _attachments(cell, cells[place])
        else:
            own[place].append(plain_copy(cell, f"own-{place + 1}-{len(own[place])}"))
    merged = own[-1] + [each for place, cell in enumerate(cells) for each in (cell, *own[place])]
    return master.notebook | {"cells": merged}


def _changed_questions(old: Notebook, master: Master) -> dict[str, str]:
    """By grade id: what the old notebook asks, where a person marks it and the master differs."""
    handed_out = set(edition(old))
    cells = [c for c in old["cells"] if grade_id(c) or fingerprint(c) in handed_out]
    whole = without_whitespace("".join(cell["source"] for cell in old["cells"]))
    changed = {}
    for cell, asked in questions_in({"cells": cells}):
        name = grade_id(cell)
        if name in master.wordings:
            now = without_whitespace(master.question(name))
            # If the learner has typed into the question's cell, `asked` is of another cell.
            is_shortened = now in without_whitespace(asked) and now != without_whitespace(asked)
            if is_shortened or now not in whole:
                changed[name] = asked
    return changed


def _with_a_note(answer: str, old_question: str, is_code: bool) -> str:
    """So that neither the student nor a marker takes it for an answer to the new question."""
    if not old_question or OUTDATED_ANSWER in answer:
        return answer
    note = OUTDATED_ANSWER + " ".join(old_question.split())
    return f"# {note}\n{answer}" if is_code else f"{note}\n\n{answer}"


def _challenges(master: Master) -> list[str]:
    return [name for name in master.places_by_id if name.startswith(CHALLENGE)]


def _challenge_of(cell: Cell, challenges: list[str], old: Notebook) -> str:
    """By its id, or if an editor has lost that, by what it defines. Left among the learner's own
    cells, an answer could end up above the new stub, which would then replace it."""
    if cell.get("id") in challenges:
        return cell["id"]
    lost = set(challenges) - {str(each.get("id")) for each in old["cells"]}
    defined = defined_names(cell["source"]) if cell.get("cell_type") == "code" else ()
    return min(lost & {CHALLENGE + name for name in defined}, default="")


def _attachments(source: Cell, target: Cell) -> Cell:
    keeps = "attachments" in source and target["cell_type"] != "code"
    return {"attachments": source["attachments"]} if keeps else {}


def plain_copy(cell: Cell, cell_id: str) -> Cell:
    """Without nbgrader's metadata, which would lock it or make it a second answer cell."""
    kind = cell.get("cell_type", "raw")
    copy = {"cell_type": kind, "id": cell_id, "metadata": {}, "source": cell["source"]}
    if kind == "code":
        return copy | {"execution_count": None, "outputs": cell.get("outputs") or []}
    return copy | _attachments(cell, copy)
