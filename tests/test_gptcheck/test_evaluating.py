import _thread
import copy
import gc
import random
import signal
import sys
import threading
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch import nn

import gptref
from gptcheck import CheckFailed, check, evaluate
from gptcheck.judging import limits
from gptcheck.topics import CHECKED
from support import edited, edited_source


@pytest.mark.parametrize("name", CHECKED)
@pytest.mark.lengthy
def test_the_reference_passes_and_nonsense_never_raises(name):
    assert evaluate(name, CHECKED[name].reference).passed
    for nonsense in (None, 3, nn.ReLU(), object, lambda *a, **k: None, lambda *a, **k: sys.exit()):
        report = evaluate(name, nonsense)
        assert not report.passed and len(report.message.splitlines()) > 1
        assert "checker failed" not in report.message


def test_check_returns_none_or_raises_an_assertion_error(capsys):
    assert check("gelu", gptref.gelu) is None
    assert "passes" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="exact form of GELU") as raised:
        check("gelu", lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2)
    assert isinstance(raised.value, CheckFailed)
    with pytest.raises(gptref.CourseError, match="no exercise 'glu'"):
        check("glu", gptref.gelu)


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: default_dtype(torch.float64),
        lambda: default_dtype(torch.bfloat16),
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
        lambda: warnings.catch_warnings(action="error"),
        lambda: torch.autograd.set_detect_anomaly(True),
    ],
    ids=["no_grad", "inference", "float64", "bfloat16", "autocast", "meta", "warnings", "anomaly"],
)
def test_the_learners_settings_change_no_verdict_and_are_kept(setting):
    def state():
        flags = torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_num_threads()
        return flags, torch.get_default_device(), torch.get_rng_state().tolist(), random.getstate()

    def cut(x):
        warnings.warn("a warning is no failure", stacklevel=1)
        return x.detach().mean(-1, keepdim=True)

    expected = evaluate("row_means", cut)
    assert expected.causes == ("gradient-cut",)
    torch.manual_seed(123)
    with setting():
        before = state()
        assert evaluate("TransformerBlock", gptref.TransformerBlock).passed
        assert evaluate("row_means", cut) == expected
        assert state() == before


def test_a_layer_that_the_learner_shares_between_instances_is_left_as_it_was():
    kept = nn.Parameter(torch.ones(8))

    class Shared(nn.Module):
        def __init__(self, d_model):
            super().__init__()
            self.scale = kept if d_model == 8 else nn.Parameter(torch.ones(d_model))

        def forward(self, x):
            return x * self.scale

    before = copy.deepcopy(kept)
    evaluate("Scale", Shared)
    assert torch.equal(kept, before) and kept.grad is None


def test_a_check_can_be_interrupted():
    def endless(x):
        threading.Timer(0.01, _thread.interrupt_main).start()
        while True:
            pass

    state, write = torch.get_rng_state(), sys.stdout.write
    # A process that was started in the background ignores interrupts.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        evaluate("relu", endless)
    signal.signal(signal.SIGINT, before)
    assert torch.equal(state, torch.get_rng_state())
    assert sys.stdout.write == write and sys.getprofile() is None


def test_an_endless_loop_is_stopped_at_the_learners_line(monkeypatch):
    def endless(x):
        while x is not None:
            x = x + 0

    monkeypatch.setattr(limits, "TIME_LIMIT_SECONDS", 0.3)
    report = evaluate("relu", endless)
    assert report.causes == ("never-ends",) and "endless`, line" in report.message


@pytest.mark.lengthy
def test_a_stopped_answer_leaves_torchs_dropout_as_it_was(monkeypatch):
    def endless(x):
        while True:
            nn.functional.relu(x)

    monkeypatch.setattr(limits, "TIME_LIMIT_SECONDS", 0.01)
    for _ in range(60):  # The stop must land at many different places inside torch.
        assert not evaluate("gelu", endless).passed
    gc.collect()
    assert (nn.functional.dropout(torch.rand(200) + 1, 0.5) == 0).any()


def test_an_exception_shows_the_learners_line_and_shapes():
    def scores(q, k):
        flat = k.flatten()
        return q + flat

    message = evaluate("attention_scores", scores).message
    assert "`return q + flat`" in message
    assert "`q` has shape (1, 2) and `flat` has shape (6,)" in message


def test_an_unknown_fault_is_narrowed_and_not_guessed():
    odd = edited("TransformerBlock", "norm2(x)", "norm2(x * x if len(x) > 1 else x)")
    report = evaluate("TransformerBlock", odd)
    assert report.causes == () and "could not work out the cause" in report.message
    assert "with more than one text in the batch" in report.message
    source = edited_source("TransformerBlock").split("\n")
    assert "norm2(x)" in source[report.places[0].line - 1]


def test_a_fault_is_followed_into_the_learners_own_helper():
    namespace = {"__name__": "__main__", "torch": torch}
    exec(
        "def row_variances(x): return x.var(-1, keepdim=True)\n"
        "def layer_norm(x, scale, shift, eps=1e-5):\n"
        "    return (x - x.mean(-1, True)) / (row_variances(x) + eps).sqrt() * scale + shift",
        namespace,
    )
    helper = namespace["row_variances"]
    report = evaluate("layer_norm", namespace["layer_norm"])
    assert "It calls your `row_variances`" in report.message
    assert report.causes == ("variance-n-minus-1",) and namespace["row_variances"] is helper


@pytest.mark.parametrize(("scaled", "passes"), [(True, True), (False, False)])
def test_dropout_written_by_hand_is_judged_by_its_statistics(scaled, passes):
    class ByHand(gptref.MultiHeadAttention):
        def forward(self, x):
            layers = self.query, self.key, self.value
            q, k, v = (gptref.split_heads(layer(x), self.n_heads) for layer in layers)
            weights = gptref.attention(q, k, v, gptref.causal_mask(x.shape[1]))[1]
            if self.training:
                keep = 1 - self.dropout.p
                weights = weights * (torch.rand_like(weights) < keep) / (keep if scaled else 1)
            return self.out(gptref.merge_heads(weights @ v))

    assert {evaluate("MultiHeadAttention", ByHand, seed).passed for seed in range(3)} == {passes}
