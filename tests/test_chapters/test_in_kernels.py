import ast
import re
from collections import namedtuple
from pathlib import Path

import nbformat
import pytest
import torch

from gptcheck.topics import EXERCISES
from gptcourse.learner.workspace import copy_missing
from support import (
    CHAPTERS,
    FOLLOWED_BY_INSTRUCT,
    ROOT,
    WIDGET,
    cell,
    chapter,
    demonstrations,
    errors,
    execute,
    hurried,
    offline,
    save,
    slow_except,
    text_of,
)

pytestmark = pytest.mark.heavy

SAME_TEXT = " visualize and visualize data in a way that is easy"
# What each chapter's prose says that its cells show: a regular expression on each line.
CLAIMS = {
    path.stem: path.read_text("utf-8").splitlines()
    for path in Path(__file__).with_name("claims").glob("*.txt")
}
LONGEST = CHAPTERS[13:]  # Each takes from half a minute to five.
# Their closing results need all of their training, which only the test on three seeds runs.
TUNED_FOR_MINUTES = ("18_finetuning", "19_preferences")
DpoRow = namedtuple("DpoRow", ["prefers", "chosen", "rejected", "divergence"])
# The weight that the year's, the month's and the day's rows put on their own part of the source.
ALIGNMENT = """
from gptviz.labs.part3_architectures.ch13_encoder import _outputs, _weights
inputs = encode(["27 september 1984"]), encode(["^1984-09-2"])
x, memory = _outputs(model, ["decoder.0.norm1", "encoder.0"], *inputs)
w = _weights(model.decoder[0].cross_attention, config.n_heads, x, memory).mean(dim=0)
[part.sum(dim=1).mean().item() for part in (w[:4, 12:], w[5:7, 2:13], w[8:, :3])]
"""


def seeded(notebook, seed=0):
    """The chapters draw afresh on each run, and a test must not."""
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"import torch; torch.manual_seed({seed});"))
    return notebook


@pytest.mark.parametrize("name", slow_except(*{*CHAPTERS} - {*LONGEST}))
def test_a_solution_runs_and_shows_what_its_prose_says(name, downloads):
    most_steps = 16 if name in TUNED_FOR_MINUTES else 100
    notebook = execute(seeded(hurried(chapter(name), most_steps)), ROOT / "solutions")
    shown = text_of(*notebook.cells)
    assert errors(notebook) == {}
    assert not re.search("Waiting for|Cannot draw|is not defined|the reference's|Warning", shown)
    for claim in CLAIMS[name]:
        assert re.search(claim, shown), claim
    if name in CLOSING_RESULTS and name not in TUNED_FOR_MINUTES:
        CLOSING_RESULTS[name](shown)


def the_assistant_follows_instructions_and_forgets_a_little(shown):
    rows = re.findall(r"(?m)^[\w ]+ \| (\d+) of 60 \| (\S+)", shown)
    base, one_pattern, assistant = (int(followed) for followed, _ in rows)
    base_loss, _, assistant_loss = (float(loss) for _, loss in rows)
    assert assistant >= FOLLOWED_BY_INSTRUCT * 2 / 3 and assistant >= 2 * base
    assert assistant > one_pattern
    assert base_loss < assistant_loss < base_loss + 0.6


def dpo_goes_too_far_and_then_well(shown):
    rows = {}
    for name, *numbers in re.findall(r"(?m)^(.+) \| (\d+)% \| (\S+) \| (\S+) \| (\S+)$", shown):
        rows[name] = DpoRow(*map(float, numbers))
    start, too_far, careful = rows["at the start"], rows["too far"], rows["with care"]
    assert too_far.rejected < too_far.chosen < start.chosen - 15
    assert too_far.divergence > 2 * careful.divergence
    before, after = rows["test, at the start"], rows["test, with care"]
    assert after.prefers >= 80 and after.prefers > before.prefers
    assert after.chosen > before.chosen - 2 and after.rejected < before.rejected - 5


def serving_changes_little(shown):
    exact, served = (
        float(re.findall(rf"{name} \| \d+ MB \| (\S+)", shown)[-1])
        for name in ("float32", "yours, as served")
    )
    tokens, passes = map(int, re.search(r"(\d+) tokens from (\d+) passes", shown).groups())
    table = re.search(r"Per cent: tensor\((.*?)\)", shown, re.DOTALL)[1]
    draft, target, drawn = torch.tensor(ast.literal_eval(table))
    assert abs(served / exact - 1) < 0.02 and tokens > 1.5 * passes
    assert (drawn - target).abs().max() < 1.2 and (draft - target).abs().max() > 3


