"""What `repair` does to a file, and what `check` and `progress` say of a damaged one."""

from dataclasses import dataclass
from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.learner import workspace
from gptcourse.learner.advice import course_command
from gptcourse.learner.repair.damage import Damage, name_answer
from gptcourse.learner.repair.inspection import find_damage, is_another_edition
from gptcourse.learner.repair.recovery import recover_cells
from gptcourse.learner.repair.restoration import repair_notebook
from gptcourse.learner.repair.rewriting import has_unprotected_challenge, rewrite_notebook
from gptcourse.notebook.cells import Cell, Notebook, fingerprint
from gptcourse.notebook.master import Master, notebook_if_whole
from gptref import CourseError

MOST_LISTED = 12
SAVE_FIRST = (
    "`repair` sees only what has been saved. If the notebook is open in JupyterLab and looks "
    "damaged there, save it, and then run this command again."
)
UNSAVED_CHANGES = (
    "Reloading drops any changes that you have not saved. If you have some, save first, choose "
    "Overwrite when JupyterLab asks, and then run this command again."
)


@dataclass(frozen=True)
class RepairAdvice:
    text: str  # With no full stop.
    can_cost_marks: bool


def advise_repair(path: Path, notebook: Notebook, master: Master) -> RepairAdvice | None:
    """Return advice to repair a notebook, naming one damaged cell, or None if it is whole."""
    damage = find_damage(notebook, recover_cells(notebook, master), master)
    if not damage:
        return None
    costly = [item for item in damage if item.can_cost_marks]
    example = costly[0] if costly else damage[0]
    text = example.describe(is_repaired=False)
    if len(damage) > 1:
        text += f" (damaged cells: {len(damage)} in all)"
    text += (
        f". `{course_command('repair', path)}` mends that, and keeps all that the notebook holds"
    )
    return RepairAdvice(text, example.can_cost_marks)


def repair_file(path: Path) -> list[str]:
    """Repair a notebook, keeping a backup, and return lines that say what was done."""
    chapter = workspace.chapter_in(path)
    if not path.exists():
        workspace.reset("chapters", path.parent, chapter)
        return [f"{path} was missing, so it is a fresh copy.", *_mention_checkpoint(path)]
    try:
        notebook = read_notebook(path)
    except CourseError as error:
        reset = course_command("reset", chapter[:2], path.parent)
        ways_out = [*_mention_checkpoint(path), f"`{reset}` keeps it, and starts afresh."]
        raise CourseError(" ".join([str(error), *ways_out])) from None

    master = workspace.master_for(path.parent, chapter, notebook)
    repair = repair_notebook(notebook, master)
    if not repair.damage:
        return _finish_whole_notebook(path, notebook)
    backup = rewrite_notebook(path, repair.notebook)

    lines = [f"Repaired {path}:", *_list_damage(repair.damage)]
    if is_another_edition(notebook, master):
        lines.append("It was of an earlier edition, so it is now up to date too.")
    for damage in repair.damage:
        if damage.is_lost_answer:
            lines.append(f"Your {name_answer(damage.cell)} is blank again.")
            if _checkpoint_has_answer(path, damage.cell, master):
                lines.append(f"  An earlier version of it is in {_checkpoint_of(path)}.")
    return [*lines, f"The old notebook is {backup}.", workspace.RELOAD, UNSAVED_CHANGES]


def _finish_whole_notebook(path: Path, notebook: Notebook) -> list[str]:
    """Protect the challenge of a notebook that has no damage, and return what to say."""
    if not has_unprotected_challenge(notebook):
        return [f"{path} is whole, as it was last saved. Nothing was changed.", SAVE_FIRST]
    backup = rewrite_notebook(path, notebook)
    return [
        f"{path} is whole, as it was last saved.",
        "Its challenge's answer cell could be deleted by accident, and is now protected.",
        f"The old notebook is {backup}.",
        workspace.RELOAD,
        UNSAVED_CHANGES,
    ]


def _list_damage(damage: list[Damage]) -> list[str]:
    lines = [f"  {item.describe(is_repaired=True)}" for item in damage[:MOST_LISTED]]
    if len(damage) > MOST_LISTED:
        lines.append(f"  and {len(damage) - MOST_LISTED} more")
    return lines


def _checkpoint_of(path: Path) -> Path:
    """Return where JupyterLab keeps a copy from the last time that the learner saved by hand."""
    return path.parent / ".ipynb_checkpoints" / f"{path.stem}-checkpoint.ipynb"


def _mention_checkpoint(path: Path) -> list[str]:
    checkpoint = _checkpoint_of(path)
    if notebook_if_whole(checkpoint):
        return [f"JupyterLab has an earlier copy: {checkpoint}."]
    return []


def _checkpoint_has_answer(path: Path, stub: Cell, master: Master) -> bool:
    """Return whether the checkpoint has something other than the stub in an answer's cell."""
    checkpoint = notebook_if_whole(_checkpoint_of(path))
    if not checkpoint:
        return False
    for cell in repair_notebook(checkpoint, master).notebook["cells"]:
        if cell.get("id") == stub.get("id"):
            return fingerprint(cell) != fingerprint(stub)
    return False
