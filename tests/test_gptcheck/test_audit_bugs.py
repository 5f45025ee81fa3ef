"""Bugs planted in GPTs of several styles: `audit` must name each cause, and show its line."""

import pytest

from foreign_gpts import build
from gptcheck import audit

SOFTMAX = "torch.softmax(scores, dim=-1)"
FIRST_SUM = "h = x + self.drop(self.look(self.tidy1(x)))"
SECOND_SUM = "return h + self.drop(self.think(self.tidy2(h)))"
LAYERS = "[Layer(width, heads, context) for _ in range(depth)]"
SPLIT_KEYS = "self.to_key(x).view(rows, count, self.heads, self.size).transpose(1, 2)"

# For each style: the cause, the right text, and the wrong text, whose line must be shown.
BUGS = {
    "spelled_out": [
        ("variance-n-minus-1", ", unbiased=False)", ", unbiased=True)"),
        ("norm-wrong-axis", "x.mean(dim=-1,", "x.mean(dim=1,"),
        ("eps-outside-root", "sqrt(spread + self.tiny)", "sqrt(spread).add(self.tiny)"),
        ("eps-ignored", "sqrt(spread + self.tiny)", "sqrt(spread)"),
        ("eps-wrong-value", "self.tiny = 1e-5", "self.tiny = 1e5"),
        ("root-missing", "torch.sqrt(spread +", "(spread +"),
        ("mean-not-subtracted", "(x - centre) /", "x /"),
        ("shift-before-scale", "unit + self.offset", "(unit + self.offset)"),
        ("scale-shift-swapped", "self.gain * unit + self.offset", "self.offset * unit + self.gain"),
        ("wrong-start", "Parameter(torch.ones(width))", "Parameter(torch.zeros(width) * 1)"),
        ("not-a-parameter", "nn.Parameter(torch.ones(width))", "torch.ones(width) * 1"),
        ("gelu-formula", "0.044715", "0.04715"),
        ("activation-wrong", "Bend(),", "nn.Softmax(-1),"),
        ("activation-missing", "Bend(),\n            nn.Linear(4 *", "nn.Linear( 4 *"),
        ("scale-by-model-width", "self.size**0.5", "width**0.5"),
        ("scale-without-root", "scores / self.size**0.5", "scores / self.size"),
        ("scale-after-softmax", SOFTMAX, f"{SOFTMAX} / 3"),
        ("softmax-wrong-axis", SOFTMAX, "torch.softmax(scores, dim=-2)"),
        ("softmax-wrong-axis", SOFTMAX, "torch.softmax(scores, dim=1)"),
        ("mixes-rows", "x = self.tidy(x)", "x = self.tidy(2 * x - x.mean(0))"),
        ("softmax-twice", SOFTMAX, f"{SOFTMAX}.masked_fill(scores.isinf(), -1e9).softmax(-1)"),
        ("mask-diagonal", "diagonal=1", "diagonal=2"),
        ("mask-hides-all", "diagonal=1", "diagonal=0"),
        ("mask-inverted", "triu(diagonal=1)", "tril(diagonal=-1)"),
        ("mask-discarded", "masked_fill_(", "masked_fill("),
        ("mask-too-weak", "-torch.inf", "-1e-9"),
        ("attention-nan", " -torch.inf", " torch.inf"),
        ("split-without-transpose", SPLIT_KEYS, "self.to_key(x).view(rows, self.heads, count, -1)"),
        ("merge-without-transpose", "mixed.transpose(1, 2).reshape", "mixed.reshape"),
        ("query-key-swapped", "q @ k.transpose", "k @ q.transpose"),
        ("projection-reused", "v = self.to_value(x)", "v = self.to_key(x)"),
        ("output-layer-missing", "return self.join(mixed)", "return mixed"),
        ("shortcut-missing", "h = x + self.drop(", "h = self.drop("),
        ("shortcut-stale", "return h + ", "return x + "),
        ("shortcut-not-a-sum", "return h + ", "return h - "),
        ("extra-shortcut", SECOND_SUM, f"{SECOND_SUM} + x"),
        ("shortcut-after-norm", FIRST_SUM, "x = self.tidy1(x); h = x + self.look(x)"),
        ("branches-in-parallel", "self.tidy2(h)", "self.tidy2(x)"),
        ("norm-reused", "self.tidy2(h)", "self.tidy1(h)"),
        ("norm-missing", "self.think(self.tidy2(h))", "self.think(h)"),
        ("final-norm-missing", "x = self.tidy(x)\n", "self.tidy(x) * 1\n"),
        ("dropout-in-eval", "self.drop(shares)", "nn.functional.dropout(shares, 0.1)"),
        ("dropout-misplaced", SECOND_SUM, "return self.drop(h + self.think(self.tidy2(h)))"),
        ("random-result", "self.drop(shares)", "(shares * (torch.rand_like(shares) > 0.1))"),
        ("gradient-cut", "h = x + ", "h = x.detach() + "),
        ("weights-shared", LAYERS, "[Layer(width, heads, context)] * depth"),
        ("unregistered-parameter", f"nn.ModuleList({LAYERS})", f"list({LAYERS})"),
        ("blocks-out-of-order", "x = layer(x)", "x = self.layers[layer is self.layers[0]](x)"),
        ("positions-wrong-rows", "torch.arange(ids.shape[1])", "torch.arange(ids.shape[1]) + 1"),
        ("positions-missing", "self.words(ids) + self.places(where)", "self.words(ids) + 0"),
        ("embeddings-not-added", "(ids) + self.places", "(ids) * self.places"),
        ("returns-probabilities", "self.predict(x)", "self.predict(x).softmax(-1)"),
        ("last-position-only", "self.predict(x)", "self.predict(x[:, -1])"),
        ("no-logits", "return self.predict(x)", "self.predict(x).sum()"),
        ("raises", "[:count, :count]", "[:count]"),
    ],
    "fused": [
        ("mask-missing", "is_causal=True", "is_causal=False"),
        ("modes-differ", "is_causal=True", "is_causal=not self.training"),
        ("dropout-in-eval", "rate = 0.1 if self.training else 0.0", "rate = 0.1 + 0.0"),
        ("layer-outside-model", "self.down(F.gelu(", "nn.Linear(128, 32)(F.gelu("),
        ("wrong-position", "x[:, [-1]]", "x[:, [0]]"),
        ("wrong-start", "self.table.weight, std=0.02", "self.table.weight, std=20"),
        ("backward-raises", "x = x + self.back(", "x += self.back("),
        ("frozen-parameter", "torch.zeros(1, context, width)", "torch.zeros(1, 32, 32), False"),
    ],
    "einsums": [
        ("softmax-unstable", "(scores - scores.amax(-1, keepdim=True).detach())", "(scores * 1)"),
        ("scale-missing", "k, q * q.shape[-1] ** -0.5)", "k, q)"),
        ("softmax-wrong-axis", "powers.sum(-1,", "powers.sum(-2,"),
        ("mask-inverted", "[None] > torch", "[None] < torch"),
    ],
    "head_list": [
        ("heads-share-weights", "// heads) for _ in range(heads)]", "// heads)] * heads"),
        ("mask-after-softmax", "scores.softmax(-1) @", "scores.softmax(-1).tril(-1) @"),
    ],
    "rotary": [
        ("rotary-wrong-tensors", "v = self.split(self.wv(n))", "v = turn(self.split(self.wv(n)))"),
        ("rotary-exponent", "** (-torch", "** (torch"),
        ("rotary-exponent", "x.shape[-1], 2) / x.shape[-1])", "x.shape[-1], 2) * 1.0)"),
        ("heads-tiled", "wv(n)).repeat_interleave(2, dim=1)", "wv(n)).repeat(1, 2, 1, 1)"),
        ("gate-wrong", "F.silu(gate) * value", "F.silu(gate * value)"),
        ("norm-multiplies", "torch.rsqrt", "torch.sqrt"),
    ],
    "built_in": [
        ("raises", ", batch_first=True)", ", batch_first=False)"),
        ("sinusoids-wrong", "angles.cos()]", "angles.sin() * 1]"),
    ],
}
CASES = [(style, *bug) for style, bugs in BUGS.items() for bug in bugs]
SYMPTOMS = {"sees-future", "unused-parameter", "not-finite", "depends-on-length", "raises"}


