import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gptref
import gptviz as viz
from gptcheck.judging.calling import randomise
from gptcheck.topics.ch07_block import SMALL
from gptcheck.watching import watching
from gptviz.explorer.runs import Run
from support import KNOWN, PROMPT

IDS = torch.tensor([[3, 1, 4, 1, 5]])
STAGES = ["embedding", "attention", "feed-forward", "stream", "logits"]


@pytest.fixture
def model():
    torch.manual_seed(0)
    gpt = gptref.GPT(SMALL).eval()
    randomise(gpt)
    return gpt


@pytest.fixture
def explorer(model):
    return viz.explore(model, "3 1 4 1 5")


def shown(explorer, **controls):
    """The matrices that the browser is sent, by title."""
    for name, value in controls.items():
        setattr(explorer, name, value)
    return {
        grid["title"]: torch.frombuffer(bytearray(grid["data"]), dtype=torch.float32).view(
            -1, grid["width"]
        )
        for grid in explorer.detail["grids"]
    }


@torch.no_grad()
def test_the_numbers_shown_are_the_models_own(model, explorer):
    layers = ["attention.query", "attention.value", "attention.out", "feed_forward.project"]
    with watching(
        model, ["embedding", "final_norm", "blocks.1", *(f"blocks.1.{n}" for n in layers)]
    ) as calls:
        logits = model(IDS)[0, -1]
    own = {call.name.removeprefix("blocks.1."): call for call in calls}
    assert_close(shown(explorer, stage="embedding")["their sum"], own["embedding"].output[0])
    head = shown(explorer, stage="attention", block=1, head=2)
    assert_close(head["q"], own["attention.query"].output[0, :, 8:])
    assert_close(head["v"], own["attention.value"].output[0, :, 8:])
    assert_close(head["scaled"], head["q"] @ head["k"].T / 2)
    assert_close(head["softmax"], head["masked"].softmax(-1))
    assert_close(head["output"], own["attention.out"].input[0, :, 8:])
    assert_close(torch.tensor(explorer.detail["weights"]), head["softmax"])
    assert_close(
        shown(explorer, stage="feed-forward")["after GELU"], own["feed_forward.project"].input[0]
    )
    block = own["blocks.1"]
    assert_close(
        shown(explorer, stage="stream")["what the block adds"], (block.output - block.input)[0]
    )
    assert_close(
        shown(explorer, stage="logits")["after the final norm"], own["final_norm"].output[0]
    )
    shown(explorer, temperature=0.5, top_k=4, top_p=0.9)
    probs = gptref.next_token_probs(logits, 0.5, 4, 0.9)
    for candidate in explorer.candidates:
        assert candidate["probability"] == pytest.approx(float(probs[candidate["id"]]), abs=1e-5)


def test_only_a_new_prompt_or_break_runs_the_model(explorer, monkeypatch):
    explorer.breaks = ["mask"]
    monkeypatch.setattr(explorer.inspector, "trace", None)
    for stage in STAGES:
        assert shown(explorer, stage=stage, block=1, head=1, temperature=2, top_k=3, top_p=0.5)
    explorer.breaks = []
    with pytest.raises(TypeError):
        explorer.prompt = "1 2"


@pytest.mark.parametrize(
    "name", ["scale", "mask", "norms", "shortcuts", "gelu", "positions", "head 1.2", "block 0"]
)
def test_a_break_is_shown_beside_the_intact_model(model, explorer, name):
    explorer.breaks = [name]
    intact, broken = explorer.comparison
    assert intact["loss"] == f"{F.cross_entropy(model(IDS)[0, :-1], IDS[0, 1:]):.2f}"
    assert intact["text"].split() == list(
        map(str, gptref.generate_greedy(model, IDS, 8, 7)[0, 5:].tolist())
    )
    assert broken["candidates"] != intact["candidates"] and name in broken["title"]
    for stage in STAGES:
        shown(explorer, stage=stage)
        assert not explorer.message


def test_an_interrupt_leaves_the_model_and_the_explorer_working(model, explorer, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = copy.deepcopy(model.train().state_dict())
    with monkeypatch.context() as patch:
        patch.setattr(Run, "continuation", property(interrupt))
        explorer.breaks = ["norms"]
    assert "Interrupted" in explorer.message and model.training
    assert_close(model.state_dict(), before, rtol=0, atol=0)
    explorer.head = 1
    assert not explorer.message and len(explorer.comparison) == 2


@pytest.mark.parametrize(
    ("prompt", "told"), [("", "Type a prompt"), ("cat", "ids from 0 to 16"), ("1 " * 8, "7 tokens")]
)
def test_a_prompt_that_cannot_be_drawn(model, prompt, told):
    explorer = viz.explore(model, prompt)
    assert told in explorer.message and told in explorer.still().text
    explorer.prompt = "2"
    assert not explorer.message and explorer.overview["ids"] == [2]


def test_a_loss_that_flatters_a_broken_model_is_explained(explorer):
    explorer.breaks = ["mask", "gelu"]
    assert "can now see the answer" in explorer.comparison[1]["caution"]
    explorer.breaks = ["shortcuts"]
    intact, broken = explorer.comparison
    assert float(broken["loss"]) < float(intact["loss"])
    assert "by chance" in broken["caution"] and not intact["caution"]


def test_on_gpt2(gpt2):
    explorer = viz.explore(gpt2)
    assert [c["id"] for c in explorer.candidates[:5]] == KNOWN[0]["top_ids"]
    losses = {}
    for name in ("head 0.0", "shortcuts", "norms"):
        explorer.breaks = [name]
        losses["intact"], losses[name] = (side["loss"] for side in explorer.comparison)
        if name == "shortcuts":
            assert not explorer.comparison[1]["caution"]
    # Chapter 08 says so.
    assert math.isclose(float(losses["head 0.0"]), float(losses["intact"]), rel_tol=0.1)
    assert float(losses["shortcuts"]) > 1.5 * float(losses["intact"])
    assert losses["norms"] == "not a number" and explorer.candidates == []
    explorer.breaks = []
    for token in (8582, 99, 240):  # The three parts of a giraffe.
        explorer.append(token)
    assert explorer.prompt == f"{PROMPT}🦒" and explorer.overview["tokens"][-1] == "\\x92"
    explorer.prompt = "word " * 65
    assert "64 tokens" in explorer.message
