"""The explorer opens a GPT with any names, once the audit's method has found its weights."""

import warnings

import pytest
import torch

from foreign_gpts import build
from gptref import CourseError
from gptviz import explore


@pytest.mark.parametrize("style", ["spelled_out", "fused", "einsums", "head_list", "rotary"])
def test_the_explorer_computes_what_the_model_does(style, tmp_path):
    model = build(style, tmp_path).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This model's logits differ")
        explorer = explore(model, "3 1 4 1 5")

    result = model(torch.tensor([[3, 1, 4, 1, 5]]))
    logits = result["logits"] if style == "einsums" else result[0]
    expected = logits.flatten(end_dim=-2)[-1]
    torch.testing.assert_close(explorer.run.trace.logits[0, -1], expected, atol=1e-4, rtol=0)


def test_the_activation_has_its_own_name(tmp_path):
    explorer = explore(build("head_list", tmp_path))
    explorer.stage = "feed-forward"
    assert "after ReLU" in str(explorer.detail["grids"])


def test_a_wrong_model_opens_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="logits differ"):
        explore(build("spelled_out", tmp_path, "diagonal=1", "diagonal=2"))


def test_a_design_that_cannot_be_drawn_is_refused_with_the_reason(tmp_path):
    with pytest.raises(CourseError, match="post-norm"):
        explore(build("built_in", tmp_path))
