"""A widget runs on the learner's answer only once that passes, and says which code it runs."""

from types import SimpleNamespace

import pytest

import gptref
from gptcheck import evaluate
from gptviz import yours_or_reference
from gptviz.demo import answer_choice


def right_relu(x):
    return x.clamp(min=0)


def unwritten(x):
    raise NotImplementedError


@pytest.fixture
def notebook(monkeypatch):
    """Its `user_ns` holds the learner's names, and `shown` what has been displayed."""
    shell = SimpleNamespace(user_ns={}, shown=[])
    monkeypatch.setattr(answer_choice, "get_ipython", lambda: shell)
    monkeypatch.setattr(
        answer_choice, "display", lambda data, raw: shell.shown.append(data["text/plain"])
    )
    return shell


@pytest.mark.parametrize("answer", [None, unwritten, lambda x: x, 3])
def test_the_reference_stands_in_until_an_answer_passes(answer, notebook):
    if answer:
        notebook.user_ns["relu"] = answer
    assert yours_or_reference("relu").relu is gptref.relu
    assert notebook.shown[-1].startswith("This runs on the reference `relu`.")
    assert notebook.user_ns.get("relu") is answer

    notebook.user_ns["relu"] = right_relu
    assert yours_or_reference("relu").relu is right_relu
    assert notebook.shown[-1] == "This runs on your `relu`."


def test_each_exercise_is_chosen_by_itself(notebook):
    notebook.user_ns["relu"] = right_relu
    answers = yours_or_reference("relu", "gelu")
    assert (answers.relu, answers.gelu) == (right_relu, gptref.gelu)
    assert "on your `relu`, and on the reference `gelu`" in notebook.shown[-1]


def test_a_later_cells_function_still_works_after_an_earlier_widget_is_run_again(notebook):
    notebook.user_ns["relu"] = right_relu
    answers = yours_or_reference("gelu")
    assert answers.relu is right_relu and answers.relu is right_relu
    assert notebook.shown[1:] == ["This runs on your `relu`."]
    assert not hasattr(answers, "rleu")


def test_an_answer_cannot_hand_its_job_to_what_a_widget_was_given(notebook):
    answers = yours_or_reference("relu")
    assert "uses-reference" in evaluate("relu", lambda x: answers.relu(x)).causes


def test_a_misspelt_name_is_explained(notebook):
    with pytest.raises(gptref.CourseError, match="no exercise 'rellu'"):
        yours_or_reference("rellu")
