import nbformat
import pytest
import torch
from nbformat.v4 import new_code_cell

from gptcheck.notebooks.assembling import Part
from gptcheck.topics import EXERCISES
from gptcheck.whole_model.bugs import BUGS
from gptcheck.whole_model.notebook import build_cells
from gptcheck.whole_model.parts import PARTS, model_with, source_of
from gptcheck.whole_model.running import SMALL, SMALL_IDS
from gptcourse.learner import practice
from support import CHAPTERS, chapter, errors, execute, invoke, offline, save, text_of


@pytest.fixture
def unsolved():
    """The exercises that the learner in `work` has not passed."""
    return set()


@pytest.fixture
def work(tmp_path, monkeypatch, unsolved):
    def survey(folder, before):
        return {name: Part(why_reference="no" if name in unsolved else "") for name in EXERCISES}

    monkeypatch.setattr(practice, "survey", survey)
    save(chapter(CHAPTERS[0], "chapters"), tmp_path / f"{CHAPTERS[0]}.ipynb")
    return tmp_path


def bugs_in(path):
    digests = nbformat.read(path, 4).metadata[practice.DIGESTS_KEY]
    return [bug for bug in BUGS if bug.digest in digests]


def test_it_never_overwrites_and_never_repeats(work):
    (work / "practice-2.ipynb").write_text("my own file")
    for number in (1, 3):
        result = invoke("practice", work, "--whole-model", "--seed", 0)
        assert f"practice-{number}.ipynb, with 3 bugs" in result.output
    first, second = (bugs_in(work / f"practice-{number}.ipynb") for number in (1, 3))
    assert len({*first, *second}) == 6 and (work / "practice-2.ipynb").read_text() == "my own file"
    (work / "practice-1.ipynb").unlink()
    (work / "practice-3.ipynb").unlink()
    invoke("practice", work, "--whole-model", "--seed", 0)
    assert bugs_in(work / "practice-1.ipynb") == first


def test_what_cannot_be_done_is_refused_with_a_reason(work, unsolved, monkeypatch):
    def refusal(*arguments):
        result = invoke("practice", *arguments, work, "--whole-model")
        assert result.exit_code == 1 and not list(work.glob("practice-*"))
        return " ".join(result.output.split())

    assert "from 1 to 6" in refusal("--bugs", 7)
    assert "Leave out either the chapter" in refusal("00")
    monkeypatch.setattr(practice, "_read_used_digests", lambda _: {bug.digest for bug in BUGS})
    assert "hold every bug" in refusal()
    unsolved.update(["GPT", "gelu", "relu"])
    assert "2 of them left, starting with `gelu` in 03_feed_forward" in refusal()


@pytest.mark.kernel
def test_the_notebook_is_worked_to_the_end_with_no_download(work):
    invoke("practice", work, "--whole-model", "--bugs", 2, "--seed", 1)
    notebook = nbformat.read(work / "practice-1.ipynb", 4)
    first, second = bugs_in(work / "practice-1.ipynb")
    symptoms = "hunt.symptoms(GPT)"
    steps = [
        "hunt.hint(GPT, explain=True)",
        f"{source_of(second.part)}\n{symptoms}",
        f"{notebook.cells[1].source}\n{symptoms}",
        f"{source_of(first.part)}\n{symptoms}",
        f"{source_of(PARTS[2]).replace('= gelu(', '= gleu(')}\n{symptoms}",
    ]
    notebook.cells += map(new_code_cell, steps)
    ran = execute(notebook, work, **offline(work))
    at_first = text_of(*ran.cells[: -len(steps)])
    hint, one_fixed, set_up_again, both_fixed, broken = map(text_of, ran.cells[-len(steps) :])
    assert not errors(ran)
    assert "2 bugs remain." in at_first and "could not be loaded" in at_first
    assert "There is a bug in" not in at_first and first.explanation in hint
    assert "1 bug remains." in one_fixed and set_up_again == one_fixed
    assert "No bugs remain." in both_fixed and "`hidden = gleu(self.expand(x))`" in broken


@pytest.mark.lengthy
def test_every_bug_and_its_fix_work_with_the_notebooks_own_names():
    def logits(make_model):
        torch.manual_seed(0)
        return make_model(SMALL)(SMALL_IDS)

    right = logits(model_with([]))
    for bug in BUGS:
        namespace = {"__name__": "__main__"}
        cells = [cell for cell in build_cells(1, (bug,)) if cell.cell_type == "code"]
        for cell in cells:
            if not cell.source.startswith("hunt.symptoms"):  # That would load GPT-2.
                exec(cell.source, namespace)
        assert torch.equal(logits(namespace["GPT"]), logits(model_with([bug]))), bug
        exec(source_of(bug.part), namespace)
        assert torch.equal(logits(namespace["GPT"]), right), bug
