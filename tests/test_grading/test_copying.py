"""What is flagged as a copy, and what is not."""

import pytest

from gptcourse.notebook.locations import notebooks
from support import cell, chapter
from terms import TWO, WRITTEN, worked

MODEL = cell(chapter(TWO), WRITTEN[TWO]).source.partition("**Rubric")[0]
QUESTION = "Give two reasons why normalising each feature across all the tokens of a batch is bad. "
OWN = [
    "Statistics over the batch would mix in tokens from the future, so the model could cheat while "
    "it trains. And with one short prompt there are too few tokens to get a reliable variance.",
    "The mean and variance would depend on later tokens, which breaks causality. Also a token's "
    "output would depend on the other texts in the batch, which is absent when we generate.",
    "First, it leaks information from later tokens into earlier ones. Second, with one short "
    "prompt at a time the statistics would be noisy, and differ from those in training.",
]
REWORDED = OWN[0].upper().replace("MIX IN", "use").replace("RELIABLE", "good").replace(",", " --")


def flagged(term, **answers):
    term.grade({f"{who}/a.ipynb": worked(written=text) for who, text in answers.items()})
    return {who: row["notes"] for who, row in term.rows().items() if row["status"] == "flagged"}


def test_own_words_short_answers_and_the_same_code_are_not_flagged(term):
    own = {f"s{at}": QUESTION + text for at, text in enumerate(OWN)}
    short = dict.fromkeys("ab", QUESTION + "It sees the future, and is noisy.")
    assert flagged(term, **own, **short) == {}


@pytest.mark.parametrize("text", [MODEL, MODEL.partition("Second")[0], f"{OWN[0]} {MODEL}"])
def test_the_model_answer_is_flagged(term, text):
    assert "is the model answer" in flagged(term, ann=text)["ann"]


def test_the_solved_notebook_is_flagged_and_keeps_its_marks(term):
    term.grade({f"ann/{TWO}.ipynb": notebooks("solutions")[TWO].read_bytes()})
    assert term.row("ann", "auto_score", "status", "notes") == (
        "7",
        "flagged",
        "this is the course's solved notebook",
    )


def test_near_copies_are_flagged_for_the_instructor_alone_until_checked(term):
    flagged(term, annabel=OWN[0], cy=OWN[1])
    notes = flagged(term, boris=REWORDED)
    assert list(notes) == ["annabel", "boris"] and "nearly that of boris" in notes["annabel"]
    for page in (term.course / "feedback").rglob("annabel*/**/*.html"):
        assert "boris" not in page.read_text("utf-8")
    term.follow(term.report())
    term.unflag("boris")
    term.grade()
    assert "flagged" not in term.column("status").values()
    assert "nearly" not in term.feedback("annabel.html")


def test_a_group_is_not_flagged_for_its_one_answer(term):
    roster = "id,name,group\n1,Ann Doe,Pair A\n2,Bo Kim,Pair A\n"
    term.grade({f"Pair A/{TWO}.ipynb": worked(written=OWN[0])}, roster)
    assert list(term.column("status").values()) == ["graded"] * 2
