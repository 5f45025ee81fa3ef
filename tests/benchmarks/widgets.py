"""How fast the widgets answer: `python tests/benchmarks/widgets.py`. It needs Chromium on PATH."""

import gc
import shutil
import statistics
import sys
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import gptref  # noqa: E402
import gptviz as viz  # noqa: E402
from gptviz.labs.part2_training.ch10_training import Moment  # noqa: E402
from lab import browsing, explorer_notebook, started  # noqa: E402

PROMPTS = [f"{word}{' the cat sat on a mat,' * 4} and then so" for word in ("So", "And")]
# From a slider's input event until the changed part of the page has been painted.
REDRAW = """async ([name, value, part]) => {
    const input = document.querySelector(`.gptviz-explorer [name=${name}]`);
    const changed = new Promise((done) => new MutationObserver(done)
        .observe(document.querySelector(`.gptviz-explorer ${part}`), { childList: true }));
    const start = performance.now();
    input.value = value;
    input.dispatchEvent(new Event("input"));
    await changed;
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def milliseconds(action):
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def changes(owner, name, values):
    values = cycle(values)
    return lambda: setattr(owner, name, next(values))


def growth_mb(update):
    """Memory gained over 200 updates, after 30 to settle."""
    sizes = []
    for count in (30, 200):
        for _ in range(count):
            update()
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return sizes[1] - sizes[0]


def small_widgets(gpt2, tokenizer):
    q, v = torch.randn(3, 2), torch.randn(3, 4)
    table, positions = gpt2.embedding.token.weight, gpt2.embedding.position.weight
    inspector, prompt = gptref.Inspector(gpt2), "Data visualization empowers users to"
    yield (
        viz.tokenizer_lab(tokenizer, gptref.best_pair, gptref.merge_pair),
        "text",
        ["a word", "other"],
    )
    yield viz.position_lab(positions, gptref.sinusoidal_positions), "position", [5, 50]
    yield viz.analogy_lab(table, tokenizer, gptref.analogy), "c", ["king", "uncle"]
    yield viz.layer_norm_lab(gptref.layer_norm, torch.randn(768)), "offset", [1, 2]
    yield viz.activation_lab(gptref.relu, gptref.gelu), "x", [1, 2]
    yield viz.curve_lab(gptref.gelu), "width", [8, 16]
    yield (
        viz.gradient_lab(gptref.Residual, gptref.pre_norm, gptref.post_norm),
        "depth",
        range(16, 25),
    )
    yield (
        viz.qkv_lab(gptref.attention, gptref.attention_scores, q, q, v),
        "change",
        ["Q = 0", "Q = K"],
    )
    yield viz.query_lab(gptref.softmax, gptref.attend_one, q, v), "query", [[1, 1], [2, 0]]
    yield viz.heads_lab(inspector, tokenizer, gptref.attention, gptref.causal_mask), "head", [1, 2]
    yield viz.block_lab(gpt2, tokenizer, prompt, gptref.TransformerBlock), "block", [1, 2]
    yield viz.parameter_lab(gptref.count_parameters), "model", ["gpt2-xl", "gpt2"]
    yield viz.sampling_lab(gpt2, tokenizer, prompt, gptref.next_token_probs), "top_p", [0.5, 0.9]
    log = viz.TrainingLog("run", {"bigram": 2.4})
    log.moments = [Moment(100 * i, 1 / (i + 1), 2 / (i + 1), "text") for i in range(16)]
    yield viz.training_lab(log), "step", [100, 200]
    scores = {"score": torch.rand(12, 12)}
    yield viz.head_score_lab(torch.rand(12, 12, 50, 50), scores), "head", [1, 2]
    bert = gptref.load_bert(), gptref.bert_tokenizer()
    yield viz.both_ways_lab(*bert, inspector, tokenizer, prompt), "head", [1, 2]
    dates = gptref.Translator(gptref.GPTConfig(5, 32, 64, 4, 1)).eval()
    yield viz.alignment_lab(dates, 4, "_^abc", "abc" * 6, gptref.translate), "head", [1, 2]
    yield viz.rotation_lab(gptref.rotary_angles, gptref.rotate_pairs), "distance", [1, 3]
    yield viz.cache_size_lab(gptref.ModernConfig(), gptref.cache_bytes), "texts", [2, 3]


def in_the_kernel():
    gpt2, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()
    explorer = viz.explore(gpt2)
    explorer.stage = "attention"
    ids = gptref.encode_prompt(tokenizer, PROMPTS[0])
    assert ids.shape == (1, 32)
    new_prompt = changes(explorer, "prompt", PROMPTS)
    with torch.no_grad():
        pairs = [(milliseconds(new_prompt), milliseconds(lambda: gpt2(ids))) for _ in range(11)]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"new prompt of 32 tokens: {ours:.0f} ms, {ours / bare:.2f} times a bare forward pass")
    print(f"explorer, 200 new prompts: {growth_mb(new_prompt):+.0f} MB")
    explorer.inspector.trace = None  # So that a forward pass would raise.
    print(f"explorer, 200 heads: {growth_mb(changes(explorer, 'head', range(12))):+.0f} MB")
    for panel, control, values in small_widgets(gpt2, tokenizer):
        name = panel.draw.__qualname__.split(".")[0]
        update = changes(panel.controls[control], "value", values)
        print(f"{name}: {statistics.median(milliseconds(update) for _ in range(9)):.0f} ms")
        assert "Cannot draw" not in panel.picture.text
        if name == "curve_lab":
            print(f"{name}, 200 updates: {growth_mb(update):+.0f} MB")


def in_the_browser(folder):
    explorer_notebook(folder)
    with started(folder) as address, browsing(shutil.which("chromium"), address, 1400) as lab:
        lab.run_all()
        explorer = lab.notebook.locator(".gptviz-explorer")
        explorer.get_by_role("button", name="attention").click()
        explorer.get_by_label("Prompt").fill(PROMPTS[0])
        explorer.get_by_label("Prompt").press("Enter")
        explorer.locator(".chips span").nth(31).wait_for()
        for name, values, part in [
            ("head", range(1, 12), ".detail"),
            ("block", range(1, 12), ".detail"),
            ("temperature", [0.5, 1.5] * 5, ".next"),
            ("top_p", [0.5, 0.95] * 5, ".next"),
        ]:
            times = [lab.page.evaluate(REDRAW, [name, value, part]) for value in values]
            print(f"explorer's {name}, in the browser: {statistics.median(times):.0f} ms")


if __name__ == "__main__":
    in_the_kernel()
    with TemporaryDirectory() as scratch:
        in_the_browser(Path(scratch))
