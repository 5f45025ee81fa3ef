"""The learner's line that has the most words in common with what is known about a fault."""

import ast
import re
from collections import Counter

from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.program.syntax import head

WORD = re.compile(r"[A-Za-z][A-Za-z\d]*|\d+|[<>=!]=|[<>]|\*\*|//|[-+*/@~%]")
IDLE = {
    "self",
    "torch",
    "nn",
    "f",
    "d",
    "n",
    "tensor",
    "x",
    "is",
    "the",
    "config",
    "math",
    "wrong",
    "not",
}


def _words(text: str) -> list[str]:
    words = (word.lower() for word in WORD.findall(text))
    return [w.removesuffix("s") if len(w) > 3 else w for w in words if w not in IDLE]


def resemblances(study: Study, clue: str) -> dict[ast.stmt, float]:
    """The statements that share words with a clue, the best first. A rare word counts most."""
    own = {}
    for statement in study.statements:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            ends = [getattr(node, "end_lineno", 0) for node in head(statement)]
            lines = study.lines[statement.lineno - 1 : max([statement.lineno, *ends])]
            own[statement] = set(_words(re.sub("#.*", "", "\n".join(lines))))
    spread = Counter(word for words in own.values() for word in words)
    counts = Counter(_words(clue))
    weights = {w: min(n, 4) ** 2 / (4 if w[0].isalpha() else 8) for w, n in counts.items()}
    scores = {
        s: sum(weights.get(w, 0) / spread[w] for w in sorted(words)) for s, words in own.items()
    }
    return {s: scores[s] for s in sorted(scores, key=lambda s: -scores[s]) if scores[s]}
