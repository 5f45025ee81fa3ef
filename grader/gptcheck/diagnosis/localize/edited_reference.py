"""Running the reference with and without a known mistake, to learn which values it spoils."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from gptcheck.catalogue import Variant, ingredients
from gptcheck.diagnosis.localize.value_sets import Match, Numbers, ValueSet, read_numbers
from gptcheck.diagnosis.program.source import Source
from gptcheck.diagnosis.program.syntax import ValueLog
from gptcheck.diagnosis.program.tracing import tracing
from gptcheck.diagnosis.program.values import MAX_WORK
from gptcheck.judging.calling import construct, run
from gptcheck.judging.cases import Trial
from gptcheck.judging.exercise import Exercise
from gptcheck.reference import reference_source
from gptcheck.topics import CHECKED
from gptref import load_by_name

MAX_TRACED = 400  # Of the tensors that are made inside the reference's layers.


class Status(Enum):
    """What one of an answer's values is, as far as the reference's show."""

    RIGHT = auto()  # The reference makes it without the mistake.
    WRONG = auto()  # The reference makes it only with the mistake.
    UNKNOWN = auto()  # It is the answer's own, and may be either.


@dataclass(frozen=True)
class ReferenceRun:
    """The value of each expression of the reference, perhaps with some mistakes in it."""

    evaluations: list[tuple[ast.AST, Numbers]]  # In the order of the run.
    values: ValueSet  # Those, and the tensors that are made inside its layers and helpers.
    code: dict[ast.AST, str]  # Of each expression, with its variable if it is assigned to one.


class Contrast:
    """Two runs of the reference on one trial, which differ by one mistake."""

    def __init__(self, right: ReferenceRun, wrong: ReferenceRun) -> None:
        self.right = right
        self.wrong = wrong
        # The values of the expressions that the mistake's edit writes, and of those it replaces.
        self._written = ValueSet(_list_edited_values(wrong, right))
        self._replaced = ValueSet(_list_edited_values(right, wrong))

    def judge(self, value: Numbers) -> Status:
        """Return a value's status, by the strictest match that either run has for it."""
        for match in Match:
            if self.right.values.has(value, match):
                return Status.RIGHT
            if self.wrong.values.has(value, match):
                return Status.WRONG
        return Status.UNKNOWN

    def is_edited(self, value: Numbers) -> bool:
        """Return whether the edited code makes a value, and the code it replaces does not."""
        for match in Match:
            if self._replaced.has(value, match):
                return False
            if self._written.has(value, match):
                return True
        return False

    def list_needed_values(self) -> list[Numbers]:
        """Return the operands of the first step that the reference takes only when it is right."""
        latest: dict[ast.AST, Numbers] = {}
        for node, value in self.right.evaluations:
            if value.is_single_integer:
                continue
            if not self.wrong.values.has(value, Match.EQUAL):
                operands = [child for child in ast.iter_child_nodes(node) if child in latest]
                return [latest[operand] for operand in operands]
            latest[node] = value
        return []


def contrast_mistakes(
    exercise: Exercise, trial: Trial, mistakes: tuple[Variant, ...]
) -> Iterator[tuple[Variant | None, Contrast]]:
    """Yield each mistake with its contrast. With no mistakes, one contrast shows what is right."""
    with_all = _run_reference(exercise, trial, mistakes)
    if not mistakes:
        yield None, Contrast(with_all, with_all)
    for mistake in mistakes:
        others = tuple(other for other in mistakes if other is not mistake)
        yield mistake, Contrast(_run_reference(exercise, trial, others), with_all)


def read_reference(exercise: str, mistakes: tuple[Variant, ...] = ()) -> Source:
    """Return the reference's source with its callees', which a learner may write out again."""
    namespace: dict[str, Any] = {"FIT": next((each.fit for each in mistakes if each.fit), None)}
    texts = []
    for name in ingredients(exercise):
        namespace |= vars(sys.modules[CHECKED[name].reference.__module__])
        text = reference_source(name)
        for mistake in mistakes:
            if mistake.target == name:
                text = mistake.edit.apply(text) or text
        texts.append(text)
    return Source(exercise, "\n".join(texts), origins=(), namespace=namespace)


def _run_reference(exercise: Exercise, trial: Trial, mistakes: tuple[Variant, ...]) -> ReferenceRun:
    nothing = ReferenceRun([], ValueSet([]), {})
    if trial.case.large:
        return nothing
    source = read_reference(exercise.mistakes_of or exercise.name, mistakes)
    try:
        log = ValueLog(source.text)
    except SyntaxError:  # One of these edits needs another, which has been left out.
        return nothing
    with tracing(MAX_WORK) as trace:
        subject = source.build(log.logging_tree, **log.hooks)
        if trial.case.build:
            subject = construct(subject, trial.case.build)
            load_by_name(subject, trial.weights)
        trace.tensors.clear()  # Those of the constructor.
        run(exercise, subject, trial.case)
    evaluations = [
        (node, numbers) for node, value in log.evaluations if (numbers := read_numbers(value))
    ]
    values = [numbers for _, numbers in evaluations]
    values += filter(None, map(read_numbers, trace.tensors[:MAX_TRACED]))
    return ReferenceRun(evaluations, ValueSet(values), _write_expressions(log.nodes))


def _write_expressions(nodes: list[ast.AST]) -> dict[ast.AST, str]:
    """Return each expression as text. One that is a statement's value gets the whole statement."""
    code: dict[ast.AST, str] = {
        node: ast.unparse(node) for node in nodes if isinstance(node, ast.expr)
    }
    for node in nodes:
        if isinstance(node, ast.Assign | ast.Return) and node.value in code:
            code[node.value] = ast.unparse(node)
    return code


def _list_edited_values(one: ReferenceRun, other: ReferenceRun) -> list[Numbers]:
    """Return the values of the expressions that one run's source has, and the other's lacks."""
    shared_code = set(other.code.values())
    return [value for node, value in one.evaluations if one.code[node] not in shared_code]
