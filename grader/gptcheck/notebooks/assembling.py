"""Putting a set of parts together: the learner's where they pass, the reference's otherwise.

Each part runs in a fresh namespace that holds the parts before it. So a reference block uses
the learner's LayerNorm, two chapters' helpers cannot clash, and gptref is never patched.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

import gptref
from gptcheck.evaluating import evaluate
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.guards import TooSlow, captured_output, standard_torch, time_limit
from gptcheck.notebooks.statements import (
    Statement,
    compiled,
    definition,
    is_unwritten,
    notebook_statements,
    with_helpers,
)
from gptcheck.reference import define_reference
from gptcheck.topics import EXERCISES

# What every chapter's set-up cell provides, should the learner have deleted it.
PRELUDE = {
    "math": math,
    "torch": torch,
    "nn": torch.nn,
    "F": torch.nn.functional,
    "Tensor": torch.Tensor,
    "Callable": Callable,
    "GPTConfig": gptref.GPTConfig,
    "init_weights": gptref.init_weights,
    "Cache": gptref.Cache,
    "empty_caches": gptref.empty_caches,
    "ModernConfig": gptref.ModernConfig,
}
NOT_WRITTEN = "not written yet"


@dataclass(frozen=True)
class Part:
    """One exercise's answer, and whose it is."""

    value: Any
    why_reference: str = ""  # Empty if it is the learner's.
    code: tuple[Statement, ...] = ()  # From a notebook: the answer, with what it depends on.

    @property
    def is_learners(self) -> bool:
        return not self.why_reference


def assemble(
    folder: Path | None, before: str | None = None, live: Mapping[str, Any] | None = None
) -> dict[str, Part]:
    """A part for every exercise, or for those in chapters `before` the given one.

    Answers come from `live` (objects that have passed), then from the notebooks in `folder`.
    """
    read = cache(notebook_statements)
    parts: dict[str, Part] = {}
    for name, exercise in EXERCISES.items():
        if before and exercise.chapter >= before:
            break
        earlier = {name: part.value for name, part in parts.items()}
        try:
            if live and name in live:
                parts[name] = Part(live[name])
            elif folder and (path := folder / f"{exercise.chapter}.ipynb").exists():
                parts[name] = _recover(exercise, read(path), earlier)
            else:
                raise gptref.CourseError("no notebook here")
        except gptref.CourseError as reason:
            parts[name] = Part(define_reference(name, earlier), str(reason))
    return parts


def _recover(exercise: Exercise, notebook: list[Statement], earlier: dict[str, Any]) -> Part:
    """The learner's passing answer. Otherwise a CourseError says why there is none."""
    answer = definition(exercise.name, notebook)
    if answer is None:
        raise gptref.CourseError("missing, or its cell has a syntax error")
    if is_unwritten(answer):
        raise gptref.CourseError(NOT_WRITTEN)
    same_chapter = [name for name in earlier if EXERCISES[name].chapter == exercise.chapter]
    namespace = {"__name__": f"your_{exercise.chapter}", **PRELUDE, **earlier}
    code = tuple(with_helpers(answer, notebook, same_chapter, EXERCISES))
    try:
        with standard_torch(0), captured_output(), time_limit():
            for statement in code:
                # A helper that fails may not matter. If it does, the answer's check says so.
                with suppress(Exception, SystemExit):
                    exec(compiled(statement), namespace)
    except TooSlow:
        raise gptref.CourseError("the code that it needs never ends") from None
    value = namespace.get(exercise.name)
    if value is exercise.reference or not evaluate(exercise.name, value).passed:
        raise gptref.CourseError("does not pass its check")
    return Part(value, code=code)
