"""tests/cause_ids.txt against the ids that reach reports. Class reports count by these."""

import ast

import pytest

from answers.batches import SAMPLES, entries
from answers.edits import MUTATION_EDITS
from answers.registry import WRONG, load_all
from gptcheck import evaluate, evaluating
from gptcheck.catalogue import Variant, wrong_answer
from gptcheck.notebooks.assembling import define_answer
from gptcheck.topics import MISTAKES
from gptcourse.authoring.id_lists import CAUSE_ARGUMENT, CAUSE_IDS, current_cause_ids
from support import ROOT, edited, edited_source

LISTED = set((ROOT / CAUSE_IDS).read_text().split())
MEAN = "x.mean(dim=-1, keepdim=True)"
ONES = "nn.Parameter(torch.ones(d_model))"
SOFTMAX = "weights = softmax(scores, dim=-1)"
BEST = "min(candidates)[1] if candidates else None"
TOKEN = 'model.embedding.token.weight.copy_(tensors["wte.weight"])'
# For each cause that no sample answer or catalogue entry has: an edit to a reference that gives it.
EDITS = {
    "mask-hides-queries": ("EncoderAttention", "n_heads, mask)", "n_heads, mask.mT)"),
    "alias-called": ("cached_attention", "(mixed), (keys,", "(mixed), tuple(keys,"),
    "assumes-rank": ("row_means", MEAN, "x[:, :, :].mean(-1, keepdim=True)"),
    "axes-differ": ("rotate_pairs", "first * sin + second * cos", "second[..., None]"),
    "calls-itself": ("row_means", MEAN, "row_means(x)"),
    "caret-for-power": ("row_variances", "deviations**2", "deviations ^ deviations"),
    "constant-factor": ("pairwise_dots", "return a", "return 1.7 * a"),
    "constant-offset": ("pairwise_dots", "return a", "return 1.7 + a"),
    "count-biases": ("count_parameters", "block = 2 * norm", "block = 7 * d + 2 * norm"),
    "draws-from-logits": ("sample_next_token", "(probs, ", "(probs - 3, "),
    "float-indices": ("InputEmbedding", "device=ids.device", "dtype=torch.float"),
    "future-leak": ("stack_blocks", "TransformerBlock(config)", "Leaky(config)"),
    "gradient-nan": ("relu", "x.clamp(min=0)", "torch.where(x > 0, x.sqrt() ** 2, 0)"),
    "head-looks-at-itself": ("previous_token_head", "100 * k.roll(1, dims=0)", "100 * k"),
    "head-misses": ("previous_token_head", "roll(1,", "roll(3,"),
    "in-place-breaks-gradient": ("gelu", "(1 + torch.tanh(inner))", "torch.tanh(inner).add_(1)"),
    "index-past-end": ("merge_pair", "pieces[index + 1],", "pieces[index + 9],"),
    "integer-parameter": ("Scale", "torch.ones(d_model)", "torch.tensor([1] * d_model)"),
    "layer-as-parameter": ("GPT", "= self.embedding.token.weight", "= self.embedding.token"),
    "layer-indexed": ("InputEmbedding", "self.token(ids)", "self.token[ids]"),
    "list-as-tensor": ("row_means", MEAN, "list(x).mean()"),
    "layer-for-tensor": ("FeedForward", "self.project(hidden)", "hidden @ self.project.T"),
    "lookup-past-end": ("InputEmbedding", "(positions)", "(positions + 99)"),
    "loss-misreported": ("train_step", "loss.item()", "loss.item() + 0.37"),
    "mask-arithmetic": ("attention", "~mask", "1 - mask"),
    "mask-leaks": ("attention", "~mask", "~mask.flip(-1)"),
    "mask-not-boolean": ("attention", "~mask", "(~mask).float()"),
    "merge-order": (
        "bpe_merge",
        "merge_pair(pieces, index)",
        "merge_pair(pieces, odd(pieces, ranks))",
    ),
    "missing-parameter": ("Scale", f"self.scale = {ONES}", "pass"),
    "name-rebound": ("relu", "def relu(", "@(lambda f: 3)\ndef relu("),
    "never-ends": ("generate_greedy", "for _ in range(max_new_tokens)", "while True"),
    "no-forward": ("Scale", "def forward", "def forwards"),
    "no-such-attribute": ("Scale", "x * self.scale", "x * self.scales"),
    "no-such-tensor": ("load_gpt2_weights", '"wte.weight"', '"wte.weights"'),
    "no-super-init": ("Scale", "super().__init__()", "pass"),
    "none-used": ("row_means", MEAN, "x * None"),
    "not-a-module": ("stack_blocks", "TransformerBlock(config)", "config"),
    "not-written": ("row_means", f"return {MEAN}", "raise NotImplementedError()"),
    "number-as-tensor": ("gelu", "math.sqrt", "torch.sqrt"),
    "numbers-rearranged": ("relu", "x.clamp(min=0)", "x.clamp(min=0).flip(-1)"),
    "pair-without-rank": ("best_pair", "return min", "ranks[b'zz']\n    return min"),
    "parameter-removed": ("load_linear", "linear.bias.copy_(bias)", "linear.bias = None"),
    "part-repeated": (
        "FeedForward",
        "self.project(hidden)",
        "self.project(self.expand(self.project(hidden)))",
    ),
    "parts-out-of-order": (
        "DecoderBlock",
        "self.norm1, self.attention",
        "self.norm3, self.attention",
        "self.norm3, self.feed",
        "self.norm1, self.feed",
    ),
    "positions-mix": (
        "Scale",
        "x * self.scale",
        "(x.cumsum(-2).flip(-2) if x.dim() > 2 else x) * self.scale",
    ),
    "result-transposed": ("share_heads", "dim=1)", "dim=1).mT"),
    "returns-input": ("gelu", "return 0.5 * x * (1 + torch.tanh(inner))", "return x"),
    "returns-no-copy": ("silence_heads", "merged.clone()", "merged.clone() if heads else merged"),
    "returns-none": ("row_means", f"return {MEAN}", MEAN),
    "same-draws": ("sample_next_token", "samples=1", "samples=1, generator=torch.Generator()"),
    "scatter-dtype": ("top_p_filter", "keep_sorted.scatter", "torch.zeros_like(logits).scatter"),
    "sizes-swapped": ("FeedForward", "(d_model, 4 * d_model)", "(4 * d_model, d_model)"),
    "table-too-short": (
        "GroupedQueryAttention",
        "causal_mask(length)",
        "(causal_mask(length) if length < 99 else causal_mask(4096))",
    ),
    "table-transposed": (
        "load_gpt2_weights",
        TOKEN,
        'model.embedding.token.weight.data = tensors["wte.weight"].T',
    ),
    "tensor-as-parameter": ("load_linear", "linear.bias.copy_(bias)", "linear.bias = bias"),
    "torch-state-changed": ("cache_mask", "return", "torch.manual_seed(0); return"),
    "undefined-name": ("row_means", MEAN, "y"),
    "update-count": ("train_step", "optimizer.step()", "[optimizer.step() for _ in range(3)]"),
    "update-gradients": ("train_step", "loss.backward()", "(1.37 * loss).backward()"),
    "vector-has-one-axis": ("cosine_similarities", "@ vector)", "@ vector.transpose(0, 1))"),
    "weights-changed": ("train_step", "return loss", "model.head.bias.data += 1\n    return loss"),
    "weights-not-normalised": ("attention", SOFTMAX, f"{SOFTMAX} * 1.37"),
    "wrong-layer-type": ("FeedForward", "nn.Linear(d_model, 4 * d_model)", "nn.Linear"),
}
HELPERS = """
class Leaky(TransformerBlock):
    def __call__(self, x):
        return super().__call__(x) + x[:, -1:]
def odd(pieces, ranks):
    known = [i for i in range(len(pieces) - 1) if pieces[i] + pieces[i + 1] in ranks]
    return known[len(known) // 2 - 1]
"""
# Only the sandbox gives these. tests/test_grading/test_accidents.py sees them in its verdicts.
FROM_THE_SANDBOX = {"not-defined", "patches-checker", "stopped"}
FROM_THE_CATALOGUE = {mistake.id for mistake in MISTAKES}


