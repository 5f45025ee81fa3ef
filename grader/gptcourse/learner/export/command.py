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
from gptcourse.learner.export.linker import Linker, import_lines
from gptref import CourseError

FILENAME = "my_gpt.py"
NEEDS_NOTEBOOK = "yours needs its notebook, or the course"


def export(folder: Path) -> list[str]:
    """Write the file into the workspace, and return lines that say what is in it."""
    text, whose = run_in_worker(_exported, folder)
    path = folder / FILENAME
    backup = replace_keeping_old(path, text.encode())
    kept = [f"The file that was there is now {backup}."] if backup else []
    trial = python_command(path, "Once upon a time")
    return [f"Wrote {path}.", *kept, *whose, f"Try: {trial}"]


def _exported(steps: Steps, folder: Path) -> tuple[str, list[str]]:
    """The file's text, and whose its parts are. This runs the learner's code."""
    parts = try_answers(steps, folder)
    while broken := _first_broken(steps, linked := _link(parts)):
        if not parts[broken].is_learners:
            raise CourseError(
                f"Your imports break `{broken}`: replace any `import *`, and try again."
            )
        parts[broken] = Part(None, NEEDS_NOTEBOOK)
    whose = _whose(linked)
    return _text(linked, whose), whose


def _link(parts: dict[str, Part]) -> Linker:
    # A first pass, over the reference alone, finds the names that the course's own code may need.
    everything = Linker({name: Part(None, "any") for name in parts})
    for name in (*parts, "main"):
        everything.add_given(name, ending)
    model = Linker(parts, everything.taken)
    model.add_given("main", ending)
    linker = Linker(parts, everything.taken)
    for name, part in parts.items():
        if part.is_learners or name in model.exercises:
            linker.add_exercise(name)
    linker.add_given("main", ending)
    return linker


def _first_broken(steps: Steps, linker: Linker) -> str | None:
    """An exercise whose code fails in the joined file."""
    namespace: dict[str, Any] = {"__name__": __name__}
    version = sum(part.is_learners for part in linker.parts.values())  # Fewer with each try.
    with standard_torch(0):
        for line in import_lines(linker.imports):
            if steps.begin(line) or not all(execute(s, namespace) for s in statements(line)):
                raise CourseError(f"`{line}` fails here: take it out of your notebook.")
        for piece in linker.pieces:
            if steps.begin((version, piece.source)):
                return piece.exercise
            try:
                exec(piece.source, namespace)
            except (Exception, SystemExit):
                if piece.exercise is None:
                    raise
                return piece.exercise
    for name in filter(linker.exercises.__contains__, linker.parts):
        if steps.begin((version, name)):
            return name
        if not evaluate(name, namespace[name], diagnose=False).passed:
            return name
    return None


def _whose(linker: Linker) -> list[str]:
    by_reason = defaultdict(list)
    for name, part in linker.parts.items():
        if name in linker.exercises or part.why_reference == NEEDS_NOTEBOOK:
            by_reason[part.why_reference].append(name)
    own = by_reason.pop("", [])
    lines = [f"Your own answers in it: {len(own)}."]
    for reason, names in by_reason.items():
        for label, inside in [("Still the reference's", True), ("Left out", False)]:
            if listed := [name for name in names if (name in linker.exercises) == inside]:
                lines.append(textwrap.fill(f"{label} ({reason}): {', '.join(listed)}.", 96))
    return lines if by_reason else [*lines, "No part is the reference's."]


def _text(linker: Linker, whose: list[str]) -> str:
    heading = [
        '"""My own GPT-2, written in gptcourse.\n',
        "    pip install torch tiktoken safetensors huggingface_hub",
        f'    python {FILENAME} "Once upon a time"\n',
        *whose,
        "The config, and the code that reads the model's files, were given by the course.",
        '"""\n',
        *import_lines(linker.imports),
    ]
    body = [piece.source for piece in linker.pieces]
    return "\n\n\n".join(["\n".join(heading), *body, 'if __name__ == "__main__":\n    main()\n'])
