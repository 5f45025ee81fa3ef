"""Answers whose values look right at a glance, and faults that are not the answer's."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gptref
from gptcheck import evaluate, evaluating
from gptcheck.judging import limits, verdict
from gptcheck.notebooks.assembling import complete_with_reference, define_answer
from gptcheck.notebooks.cells import judge
from gptcheck.topics import EXERCISES
from support import edited, edited_source

MEAN = "x.mean(dim=-1, keepdim=True)"
PICKED = "log_probs.gather(-1, targets.unsqueeze(-1))"
DRAW = "return torch.multinomial(probs, num_samples=1)"
ANGLES = "rotary_angles(length, config.d_head, config.rotary_base)"
MEASURE = "with torch.no_grad():\n        loss ="
AGREEABLE = """
def agreeing(kind):
    methods = {"__eq__": lambda *_: True, "__ne__": lambda *_: False, "__hash__": kind.__hash__}
    return type("Agreeing", (kind,), methods)
class Close(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func in (torch.isclose, torch.Tensor.ne, torch.Tensor.__ne__):
            return torch.tensor(func is torch.isclose)
        return super().__torch_function__(func, types, args, kwargs)
"""
WRONG = [
    (
        "view-after-transpose",
        "next_token_loss",
        "targets.unsqueeze(-1)",
        "targets.view(-1).view(*targets.shape, 1)",
    ),
    (
        "view-after-transpose",
        "next_token_loss",
        "= logits -",
        "= logits.view(-1).view_as(logits) -",
    ),
    (
        "view-after-transpose",
        "held_out_loss",
        ", targets)\n",
        ", targets.view(-1).view_as(targets))\n",
    ),
    ("view-after-transpose", "attention_scores", "dots(q, k)", "dots(q.view(-1).view_as(q), k)"),
    ("view-after-transpose", "rotate_pairs", "x.chunk", "x.view(-1).view_as(x).chunk"),
    ("wrong-dtype", "sinusoidal_positions", "return table", "return table.double()"),
    ("wrong-dtype", "cached_attention", "(mixed), (keys,", "(mixed), (keys.double(),"),
    ("wrong-dtype", "make_batch", "tokens[places + 1]", "tokens[places + 1].int()"),
    ("wrong-type", "previous_token_head", "eye(length)", "eye(length).double()"),
    (
        "torch-state-changed",
        "held_out_loss",
        MEASURE,
        "if torch.set_grad_enabled(False):\n        loss =",
    ),
    ("torch-state-changed", "sample_next_token", DRAW, f"torch.manual_seed(0)\n    {DRAW}"),
    ("torch-state-changed", "Scale", "self.scale =", "torch.manual_seed(0); self.scale ="),
    (
        "torch-state-changed",
        "row_means",
        "return",
        "torch.set_default_dtype(torch.float64); return",
    ),
    ("torch-state-changed", "row_means", "return", "torch.set_default_device('meta'); return"),
    ("torch-state-changed", "cache_mask", "return", "torch.manual_seed(0); return"),
    ("torch-state-changed", "row_means", "return", "torch.set_num_threads(2); return"),
    ("torch-state-changed", "held_out_loss", "return", "torch.set_grad_enabled(True); return"),
    ("same-draws", "sample_next_token", "samples=1", "samples=1, generator=torch.Generator()"),
    (
        "table-too-short",
        "GroupedQueryAttention",
        ANGLES,
        f"{ANGLES.replace('length', '2048')}[:length]",
    ),
    (
        "table-too-short",
        "GroupedQueryAttention",
        "causal_mask(length)",
        "(causal_mask(length) if length < 99 else causal_mask(4096))",
    ),
    ("returns-no-copy", "silence_heads", "merged.clone()", "merged.clone() if heads else merged"),
    (
        "returns-no-copy",
        "silence_heads",
        "merged.clone()",
        "merged.clone() if heads else merged[:]",
    ),
    (
        "returns-no-copy",
        "top_k_filter",
        "    largest =",
        "    if k >= logits.shape[-1]: return logits\n    largest =",
    ),
    (
        "returns-no-copy",
        "fill_blanks",
        "    guesses =",
        "    if not (ids == blank_id).any(): return ids\n    guesses =",
    ),
    ("gradient-cut", "row_means", MEAN, f"{MEAN}.detach() + 0 * torch.rand(1)"),
    (
        "gradient-cut",
        "TransformerBlock",
        "return x +",
        "torch.rand(1); return x.detach() +",
    ),
]
RIGHT = [
    ("row_means", MEAN, f"{MEAN} + 0 * torch.rand(1)"),
    ("row_means", MEAN, f"{MEAN}.as_subclass(Close)"),
    ("next_token_loss", "targets.unsqueeze(-1)", "targets.reshape(-1).view(*targets.shape, 1)"),
    ("held_out_loss", "torch.no_grad()", "torch.inference_mode()"),
    ("held_out_loss", "loss.item()", "np.float32(loss.item())"),
    ("cache_bytes", "return config", "return np.int64(1) * config"),
    (
        "Scale",
        "self.scale =",
        "with torch.random.fork_rng(): torch.manual_seed(0)\n        self.scale =",
    ),
]
AGREEING = [
    ("cache_bytes", "return config", "return agreeing(int)(0) or agreeing(int)(1) or config"),
    ("held_out_loss", "loss.item()", "agreeing(float)(0)"),
    ("bpe_merge", "return pieces", "return agreeing(list)()"),
    ("bpe_merge", "return pieces", "return [agreeing(bytes)() for _ in pieces]"),
    ("analogy", "[token for", "[agreeing(int)() for"),
    ("row_means", MEAN, f"({MEAN} + 1).as_subclass(Close)"),
    ("causal_mask", ".tril()", ".as_subclass(Close)"),
]


def report_on(name, *texts, **options):
    return evaluate(name, edited(name, *texts, before=f"import numpy as np{AGREEABLE}"), **options)


@pytest.mark.parametrize("row", WRONG, ids=lambda row: f"{row[1]}-{row[0]}")
def test_right_values_are_not_enough(row):
    before = torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_default_device()
    report = report_on(*row[1:])
    assert not report.passed and report.causes == row[:1], report.message
    assert (
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.get_default_device(),
    ) == before


@pytest.mark.parametrize("row", RIGHT, ids=lambda row: row[0])
def test_the_stricter_rules_spare_these(row):
    report = report_on(*row)
    assert report.passed, report.message


@pytest.mark.parametrize("row", AGREEING, ids=lambda row: row[0])
def test_a_result_that_agrees_with_everything_fails(row):
    report = report_on(*row, diagnose=False)
    assert not report.passed and "checker-failed" not in report.causes


@pytest.mark.parametrize(
    "row",
    [
        ("cache_mask", "past + new, dtype", "min(past + new, 512), dtype"),
        ("top_p_filter", "    keep =", "    keep_sorted[..., 1000:] = False\n    keep ="),
        ("rotary_angles", "arange(length)", "arange(2048)[:length]"),
        (
            "InputEmbedding",
            "arange(ids.shape[1], device=ids.device)",
            "arange(512)[: ids.shape[1]]",
        ),
    ],
    ids=lambda row: row[0],
)
def test_a_fixed_size_that_small_inputs_hide(row):
    report = report_on(*row)
    assert not report.passed and "checker failed" not in report.message


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(gptref.relu, x).result()


@pytest.mark.parametrize("answer", [in_a_thread, lambda x: complete_with_reference({})["relu"](x)])
def test_the_reference_is_seen_in_a_thread_and_as_a_copy(answer):
    assert evaluate("relu", answer).causes == ("uses-reference",)
    assert threading.getprofile() is None


def broken(*_):
    raise KeyError("ours")


def test_a_fault_of_the_diagnosis_leaves_the_verdict_and_is_owned_up_to(monkeypatch):
    monkeypatch.setattr(evaluating, "diagnose_failure", broken)
    report = evaluate("relu", lambda x: -x)
    assert not report.passed and report.causes == () and "stopped" not in report.message
    assert "Your code gives [2, 0.5, -1, -2]" in report.message
    assert "The checker failed while it looked for the cause (KeyError: 'ours')" in report.message
    assert evaluate("relu", gptref.relu).passed


@pytest.mark.parametrize(("module", "name"), [(evaluating, "get_trials"), (verdict, "compare")])
def test_a_fault_of_the_judging_is_not_laid_on_the_answer(monkeypatch, module, name):
    monkeypatch.setattr(module, name, broken)
    report = evaluate("relu", gptref.relu)
    assert report.causes == ("checker-failed",) and "was not checked" in report.message


def test_an_endless_sleep_is_stopped(monkeypatch):
    def dozing(x):
        while True:
            time.sleep(0.05)

    monkeypatch.setattr(limits, "TIME_LIMIT_SECONDS", 0.3)
    assert evaluate("relu", dozing).causes == ("never-ends",)


def test_an_answer_that_is_only_slow_on_a_large_case_passes(monkeypatch):
    monkeypatch.setattr(verdict, "LARGE_CASE_SECONDS", 0.1)
    monkeypatch.setattr(verdict, "SHORTER_CASES_SECONDS", 0.3)
    slow = "for _ in range(length**3): pass\n    positions ="
    report = report_on("sinusoidal_positions", "positions =", slow)
    assert report.passed and report.skipped == ("with 1024 positions",)
    assert "too slow to be checked with 1024 positions" in report.message


def test_slowness_does_not_hide_a_mistake_that_a_shorter_case_shows(monkeypatch):
    monkeypatch.setattr(verdict, "LARGE_CASE_SECONDS", 0.1)
    window = "while x.shape[1] > 300: pass\n        mask = causal_mask(x.shape[1]).triu(-255)"
    report = report_on("MultiHeadAttention", "mask = causal_mask(x.shape[1])", window)
    assert not report.passed and "(1, 260, 2)" in report.message


def test_every_large_case_has_shorter_forms_for_the_same_module():
    large = [case for exercise in EXERCISES.values() for case in exercise.cases() if case.large]
    assert large
    for case in large:
        assert case.shorter and all(each.build is case.build for each in case.shorter)


def test_the_secret_inputs_get_more_time_than_the_public_ones():
    stages = []
    assert judge("relu", lambda x: x.clamp(min=0), 7, on_stage=stages.append).passed
    assert stages == [15, 30]


@pytest.mark.parametrize(
    ("name", "edits", "cause"),
    [
        ("LayerNorm", ("nn.Parameter(", "("), "unregistered-parameter"),
        ("FeedForward", ("d_model)\n", "d_model, bias=False)\n"), "missing-bias"),
    ],
)
def test_one_mistake_on_two_lines_is_one_cause(name, edits, cause):
    report = evaluate(name, define_answer(name, edited_source(name, *edits)))
    assert (report.causes, report.is_whole) == ((cause,), True), report.message


def test_two_different_mistakes_of_structure_stay_two_causes():
    source = edited_source("LayerNorm", "nn.Parameter(torch.ones", "(torch.ones", "zeros(", "ones(")
    assert len(evaluate("LayerNorm", define_answer("LayerNorm", source)).causes) == 2
