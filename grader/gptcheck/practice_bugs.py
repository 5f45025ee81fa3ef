"""Bugs for the `practice` command: reference answers with one known mistake edited in.

The catalogue of known mistakes has an edit that reproduces each one. An edit makes a good practice
bug only if it is small and looks like something that a person would type.
"""

import ast
import hashlib
import random
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Protocol, TypeVar

from gptcheck.catalogue import variants_of
from gptcheck.evaluating import evaluate
from gptcheck.notebooks.assembling import define_answer
from gptcheck.reference import reference_source

MAX_NEW_TOKENS = 10
MAX_CHANGED_LINES = 2
MAX_LINE_LENGTH = 100

# How many times likelier a bug is to be chosen, if the learner has made a mistake like it.
SAME_CAUSE_WEIGHT = 100
SAME_EXERCISE_WEIGHT = 4
# How many times less likely it becomes, for each chosen bug that shares its exercise or cause.
REPEAT_PENALTY = 8

DOCSTRING = re.compile(r'(?s)""".*?"""')
COMMENT = re.compile(" *#.*")
TOKEN = re.compile(r"[\w.]+|\S")
PLACEHOLDER = re.compile(r"\bFIT\b")  # Stands for a constant that the diagnosis fits.
# An edit need only reproduce a mistake's results. Nobody would type these ways of doing so.
CONTRIVED_PATTERNS = [
    r"\bpass\b",
    r";",
    r"\b(?:if|and|or) (?:True|False)\b",  # A condition that is switched on or off.
    r"[|&] (?:True|False)",
    r"\b[012] \* [a-z]",  # A term that is cancelled, kept or doubled by a factor.
    r"\* [01]\b(?![.e])",
    r"\d\.\d{4}",  # A constant with many digits.
    r"\b(\w+) = \1$",  # x = x
    r"lambda",
    r":=",
    r"_like\(",
    r"\[:0\]",  # A loop or a slice that is emptied.
    r"in \(\)",
    r"\b(\w+, \w+) = \2$",  # a, b = a, b
    r"\[:k\].*\[:k\]",
    r", 1\)\):",
    r"\w: \w+\.\w+\(",  # A statement on the line of its `if` or `for`.
    r"'\)\(",  # A function that is looked up by name, and called.
    r" if \w+ is (?!not)",
    r"range\([01]\)",
    r"[^\w\])] \(\w+\)",  # Brackets round one name, where a call has been taken away.
]
CONTRIVED = re.compile("|".join(CONTRIVED_PATTERNS), re.MULTILINE)


class Classified(Protocol):
    """A bug of any kind, which has an exercise and a cause."""

    @property
    def exercise(self) -> str: ...

    @property
    def cause(self) -> str: ...


AnyBug = TypeVar("AnyBug", bound=Classified)


@dataclass(frozen=True)
class Bug:
    """An exercise's reference answer, with the mistake whose id is `cause` in its source."""

    exercise: str
    cause: str
    source: str

    @property
    def digest(self) -> str:
        """A short id that a practice notebook can store without giving the cause away."""
        return hashlib.sha256(self.source.encode()).hexdigest()[:12]


def candidate_bugs(exercise: str) -> Iterator[Bug]:
    """Yield a bug for each known mistake in an exercise whose edit looks natural."""
    right = reference_source(exercise)
    for variant in variants_of(exercise):
        if variant.target != exercise:  # It edits a helper, which the learner would not see.
            continue
        wrong = variant.edit.apply(right)
        if wrong and _looks_natural(right, wrong):
            yield Bug(exercise, variant.mistake.id, wrong)


