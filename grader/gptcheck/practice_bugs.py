"""Bugs to practise on: the catalogue's mistakes, put into the reference as a person might."""

import ast
import hashlib
import random
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from gptcheck.catalogue import variants_of
from gptcheck.evaluating import evaluate
from gptcheck.notebooks.assembling import define_answer
from gptcheck.reference import reference_source

MOST_NEW_TOKENS, MOST_CHANGED_LINES, LONGEST_LINE = 10, 2, 100
FOR_THE_SAME_CAUSE, FOR_THE_SAME_EXERCISE = 100, 4  # How much likelier than any other bug.
DOCSTRING = re.compile(r'(?s)""".*?"""')
TOKEN = re.compile(r"[\w.]+|\S")
# An edit need only reproduce a mistake's results. Nobody would type these ways of doing so.
CONTRIVED = re.compile(
    r"\bFIT\b|\bpass\b|;|\b(?:if|and|or) (?:True|False)\b|[|&] (?:True|False)|\b[012] \* [a-z]"
    r"|\* [01]\b(?![.e])|\d\.\d{4}|\b(\w+) = \1$|lambda|:=|_like\(|\[:0\]"
    r"|in \(\)|\b(\w+, \w+) = \2$|\[:k\].*\[:k\]|, 1\)\):|\w: \w+\.\w+\(|'\)\(| if \w+ is (?!not)"
    r"|range\([01]\)|[^\w\])] \(\w+\)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Bug:
    exercise: str
    cause: str
    source: str

    @property
    def digest(self) -> str:
        """Tells bugs apart, and gives nothing away."""
        return hashlib.sha256(self.source.encode()).hexdigest()[:12]


def _code(source: str) -> str:
    return re.sub(" *#.*", "", DOCSTRING.sub("", source))


def _reads_naturally(right: str, wrong: str) -> bool:
    old, new = _code(right), _code(wrong)
    changed = Counter(new.split("\n")) - Counter(old.split("\n"))
    matcher = SequenceMatcher(None, TOKEN.findall(old), TOKEN.findall(new), autojunk=False)
    added = len(matcher.b) - sum(block.size for block in matcher.get_matching_blocks())  # type: ignore[attr-defined]

    def idle_brackets(code: str) -> int:
        return _code(code).count("(") - _code(ast.unparse(ast.parse(code))).count("(")

    return (
        added <= MOST_NEW_TOKENS
        and DOCSTRING.findall(wrong) == DOCSTRING.findall(right)
        and changed.total() <= MOST_CHANGED_LINES
        and max(map(len, wrong.split("\n"))) <= LONGEST_LINE
        and len(CONTRIVED.findall(new)) <= len(CONTRIVED.findall(old))
        and idle_brackets(wrong) <= idle_brackets(right)
    )


def candidate_bugs(exercise: str) -> Iterator[Bug]:
    """The catalogue's small mistakes in one exercise. Their cure is to undo the edit."""
    right = reference_source(exercise)
    for variant in variants_of(exercise):
        if variant.target == exercise:
            wrong = variant.edit.apply(right)
            if wrong and _reads_naturally(right, wrong):
                yield Bug(exercise, variant.mistake.id, wrong)


def symptom_of(bug: Bug) -> str:
    """What goes wrong. Empty unless the bug fails its check, and is then told its own cause."""
    answer = define_answer(bug.exercise, bug.source)
    seen = evaluate(bug.exercise, answer, diagnose=False)
    if seen.passed or seen.causes or evaluate(bug.exercise, answer).causes != (bug.cause,):
        return ""
    return seen.message.splitlines()[1]


def choose_bugs(
    exercises: Collection[str], made: Collection[tuple[str, str]], chance: random.Random
) -> Iterator[Bug]:
    """Every candidate once, in a random order that favours the mistakes already `made`.

    An exercise, or a cause, comes again only after others have had their turn.
    """
    left = list(dict.fromkeys(bug for name in exercises for bug in candidate_bugs(name)))
    sizes = Counter(bug.exercise for bug in left)
    missed, causes = {name for name, _ in made}, {cause for _, cause in made}
    taken: Counter[str] = Counter()

    def weight(bug: Bug) -> float:
        favour = FOR_THE_SAME_EXERCISE if bug.exercise in missed else 1
        favour = FOR_THE_SAME_CAUSE if bug.cause in causes else favour
        return favour / sizes[bug.exercise] ** 0.5 / 8 ** (taken[bug.exercise] + taken[bug.cause])

    while left:
        (at,) = chance.choices(range(len(left)), list(map(weight, left)))
        bug = left.pop(at)
        taken.update([bug.exercise, bug.cause])
        yield bug
