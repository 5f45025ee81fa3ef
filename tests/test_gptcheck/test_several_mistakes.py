"""Every mistake that can be proved is told, and `is_whole` is True only if none is left."""

import pytest

from gptcheck import evaluate
from gptcheck.notebooks.assembling import define_answer

CHANGES_INPUT = """def momentum_update(weight, grad, velocity, lr, beta=0.9):
    new = 0.9 * velocity + grad
    weight.sub_(lr * new)
    return weight, new"""
THROUGH_NUMPY = """import numpy as np
def layer_norm(x, scale, shift, eps=1e-5):
    a = x.detach().numpy().astype(np.float64)
    a = (a - a.mean(-1, keepdims=True)) / (a.std(-1, keepdims=True) + eps)
    return torch.from_numpy(a) * scale.detach() + shift.detach()"""
SHIFT_AND_VARIANCE = """class LayerNorm(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.scale, self.shift = (nn.Parameter(torch.ones(d_model)) for _ in range(2))
        self.eps = eps

    def stats(self, x):
        return x.mean(-1, keepdim=True), x.std(-1, keepdim=True)

    def forward(self, x):
        m, s = self.stats(x)
        return self.scale * (x - m) / (s + self.eps) + self.shift"""
SHARED_NORM = """class TransformerBlock(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.norm1 = self.norm2 = LayerNorm(c.d_model, c.eps)
        self.attention = MultiHeadAttention(c.d_model, c.n_heads, c.dropout, c.qkv_bias)
        self.feed_forward = FeedForward(c.d_model)
        self.drop = nn.Dropout(c.dropout)

    def forward(self, x):
        h = x + self.drop(self.attention(self.norm1(x)))
        return x + self.drop(self.feed_forward(self.norm2(h)))"""
PRINTS_WRONG_SOFTMAX = """def softmax(x, dim=-1):
    e = (x - x.amax(dim, keepdim=True)).exp()
    total = e.sum(-1, keepdim=True)
    print(e / total)"""
ONLY_VARIANCE = """def row_variances(x):
    return torch.stack([row.var() for row in x.reshape(-1, x.shape[-1])]).view(*x.shape[:-1], 1)"""


def report_on(name, source):
    return evaluate(name, define_answer(name, source))


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("name", "source", "causes", "lines"),
    [
        ("momentum_update", CHANGES_INPUT, "beta-ignored input-changed", {2, 3}),
        ("layer_norm", THROUGH_NUMPY, "eps-outside-root wrong-dtype gradient-cut", {4}),
        (
            "LayerNorm",
            SHIFT_AND_VARIANCE,
            "shift-initial-value variance-n-minus-1 eps-outside-root",
            {4, 8},
        ),
        ("TransformerBlock", SHARED_NORM, "shared-parameter wrong-variable", {4, 11}),
        ("softmax", PRINTS_WRONG_SOFTMAX, "returns-none softmax-dim-ignored", {3, 4}),
    ],
    ids=["changed input", "dtype and gradient", "starting value", "shared layer", "no return"],
)
def test_one_mistake_does_not_hide_another(name, source, causes, lines):
    report = report_on(name, source)
    assert set(report.causes) == set(causes.split()), report.message
    assert lines <= {place.line for place in report.places}, report.message


def test_a_known_mistake_is_the_whole_story_only_if_no_rule_is_broken():
    assert report_on("row_variances", ONLY_VARIANCE).is_whole
    report = report_on("row_variances", ONLY_VARIANCE.replace("row.var()", "row.var().detach()"))
    assert "gradient-cut" in report.causes and not report.is_whole
