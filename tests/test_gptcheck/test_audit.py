"""`audit` on right models, on ones that it cannot understand, and on GPT-2's own weights."""

import copy
import threading

import pytest
import torch
from torch import nn

import gptref
from foreign_gpts import STYLES, build
from gptcheck import audit
from gptref import CourseError, GPTConfig

CHOICES = {
    "spelled_out": {"untied-head"},
    "fused": {"activation"},
    "einsums": {"untied-head"},
    "head_list": {
        "separate-heads", "activation", "hidden-width", "untied-head", "head-bias", "no-biases",
    },
    "rotary": {
        "rope", "rms-norm", "eps", "gated", "grouped-queries", "hidden-width", "untied-head",
        "no-biases",
    },
    "built_in": {
        "post-norm", "sinusoidal-positions", "scaled-embedding", "activation", "hidden-width",
        "untied-head", "head-bias", "log-probabilities",
    },
}  # fmt: skip


@pytest.mark.parametrize("style", STYLES)
def test_a_right_model_passes_with_its_choices_listed(style, tmp_path):
    report = audit(build(style, tmp_path))
    assert report.passed, report.message
    assert set(report.choices) == CHOICES[style]
    assert report.causes == report.places == report.warnings == ()
    assert "model.eval()" in report.message


def test_the_courses_own_gpt_has_no_choice_to_list():
    report = audit(gptref.GPT(GPTConfig(50, 16, 24, 3, 2)))
    assert report.passed and report.choices == ()


@pytest.mark.lengthy
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("std", [0.02, 1.0])
def test_whatever_weights_a_right_model_has_it_passes(style, std, tmp_path):
    model = build(style, tmp_path, depth=1 if std == 1 else 5).to(torch.bfloat16)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=std)
    report = audit(model)
    assert report.passed, report.message


def test_the_model_and_torch_are_left_as_they_were(tmp_path, capsys):
    model = build("fused", tmp_path, "        rate = ", "        print(x)\n        rate = ")
    model.units[0].eval()
    model.saved = model.last(torch.ones(32))  # deepcopy refuses a tensor that has a history.
    before = copy.deepcopy(model.state_dict())
    random_state = torch.get_rng_state()

    assert audit(model).message == audit(model).message

    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert [unit.training for unit in model.units] == [False, True]
    assert all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert capsys.readouterr().out == ""


class Recurrent(nn.Module):
    def __init__(self, looks_back_too=False):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.memory = nn.GRU(8, 8, batch_first=True, bidirectional=looks_back_too)
        self.head = nn.Linear(16 if looks_back_too else 8, 20)

    def forward(self, ids):
        return self.head(self.memory(self.embedding(ids))[0])


def test_a_model_that_is_not_understood_is_neither_passed_nor_blamed():
    report = audit(Recurrent())
    assert (report.verdict, report.passed, report.causes) == ("unknown", False, ())
    assert "cannot tell" in report.message and "no position sees a later token" in report.message


def test_a_model_that_is_not_understood_still_gets_the_checks_that_need_no_reference():
    assert audit(Recurrent(looks_back_too=True)).causes == ("sees-future",)


def test_a_step_that_is_not_known_is_shown_and_not_called_a_mistake(tmp_path):
    bias = "scores = scores / self.size**0.5 + 0.1 * torch.arange(count)"
    report = audit(build("spelled_out", tmp_path, "scores = scores / self.size**0.5", bias))
    assert report.verdict == "unknown" and bias in report.places[0].text


def test_torchs_default_start_for_a_tied_head_is_only_a_warning(tmp_path):
    report = audit(build("fused", tmp_path, "nn.init.normal_(self.table.weight, std=0.02)", ""))
    assert report.passed and report.warnings == ("large-logits",)


class NeedsMask(nn.Module):
    def forward(self, ids, mask):
        return ids


def locked():
    model = Recurrent()
    model.lock = threading.Lock()
    return model


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Recurrent, "is a class"),
        (lambda: {"weight": torch.ones(2)}, "not a `dict`"),
        (nn.Module, "no `forward`"),
        (NeedsMask, "default values"),
        (lambda: Recurrent().to("meta"), "`meta` device"),
        (locked, "cannot be copied"),
    ],
)
def test_what_cannot_be_audited_is_refused_with_the_reason(make, words):
    with pytest.raises(CourseError, match=words):
        audit(make())


def test_a_models_code_stays_text_in_a_notebook(tmp_path):
    edit = "dim=-1)\n        mixed", "dim=1)  # <script>\n        mixed"
    html = audit(build("spelled_out", tmp_path, *edit))._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html


@pytest.mark.lengthy
def test_transformers_gpt2_is_right_and_has_the_published_weights(weights):
    transformers = pytest.importorskip("transformers")
    report = audit(transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2"))
    assert report.passed and report.choices == ()
    assert "the weights of GPT-2, each in the right place" in report.message


@pytest.mark.lengthy
def test_each_weight_that_is_loaded_wrongly_is_named(gpt2):
    model = copy.deepcopy(gpt2)
    first, second, third = (block.attention for block in model.blocks[:3])
    first.out.weight.data = first.out.weight.data.T
    second.key.weight, second.value.weight = second.value.weight, second.key.weight
    third.query.bias.data.zero_()
    expand = model.blocks[3].feed_forward.expand
    expand.weight.data = expand.weight.data.T.reshape(expand.weight.shape)

    report = audit(model.to(torch.bfloat16))

    problems = [line for line in report.message.splitlines() if line[:1].isdigit()]
    assert len(problems) == 4, report.message
    assert "`blocks.0.attention.out.weight`" in problems[0] and "transposed" in problems[0]
    assert "`blocks.1.attention.key.weight`" in problems[1] and "1's value layer" in problems[1]
    assert "`blocks.2.attention.query.bias`" in problems[2] and "does not hold" in problems[2]
    assert "`blocks.3.feed_forward.expand.weight`" in problems[3] and "order" in problems[3]


@pytest.mark.lengthy
def test_a_choice_of_design_is_a_mistake_with_gpt2s_weights(gpt2, tmp_path):
    sizes = {"vocabulary": 50257, "context": 1024, "width": 768, "heads": 8, "depth": 1}
    model = build("spelled_out", tmp_path, "Bend(),", "nn.ReLU(),", **sizes)
    model.words.weight = model.predict.weight = gpt2.embedding.token.weight
    model.places.weight = gpt2.embedding.position.weight

    report = audit(model)

    assert set(report.causes) == {"weight-not-loaded", "unlike-gpt2"}
    assert "ReLU" in report.message and "8 attention heads" in report.message
    assert "activation" not in report.choices
