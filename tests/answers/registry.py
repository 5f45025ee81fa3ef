"""Answers as learners write them, each marked right or wrong. All are model-written."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

WRONG = []
RIGHT = []


@dataclass(frozen=True)
class Answer:
    exercise: str
    value: object
    note: str
    causes: frozenset = frozenset()

    def __str__(self):
        return f"{self.exercise}:{self.value.__name__}"


def wrong(exercise, note, causes=""):
    """Register a wrong answer, with the ids of the causes that its diagnosis must name."""

    def register(value):
        WRONG.append(Answer(exercise, value, note, frozenset(causes.split())))
        return value

    return register


def right(exercise, note):
    """Register a right answer, with what sets its style apart."""

    def register(value):
        RIGHT.append(Answer(exercise, value, note))
        return value

    return register


def load_all():
    """Import every chapter's file of answers, which fills WRONG and RIGHT."""
    for path in sorted(Path(__file__).parent.glob("ch*.py")):
        import_module(f"answers.{path.stem}")
