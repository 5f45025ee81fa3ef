"""Putting a set of parts together: the learner's where they pass, the reference's otherwise.

Each part runs in a fresh namespace that holds the parts before it. So a reference block uses
the learner's LayerNorm, two chapters' helpers cannot clash, and gptref is never patched.
"""

import copy
import math
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

import gptref
from gptcheck.evaluating import evaluate
from gptcheck.judging.delegating import is_reference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.limits import TooSlow, time_limit
from gptcheck.judging.output import captured_output
from gptcheck.judging.settings import standard_torch
from gptcheck.notebooks.definitions import (
    Namespace,
    Program,
    build_candidates,
    execute,
    find_definitions,
    holds_code,
    placeholders,
)
from gptcheck.notebooks.hosts import chapter_file
from gptcheck.notebooks.reading import read_notebook
from gptcheck.notebooks.statements import Statement, compile_statement, statements
from gptcheck.notebooks.worker_process import Steps, run_in_worker
from gptcheck.reference import define_reference
from gptcheck.topics import EXERCISES
from gptref import CourseError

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
    "IGNORE": gptref.IGNORE,
    "Batch": gptref.Batch,
    "Any": Any,
    "copy": copy,
}
NOT_WRITTEN, NO_NOTEBOOK = "not written yet", "no notebook here"


@dataclass(frozen=True)
class Part:
    """One exercise's answer, and whose it is."""

    value: Any = None
    why_reference: str = ""  # Empty if it is the learner's.
    code: Program = ()  # From a notebook: the answer, with what it depends on.

    @property
    def is_learners(self) -> bool:
        return not self.why_reference


_latest_survey: dict[Hashable, dict[str, Part]] = {}


def survey(folder: Path | None, before: str | None = None, reuse: bool = False) -> dict[str, Part]:
    """Whose each part would be, of all chapters or those `before` one. No value is built here.

    With `reuse`, the latest survey serves if no notebook has been saved since.
    """
    exercises = _exercises(before)
    paths = {_path(folder, each).resolve() for each in exercises} if folder else set()
    saved = frozenset((path, path.stat().st_mtime_ns) for path in paths if path.exists())
    if not (folder and saved):
        return dict.fromkeys([each.name for each in exercises], Part(None, NO_NOTEBOOK))
    if not (reuse and (saved, before) in _latest_survey):
        _latest_survey.clear()
        _latest_survey[saved, before] = run_in_worker(try_answers, folder, before)
    return _latest_survey[saved, before]


def assemble(
    folder: Path | None, before: str | None = None, reuse: bool = False
) -> dict[str, Part]:
    """The same parts, with their values. Only code that has passed elsewhere runs here."""
    try:
        surveyed = survey(folder, before, reuse)
    except (CourseError, OSError) as error:  # The chapter can still be worked.
        surveyed = dict.fromkeys(survey(None, before), Part(None, str(error)))
    parts: dict[str, Part] = {}
    for name, part in surveyed.items():
        if part.is_learners:
            namespace = _base(EXERCISES[name], parts)
            with suppress(TooSlow), standard_torch(0), captured_output(), time_limit():
                if all(execute(statement, namespace) for statement in part.code):
                    parts[name] = replace(part, value=namespace[name])
        if name not in parts:
            parts[name] = _references(name, parts, part.why_reference or "it fails in this kernel")
    return parts


def complete_with_reference(answers: Mapping[str, Any]) -> dict[str, Any]:
    """These answers, and for every other exercise the reference's, calling them."""
    values: dict[str, Any] = {}
    for name in EXERCISES:
        values[name] = answers[name] if name in answers else define_reference(name, values)
    return values


def define_answer(name: str, source: str) -> Any:
    """What a cell with this source would define, where every other exercise is solved."""
    namespace = PRELUDE | complete_with_reference({}) | {"__name__": "__main__"}
    for statement in statements(source):
        exec(compile_statement(statement), namespace)
    return namespace[name]


def try_answers(steps: Steps, folder: Path, before: str | None = None) -> dict[str, Part]:
    """`survey`, in the process that runs the learner's code."""
    read = cache(partial(_statements, steps))
    parts: dict[str, Part] = {}
    for exercise in _exercises(before):
        try:
            parts[exercise.name] = _recover(steps, exercise, read(_path(folder, exercise)), parts)
        except CourseError as reason:
            parts[exercise.name] = _references(exercise.name, parts, str(reason))
    return {name: replace(part, value=None) for name, part in parts.items()}


def _exercises(before: str | None) -> list[Exercise]:
    return [each for each in EXERCISES.values() if not before or each.chapter < before]


def _path(folder: Path, exercise: Exercise) -> Path:
    return chapter_file(folder, exercise.chapter)


def _values(parts: dict[str, Part]) -> dict[str, Any]:
    return {name: part.value for name, part in parts.items()}


def _base(exercise: Exercise, earlier: dict[str, Part]) -> Namespace:
    return {"__name__": f"your_{exercise.chapter}", **PRELUDE, **_values(earlier)}


def _references(name: str, earlier: dict[str, Part], why: str) -> Part:
    return Part(define_reference(name, _values(earlier)), why)


def _statements(steps: Steps, path: Path) -> list[Statement]:
    if not path.exists():
        raise CourseError(NO_NOTEBOOK)
    found = []
    for place, cell in enumerate(filter(holds_code, read_notebook(path)["cells"])):
        if not steps.begin((path.name, place)):  # IPython takes minutes over some text.
            found += statements(cell["source"], place)
    return found


def _begin_again(steps: Steps, step: Hashable, _seconds: float) -> None:
    """Restart the watcher's clock, so that a large case does not use up the small ones' time."""
    steps.begin(step)


def _recover(
    steps: Steps, exercise: Exercise, notebook: list[Statement], earlier: dict[str, Part]
) -> Part:
    """The learner's passing answer. Otherwise a CourseError says why there is none."""
    name = exercise.name
    if not (candidates := find_definitions(name, notebook)):
        raise CourseError("missing, or its cell has a syntax error")
    unwritten = placeholders(candidates[0])
    if unwritten and all(unwritten):
        raise CourseError(NOT_WRITTEN)
    reasons = [NOT_WRITTEN] * any(unwritten)

    def run(statement: Statement, namespace: Namespace) -> bool:
        if why := steps.begin((exercise.chapter, statement.cell, statement.source)):
            reasons.append(f"it needs `{statement.start}`, which {why}")
            return False
        with standard_torch(0):
            return execute(statement, namespace)

    same_chapter = [each for each in earlier if EXERCISES[each].chapter == exercise.chapter]
    built = build_candidates(name, notebook, _base(exercise, earlier), same_chapter, run)
    for number, (value, code) in enumerate(built):
        if why := steps.begin((name, number)):
            reasons.append(f"it {why}")
        elif not is_reference(exercise, value):
            on_stage = partial(_begin_again, steps, (name, number))
            report = evaluate(name, value, diagnose=False, on_stage=on_stage)
            if report.passed:
                return Part(value, code=code)
            reasons += ["it never ends"] * ("never-ends" in report.causes)
    raise CourseError(next(iter(reasons), "does not pass its check"))
