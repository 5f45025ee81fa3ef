import copy

import pytest
import torch

from gptcheck.judging.calling import randomise
from gptcheck.topics.ch07_block import SMALL
from gptref import GPT, CourseError, Inspector, Parts, without
from gptref.instrumented import SWITCHES

IDS = torch.tensor([[3, 1, 4, 1, 5]])


@pytest.fixture
def model():
    torch.manual_seed(0)
    gpt = GPT(SMALL).eval()
    randomise(gpt)
    return gpt


def test_the_pass_gives_the_models_own_logits(model):
    torch.testing.assert_close(Inspector(model).trace(IDS).logits, model(IDS))


@pytest.mark.filterwarnings("error")
def test_the_head_count_is_found_for_a_model_that_keeps_no_config(model):
    class Bare(torch.nn.Module):
        def forward(self, ids):
            return self.head(self.final_norm(self.blocks(self.embedding(ids))))

    bare = Bare()
    for name, part in model.named_children():
        bare.add_module(name, part)
    assert Inspector(bare).n_heads == SMALL.n_heads


@pytest.mark.parametrize(
    "parts",
    [*map(without, SWITCHES), Parts(silent_heads={(1, 2)}), Parts(skipped_blocks={0})],
    ids=[*SWITCHES, "head", "block"],
)
def test_each_break_changes_the_logits_and_not_the_model(model, parts):
    before = copy.deepcopy(model.train().state_dict())
    inspector = Inspector(model)
    assert (inspector.trace(IDS, parts).logits - inspector.trace(IDS).logits).abs().max() > 1e-3
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_model_that_computes_something_else_gets_a_warning(model):
    model.blocks[0].norm1.eps = 1.0
    with pytest.warns(UserWarning, match="logits differ"):
        Inspector(model)


def test_bad_input(model):
    with pytest.raises(CourseError, match="choose from positions"):
        without("norm")
    with pytest.raises(CourseError, match="1 to 7 tokens, not 8"):
        Inspector(model).trace(torch.zeros(1, 8, dtype=torch.long))
    with pytest.raises(CourseError, match="pass a GPT"):
        Inspector(torch.nn.Linear(2, 2))
