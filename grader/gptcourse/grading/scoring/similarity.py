"""Signs that work is not a student's own. They are for the instructor alone, and change no grade.

Code is not compared: right answers of three lines all look alike.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from gptcourse.grading.common.safe_markdown import PICTURE
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.grade import Grade
from gptcourse.notebook.master import Master
from gptcourse.wording import list_some

FEWEST_PAIRS = 15  # Two people may well write the same short sentence.
ALIKE = 0.6  # The share of their pairs of neighbouring words that two answers have in common.
LONGEST_COMPARED = 20_000
LOOK = "compare them, and decide. This alone proves nothing"
SOLVED = Flag("this is the course's solved notebook", "ask whether they sent the wrong file")
MODEL = Flag("the written answer is the model answer, or nearly", LOOK)
Pairs = frozenset[tuple[str, str]]


def word_pairs(text: str) -> Pairs:
    """Whatever the case, punctuation and layout. In Chinese or Japanese, a character is a word."""
    plain = unicodedata.normalize("NFKC", PICTURE.sub("", text)[:LONGEST_COMPARED]).casefold()
    return frozenset(pairwise(re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", plain)))


def flag_copies(grades: list[Grade], masters: dict[str, Master]) -> None:
    by_question: dict[tuple[str, str], list[Grade]] = defaultdict(list)
    for each in grades:
        reading = each.attempt.summary if each.attempt else None
        for name in reading.written_answers if reading and each.chapter in masters else ():
            if name in masters[each.chapter].written:
                by_question[each.chapter, name].append(each)
    for (chapter, name), answered in by_question.items():
        for grade, flag in _flags(answered, name, masters[chapter]):
            grade.suspect(flag)


def _flags(answered: list[Grade], name: str, master: Master) -> Iterator[tuple[Grade, Flag]]:
    asked = frozenset().union(*map(word_pairs, master.wordings[name]))  # Anyone may quote these.
    models = [word_pairs(text.partition("**Rubric.**")[0]) for text in master.model_answers(name)]
    authors: dict[Pairs, list[Grade]] = defaultdict(list)
    for each in answered:
        assert each.attempt and each.attempt.summary
        pairs = word_pairs(each.attempt.summary.written_answers[name]) - asked
        if any(_is_taken_from(pairs, model - asked) for model in models):
            yield each, SOLVED if each.attempt.summary.has_solution_markers else MODEL
        elif len(pairs) >= FEWEST_PAIRS:
            authors[pairs].append(each)
    for pairs, alike in _likenesses(list(authors)).items():
        for each in authors[pairs]:
            others = (o for text in alike for o in authors[text] if not _are_one_group(each, o))
            if labels := sorted({other.person.label for other in others}):
                yield (
                    each,
                    Flag(f"the written answer is nearly that of {list_some(labels, 3)}", LOOK),
                )


def _is_taken_from(pairs: Pairs, model: Pairs) -> bool:
    shared = len(pairs & model)
    is_enough = shared >= min(FEWEST_PAIRS, len(model)) > FEWEST_PAIRS / 2
    return is_enough and shared >= ALIKE * min(len(pairs), len(model))


def _likenesses(texts: list[Pairs]) -> dict[Pairs, list[Pairs]]:
    """For each text, those that are nearly the same, itself among them."""
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, text in enumerate(texts):
        for pair in text:
            holders[pair].append(number)
    found = {}
    for text in texts:
        shared: Counter[int] = Counter()
        for pair in text:
            shared.update(holders[pair])
        found[text] = [
            texts[other]
            for other, count in shared.items()
            if count >= FEWEST_PAIRS and 2 * count >= ALIKE * (len(text) + len(texts[other]))
        ]
    return found


def _are_one_group(one: Grade, other: Grade) -> bool:
    """They share a hand-in, be it an earlier one."""
    return not {a.id for a in one.attempts}.isdisjoint(a.id for a in other.attempts)
