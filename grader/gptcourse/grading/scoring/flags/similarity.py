"""Finding written answers that are nearly another student's, or nearly the model answer.

These flags are for the instructor alone, and change no grade. Texts are compared by their bigrams,
which are their pairs of neighbouring words. Code is not compared: right answers of three lines all
look alike.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise

from gptcourse.grading.common.safe_markdown import PICTURE
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.flags.dismissal import Dismissals
from gptcourse.grading.scoring.grade import Notes, Remark
from gptcourse.grading.scoring.history import History
from gptcourse.notebook.master import Master
from gptcourse.wording import list_some

MIN_SHARED_BIGRAMS = 15  # Two people may well write the same short sentence.
MIN_MODEL_BIGRAMS = 8  # A shorter model answer is too easily matched by chance.
MIN_SIMILARITY = 0.6  # The share of their bigrams that two similar answers have in common.
MAX_CHARACTERS = 20_000  # Of an answer, that are compared.
MAX_NAMES = 3  # In one flag.
# In Chinese and Japanese, each character counts as a word.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")

COMPARE_THEM = "compare them, and decide. This alone proves nothing"
SOLVED_NOTEBOOK = Flag(
    "this is the course's solved notebook", "ask whether they sent the wrong file"
)
MODEL_ANSWER = Flag("the written answer is the model answer, or nearly", COMPARE_THEM)

Bigrams = frozenset[tuple[str, str]]


def find_similar_answers(
    histories: list[History], masters: dict[str, Master]
) -> dict[History, list[Flag]]:
    """Compare the answers to each written question. Returns the flags of those who have any."""
    answers_by_question: dict[tuple[str, str], dict[History, str]] = defaultdict(dict)
    for history in histories:
        summary = history.attempt.summary
        master = masters.get(history.chapter)
        if summary is None or master is None:
            continue
        for question, text in summary.written_answers.items():
            if question in master.written:
                answers_by_question[history.chapter, question][history] = text

    flags: dict[History, list[Flag]] = {}
    for (chapter, question), answers in answers_by_question.items():
        for history, flag in _compare_answers(answers, question, masters[chapter]).items():
            flags.setdefault(history, []).append(flag)
    return flags


def note_similarity(flags: list[Flag], dismissals: Dismissals) -> Notes:
    """Return one grade's flags with no repeats. One that is dismissed becomes a private remark."""
    distinct = list(dict.fromkeys(flags))
    return Notes(
        flags=[flag for flag in distinct if not dismissals.covers(flag)],
        remarks=[Remark(flag.text) for flag in distinct if dismissals.covers(flag)],
    )


def find_bigrams(text: str) -> Bigrams:
    """Return a text's pairs of neighbouring words, whatever its case, punctuation and layout."""
    without_pictures = PICTURE.sub("", text)[:MAX_CHARACTERS]
    plain = unicodedata.normalize("NFKC", without_pictures).casefold()
    return frozenset(pairwise(WORD.findall(plain)))


def _compare_answers(
    answers: dict[History, str], question: str, master: Master
) -> dict[History, Flag]:
    """Return a flag for each answer to one question that is like a model answer, or another's."""
    # Anyone may quote the question, so its words are left out of every comparison.
    quotable: Bigrams = frozenset()
    for wording in master.wordings[question]:
        quotable |= find_bigrams(wording)
    models = []
    for text in master.model_answers(question):
        model_answer, _, _ = text.partition("**Rubric.**")
        models.append(find_bigrams(model_answer) - quotable)

    flags = {}
    authors: dict[Bigrams, list[History]] = defaultdict(list)
    for history, text in answers.items():
        bigrams = find_bigrams(text) - quotable
        if any(_is_taken_from(bigrams, model) for model in models):
            summary = history.attempt.summary
            is_solved_notebook = summary is not None and summary.has_solution_markers
            flags[history] = SOLVED_NOTEBOOK if is_solved_notebook else MODEL_ANSWER
        elif len(bigrams) >= MIN_SHARED_BIGRAMS:
            authors[bigrams].append(history)
    return flags | _flag_similar_authors(authors)


def _flag_similar_authors(authors: dict[Bigrams, list[History]]) -> dict[History, Flag]:
    """Return a flag for each author whose text is like that of somebody outside their group."""
    flags = {}
    for text, similar_texts in _find_similar_texts(list(authors)).items():
        similar_authors = [author for similar in similar_texts for author in authors[similar]]
        for author in authors[text]:
            labels = {
                other.person.label
                for other in similar_authors
                if not _share_an_attempt(author, other)
            }
            if labels:
                names = list_some(sorted(labels), MAX_NAMES)
                flags[author] = Flag(f"the written answer is nearly that of {names}", COMPARE_THEM)
    return flags


def _is_taken_from(answer: Bigrams, model: Bigrams) -> bool:
    """Return whether an answer holds most of a model answer, or is mostly a part of it."""
    if len(model) < MIN_MODEL_BIGRAMS:
        return False
    shared = len(answer & model)
    if shared < min(MIN_SHARED_BIGRAMS, len(model)):
        return False
    return shared >= MIN_SIMILARITY * min(len(answer), len(model))


def _find_similar_texts(texts: list[Bigrams]) -> dict[Bigrams, list[Bigrams]]:
    """Return, for each text, those that are nearly the same, itself among them.

    An index from each bigram to its texts saves comparing the texts that have nothing in common.
    """
    texts_with_bigram = defaultdict(list)
    for index, text in enumerate(texts):
        for bigram in text:
            texts_with_bigram[bigram].append(index)

    similar: dict[Bigrams, list[Bigrams]] = {}
    for text in texts:
        shared_counts: Counter[int] = Counter()
        for bigram in text:
            shared_counts.update(texts_with_bigram[bigram])
        similar[text] = []
        for index, shared in shared_counts.items():
            mean_length = (len(text) + len(texts[index])) / 2
            if shared >= MIN_SHARED_BIGRAMS and shared >= MIN_SIMILARITY * mean_length:
                similar[text].append(texts[index])
    return similar


def _share_an_attempt(one: History, other: History) -> bool:
    """Return whether two people have handed in as one group, if only in an earlier attempt."""
    attempt_ids = {attempt.id for attempt in one.attempts}
    return any(attempt.id in attempt_ids for attempt in other.attempts)
