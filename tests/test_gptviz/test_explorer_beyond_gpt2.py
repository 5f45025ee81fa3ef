import pytest
import torch
from torch.testing import assert_close

import gptref
import gptviz as viz
from gptref.instrumented import SWITCHES
from tiny_models import CONFIGS, tiny_folder, tiny_model

IDS = torch.tensor([list(b"the cat")])


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_folder_opens_with_its_tokenizer_at_every_stage(kind, tmp_path):
    explorer = viz.explore(str(tiny_folder(kind, tmp_path / "model")), "the cat")
    assert explorer.overview["ids"] == IDS[0].tolist()
    assert explorer.candidates[0]["id"] == tiny_model(kind)(IDS)[0, -1].argmax()
    for explorer.stage in ("embedding", "attention", "feed-forward", "stream", "logits"):
        assert explorer.detail["grids"] and not explorer.message


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_model_is_seen_with_its_lora_branches(kind):
    model = tiny_model(kind)
    gptref.add_lora(model, 2, 6)
    model.blocks[0].attention.query.up.weight.data.normal_()
    assert_close(gptref.Inspector(model).trace(IDS).logits, model(IDS), atol=1e-4, rtol=0)


@pytest.mark.parametrize("switch", SWITCHES)
def test_every_switch_changes_a_modern_model(switch):
    inspector = gptref.Inspector(tiny_model("modern"))
    intact, broken = inspector.trace(IDS), inspector.trace(IDS, gptref.without(switch))
    assert (intact.logits - broken.logits).abs().max() > 1e-3


@pytest.mark.filterwarnings("error")
def test_smollm2_opens_as_a_model(downloads):
    explorer = viz.explore(gptref.load_smollm(), "The capital of France is")
    assert (explorer.sizes["n_layers"], explorer.sizes["n_heads"]) == (30, 9)
    assert "␣Paris" in [each["label"] for each in explorer.candidates[:3]]
