import builtins
import random
import re
from collections import Counter
from itertools import islice

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from gptcheck import evaluate
from gptcheck.notebooks.assembling import PRELUDE, define_answer
from gptcheck.notebooks.history import mistakes_made, record_mistakes
from gptcheck.notebooks.statements import statements
from gptcheck.practice_bugs import Bug, candidate_bugs, choose_bugs, symptom_of
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from gptcourse.learner import practice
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
    _title, _failing_call, passage = symptom.strip().splitlines()
    assert passage.startswith("To read about this again") and ", line " not in symptom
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


def fix_of(bug):
    return Bug(bug.exercise, "", reference_source(bug.exercise))


def code_cells_for(bug):
    """The set-up cell, the code and the check of a practice notebook that has this bug alone."""
    cells = practice._build_all_cells(1, {bug: "A symptom."})
    return [cell.source for cell in cells if cell.cell_type == "code"]


def after_running(*sources):
    """A namespace that holds only what these cells define."""
    namespace = {"__name__": "__main__"}
    for source in sources:
        exec(source, namespace)
    return namespace


def test_a_fix_may_use_any_name_that_an_answer_may():
    assert {*PRELUDE, *EXERCISES} <= after_running(practice.SETUP).keys()


@pytest.mark.lengthy
def test_every_name_in_a_bug_or_its_fix_is_defined():
    defined = {*after_running(practice.SETUP), *vars(builtins)}
    for name in EXERCISES:
        bugs = list(candidate_bugs(name))
        for bug in [*bugs, *map(fix_of, bugs[:1])]:
            (definition,) = statements(code_cells_for(bug)[1])
            assert definition.uses <= defined and definition.binds == {f"{name}_1"}, bug.source


@pytest.mark.kernel
def test_bugs_and_fixes_that_need_an_import_run_in_a_fresh_kernel(tmp_path):
    """Only the fix of the first bug calls `gelu`. The other bugs use `Any` and `copy`."""
    bugs = [next(bug for bug in candidate_bugs("FeedForward") if "gelu(" not in bug.source)]
    bugs += [next(candidate_bugs(name)) for name in ("scale_by_depth", "frozen_copy")]
    cells = practice._build_all_cells(1, dict.fromkeys(bugs, "A symptom."))
    for bug in bugs:
        cells += map(new_code_cell, code_cells_for(fix_of(bug))[1:])
    ran = execute(new_notebook(cells=cells), tmp_path)
    said = [text_of(cell) for cell in ran.cells if cell.source.startswith("practise(")]
    assert not errors(ran) and "NameError" not in "".join(said)
    assert ["You found it" in text for text in said] == [False] * 3 + [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("name", EXERCISES)
def test_every_bug_and_its_fix_work_with_the_notebooks_own_names(name):
    def verdict_in_a_notebook(bug):
        setup, code, _check = code_cells_for(bug)
        return evaluate(name, after_running(setup, code)[f"{name}_1"], diagnose=False)

    def symptom(verdict):
        return verdict.message.splitlines()[1]

    bugs = list(candidate_bugs(name))
    for bug in bugs:
        verdict = verdict_in_a_notebook(bug)
        assert not verdict.passed and "NameError" not in verdict.message, bug.source
        # The notebook's text quotes the symptom that was found in this way.
        promised = evaluate(name, define_answer(name, bug.source), diagnose=False)
        assert symptom(verdict).replace(f"{name}_1", name) == symptom(promised), bug.source
    if bugs:  # They all have the same fix.
        assert verdict_in_a_notebook(fix_of(bugs[0])).passed
