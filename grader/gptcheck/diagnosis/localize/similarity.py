"""Finding the learner's line that has the most words in common with a known mistake."""

import ast
import re
from collections import Counter

from gptcheck.catalogue import Variant
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import walk_header
from gptcheck.reference import reference_source

WORD = re.compile(r"[A-Za-z][A-Za-z\d]*|\d+|[<>=!]=|[<>]|\*\*|//|[-+*/@~%]")  # Or an operator.
TOKEN = re.compile(r"\w+|[^\w\s]+")
QUOTED_CODE = re.compile("`(.*?)`")
STOP_WORDS = {
    "self", "torch", "nn", "f", "d", "n", "tensor", "x", "is", "the", "config", "math", "wrong",
    "not",
}  # fmt: skip
SHORTEST_PLURAL = 4

# A clue counts each word this many times, by where it comes from. Any other word counts once.
COUNT_IF_EDITED = 3  # A mistake's edit takes it out or puts it in.
COUNT_IF_QUOTED = 2  # The mistake's message quotes it.
MAX_COUNT = 4
MIN_SCORE = 2  # One edited word that no other line has is enough for this.


def find_similar_lines(program: Program, mistakes: tuple[Variant, ...]) -> list[ast.stmt]:
    """Return the statement that is most like each known mistake, if it is much like it."""
    similar: list[ast.stmt] = []
    for variant in mistakes:
        scores = _score_statements(program, _make_clue(variant))
        threshold = max([MIN_SCORE, *scores.values()])
        for statement, score in scores.items():
            if score >= threshold:
                similar.append(statement)
                if isinstance(statement, ast.If):  # The fault may be in what it guards.
                    similar.append(statement.body[0])
    return similar


def _make_clue(variant: Variant) -> Counter[str]:
    """Count the words that a known mistake is about."""
    reference_lines = reference_source(variant.target).split("\n")
    texts = []
    for old, new in variant.edit.replacements:
        edited_tokens = set(TOKEN.findall(old)) ^ set(TOKEN.findall(new))
        edited_lines = [line for line in reference_lines if old in line]
        texts += list(edited_tokens) * COUNT_IF_EDITED
        texts += [old, *edited_lines[-1:]]
    texts += QUOTED_CODE.findall(variant.mistake.message) * COUNT_IF_QUOTED
    return Counter(_split_words(" ".join(texts)))


def _score_statements(program: Program, clue: Counter[str]) -> dict[ast.stmt, float]:
    """Score each statement by the words that it shares with a clue. A rare word counts most."""
    words_by_statement = {
        statement: set(_split_words(_read_header(program, statement)))
        for statement in program.statements
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef)
    }
    statements_with = Counter(word for words in words_by_statement.values() for word in words)
    return {
        statement: sum(_weigh(word, clue[word]) / statements_with[word] for word in sorted(words))
        for statement, words in words_by_statement.items()
    }


def _weigh(word: str, count: int) -> float:
    """Return the weight of a word that a clue has `count` times. A number or sign gets half."""
    weight = min(count, MAX_COUNT) ** 2 / MAX_COUNT
    return weight if word[0].isalpha() else weight / 2


def _read_header(program: Program, statement: ast.stmt) -> str:
    """Return a statement's lines, without its body and without comments."""
    ends = [getattr(node, "end_lineno", 0) for node in walk_header(statement)]
    lines = program.lines[statement.lineno - 1 : max([statement.lineno, *ends])]
    return re.sub("#.*", "", "\n".join(lines))


def _split_words(code: str) -> list[str]:
    """Return the telling words of some code, in lower case and in the singular."""
    words = []
    for word in map(str.lower, WORD.findall(code)):
        if word not in STOP_WORDS:
            words.append(word.removesuffix("s") if len(word) >= SHORTEST_PLURAL else word)
    return words