def test_the_list_holds_just_the_ids_that_the_source_can_give():
    assert current_cause_ids(ROOT) == LISTED


def test_no_cause_is_made_in_a_way_that_the_list_would_miss():
    unspelled = {
        (path.name, ast.unparse(argument))
        for path in (ROOT / "grader").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(call, ast.Call) and ast.unparse(call.func) in CAUSE_ARGUMENT
        if not isinstance(
            argument := call.args[CAUSE_ARGUMENT[ast.unparse(call.func)]], ast.Constant | ast.IfExp
        )
    }
    assert unspelled == {("mistakes.py", "self.id")}  # Passed on.


def make_known_mistake(mistake):
    edit = mistake.edits[0]
    variant = Variant(mistake, edit, edit.exercises[0], fit=edit.fit and 0.6 * edit.fit)
    return wrong_answer(variant.target, (variant,))


def find_example(cause):
    """Return an exercise, and an answer to it whose report should name a cause."""
    if cause in EDITS:
        name, *texts = EDITS[cause]
        return name, edited(name, *texts, before=HELPERS)
    load_all()
    for answer in WRONG:
        if cause in answer.causes:
            return answer.exercise, answer.value
    for entry in entries(SAMPLES):
        if cause in entry.causes:
            return entry.exercise, entry.answer
    for mistake in MISTAKES:
        if mistake.id == cause:
            return mistake.edits[0].exercises[0], make_known_mistake(mistake)
    return None


def with_marker(cause):
    """test_catalogue.py reads a report for each known mistake too, so here they can wait."""
    is_covered = cause in FROM_THE_CATALOGUE and cause not in EDITS
    return pytest.param(cause, marks=pytest.mark.slow if is_covered else pytest.mark.lengthy)


@pytest.mark.parametrize(
    "cause",
    [with_marker(cause) for cause in sorted(LISTED - FROM_THE_SANDBOX - {"checker-failed"})],
)
def test_a_listed_cause_reaches_a_report(cause, request):
    example = find_example(cause)
    if example is None:
        assert cause in MUTATION_EDITS, "add an answer that has this cause"
        request.getfixturevalue("repair_alone")
        name, *texts = MUTATION_EDITS[cause]
        example = name, define_answer(name, edited_source(name, *texts))
    report = evaluate(*example)
    assert cause in report.causes, report.message
    if cause in EDITS:
        assert report.causes == (cause,), report.message


def test_a_failure_of_the_checker_reaches_a_report(monkeypatch):
    monkeypatch.setattr(evaluating, "get_trials", None)
    assert evaluate("relu", abs).causes == ("checker-failed",)