def symptom_of(bug: Bug) -> str:
    """Return the part of the check's message that says what goes wrong, without saying why.

    Return "" if the bug is of no use for practice: it passes its check, or the check gives the
    cause away without a diagnosis, or the diagnosis finds some other cause.
    """
    answer = define_answer(bug.exercise, bug.source)
    verdict = evaluate(bug.exercise, answer, diagnose=False)
    if verdict.passed or verdict.causes:
        return ""
    if evaluate(bug.exercise, answer).causes != (bug.cause,):
        return ""
    _title, *lines = verdict.message.splitlines()
    places = {str(place) for place in verdict.places}  # These would show where the bug is.
    return " ".join(takewhile(lambda line: line not in places, lines))


def choose_bugs(
    exercises: Collection[str], mistakes: Collection[tuple[str, str]], rng: random.Random
) -> Iterator[Bug]:
    """Yield every candidate bug of these exercises once, in the order of `in_weighted_order`."""
    bugs = (bug for name in exercises for bug in candidate_bugs(name))
    return in_weighted_order(bugs, mistakes, rng)


def in_weighted_order(
    bugs: Iterable[AnyBug], mistakes: Collection[tuple[str, str]], rng: random.Random
) -> Iterator[AnyBug]:
    """Yield each bug once, in a weighted random order.

    `mistakes` holds the (exercise, cause) pairs that the learner has got wrong, and bugs like those
    tend to come first. An exercise or a cause that has been chosen tends to wait for the others.
    """
    remaining = list(dict.fromkeys(bugs))
    bugs_per_exercise = Counter(bug.exercise for bug in remaining)
    failed_exercises = {exercise for exercise, _ in mistakes}
    known_causes = {cause for _, cause in mistakes}
    times_chosen: Counter[str] = Counter()  # Of each exercise, and of each cause.

    def weight(bug: AnyBug) -> float:
        if bug.cause in known_causes:
            preference = SAME_CAUSE_WEIGHT
        elif bug.exercise in failed_exercises:
            preference = SAME_EXERCISE_WEIGHT
        else:
            preference = 1
        repeats = times_chosen[bug.exercise] + times_chosen[bug.cause]
        # The square root keeps an exercise with many bugs from crowding out the others.
        return preference / bugs_per_exercise[bug.exercise] ** 0.5 / REPEAT_PENALTY**repeats

    while remaining:
        weights = [weight(bug) for bug in remaining]
        (index,) = rng.choices(range(len(remaining)), weights)
        bug = remaining.pop(index)
        times_chosen.update([bug.exercise, bug.cause])
        yield bug


def _looks_natural(right: str, wrong: str) -> bool:
    """Return whether a person could have typed `wrong` while meaning to type `right`."""
    old_code = _strip_prose(right)
    new_code = _strip_prose(wrong)
    changed_lines = Counter(new_code.split("\n")) - Counter(old_code.split("\n"))
    return (
        _count_new_tokens(old_code, new_code) <= MAX_NEW_TOKENS
        and DOCSTRING.findall(wrong) == DOCSTRING.findall(right)
        and not PLACEHOLDER.search(new_code)
        and changed_lines.total() <= MAX_CHANGED_LINES
        and max(len(line) for line in wrong.split("\n")) <= MAX_LINE_LENGTH
        and len(CONTRIVED.findall(new_code)) <= len(CONTRIVED.findall(old_code))
        and _count_needless_brackets(wrong) <= _count_needless_brackets(right)
    )


def _strip_prose(source: str) -> str:
    """Return source without its docstrings and comments."""
    return COMMENT.sub("", DOCSTRING.sub("", source))


def _count_new_tokens(old_code: str, new_code: str) -> int:
    old_tokens = TOKEN.findall(old_code)
    new_tokens = TOKEN.findall(new_code)
    matcher = SequenceMatcher(None, old_tokens, new_tokens, autojunk=False)
    return len(new_tokens) - sum(block.size for block in matcher.get_matching_blocks())


def _count_needless_brackets(source: str) -> int:
    """Return how many pairs of round brackets Python drops when it writes the source out again."""
    rewritten = ast.unparse(ast.parse(source))
    return _strip_prose(source).count("(") - _strip_prose(rewritten).count("(")
