import random
import re
from collections import Counter
from itertools import islice

import nbformat
import pytest

from gptcheck import evaluate
from gptcheck.notebooks.assembling import define_answer
from gptcheck.notebooks.history import mistakes_made, record_mistakes
from gptcheck.practice_bugs import candidate_bugs, choose_bugs, symptom_of
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from support import CHAPTERS, chapter, errors, execute, invoke, save, text_of

FIRST = [name for name, each in EXERCISES.items() if each.chapter == CHAPTERS[0]]


@pytest.fixture
def work(tmp_path):
    """A workspace in which the first chapter is solved."""
    for name in CHAPTERS[:3]:
        edition = "solutions" if name == CHAPTERS[0] else "chapters"
        save(chapter(name, edition), tmp_path / f"{name}.ipynb")
    return tmp_path


def planted(path):
    cells = nbformat.read(path, 4).cells
    calls = [re.match(r'practise\("(\w+)"', cell.source) for cell in cells]
    return [(call[1], cells[at - 1].source) for at, call in enumerate(calls) if call]


@pytest.mark.kernel
def test_practice_shows_the_symptom_first_and_the_cause_when_asked(work):
    result = invoke("practice", work, "--bugs", "3", "--seed", "1")
    assert "practice-1.ipynb, with 3 bugs" in result.output
    notebook = nbformat.read(work / "practice-1.ipynb", 4)
    assert {name for name, _ in planted(work / "practice-1.ipynb")} <= set(FIRST)
    calls = [cell for cell in notebook.cells if cell.source.startswith("practise(")]
    calls[1].source = calls[1].source.replace(")", ", explain=True)")
    name = re.search('"(.*)"', calls[2].source)[1]
    code = notebook.cells[notebook.cells.index(calls[2]) - 1]
    code.source = reference_source(name).replace(f" {name}(", f" {name}_3(")
    ran = execute(notebook, work)
    symptom, cause, cured = (text_of(c) for c in ran.cells if c.source.startswith("practise("))
    assert not errors(ran) and "You found it" in cured
    assert len(symptom.strip().splitlines()) == 2 and ", line " not in symptom
    assert ", line " in cause and mistakes_made(work) == set()


@pytest.mark.lengthy
def test_practice_never_overwrites_and_never_repeats(work):
    (work / "practice-2.ipynb").write_text("my own file")
    before = {path: path.read_bytes() for path in work.glob("*.ipynb")}
    for _ in range(2):
        invoke("practice", work, "--bugs", "4", "--seed", "0")
    assert {path: path.read_bytes() for path in before} == before
    first, second = (
        {re.sub(r"_\d\(", "(", code) for _, code in planted(work / f"practice-{n}.ipynb")}
        for n in (1, 3)
    )
    assert len(first) == len(second) == 4 and not first & second
    invoke("practice", work, "--bugs", "30")
    assert "Pass another" in invoke("practice", work).output


@pytest.mark.lengthy
def test_practice_says_so_when_nothing_is_passed(tmp_path):
    save(chapter(CHAPTERS[0], "chapters"), tmp_path / f"{CHAPTERS[0]}.ipynb")
    result = invoke("practice", tmp_path)
    assert result.exit_code == 1 and "No exercise passes yet" in result.output
    assert not list(tmp_path.glob("practice-*"))


@pytest.mark.kernel
def test_a_failing_check_in_a_notebook_is_remembered(work):
    wrong = "def row_means(x):\n    return x.mean(0, keepdim=True)"
    execute(chapter(CHAPTERS[0], row_means=wrong), work)
    assert ("row_means", "wrong-axis") in mistakes_made(work)


@pytest.mark.lengthy
def test_the_kinds_that_a_learner_got_wrong_come_more_often(work):
    names = ["layer_norm", "gelu", "softmax", "attention"]

    def count(made):
        draws = (islice(choose_bugs(names, made, random.Random(seed)), 3) for seed in range(20))
        return Counter(bug.cause for bugs in draws for bug in bugs)["eps-outside-root"]

    record_mistakes(work, "layer_norm", ["eps-outside-root", "not-written"])
    assert mistakes_made(work) == {("layer_norm", "eps-outside-root")}
    assert count(mistakes_made(work)) >= max(8, 3 * count(set()))


@pytest.mark.lengthy
@pytest.mark.parametrize("name", EXERCISES)
def test_every_bug_fails_its_check_and_has_a_small_cure(name):
    right = reference_source(name).split("\n")
    for bug in candidate_bugs(name):
        assert len([line for line in bug.source.split("\n") if line not in right]) <= 2
        assert not evaluate(name, define_answer(name, bug.source), diagnose=False).passed, (
            bug.source
        )


def test_a_symptom_gives_nothing_away():
    bug = next(bug for bug in candidate_bugs("layer_norm") if bug.cause == "eps-outside-root")
    assert re.fullmatch(
        r"The check called `layer_norm\(.* gives .* should give .*", symptom_of(bug)
    )
