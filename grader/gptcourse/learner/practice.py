"""`practice`: a notebook of bugs to find, in the exercises that a learner has passed."""

import ast
import os
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import gptref
from gptcheck.notebooks.assembling import survey
from gptcheck.notebooks.history import mistakes_made
from gptcheck.notebooks.reading import read_notebook
from gptcheck.practice_bugs import Bug, choose_bugs, symptom_of
from gptcheck.topics import EXERCISES
from gptcourse.files import exclusive, write_whole
from gptcourse.learner.advice import course_command
from gptcourse.notebook.locations import KERNEL
from gptref import CourseError

KEY = "gptcourse_practice"  # In a notebook's metadata: the digests of its bugs.
OPENING = """# Practice {number}: find the bug

Each piece of code below answers an exercise that you have passed, and has one small mistake.
Start from the symptom: what kind of mistake could give just that result? Then mend the code, run
its cell, and run the cell below it.

Whatever the code calls from earlier exercises is right. Nothing here is graded, or changes your
chapters.

If you are stuck, add `explain=True` to the call of `practise`, and it gives the diagnosis."""
SETUP = """# Run this cell first, and again whenever you restart the kernel.
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gptcheck import practise
"""


def write_practice(
    folder: Path, how_many: int, chance: random.Random, chapter: str | None = None
) -> tuple[Path, int]:
    """Write the next practice notebook. Returns it, and how many bugs it has."""
    passed = [name for name, part in survey(folder).items() if part.is_learners]
    passed = [name for name in passed if chapter in (None, EXERCISES[name].chapter)]
    if not passed:
        raise CourseError(
            f"No exercise passes yet in {chapter or folder}, and practice is made from those "
            "that do. Solve one, and save its notebook. To see what is next, run "
            f"`{course_command('progress', folder)}`."
        )
    with exclusive(folder / ".practice.lock", "A practice notebook is being written already."):
        used = _planted_before(folder)
        fresh = (
            b for b in choose_bugs(passed, mistakes_made(folder), chance) if b.digest not in used
        )
        bugs = dict(islice(((b, seen) for b in fresh if (seen := symptom_of(b))), how_many))
        if not bugs:
            raise CourseError(
                "Your practice notebooks hold every bug that there is for the exercises that you "
                "have passed. Pass another, or move those notebooks away to meet their bugs again."
            )
        number = next(n for n in count(1) if not os.path.lexists(folder / f"practice-{n}.ipynb"))
        path = folder / f"practice-{number}.ipynb"
        write_whole(path, f"{nbformat.writes(_notebook(number, bugs))}\n".encode())
    return path, len(bugs)


def _planted_before(folder: Path) -> set[str]:
    digests: set[str] = set()
    for path in folder.glob("practice-*.ipynb"):
        with suppress(CourseError, KeyError, TypeError):
            digests.update(read_notebook(path)["metadata"][KEY])
    return digests


def _notebook(number: int, bugs: dict[Bug, str]) -> NotebookNode:
    named = {n.id for b in bugs for n in ast.walk(ast.parse(b.source)) if isinstance(n, ast.Name)}
    imports = "".join(f"from gptref import {name}\n" for name in sorted(named & {*gptref.__all__}))
    cells = [
        new_markdown_cell(OPENING.format(number=number)),
        new_code_cell((SETUP + imports).strip()),
    ]
    in_course_order = sorted(bugs, key=lambda bug: list(EXERCISES).index(bug.exercise))
    for place, bug in enumerate(in_course_order, 1):
        cells += _cells(place, bug, bugs[bug])
    metadata = {"kernelspec": KERNEL, KEY: [bug.digest for bug in in_course_order]}
    return new_notebook(cells=cells, metadata=metadata)


def _cells(place: int, bug: Bug, symptom: str) -> Iterator[NotebookNode]:
    name, chapter = bug.exercise, EXERCISES[bug.exercise].chapter[:2]
    shown = re.sub(r"[\\`*_<>\[\]$]", lambda match: f"&#{ord(match[0])};", symptom)
    yield new_markdown_cell(
        f"## Bug {place}: `{name}`, from chapter {chapter}\n\n**Symptom.** {shown}"
    )
    own = f"{name}_{place}"  # Under the exercise's own name, it would break the bugs that call it.
    yield new_code_cell(re.sub(rf"\A(def|class) {name}\b", rf"\1 {own}", bug.source))
    yield new_code_cell(f'practise("{name}", {own})')
