"""The model's six parts, and copies of the model that have some bugs in them.

A part is one module, with the functions that it calls. It has one cell, and at most one bug.
"""

import ast
import hashlib
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any

from torch import nn

from gptcheck.mistakes import Edit
from gptcheck.whole_model import model
from gptref import GPTConfig

MakeModel = Callable[[GPTConfig], nn.Module]


@dataclass(frozen=True)
class Part:
    """One cell of the model."""

    number: int
    title: str
    definitions: tuple[Any, ...]  # The functions, and last the module's class.
    exercises: str  # Those whose answers it shows, separated by spaces.


PARTS = [
    Part(1, "Embeddings", (model.InputEmbedding,), "InputEmbedding"),
    Part(2, "Layer norm", (model.LayerNorm,), "row_means row_variances layer_norm LayerNorm"),
    Part(3, "GELU and the feed-forward layer", (model.gelu, model.FeedForward), "gelu FeedForward"),
    Part(
        4,
        "Attention and its heads",
        (model.split_heads, model.merge_heads, model.attention_weights, model.MultiHeadAttention),
        "pairwise_dots attention_scores attention causal_mask split_heads merge_heads "
        "MultiHeadAttention",
    ),
    Part(5, "The transformer block", (model.TransformerBlock,), "TransformerBlock"),
    Part(6, "The GPT", (model.GPT,), "stack_blocks GPT"),
]
EXERCISES_SHOWN = [name for part in PARTS for name in part.exercises.split()]


class HiddenBug:
    """One silent mistake that can be edited into the model.

    `exercise` is where a learner would have made it, and `cause` is its id in the catalogue.
    `texts` alternates old and new text. `explanation` is the last hint.
    """

    def __init__(self, exercise: str, cause: str, *texts: str, explanation: str) -> None:
        self.exercise = exercise
        self.cause = cause
        self.edit = Edit(exercise, *texts)
        self.explanation = explanation
        self.part = next(part for part in PARTS if exercise in part.exercises.split())
        # Notebooks store the digest, so what it is made from must not change.
        self.digest = hashlib.sha256(f"whole model {exercise} {cause}".encode()).hexdigest()[:12]

    def __repr__(self) -> str:
        return f"{self.exercise}:{self.cause}"


def source_of(part: Part, bugs: Collection[HiddenBug] = ()) -> str:
    """Return a part's code, with whichever of these bugs belongs in it."""
    source = _right_source(part)
    for bug in bugs:
        if bug.part is part:
            edited = bug.edit.apply(source)
            assert edited, f"The edit of {bug} does not fit the model."
            source = edited
    return source


def model_with(bugs: Collection[HiddenBug]) -> MakeModel:
    """Return a GPT class that has just these bugs."""
    namespace = dict(vars(model))
    for part in PARTS:
        exec(_compile(source_of(part, bugs)), namespace)
    return namespace["GPT"]


def locate(bug: HiddenBug) -> tuple[str, list[str]]:
    """Return the function or class that holds a bug, and the lines that differ from the right ones.

    There are no such lines if the bug is that a line is missing.
    """
    wrong_source = source_of(bug.part, [bug])
    for definition, node in zip(bug.part.definitions, ast.parse(wrong_source).body, strict=True):
        right_lines = inspect.getsource(definition).splitlines()
        lines = wrong_source.splitlines()[node.lineno - 1 : node.end_lineno]
        if lines != right_lines:
            return definition.__name__, [line.strip() for line in lines if line not in right_lines]
    raise AssertionError(f"The edit of {bug} changes nothing.")


@cache
def _right_source(part: Part) -> str:
    return "\n\n".join(inspect.getsource(each) for each in part.definitions).rstrip()


@cache
def _compile(source: str) -> CodeType:
    return compile(source, "<the practice model>", "exec")
