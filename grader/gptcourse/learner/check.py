"""The marks that a learner's notebook would get, by the same path as `grade`."""

import base64
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.history import record_mistakes
from gptcheck.notebooks.statements import is_demonstration
from gptcheck.topics import EXERCISES
from gptcourse.files import decoded
from gptcourse.learner.advice import course_command
from gptcourse.learner.repair.command import pointer
from gptcourse.learner.workspace import master_for
from gptcourse.notebook.archives import Unreadable, read_file
from gptcourse.notebook.imports import modules_needed
from gptcourse.notebook.master import Master, chapter_of
from gptcourse.notebook.opening import open_notebook
from gptcourse.notebook.student_work import PUT_BACK, extract_work
from gptcourse.sandbox.job import Limits
from gptcourse.sandbox.supervising import run_job
from gptref import CourseError


def _data_beside(path: Path, master: Master) -> dict[str, str]:
    """The files of a handout that its code names, which grading would have too."""
    cells = [cell for cell in master.notebook["cells"] if cell["cell_type"] == "code"]
    code = "\n".join(cell["source"] for cell in cells if not is_demonstration(cell["source"]))
    names = set(re.findall(r"""["']((?:[\w -]+/)*[\w -]+\.\w+)["']""", code))
    names |= {f"{module}.py" for module in re.findall(r"(?m)^\s*(?:from|import) (\w+)", code)}
    found = [name for name in names if (path.parent / name).is_file()]
    return {name: base64.b64encode(read_file(path.parent / name)).decode() for name in found}


def _text_in(folder: Path, name: str) -> str | None:
    path = folder / name
    return decoded(path.read_bytes()) if path.is_file() else None


def marks(path: Path) -> tuple[bool, list[str]]:
    """Whether every check passes, and the lines that say what it got and why."""
    notebook = open_notebook(read_file(path.resolve()))
    chapter = chapter_of(notebook, path.stem)
    if chapter is None:
        raise Unreadable("the notebook is none of the course's chapters")
    master = master_for(path.parent, chapter, notebook)
    master = replace(master, files=_data_beside(path, master))
    work = extract_work(notebook, master)
    work.modules = modules_needed(work.code, partial(_text_in, path.parent))
    # The code is the learner's own, so it may run where there is no isolation (macOS, Windows).
    job = replace(work.job(None, Limits(), []), allows_no_isolation=True)
    result = run_job(job)
    if result.fault:
        doctor = course_command("doctor")
        raise CourseError(f"Cannot check {path}: {result.fault}. Try again, or run `{doctor}`.")
    earned = {name: v.earned(master.points(name)) for name, v in result.verdicts.items()}
    score = sum(earned.values())
    points = sum(map(master.points, result.verdicts))
    lines = [f"{path}: {score:g} of {points:g} automatic points in {chapter}"]
    for name, verdict in result.verdicts.items():
        worth, exercise = master.points(name), name.removeprefix(grade_ids.CHECK)
        if exercise in EXERCISES and not verdict.passed:
            record_mistakes(path.parent, exercise, verdict.causes)
        lines.append(f"  {earned[name]:g}/{worth:g}  {exercise}")
        lines += [f"       {line}" for line in verdict.message.splitlines() if not verdict.passed]
    notes = work.flags + result.flags + work.notes + result.notes
    notes = [note.replace(PUT_BACK, "is missing") for note in notes]  # It was so only in a copy.
    notes += filter(None, pointer(path, notebook, master)[:1])
    notes += [
        "the written answer is empty" for name in master.written if not work.is_answered(name)
    ]
    lines += [f"  Note: {note}." for note in notes]
    return score == points and all(verdict.passed for verdict in result.verdicts.values()), lines
