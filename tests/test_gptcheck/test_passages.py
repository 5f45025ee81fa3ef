"""The passage of a chapter that a message ends by naming."""

import json
from functools import cache

import pytest

from gptcheck import picturing
from gptcheck.diagnosis.message import failing_report
from gptcheck.diagnosis.passages import GENERAL_PASSAGES, find_passage, parse_passage
from gptcheck.judging.findings import FaultyHelper, Finding, Passage
from gptcheck.notebooks.hosts import address_of
from gptcheck.topics import CHAPTERS, CHECKED, PASSAGES
from gptcourse.authoring.id_lists import current_cause_ids
from support import ROOT


@cache
def headings_of(chapter):
    cells = json.loads((ROOT / "chapters" / f"{chapter}.ipynb").read_text("utf-8"))["cells"]
    prose = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown"]
    lines = "\n".join(prose).splitlines()
    return [line.lstrip("#").strip() for line in lines if line.startswith("#")]


def exercises_of(chapter):
    return {name for name, exercise in CHECKED.items() if exercise.chapter == chapter}


@pytest.fixture(scope="module")
def causes():
    return current_cause_ids(ROOT)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_topics_passages_are_real_and_cover_its_exercises(chapter, causes):
    exercises = exercises_of(chapter)
    for key, entry in PASSAGES[chapter].items():
        name, _, cause = key.rpartition(" ")
        assert key in exercises or (cause in causes and name in {"", *exercises}), key
        passage = parse_passage(entry, chapter)
        assert passage.chapter <= chapter, entry
        # A link opens the first heading of its name.
        assert headings_of(passage.chapter).count(passage.heading) == 1, entry
        # A browser would encode these characters in the link, and JupyterLab does not decode them.
        assert passage.heading.isascii() and not set(passage.heading) & set('"<>'), entry
    assert exercises <= PASSAGES[chapter].keys()


def test_the_general_passages_are_real(causes):
    assert GENERAL_PASSAGES.keys() <= causes
    for entry in GENERAL_PASSAGES.values():
        passage = parse_passage(entry, CHAPTERS[0])
        assert passage.heading in headings_of(passage.chapter)


@pytest.fixture
def passages(monkeypatch):
    for chapter in CHAPTERS:
        monkeypatch.setitem(PASSAGES, chapter, {})
    PASSAGES["00_welcome"]["row_means"] = "Means"
    PASSAGES["02_layernorm"] |= {
        "layer_norm": "Exercise 2: `layer_norm` (3 points, 10 minutes)",
        "eps-outside-root": "Eps: never zero",
        "LayerNorm eps-outside-root": "00: Modules: with numbers",
    }
    PASSAGES["05_attention"]["scale-missing"] = "The root"
    PASSAGES["06_multi_head"]["MultiHeadAttention"] = "Heads"


@pytest.mark.parametrize(
    ("name", "cause", "chapter", "heading"),
    [
        ("LayerNorm", "eps-outside-root", "00_welcome", "Modules: with numbers"),
        ("layer_norm", "eps-outside-root", "02_layernorm", "Eps: never zero"),
        ("MultiHeadAttention", "scale-missing", "05_attention", "The root"),
        ("layer_norm", "keepdim-missing", "00_welcome", "Keeping a dimension"),
        ("MultiHeadAttention", "wrong-number", "06_multi_head", "Heads"),
        ("row_means", "input-changed", "00_welcome", "Means"),
    ],
)
def test_the_most_specific_passage_is_chosen(name, cause, chapter, heading, passages):
    assert find_passage(name, Finding(causes=(cause,))) == Passage(chapter, heading)


def test_a_fault_in_an_earlier_answer_gets_that_answers_passage(passages):
    fault = Finding(faulty_helpers=(FaultyHelper("row_means"),))
    assert find_passage("layer_norm", fault) == Passage("00_welcome", "Means")


def test_a_message_ends_with_its_passage_unless_reading_would_not_help(passages):
    report = failing_report("layer_norm", Finding())
    assert report.message.endswith('again, see "Exercise 2: `layer_norm`" in chapter 02.')
    assert "<a " not in picturing.failure(report.message, picturing.exhibits_of(report))
    assert failing_report("layer_norm", Finding(causes=("not-written",))).passage is None


def test_a_passage_has_an_address_only_where_a_link_works(tmp_path, monkeypatch):
    passage = Passage("04_shortcuts", "The trap in `+=`")
    for chapter in ("04_shortcuts", "05_attention"):  # As nbgrader's exchange lays them out.
        (tmp_path / chapter).mkdir()
        (tmp_path / chapter / f"{chapter}.ipynb").touch()
    monkeypatch.chdir(tmp_path / "05_attention")
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    assert address_of(passage) is None

    monkeypatch.setenv("JPY_SESSION_NAME", "05_attention.ipynb")
    assert address_of(passage) == "../04_shortcuts/04_shortcuts.ipynb#heading=The-trap-in-+="
    assert address_of(Passage("00_welcome", "Broadcasting")) is None

    monkeypatch.setenv("COLAB_RELEASE_TAG", "1")
    assert address_of(passage) is None
