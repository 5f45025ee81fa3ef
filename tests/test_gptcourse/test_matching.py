"""Which of a student's cells is which of the master's."""

import pytest

from gptcourse.notebook.master import Master
from gptcourse.notebook.matching import TOP, Rule, match_cells

INTRODUCTION = "A layer norm gives each vector a mean of zero and a variance of one."


def code(source, cell_id=None, **nbgrader):
    metadata = {"nbgrader": nbgrader} if nbgrader else {}
    return {"cell_type": "code", "id": cell_id, "metadata": metadata, "source": source}


def text(source, cell_id=None, **nbgrader):
    return code(source, cell_id, **nbgrader) | {"cell_type": "markdown"}


CELLS = [
    text(INTRODUCTION, "intro"),
    code("def norm(x): ...", "answer-norm", grade_id="answer-norm", solution=True),
    text("Hint", "first-hint"),
    code("# Set eps.", "eps-cell", grade_id="eps", solution=True),
    text("Hint", "second-hint"),
    text("YOUR ANSWER HERE", "written-why", grade_id="written-why", solution=True, grade=True),
]
MASTER = Master("norms", {"cells": CELLS}, {})


def match(cells, **options):
    matches = match_cells(cells, MASTER, MASTER.fingerprints, **options)
    return [(found.place, found.rule) for found in matches]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (text("anything", grade_id="answer-norm"), (1, Rule.GRADE_ID)),
        (code("anything", "answer-norm"), (1, Rule.GRADE_ID)),
        (text(INTRODUCTION.replace(" ", "\n")), (0, Rule.TEXT)),
        (code("def norm(x): return x", "intro"), (1, Rule.DEFINITION)),
        (text("My own words.", "intro"), (0, Rule.CELL_ID)),
        (code("def helper(x): return x"), (TOP, None)),
    ],
)
def test_the_first_rule_that_applies_decides(cell, expected):
    assert match([cell]) == [expected]


def test_cells_with_the_same_text_are_taken_in_order():
    assert match([text("Hint"), text("Hint")]) == [(2, Rule.TEXT), (4, Rule.TEXT)]


def test_an_answer_that_defines_nothing_is_the_first_code_in_its_place():
    cells = [text("Hint"), text("A note"), code("eps = 1e-5"), code("print(eps)")]
    assert match(cells) == [(2, Rule.TEXT), (2, None), (3, Rule.POSITION), (2, None)]


def test_of_two_copies_only_the_original_is_matched_one_to_one():
    cells = [CELLS[1], CELLS[1] | {"id": "a-copy"}]
    assert match(cells) == [(1, Rule.GRADE_ID), (1, Rule.GRADE_ID)]
    assert match(cells, one_to_one=True) == [(1, Rule.GRADE_ID), (1, None)]


def test_guesses_are_made_only_one_to_one():
    edited = text(INTRODUCTION.replace("zero", "0"))
    cells = [edited, text("def norm(x): return x"), *CELLS[2:5], text("Because.")]
    assert [rule for _, rule in match(cells)].count(None) == 3
    first, second, *_, last = match(cells, one_to_one=True)
    assert [first, second, last] == [(0, Rule.LIKENESS), (1, Rule.DEFINITION), (5, Rule.POSITION)]


def test_scratch_code_takes_a_deleted_answers_place_only_if_it_came_out_of_a_merge():
    cells = [CELLS[0], code("print(1)"), CELLS[2]]
    assert match(cells, one_to_one=True)[1] == (0, None)
    assert match(cells, one_to_one=True, fragments={1})[1] == (1, Rule.POSITION)
