"""What each chapter gives the learner who has no teacher."""

import ast
import re

import pytest

from gptcheck.notebooks.grade_ids import POINTS, grade_id
from gptcheck.topics import CHALLENGES
from gptcourse.authoring.quizzes import render_quiz, render_self_checks
from gptref import CourseError
from gptviz import good_answer
from support import CHAPTERS, cell, chapter, save

FOLD = "<summary>Check your prediction</summary>"


def prose(name):
    cells = chapter(name, "chapters").cells
    return [each.source for each in cells if each.cell_type == "markdown"]


def questions(name):
    """For each quick question, its choices with their verdicts."""
    asked = [text for text in prose(name) if re.match(r"\*\*\d\.\*\* ", text) and "> **No." in text]
    return [re.findall(r"<summary>(.*)</summary>\n\n> \*\*(Yes|No)\.\*\* \S", q) for q in asked]


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_opens_with_what_it_teaches_and_needs(name):
    _title, _figure, opening, *_ = prose(name)
    assert re.search(r"\*\*You will learn\*\* .+\n\n\*\*You need\*\* .+", opening)


@pytest.mark.parametrize("name", CHAPTERS)
def test_every_prediction_is_followed_by_its_folded_answer(name):
    marks = re.findall(rf"\*\*Predict|{FOLD}", "\n".join(prose(name)))
    assert marks and marks == ["**Predict", FOLD] * (len(marks) // 2)


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_has_three_or_four_quick_questions(name):
    assert 3 <= len(questions(name)) <= 4
    for choices in questions(name):
        assert len(choices) >= 3 and [verdict for _, verdict in choices].count("Yes") == 1


def test_the_right_choice_is_told_by_neither_its_place_nor_its_length():
    asked = [choices for name in CHAPTERS for choices in questions(name)]
    for place in range(3):
        assert sum(choices[place][1] == "Yes" for choices in asked) < len(asked) / 2
    for pick in (max, min):
        picked = [pick(choices, key=lambda choice: len(choice[0])) for choices in asked]
        assert sum(verdict == "Yes" for _, verdict in picked) < len(asked) / 2


@pytest.mark.parametrize(
    "text",
    ["? Why?\n- A\n  No.\n- B\n  No.", "? Why?\n+ A\n  So.\n- B", "? Why?\n+ A\n  So.\n+ B\n  So."],
)
def test_a_malformed_question_is_refused(text):
    with pytest.raises(CourseError, match="x.py: give quick question 1"):
        render_quiz(text, "x.py")


def test_a_question_within_a_chapter_may_show_code():
    text = "? What shape?\n```python\nx - y\n```\n+ (2, 3)\n  So.\n- (3,)\n  Not so."
    (shown,) = render_self_checks(text, "x.py")
    assert shown.startswith("**Check yourself.** What shape?\n```python\nx - y\n```\n\n<details>")
    assert "<summary>(2, 3)</summary>\n\n> **Yes.** So." in shown


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_has_one_challenge_which_is_blank_and_not_graded(name):
    (challenge,) = [each.name for each in CHALLENGES.values() if each.chapter == name]
    notebook = chapter(name, "chapters")
    stub, check = cell(notebook, f"challenge-{challenge}"), cell(notebook, f"checking-{challenge}")
    (function,) = ast.parse(stub.source).body
    assert ast.get_docstring(function) and "raise NotImplementedError()" in stub.source
    assert stub.metadata == {"deletable": False} and not grade_id(check)
    assert any(f"### Challenge: `{challenge}`" in text for text in prose(name))


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_good_answers_points_are_offered_only_once_one_is_written(
    name, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CourseError, match=f"Save it as {name}.ipynb"):
        good_answer(name)
    notebook = chapter(name, "chapters")
    points = cell(notebook, POINTS).metadata[POINTS]
    assert len(points) == 2 and not any(p in each.source for p in points for each in notebook.cells)
    save(notebook, tmp_path / f"{name}.ipynb")
    with pytest.raises(CourseError, match="no written answer yet"):
        good_answer(name)
    (written,) = [each for each in notebook.cells if each.id.startswith("written")]
    written.source = "I think that it has to do with the shapes."
    save(notebook, tmp_path / "renamed.ipynb")
    monkeypatch.setenv("JPY_SESSION_NAME", "my-work/renamed.ipynb")
    good_answer(name)
    shown = capsys.readouterr().out
    assert all(point[1:] in shown for point in points)
