"""What `repair` does to a file, and what `check` and `progress` say of a damaged one."""

from pathlib import Path

from gptcheck.notebooks.reading import read_notebook
from gptcourse.files import replace_keeping_old
from gptcourse.learner import workspace
from gptcourse.learner.advice import course_command
from gptcourse.learner.repair.restoration import Damage, repair_notebook
from gptcourse.notebook.cells import Notebook, fingerprint
from gptcourse.notebook.master import Master, notebook_if_whole
from gptcourse.notebook.stamps import edition
from gptref import CourseError

MOST_LISTED = 12


def pointer(path: Path, notebook: Notebook, master: Master) -> tuple[str, bool]:
    """Advice to repair a notebook, if it needs that, and whether a graded cell is damaged."""
    damage = repair_notebook(notebook, master).damage
    if not damage:
        return "", False
    first = max(damage, key=lambda each: each.is_graded)
    now = str(first).replace(" was ", " is ").replace(" had ", " has ")
    more = f" (damaged cells: {len(damage)} in all)" * (len(damage) > 1)
    command = course_command("repair", path)
    return (
        f"{now}{more}. `{command}` mends that, and keeps all that the notebook holds",
        first.is_graded,
    )


def repair_file(path: Path) -> list[str]:
    """Mend a notebook, keeping the old one, and say what was done."""
    chapter = workspace.chapter_in(path)
    if not path.exists():
        workspace.reset("chapters", path.parent, chapter)
        return [f"{path} was missing, so it is a fresh copy.", *_in_checkpoint(path, None)]
    try:
        notebook = read_notebook(path)
    except CourseError as error:
        reset = course_command("reset", chapter[:2], path.parent)
        ways = [*_in_checkpoint(path, None), f"`{reset}` keeps it, and starts afresh."]
        raise CourseError(" ".join([str(error), *ways])) from None
    master = workspace.master_for(path.parent, chapter, notebook)
    result = repair_notebook(notebook, master)
    if not result.damage:
        return [f"{path} is whole. Nothing was changed."]
    backup = replace_keeping_old(path, workspace.as_file(result.notebook))
    lines = [f"Repaired {path}:", *(f"  {each}" for each in result.damage[:MOST_LISTED])]
    lines += [f"  and {len(result.damage) - MOST_LISTED} more"] * (len(result.damage) > MOST_LISTED)
    if edition(notebook) not in ([], edition(master.notebook)):
        lines.append("It was of an earlier edition, so it is now up to date too.")
    for lost in (each for each in result.damage if each.is_a_lost_answer):
        lines.append(f"{str(lost).partition(':')[0].replace('your', 'Your')} is blank again.")
        lines += _in_checkpoint(path, lost, master)
    return [*lines, f"The old notebook is {backup}.", workspace.RELOAD]


def _in_checkpoint(path: Path, lost: Damage | None, master: Master | None = None) -> list[str]:
    """JupyterLab keeps a copy from the last time that the learner saved by hand."""
    copy = path.parent / ".ipynb_checkpoints" / f"{path.stem}-checkpoint.ipynb"
    notebook = notebook_if_whole(copy)
    if notebook and lost and master:
        cells = repair_notebook(notebook, master).notebook["cells"]
        then = next(cell for cell in cells if cell.get("id") == lost.cell.get("id"))
        is_there = fingerprint(then) != fingerprint(lost.cell)
        return [f"  An earlier version of it is in {copy}."] * is_there
    return [f"JupyterLab has an earlier copy: {copy}."] * bool(notebook)