@pytest.mark.lengthy
@pytest.mark.parametrize(("style", "cause", "right", "wrong"), CASES)
def test_a_bug_is_named_with_its_line_and_nothing_else_is(style, cause, right, wrong, tmp_path):
    report = audit(build(style, tmp_path, right, wrong))
    assert report.verdict == "wrong", report.message
    allowed = SYMPTOMS | ({"dropout-in-eval"} if cause == "unregistered-parameter" else set())
    assert set(report.causes) - (allowed - {cause}) == {cause}, report.message
    assert any(wrong.strip() in place.text for place in report.places), report.message


def test_several_bugs_are_all_named(tmp_path):
    edits = ["0.044715", "0.44715", "diagonal=1", "diagonal=2", "self.size**0.5", "width**0.5"]
    edits += ["unbiased=False", "unbiased=True", "return h + ", "return x + "]
    report = audit(build("spelled_out", tmp_path, *edits))
    assert set(report.causes) - SYMPTOMS == {
        "gelu-formula", "mask-diagonal", "scale-by-model-width", "variance-n-minus-1",
        "shortcut-stale",
    }  # fmt: skip


def test_two_new_norms_that_have_changed_places_are_told_apart(tmp_path):
    edits = ["self.tidy1(x)", "self.tidy2(x)", "self.tidy2(h)", "self.tidy1(h)"]
    assert audit(build("spelled_out", tmp_path, *edits)).causes == ("norms-swapped",)


def test_a_bug_in_one_block_is_said_to_be_there(tmp_path):
    model = build("spelled_out", tmp_path, depth=3)
    model.layers[1].look.hidden.zero_()
    assert "This shows in block 1, counting from 0." in audit(model).message