CLOSING_RESULTS = {
    "18_finetuning": the_assistant_follows_instructions_and_forgets_a_little,
    "19_preferences": dpo_goes_too_far_and_then_well,
    "20_serving": serving_changes_little,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("name", LONGEST)
def test_a_closing_result_holds_on_three_seeds(name, seed, downloads):
    shown = text_of(*execute(seeded(chapter(name), seed), ROOT / "solutions").cells)
    assert [claim for claim in CLAIMS[name] if not re.search(claim, shown)] == [], shown
    if closing_result := CLOSING_RESULTS.get(name):
        closing_result(shown)


@pytest.mark.slow
def test_chapter_17s_optimizer_trains_on_each_seed_and_its_model_answer_is_true(tmp_path):
    notebook = chapter("17_optimizers")
    notebook.cells.append(nbformat.v4.new_code_cell("[run(seed, warmup=0) for seed in range(3)]"))
    shown = text_of(*execute(notebook, tmp_path, **offline(tmp_path)).cells)
    whole = ast.literal_eval(re.search(r"three seeds: (.*)", shown)[1])
    without_warm_up = ast.literal_eval(text_of(notebook.cells[-1]))
    assert max(whole) < 2.35 and max(whole) - min(whole) < 0.2
    assert min(without_warm_up) > max(whole) + 0.1


@pytest.mark.slow
def test_chapter_10s_model_beats_the_bigram_and_needs_attention_to(tmp_path):
    notebook = seeded(chapter("10_training"))
    shown = text_of(*execute(notebook, tmp_path, **offline(tmp_path)).cells)
    bigram, whole, no_attention = (
        float(re.findall(rf"{name}: validation loss (\d\.\d+)", shown)[-1])
        for name in ("bigram", "With attention, step 1500", "No attention, step 1500")
    )
    assert whole < bigram - 0.5 and abs(no_attention - bigram) < 0.1


@pytest.mark.slow
def test_chapter_14s_model_translates_and_looks_where_the_prose_says(tmp_path):
    notebook = seeded(chapter("14_cross_attention"))
    notebook.cells.append(nbformat.v4.new_code_cell(ALIGNMENT))
    shown = text_of(*execute(notebook, tmp_path, **offline(tmp_path)).cells)
    assert float(re.search(r"step 900: .* exact matches (.*)%", shown)[1]) >= 95
    assert "27 september 1984 → 1984-09-27" in shown
    shares = ast.literal_eval(text_of(notebook.cells[-1]))
    assert all(share > 0.5 for share in shares), shares


def checks_of(name):
    return {f"check-{e.name}": "CheckFailed" for e in EXERCISES.values() if e.chapter == name}


@pytest.mark.parametrize("name", slow_except("00_welcome", "08_gpt", "10_training", "13_encoder"))
def test_in_an_untouched_chapter_only_the_checks_fail(name, tmp_path, downloads):
    notebook = execute(hurried(chapter(name, "chapters"), most_steps=4), tmp_path)
    shown = text_of(*notebook.cells)
    assert errors(notebook) == checks_of(name)
    assert "This runs on the reference" in shown and "is not defined" not in shown
    examples_and_widgets_need_no_answer(notebook)


def examples_and_widgets_need_no_answer(notebook):
    """Only a cell that is there to run the learner's own code may wait, and none is a widget."""
    waiting = [each for each in demonstrations(notebook) if "Waiting for your" in text_of(each)]
    assert len(waiting) <= 3, [each.source for each in waiting]
    assert not re.search("Cannot draw|does not exist yet", text_of(*notebook.cells))
    for each in notebook.cells:
        if each.cell_type == "code" and WIDGET.search(each.source):
            kinds = [kind for output in each.outputs for kind in output.get("data", {})]
            assert "application/vnd.jupyter.widget-view+json" in kinds, each.source


@pytest.mark.parametrize("name", ["01_embeddings", "05_attention", "08_gpt"])
def test_with_no_network_the_checks_pass_and_the_rest_says_what_to_download(name, tmp_path):
    notebook = execute(chapter(name), tmp_path, **offline(tmp_path))
    assert errors(notebook) == {}
    last = demonstrations(notebook)[-1]
    assert "from https://huggingface.co/openai-community/gpt2" in text_of(last)


MARKED_GELU = """
calls = []
def gelu(x):
    calls.append(x.shape[-1])
    return x * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
"""


@pytest.fixture
def workspace(tmp_path):
    """Untouched chapters, but for a gelu that counts its calls and a LayerNorm that is wrong."""
    copy_missing("chapters", tmp_path)
    save(
        chapter("03_feed_forward", "chapters", gelu=MARKED_GELU), tmp_path / "03_feed_forward.ipynb"
    )
    wrong = "class LayerNorm(nn.LayerNorm): pass"
    save(chapter("02_layernorm", LayerNorm=wrong), tmp_path / "02_layernorm.ipynb")
    return tmp_path


def test_chapter_08_runs_the_learners_earlier_answers(workspace, weights):
    notebook = chapter("08_gpt")
    count = "calls = gelu.__globals__['calls']; calls.clear(); my_gpt(ids); print(calls)"
    notebook.cells.append(nbformat.v4.new_code_cell(count))
    execute(notebook, workspace)
    assert text_of(notebook.cells[-1]).strip() == str([3072] * 12)
    assert f"your GPT | {SAME_TEXT}" in text_of(*notebook.cells)
    told = text_of(cell(notebook, "setup"))
    assert "`gelu`: yours" in told
    assert "`LayerNorm`: the reference's (does not pass its check)" in told


def test_under_grading_earlier_parts_are_the_references_and_demos_do_nothing(workspace):
    notebook = chapter("08_gpt")
    notebook.cells.append(nbformat.v4.new_code_cell("print('calls' in gelu.__globals__)"))
    execute(notebook, workspace, NBGRADER_EXECUTION="autograde", **offline(workspace))
    assert errors(notebook) == {}
    assert text_of(notebook.cells[-1]).strip() == "False"
    assert not any(each.outputs for each in notebook.cells if each.source.startswith("%%demo"))
