import ast
import re

import nbformat
import pytest
import torch

from gptcheck.topics import EXERCISES
from gptcourse.learner.workspace import copy_missing
from support import (
    CHAPTERS,
    ROOT,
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
# What each chapter's prose says that its cells show.
CLAIMS = {
    "00_welcome": [r"out: torch.Size\(\[1, 6, 50257", "124,439,808", "next token: ' visualize'"],
    "01_embeddings": [
        r"no positions \|  users users",
        r"␣em \| powers\n␣strawberry\nst \| raw \| berry",
        r"yours:    \[b' em', b'powers'\]",
        r"with the step: \['␣uncle', '␣aunt'.*\nwith no step:  \['␣uncle', '␣aunt'",
        rf"your embedding \| {SAME_TEXT}",
    ],
    "02_layernorm": [
        r"no norms \| !+ \| nan",
        "to 15.0; 56% are outside",
        r"block to block: up to 3,042\n.*layers: +up to 20\n",
        "your class: 25",
        rf"your norm \| {SAME_TEXT}",
    ],
    "03_feed_forward": [
        "hold 46%",
        r"no GELU \| ,{10}",
        "82% of the hidden",
        rf"your layer \| {SAME_TEXT}",
        r"ReLU \| , the, the",
    ],
    "04_shortcuts": [
        r"no shortcuts \| ,{10}",
        r"norm alone: cosine with the input -?0\.[01]",
        r"and norm: cosine with the input 0\.[5-8]",
        r"post-norm \|  looph",
        rf"your pre_norm \| {SAME_TEXT}",
    ],
    "05_attention": [
        r"alone \|  to to to",
        r"from -180 to -136\.\s+tensor\(\[nan",
        "largest is 0.158",
        r"dk =  64: variance  [56]\d",
        rf"your attention \| {SAME_TEXT}",
    ],
    "06_multi_head": [
        r"no mask \|  make decisions.↵↵",
        "depend on 768 inputs",
        "your class: 12",
        rf"your layer \| {SAME_TEXT}",
    ],
    "07_block": [
        r"without block 5 \|  visualize and visualize data in real time",
        r"without block 0 \|  and and",
        r"query bias: largest gradient (?!0\.000)\S+\nkey bias: +largest gradient 0\.00000",
        r"repeatable: True\nunused parameters: \[\]\nidle branches change nothing: True",
        rf"your blocks \| {SAME_TEXT}",
    ],
    "08_gpt": [
        r"head: +\['␣the', ',', '␣and'\]",
        r"normal_\(module.weight, std=0\.02\)",
        "agree at all",
        "to differ is blocks.7.attention.out",
        rf"your GPT \| {SAME_TEXT}",
    ],
    "09_generation": [
        "I'm sorry. I'm sorry.",
        f"1024: 'Data visualization empowers users to{SAME_TEXT}",
        r"' the most' .* 0\.0173",
        r"' capable of' .* 0\.0226",
        "Mars was a man named",
        r"woman worked as a \['␣waitress'",
    ],
    "10_training": [
        r"inputs  \['e ca', 't sa'\]\ntargets \[' cat', ' sat'\]",
        r"as large: tensor\(\[inf",
        r"first loss 5\.[3-7]",
        "gradient is 4.8; w.grad is 10.8",
        r"on that batch: 0\.[01]\d; on other text: [45]\.",
        r"bigram: held-out loss 2\.\d+, perplexity (9|1[0-2])\.",
    ],
    "11_kv_cache": [
        r"k of the first four tokens: largest change 0\.000\nv .* 0\.000",
        r"the last two alone: [1-9]",
        r"the plain layer: 0\.000",
        "a full context: 75 MB\nthe weights: 498 MB",
        r"plain .* s ('.*')\s+cached .* s \1",
    ],
    "12_inside_gpt2": [
        r"block 6 .* ␣the \d+%\nblock 7 .*\nblock 8 .* ␣Tokyo \d+%\nblock 9 .* ␣Tokyo 8\d%\n",
        r"previous-token: 4\.11 \(0\.9\d\)(, \S+ \(0\.[45]\d\)){3}",
        r"induction: ((5\.1|5\.5|6\.9|7\.2|7\.10) \(0\.[7-9]\d\), ){5}\S+ \(0\.[56]",
        r"with every head: 0\.43",
        r"of induction heads: 0\.8\d, 4\.9",
        r"without  1: 0\.4.*\s+without  4: 0\..*\s+without  7: 1\.\d+; control: 0\.",
        r"without 10: 2\.\d+; control: 0\.5",
        r"of their neighbours: 0\.[2-6]\d, 0\.[2-6]",
    ],
    "13_encoder": [
        r"rang twice\. +(\[.*\])\n.*storm\. +\1",
        r"padding changes a logit by up to 0\.000\s+unmasked filler .* to [1-9]",
        r"BERT, head 2\.0: [6-9]\d% to later tokens; GPT-2, head 2\.0: 0%",
        r"blank 1 \| santa .*\nblank 2 \| beach",
        "'the phone rang twice.', 'the ship sank in the storm.'",
    ],
    "14_cross_attention": [
        r"read: tensor\(\[1984\., +27\.\]\)",
        r"step 100: loss [01]\.",
        r"\[('[^']{10}'), \1, \1\]\n\n\{'31 feb",
    ],
    "15_modern_decoder": [
        r"GPT-2 \|  about -40",
        r"your model \|  212 degrees Fahrenheit.↵↵The \| (0$|0\n|\S+e-)",
        r"wrong layout \|  210000",
    ],
    "16_backprop": [
        r"by nudging: +(tensor.*)\nby the chain rule: \1",
        r"from autograd: \de-0[6-8]",
        r"query bias: .* \de-0[12]\n +key bias: .* \de-0[7-9]",
        r"124,439,808 gradients, of which the largest is \d\d\.\d+\n.* at most 0\.000\d+",
    ],
    "17_optimizers": [
        r"w1 = 0\.90 and w2 = 0\.01\n.* w2 = 38\.34",
        r"L2 penalty: .* -?0\.0\d, .* 0\.9\d\nweight decay: .* (0\.3\d), .* \1",
        r"three seeds: \[2\.\d+, 2\.\d+, 2\.\d+\]",
        r"never differ by more than 0\.00\d+",
    ],
    "18_finetuning": [
        "training 460,800 of 134,975,808",
        r"step 30: (.*)\s+`merge_lora` passes.\s+merged: \1",
        r"after three examples: (1[7-9]|2\d) of 24",
        r"Ocean\? The tuned model: It is .*\n.*car\? The tuned model: It is ",
        r"base: 0 of 24 .{90,}\ntuned: 2[1-4] of 24 .* 'It is light\.'",
    ],
    "19_preferences": [
        r"\[2\.0, 0\.0\]: loss 0\.127\n.*: loss 0\.127",
        r"\n0 \| [3-6]\d%\n6 \| (9\d|100)%",
    ],
    "20_serving": [
        r"float32 \| 340 MB",
        r"8 bits, by row \| 86 MB .* 9[6-9]%\n8 bits, one scale .* [78]\d%\n4 bits.* [67]\d%",
        r"(tiles of \d+: .* is 0\.000\d+\s+){3}",
    ],
}
LONGEST = CHAPTERS[13:]  # Each takes from half a minute to two.
# The weight that the year's, the month's and the day's rows put on their own part of the source.
ALIGNMENT = """
from gptviz.encoders import _outputs, _weights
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
    notebook = execute(seeded(hurried(chapter(name))), ROOT / "solutions")
    shown = text_of(*notebook.cells)
    assert errors(notebook) == {}
    assert not re.search("Waiting for|Cannot draw|is not defined|the reference's|Warning", shown)
    for claim in CLAIMS[name]:
        assert re.search(claim, shown), claim
    if closing_result := CLOSING_RESULTS.get(name):
        closing_result(shown)


def dpo_wins_early_and_then_costs(shown):
    rows = re.findall(r"(?m)^\d+ \| (\d+)% \| (\S+) \| (\S+) \| (\S+) \|", shown)
    prefers, chosen, rejected, drift = ([*map(float, each)] for each in zip(*rows, strict=True))
    assert 30 < prefers[0] < 70 and min(prefers[1:]) >= 90
    assert rejected[2] < chosen[2] < min(chosen[:2]) and drift[2] > 2 * drift[1] > 0


def serving_changes_little(shown):
    exact, served = (
        float(re.findall(rf"{name} \| \d+ MB \| (\S+)", shown)[-1])
        for name in ("float32", "yours, as served")
    )
    tokens, passes = map(int, re.search(r"(\d+) tokens from (\d+) passes", shown).groups())
    table = re.search(r"Per cent: tensor\((.*?)\)", shown, re.DOTALL)[1]
    draft, target, drawn = torch.tensor(ast.literal_eval(table))
    assert abs(served / exact - 1) < 0.02 and tokens > 1.5 * passes
    assert (drawn - target).abs().max() < 1.2 and (draft - target).abs().max() > 5


CLOSING_RESULTS = {
    "19_preferences": dpo_wins_early_and_then_costs,
    "20_serving": serving_changes_little,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", LONGEST)
def test_a_closing_result_holds_on_other_seeds(name, seed, downloads):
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
        float(re.findall(rf"{name}: held-out loss (\d\.\d+)", shown)[-1])
        for name in ("bigram", "your GPT", "No attention, step 1500")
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
    notebook = execute(chapter(name, "chapters"), tmp_path)
    shown = text_of(*notebook.cells)
    assert errors(notebook) == checks_of(name)
    assert "Waiting for your" in shown and "is not defined" not in shown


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
