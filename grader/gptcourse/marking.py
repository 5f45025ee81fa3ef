"""The marks that a learner's notebook would get, by the same path as `grade`."""

from pathlib import Path

from gptcourse.grading.archives import Unreadable, read_file
from gptcourse.grading.masters import chapter_of
from gptcourse.grading.opening import open_notebook
from gptcourse.grading.repair import repair
from gptcourse.running.job import Limits
from gptcourse.running.supervising import run_job
from gptcourse.workspace import master_for


def marks(path: Path) -> tuple[bool, list[str]]:
    """Whether every check passes, and the lines that say what it got and why."""
    notebook = open_notebook(read_file(path.resolve()))
    chapter = chapter_of(notebook, path.stem)
    if chapter is None:
        raise Unreadable("the notebook is none of the course's chapters")
    master = master_for(path.parent, chapter, notebook)
    work = repair(notebook, master)
    result = run_job(work.job(None, Limits(), []))
    earned = {name: v.earned(master.points(name)) for name, v in result.verdicts.items()}
    score = sum(earned.values())
    points = sum(map(master.points, result.verdicts))
    lines = [f"{path}: {score:g} of {points:g} automatic points in {chapter}"]
    for name, verdict in result.verdicts.items():
        worth = master.points(name)
        lines.append(f"  {earned[name]:g}/{worth:g}  {name.removeprefix('check-')}")
        lines += [f"       {line}" for line in verdict.message.splitlines() if not verdict.passed]
    notes = work.flags + result.flags + work.notes + result.notes
    notes += [
        "the written answer is empty" for name in master.written if not work.is_answered(name)
    ]
    lines += [f"  Note: {note}." for note in notes]
    return score == points and all(verdict.passed for verdict in result.verdicts.values()), lines
