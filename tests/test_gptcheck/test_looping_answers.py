"""A right answer that is written with Python loops must stay far from the time limit.

Nothing here is timed. The work is counted, in the rows, numbers and torch calls that a loop meets.
"""

import math

import pytest
import torch
from torch import nn

import gptref
from gptcheck import evaluate
from gptcheck.judging.calling import CallCounter
from gptcheck.judging.settings import standard_torch
from gptcheck.topics import CHECKED

# A laptop needs up to a millisecond for a row that goes through several of the learner's
# functions, and about 20 microseconds for one call of torch's.
MAX_ROWS = 2_500
MAX_NUMBERS = 20_000
MAX_CALLS = 150_000


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


@pytest.mark.parametrize("name", CHECKED)
def test_the_ordinary_cases_are_small_enough_to_loop_over(name):
    with standard_torch(0):
        calls = [case.call for case in CHECKED[name].cases() if not case.large]
    tensors = tensors_in([(call.args, call.kwargs) for call in calls])
    assert sum(math.prod(tensor.shape[:-1]) for tensor in tensors) <= MAX_ROWS
    assert sum(tensor.numel() for tensor in tensors) <= MAX_NUMBERS


@pytest.mark.lengthy
def test_a_sampler_that_draws_row_by_row_passes():
    rows_drawn = []

    def sample_next_token(logits, temperature=1.0, top_k=None, top_p=None):
        rows_drawn.append(len(logits))
        probs = [gptref.next_token_probs(row, temperature, top_k, top_p) for row in logits]
        return torch.vstack([torch.multinomial(row, 1) for row in probs])

    report = evaluate("sample_next_token", sample_next_token)
    assert report.passed, report.message
    assert sum(rows_drawn) <= 2 * MAX_ROWS  # Some rules call the answer again.


def looping_attention(rescales, counts):
    """A layer that loops over texts, heads and tokens, and has its dropout written by hand."""

    class MultiHeadAttention(nn.Module):
        def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
            super().__init__()
            self.n_heads, self.p = n_heads, dropout
            self.query = nn.Linear(d_model, d_model, bias=qkv_bias)
            self.key = nn.Linear(d_model, d_model, bias=qkv_bias)
            self.value = nn.Linear(d_model, d_model, bias=qkv_bias)
            self.out = nn.Linear(d_model, d_model)

        def forward(self, x):
            with CallCounter() as counter:
                result = self.out(torch.stack([self.one_text(text) for text in x]))
            if self.training:
                counts.append(counter.calls)
            return result

        def one_text(self, x):
            parts = [
                layer(x).chunk(self.n_heads, -1) for layer in (self.query, self.key, self.value)
            ]
            return torch.cat([self.one_head(*head) for head in zip(*parts, strict=True)], dim=-1)

        def one_head(self, q, k, v):
            outputs = []
            for t, query in enumerate(q):
                weights = (k[: t + 1] @ query / len(query) ** 0.5).softmax(dim=-1)
                if self.training and self.p:
                    weights = weights * (torch.rand_like(weights) >= self.p)
                    weights = weights / (1 - self.p) if rescales else weights
                outputs.append(weights @ v[: t + 1])
            return torch.stack(outputs)

    return MultiHeadAttention


@pytest.mark.lengthy
@pytest.mark.parametrize("rescales", [True, False])
def test_dropout_by_hand_inside_loops_is_judged_with_little_work(rescales, monkeypatch):
    # The long inputs have limits of their own, and would only make this test slow.
    monkeypatch.setattr("gptcheck.judging.verdict.Judge._judge_large_case", lambda *_: None)
    counts = []
    report = evaluate("MultiHeadAttention", looping_attention(rescales, counts), diagnose=False)
    assert report.passed == rescales, report.message
    assert 0 < sum(counts) <= MAX_CALLS
