"""How far a workspace has come, and what to do next."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.assembling import NOT_WRITTEN, Part, survey
from gptcheck.notebooks.reading import read_notebook
from gptcheck.topics import CHAPTERS, EXERCISES
from gptcourse.learner.advice import course_command, is_colab
from gptcourse.learner.repair.command import pointer
from gptcourse.learner.workspace import master_for
from gptcourse.notebook.student_work import StudentWork, extract_work
from gptref import CourseError

LEGEND = "[x] passes   [!] does not pass yet   [ ] not begun"


def first_unfinished(folder: Path, among: Sequence[str] = CHAPTERS) -> str:
    """The first of these chapters with an exercise that does not pass, or the last of them."""
    unsolved = (EXERCISES[n].chapter for n, part in survey(folder).items() if not part.is_learners)
    return next((chapter for chapter in unsolved if chapter in among), among[-1])


def report(folder: Path, chapters: Sequence[str] = CHAPTERS) -> Iterator[str]:
    """Lines that show these chapters and their exercises, from the notebooks as last saved."""
    parts = {n: part for n, part in survey(folder).items() if EXERCISES[n].chapter in chapters}
    to_do: list[str] = []
    to_write: list[str] = []
    for chapter in chapters:
        path = folder / f"{chapter}.ipynb"
        own = {name: part for name, part in parts.items() if EXERCISES[name].chapter == chapter}
        try:
            notebook = read_notebook(path)
            work = extract_work(notebook, master_for(folder, chapter, notebook))
        except CourseError:
            state = "cannot be read" if path.exists() else "is missing"
            yield f"{chapter}: {state}"
            reset = course_command("reset", chapter[:2], folder)
            to_do.append(f"{path} {state}. Put your copy back, or run `{reset}`.")
            continue
        written = all(map(work.is_answered, work.master.written))
        marks = [f"[{_mark(name, part, work)}]~{name}" for name, part in own.items()]
        marks.append(f"[{'x' if written else '~'}]~written~answer")
        yield f"{chapter}: {sum(part.is_learners for part in own.values())} of {len(own)}"
        lines = textwrap.fill("  ".join(marks), 96, initial_indent="  ", subsequent_indent="  ")
        yield lines.replace("~", " ")  # ~ kept each mark on one line with its name.
        damage, is_urgent = pointer(path, notebook, work.master)
        if damage:
            yield f"  Damaged: {damage}."
        to_do += [f"{damage}."] * is_urgent
        to_do += [
            _advice(path, name, part, work) for name, part in own.items() if not part.is_learners
        ]
        to_write += [f"answer the written question in {path}."] * (not written)
    yield f"\n{LEGEND}"
    yield f"{sum(part.is_learners for part in parts.values())} of {len(parts)} exercises pass."
    end = f"you have finished. `{course_command('export', folder)}` makes your GPT one file."
    done = end if len(chapters) == len(CHAPTERS) else "this chapter is finished."
    yield f"Next: {[*to_do, *to_write, done][0]}"


def _is_begun(name: str, part: Part, work: StudentWork) -> bool:
    """Starter code that is still as it was given does not count."""
    cell = grade_ids.ANSWER + name
    untouched = cell in work.answers and not work.is_answered(cell)
    return part.why_reference != NOT_WRITTEN and not untouched


def _mark(name: str, part: Part, work: StudentWork) -> str:
    return "x" if part.is_learners else "!" if _is_begun(name, part, work) else "~"


def _advice(path: Path, name: str, part: Part, work: StudentWork) -> str:
    if not _is_begun(name, part, work):
        if is_colab():  # `start` cannot open a notebook there.
            return f"write `{name}` in {path}."
        return f"write `{name}` in {path}. `{course_command('start', path)}` opens it."
    check = course_command("check", path)
    return f"mend `{name}` in {path} ({part.why_reference}). `{check}` says why."
