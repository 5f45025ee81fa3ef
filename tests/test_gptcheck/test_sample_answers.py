import copy

import pytest

from answers.registry import RIGHT, WRONG, load_all
from gptcheck import evaluate, evaluating
from gptcheck.judging.settings import standard_torch
from gptcheck.judging.trials import prepare
from gptcheck.topics import CHECKED

load_all()


def with_markers(group):
    """Yield each answer as a parameter. Only the first of each chapter runs without --all."""
    seen = set()
    for answer in group:
        chapter = CHECKED[answer.exercise].chapter
        yield pytest.param(answer, marks=pytest.mark.lengthy) if chapter in seen else answer
        seen.add(chapter)


def test_every_exercise_has_both_kinds():
    assert {a.exercise for a in WRONG} == {a.exercise for a in RIGHT} == set(CHECKED)
    assert len(WRONG) >= 150 and len(RIGHT) >= 60


@pytest.mark.parametrize("answer", list(with_markers(WRONG)), ids=str)
def test_a_wrong_answer_is_told_its_cause(answer):
    report = evaluate(answer.exercise, answer.value)
    assert not report.passed
    assert set(report.causes) == answer.causes, f"{answer.note}\n{report.message}"
    assert len(report.message.splitlines()) <= 12 and "checker failed" not in report.message
    assert "gptcheck" not in report.message


@pytest.mark.parametrize("answer", list(with_markers(RIGHT)), ids=str)
def test_a_right_answer_passes(answer):
    report = evaluate(answer.exercise, answer.value)
    assert report.passed, f"{answer.note}\n{report.message}"


@pytest.mark.slow
@pytest.mark.parametrize("name", CHECKED)
def test_verdicts_are_the_same_over_200_seeds(name, monkeypatch):
    group = [(a, a in RIGHT) for a in RIGHT + WRONG if a.exercise == name]
    odd = []
    for seed in range(200):
        with standard_torch(seed):  # Drawn once for all the answers, which halves the time.
            drawn = prepare(CHECKED[name])
        monkeypatch.setattr(evaluating, "prepare", lambda _, t=drawn: list(map(copy.copy, t)))
        odd += [
            (str(a), seed)
            for a, ok in group
            if evaluate(name, a.value, seed, diagnose=False).passed != ok
        ]
    assert not odd
