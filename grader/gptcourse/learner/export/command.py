"""Writing my_gpt.py, and making sure first that every answer still passes in it."""

import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from gptcheck import evaluate
from gptcheck.judging.settings import standard_torch
from gptcheck.notebooks.assembling import Part, try_answers
from gptcheck.notebooks.definitions import execute
from gptcheck.notebooks.statements import statements
from gptcheck.notebooks.worker_process import Steps, run_in_worker
from gptcourse.files import replace_keeping_old
from gptcourse.learner.advice import python_command
from gptcourse.learner.export import ending
from gptcourse.learner.export.imports import import_lines
from gptcourse.learner.export.linker import Linker
from gptcourse.learner.export.packages import find_requirements
from gptref import CourseError

FILENAME = "my_gpt.py"
LINE_WIDTH = 96
NEEDS_NOTEBOOK = "yours needs its notebook, or the course"


def export_workspace(folder: Path) -> list[str]:
    """Write the file into the workspace, and return lines that say what is in it."""
    text, authorship = run_in_worker(_build_file, folder)
    path = folder / FILENAME
    backup = replace_keeping_old(path, text.encode())
    lines = [f"Wrote {path}."]
    if backup:
        lines.append(f"The file that was there is now {backup}.")
    lines += authorship
    lines.append(f"Try: {python_command(path, 'Once upon a time')}")
    return lines


def _build_file(steps: Steps, folder: Path) -> tuple[str, list[str]]:
    """Return the file's text, and lines that say whose its parts are.

    This runs the learner's code, so it belongs in a worker process. An answer that fails in the
    joined file gives way to the reference's, and the file is linked again.
    """
    parts = try_answers(steps, folder)
    while True:
        linker = _link(parts)
        broken = _find_broken_exercise(steps, linker)
        if broken is None:
            break
        if not parts[broken].is_learners:
            raise CourseError(
                f"Your imports break `{broken}`: replace any `import *`, and try again."
            )
        parts[broken] = Part(None, NEEDS_NOTEBOOK)
    authorship = _describe_authorship(linker)
    return _write_source(linker, authorship), authorship


def _link(parts: dict[str, Part]) -> Linker:
    """Link all the learner's answers, with those of the reference's that `main` needs."""
    # A first pass, over the reference alone, reserves the names that the course's code may need.
    reference_only = Linker({name: Part(None, "any") for name in parts})
    for name in [*parts, "main"]:
        reference_only.add_from_module(name, ending)

    # A second reserves the names of whatever else the learner's answers import from gptref.
    everything = Linker(parts, reference_only.meanings)
    for name in parts:
        everything.add_exercise(name)
    reserved = reference_only.meanings | everything.course_meanings

    # A third finds the exercises that `main` needs.
    main_only = Linker(parts, reserved)
    main_only.add_from_module("main", ending)

    # The last puts the exercises in the order of the course.
    linker = Linker(parts, reserved)
    for name, part in parts.items():
        if part.is_learners or name in main_only.exercises:
            linker.add_exercise(name)
    linker.add_from_module("main", ending)
    return linker


def _find_broken_exercise(steps: Steps, linker: Linker) -> str | None:
    """Run the joined code, and return the first exercise that raises, hangs or fails its check."""
    if linker.tied_to_course:  # It might run here, where the course is, but nowhere else.
        return linker.tied_to_course[0]
    namespace: dict[str, Any] = {"__name__": __name__}
    # `steps.begin` says whether a step hung or crashed an earlier worker. Each try has one answer
    # fewer, so this count keeps the steps of one try apart from those of the next.
    try_id = len([part for part in linker.parts.values() if part.is_learners])
    with standard_torch(0):
        for line in import_lines(linker.imports):
            if steps.begin(line) or not _run_import(line, namespace):
                raise CourseError(f"`{line}` fails here: take it out of your notebook.")
        for piece in linker.pieces:
            if steps.begin((try_id, piece.source)):
                return piece.exercise
            try:
                exec(piece.source, namespace)
            except (Exception, SystemExit):
                if piece.exercise is None:
                    raise
                return piece.exercise
    for name in linker.parts:
        if name not in linker.exercises:
            continue
        if steps.begin((try_id, name)):
            return name
        if not evaluate(name, namespace[name], diagnose=False).passed:
            return name
    return None


def _run_import(line: str, namespace: dict[str, Any]) -> bool:
    return all(execute(statement, namespace) for statement in statements(line))


def _describe_authorship(linker: Linker) -> list[str]:
    """Return lines that count the learner's answers, and say why the others are not theirs."""
    learners_count = 0
    names_by_reason = defaultdict(list)
    for name, part in linker.parts.items():
        if part.is_learners:
            learners_count += 1
        elif name in linker.exercises or part.why_reference == NEEDS_NOTEBOOK:
            names_by_reason[part.why_reference].append(name)

    lines = [f"Your own answers in it: {learners_count}."]
    for reason, names in names_by_reason.items():
        included = [name for name in names if name in linker.exercises]
        left_out = [name for name in names if name not in linker.exercises]
        if included:
            lines.append(f"Still the reference's ({reason}): {', '.join(included)}.")
        if left_out:
            lines.append(f"Left out ({reason}): {', '.join(left_out)}.")
    if not names_by_reason:
        lines.append("No part is the reference's.")
    return [textwrap.fill(line, LINE_WIDTH) for line in lines]


def _write_source(linker: Linker, authorship: list[str]) -> str:
    imports = "\n".join(import_lines(linker.imports))
    body = [piece.source for piece in linker.pieces]
    code = "\n\n\n".join([imports, *body, 'if __name__ == "__main__":\n    main()\n'])
    packages, other_modules = find_requirements(code)
    heading = [
        '"""My own GPT-2, written in gptcourse.\n',
        f"    pip install {' '.join(packages)}",
        f'    python {FILENAME} "Once upon a time"\n',
    ]
    if other_modules:
        heading += [
            f"Your code also imports {', '.join(other_modules)}, which pip has not installed here.",
            "If that is a file of your own, keep it beside this one.\n",
        ]
    heading += [
        *authorship,
        "The config, and the code that reads the model's files, were given by the course.",
        '"""\n',
    ]
    return "\n".join([*heading, code])
