"""`progress`: how far a workspace has come, and what to do next."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.assembling import NOT_WRITTEN, Part, survey
from gptcheck.notebooks.reading import read_notebook
from gptcheck.topics import CHAPTERS, EXERCISES
from gptcourse.learner.advice import course_command, is_colab
from gptcourse.learner.repair.command import advise_repair
from gptcourse.learner.workspace import master_for
from gptcourse.notebook.student_work import StudentWork, extract_work
from gptref import CourseError

PASSES = "[x]"
FAILS = "[!]"
NOT_BEGUN = "[ ]"
LEGEND = f"{PASSES} passes   {FAILS} does not pass yet   {NOT_BEGUN} not begun"
LINE_WIDTH = 96
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"


@dataclass
class ChapterProgress:
    lines: list[str]  # What to print of the chapter.
    coding_steps: list[str] = field(default_factory=list)  # What is left to do, in order.
    writing_steps: list[str] = field(default_factory=list)  # These come after all the code.


def first_unfinished(folder: Path, among: Sequence[str] = CHAPTERS) -> str:
    """Return the first of these chapters with an exercise that does not pass, or else the last."""
    for name, part in survey(folder).items():
        chapter = EXERCISES[name].chapter
        if chapter in among and not part.is_learners:
            return chapter
    return among[-1]


def report_progress(folder: Path, chapters: Sequence[str] = CHAPTERS) -> Iterator[str]:
    """Yield lines that show these chapters' exercises, from the notebooks as last saved."""
    parts = _select_parts(survey(folder), chapters)
    coding_steps = []
    writing_steps = []
    for chapter in chapters:
        progress = _assess_chapter(folder, chapter, _select_parts(parts, [chapter]))
        yield from progress.lines
        coding_steps += progress.coding_steps
        writing_steps += progress.writing_steps

    yield f"\n{LEGEND}"
    yield f"{_count_passing(parts)} of {len(parts)} exercises pass."
    steps = coding_steps + writing_steps
    if steps:
        yield f"Next: {steps[0]}"
    elif len(chapters) == len(CHAPTERS):
        export = course_command("export", folder)
        yield f"Next: you have finished. `{export}` makes your GPT one file."
    else:
        yield "Next: this chapter is finished."


def _select_parts(parts: dict[str, Part], chapters: Sequence[str]) -> dict[str, Part]:
    return {name: part for name, part in parts.items() if EXERCISES[name].chapter in chapters}


def _count_passing(parts: dict[str, Part]) -> int:
    return len([part for part in parts.values() if part.is_learners])


def _assess_chapter(folder: Path, chapter: str, parts: dict[str, Part]) -> ChapterProgress:
    path = folder / f"{chapter}.ipynb"
    try:
        notebook = read_notebook(path)
        work = extract_work(notebook, master_for(folder, chapter, notebook))
    except CourseError:
        state = "cannot be read" if path.exists() else "is missing"
        reset = course_command("reset", chapter[:2], folder)
        step = f"{path} {state}. Put your copy back, or run `{reset}`."
        return ChapterProgress([f"{chapter}: {state}"], coding_steps=[step])

    progress = ChapterProgress([f"{chapter}: {_count_passing(parts)} of {len(parts)}"])
    boxes = []
    for name, part in parts.items():
        if part.is_learners:
            boxes.append(f"{PASSES} {name}")
        elif _is_begun(name, part, work):
            boxes.append(f"{FAILS} {name}")
            progress.coding_steps.append(_advise_fixing(path, name, part))
        else:
            boxes.append(f"{NOT_BEGUN} {name}")
            progress.coding_steps.append(_advise_writing(path, name))
    if all(work.is_answered(name) for name in work.master.written):
        boxes.append(f"{PASSES} written answer")
    else:
        boxes.append(f"{NOT_BEGUN} written answer")
        progress.writing_steps.append(f"answer the written question in {path}.")
    progress.lines.append(_wrap(boxes))

    if advice := advise_repair(path, notebook, work.master):
        progress.lines.append(f"  Damaged: {advice.text}.")
        if advice.can_cost_marks:
            progress.coding_steps.insert(0, f"{advice.text}.")
    return progress


def _is_begun(name: str, part: Part, work: StudentWork) -> bool:
    """Return whether an exercise has been attempted. Unchanged starter code does not count."""
    answer = grade_ids.ANSWER + name
    is_untouched = answer in work.answers and not work.is_answered(answer)
    return part.why_reference != NOT_WRITTEN and not is_untouched


def _advise_writing(path: Path, name: str) -> str:
    if is_colab():  # `start` cannot open a notebook there.
        return f"write `{name}` in {path}."
    return f"write `{name}` in {path}. `{course_command('start', path)}` opens it."


def _advise_fixing(path: Path, name: str, part: Part) -> str:
    check = course_command("check", path)
    return f"mend `{name}` in {path} ({part.why_reference}). `{check}` says why."


def _wrap(boxes: list[str]) -> str:
    """Fill indented lines with the boxes, keeping each on one line with its name."""
    unbreakable = "  ".join(box.replace(" ", NO_BREAK_SPACE) for box in boxes)
    text = textwrap.fill(unbreakable, LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
    return text.replace(NO_BREAK_SPACE, " ")
