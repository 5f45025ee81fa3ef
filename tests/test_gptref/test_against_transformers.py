import pytest
import torch

import gptref
from gptcheck.notebooks.assembling import assemble
from support import KNOWN, ROOT


@pytest.fixture(scope="module")
def oracle(weights):
    from transformers import GPT2LMHeadModel

    name = "openai-community/gpt2"
    return GPT2LMHeadModel.from_pretrained(name, attn_implementation="eager").eval()


@pytest.fixture(scope="module", params=["gptref", "answer cells"])
def model(request, gpt2):
    if request.param == "gptref":
        return gpt2, gptref.generate_greedy
    parts = assemble(ROOT / "solutions")
    assert all(part.is_learners for part in parts.values())
    own = parts["GPT"].value(gptref.gpt2_config()).eval()
    parts["load_gpt2_weights"].value(own, gptref.gpt2_tensors())
    return own, parts["generate_greedy"].value


@pytest.mark.kernel
@pytest.mark.parametrize("known", KNOWN, ids=["data", "turing", "unicode"])
@torch.no_grad()
@pytest.mark.sample
def test_logits_and_greedy_tokens(model, oracle, tokenizer, known):
    gpt, generate = model
    ids = gptref.encode_prompt(tokenizer, known["prompt"])
    assert ids[0].tolist() == known["ids"]
    logits = gpt(ids)
    assert (logits - oracle(ids).logits).abs().max() < 1e-3
    top = logits[0, -1].topk(5)
    assert top.indices.tolist() == known["top_ids"]
    assert top.values.tolist() == pytest.approx(known["top_logits"], abs=1e-3)
    assert generate(gpt, ids, 20, 1024)[0, ids.shape[1] :].tolist() == known["greedy_ids"]


@torch.no_grad()
def test_the_inspector_shows_transformers_attention(gpt2, oracle):
    ids = torch.tensor([KNOWN[1]["ids"]])
    blocks = gptref.Inspector(gpt2).trace(ids).blocks
    for block, weights in zip(blocks, oracle(ids, output_attentions=True).attentions, strict=True):
        assert (block["weights"] - weights).abs().max() < 1e-4


def test_the_tokenizer_agrees(tokenizer):
    from transformers import AutoTokenizer

    text = "It's  2026:\tnaïve 東京 🦒\r\n\n  don't\xa0stop\xad "
    assert tokenizer.encode(text) == AutoTokenizer.from_pretrained("openai-community/gpt2").encode(
        text
    )


@torch.no_grad()
def test_distilgpt2_loads_despite_its_prefix(weights):
    from transformers import GPT2LMHeadModel

    ids = torch.tensor([KNOWN[0]["ids"]])
    theirs = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").eval()(ids).logits
    assert (gptref.load_gpt2("distilgpt2")(ids) - theirs).abs().max() < 1e-3
