"""A kind of slip, and one change that would mend it."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.program.source import Splice
from gptcheck.diagnosis.program.syntax import holds_slices

LONGEST_QUOTE = 48


@dataclass(frozen=True)
class Mutation:
    """What a change shows, if it makes an answer pass. `{code}` is the learner's own text."""

    id: str  # Stable: class reports count by it.
    sentence: str
    # A slip of Python's and not of the idea. It explains the failure better than its symptoms do.
    is_mechanical: bool = False


@dataclass(frozen=True)
class Change:
    slip: Mutation
    cost: float  # How unlikely it is to be the cure, wherever the evidence points.
    splices: tuple[Splice, ...]
    nodes: tuple[ast.AST, ...]  # Where to point.
    words: dict[str, str] = field(default_factory=dict)
    habit: Hashable = None  # Equal for changes that mend the same slip in different places.

    @property
    def sentence(self) -> str:
        quoted = {name: _short(text) for name, text in self.words.items()}
        return self.slip.sentence.format(**quoted | {"what": self.words.get("what")})


def _short(code: str) -> str:
    code = " ".join(code.split())
    half = LONGEST_QUOTE // 2
    return code if len(code) <= LONGEST_QUOTE else f"{code[:half]} ... {code[-half:]}"


def rewrite(study: Study, node: Any, new: str, slip: Mutation, cost: float, **words: str) -> Change:
    """Put other text in a node's place. `habit` among the words groups it with its like."""
    old = study.text(node)
    if isinstance(node, ast.expr) and not holds_slices(node):
        new = f"({new})"
    habit = words.pop("habit", None) or (old, new)
    return Change(slip, cost, ((*study.span(node), new),), (node,), {"code": old} | words, habit)
