"""A message as a beginner reads it: its sentences, its quotations and the call that it shows."""

import pytest
from torch import nn

from gptcheck import evaluate
from gptcheck.diagnosis.message import failing_report
from gptcheck.diagnosis.quoting import MAX_QUOTE_LENGTH, shorten_code
from gptcheck.judging.findings import Finding, Place, Reason, Substitution, point_to
from gptcheck.notebooks.assembling import define_answer
from gptcheck.reference import reference_source

PLACE = Place("f", 411, "    y = x")


def report_on(name, old, new):
    """Return the report on the reference answer, with one edit in it."""
    source = reference_source(name)
    assert old in source
    return evaluate(name, define_answer(name, source.replace(old, new)))


def message_for(*pointers):
    return failing_report("relu", Finding(pointers=pointers)).message


def test_a_line_that_a_right_value_proves_is_told_in_plain_words():
    message = message_for(point_to([PLACE], Substitution(411, is_for_every_call=True)))
    assert "Your code after line 411 works when it is given the right value." in message
    assert f"the mistake is on that line or before it.\n{PLACE}" in message


def test_what_is_proved_of_one_input_is_not_claimed_of_all():
    message = message_for(point_to([PLACE], Substitution(411, (3, 1), (3,))))
    assert "would get this input right" in message
    assert "The right value has shape (3, 1), but yours has shape (3,)." in message


def test_no_words_introduce_a_line_that_is_not_shown_again():
    message = message_for(point_to([PLACE], Reason.NAMED), point_to([PLACE], Reason.RELATED))
    assert message.count(str(PLACE)) == 1 and "to look here" not in message


def test_the_references_own_variables_are_not_named():
    source = """def layer_norm(x, scale, shift, eps=1e-5):
    a = x - x.mean(-1, keepdim=True)
    b = a.abs().amax(-1, keepdim=True).exp()
    c = a / b
    return c * scale + shift"""
    report = evaluate("layer_norm", define_answer("layer_norm", source))
    hidden = define_answer("layer_norm", reference_source("layer_norm")).__code__
    for variable in hidden.co_varnames[hidden.co_argcount :]:
        assert f"`{variable}`" not in report.message
    assert "reference" not in report.message


@pytest.mark.parametrize(
    ("code", "short"),
    [
        ("x.sum(\n    dim=-1)", "x.sum( dim=-1)"),
        (
            "torch.softmax(queries @ keys.transpose(-2, -1) / math.sqrt(size), dim=-1) @ values",
            "torch.softmax(...) @ values",
        ),
        (
            "self.output_projection(joined.transpose(1, 2).reshape(batch, length, width))",
            "self.output_projection(joined.transpose(1, 2).reshape(...))",
        ),
        (
            'rearrange(projected_queries_of_all_heads, "b t (h d) -> b h t d)", h=3) + bias',
            "rearrange(...) + bias",
        ),
        (
            "token_parameters + position_parameters + block_parameters + final_norm_parameters",
            "token_parameters + ... + final_norm_parameters",
        ),
    ],
)
def test_long_code_is_cut_between_its_parts(code, short):
    assert shorten_code(code) == short and len(short) <= MAX_QUOTE_LENGTH


def test_a_small_input_is_shown_with_both_results():
    report = evaluate("relu", lambda x: x.abs(), diagnose=False)
    assert report.message.splitlines()[1] == (
        "The check called `relu([-2, -0.5, 1, 2])`. "
        "Your code gives [2, 0.5, 1, 2], but it should give [0, 0, 1, 2]."
    )


def test_a_smaller_trial_is_shown_in_place_of_a_large_one():
    source = """class LayerNorm(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.eps = eps
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))

    def forward(self, x):
        spread = (x.var(-1, keepdim=True) + self.eps).sqrt()
        return (x - x.mean(-1, keepdim=True)) / spread * self.scale + self.shift"""
    report = evaluate("LayerNorm", define_answer("LayerNorm", source))
    assert report.causes == ("variance-n-minus-1",)
    assert "built `LayerNorm(9)` with random weights, and called it on `[" in report.message
    assert "tensor of shape" not in report.message and len(report.sample.got) == 1


def test_a_large_input_is_cut_to_a_row_that_still_fails():
    report = report_on("PositionWise", "activation(", "activation(2 * ")
    assert "with random weights, and called it on `[[[" in report.message
    assert "tensor of shape" not in report.message


def test_an_input_that_cannot_be_cut_is_described_in_words():
    # One token has no future, and two are too many numbers to print.
    message = report_on("MultiHeadAttention", "causal_mask(", "None and causal_mask(").message
    assert "called it on `x`. Here `x` is a tensor of shape (1, 5, 12)." in message


@pytest.mark.parametrize("name", ["Scale", "Residual"])
def test_super_init_without_brackets_is_explained(name):
    report = report_on(name, "super().__init__()", "super().__init__")
    assert "The checker failed" not in report.message and "brackets" in report.message
    assert report.places[0].text.strip() == "super().__init__"


def test_what_is_special_about_a_call_is_told_only_if_a_simpler_one_passes():
    always = report_on("LayerNorm", "self.eps = eps", "self.eps = eps,")
    assert "This call tests" not in always.message
    only_then = report_on("split_heads", "    return", "    x = x[:1].expand_as(x)\n    return")
    assert "in the batch" in only_then.message


def test_a_list_given_to_sequential_is_explained():
    sourceless = eval("lambda config: nn.Sequential([nn.Tanh()])", {"nn": nn})
    message = evaluate("stack_blocks", sourceless).message
    assert "separate argument" in message and "`*`" in message


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("missing", "words"),
    [(lambda d: 4 * d * d, "4 × D² too few"), (lambda d: 4 * d * d + d, "count too few")],
)
def test_a_miscount_is_given_a_figure_only_if_that_is_exact(missing, words):
    def count(config):
        d = config.d_model
        block = 12 * d * d + (13 if config.qkv_bias else 10) * d - missing(d)
        return (config.vocab_size + config.context_length + 2) * d + config.n_layers * block

    assert words in evaluate("count_parameters", count).message
