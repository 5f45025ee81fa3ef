"""The tuned path, held equal to the teaching code."""

import random
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import gptref
from gptcheck.judging.calling import randomised
from gptcheck.topics import ch07_block, ch15_modern_decoder
from gptref.fast import FastGPT, FastModernGPT, load_fast, training_logits, tuned
from gptref.fast.products import product
from gptref.layouts import as_gpt2_tensors, gpt2_shapes
from support import KNOWN

SMALL = replace(ch07_block.SMALL, context_length=11, eps=0.1)


@pytest.fixture(params=["views", "as stored", "modern"])
def pair(request):
    torch.manual_seed(0)
    if request.param == "modern":
        config = replace(ch15_modern_decoder.SMALL, context_length=11, eps=0.1)
        plain = randomised(gptref.ModernGPT(config))
        return plain, FastModernGPT(config, plain.state_dict())
    plain = randomised(gptref.GPT(SMALL))
    tensors = as_gpt2_tensors(plain)
    if request.param == "as stored":
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    return plain, FastGPT(SMALL, tensors)


def test_logits_agree_however_the_text_grows_shrinks_or_changes(pair):
    plain, fast = pair
    chance, text = random.Random(0), []
    for _ in range(150):
        kept = text[: chance.choice([len(text), chance.randint(0, len(text))])]
        text = (kept + chance.choices(range(17), k=chance.choice([0, 1, 1, 4])))[-11:] or [3]
        ids = torch.tensor([text])
        assert_close(fast(ids), plain(ids)[:, -1:], atol=2e-5, rtol=0)


@pytest.mark.parametrize("temperature", [0.0, 3.0])
def test_generating_past_the_context_agrees_with_the_plain_loop(pair, temperature):
    texts = []
    for model in pair:
        torch.manual_seed(1)
        prompt = torch.tensor([[1, 2, 3]])
        texts.append(list(gptref.stream_ids(model, prompt, 30, 11, temperature=temperature)))
    assert texts[0] == texts[1]


def test_an_interrupt_leaves_no_half_written_cache(pair, monkeypatch):
    plain, fast = pair
    ids, attend = torch.tensor([[1, 2, 3, 4]]), fast._attend

    def interrupted(*arguments):
        attend(*arguments)
        raise KeyboardInterrupt

    fast(ids)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fast, "_attend", interrupted)
        fast(torch.tensor([[1, 9, 9]]))
    assert_close(fast(ids), plain(ids)[:, -1:], atol=2e-5, rtol=0)


def test_too_long_a_text_is_refused(pair):
    with pytest.raises(gptref.CourseError, match="1 to 11 tokens"):
        pair[1](torch.zeros(1, 12, dtype=torch.long))


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
@pytest.mark.parametrize("shape", [(12, 17), (7, 5), (1, 1)])
def test_products_for_any_number_of_cores(threads, shape, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    x, weight, bias = torch.randn(1, shape[0]), torch.randn(shape), torch.randn(shape[1])
    for stored in (weight, weight.T.contiguous().T):
        assert_close(product(x, stored, bias), x @ weight + bias)


def test_the_training_pass_has_the_same_logits_and_gradients():
    plain, ids = randomised(gptref.GPT(SMALL)), torch.randint(17, (3, 5))
    tensors = {
        n: t.contiguous().clone().requires_grad_() for n, t in as_gpt2_tensors(plain).items()
    }
    assert {name: tensor.shape for name, tensor in tensors.items()} == gpt2_shapes(SMALL)
    results = plain(ids), training_logits(SMALL, tensors, ids)
    assert_close(*results, atol=2e-5, rtol=0)
    for logits in results:
        gptref.next_token_loss(logits, ids.flip(1)).backward()
    for parameter in plain.parameters():
        parameter.data = parameter.grad
    gradients = {name: tensor.grad for name, tensor in tensors.items()}
    assert_close(gradients, as_gpt2_tensors(plain), atol=2e-5, rtol=0)


def test_a_model_is_tuned_only_if_that_changes_nothing():
    model = randomised(gptref.GPT(SMALL))
    assert isinstance(tuned(model), FastGPT)
    model.final_norm.register_forward_hook(lambda *call: 2 * call[-1])
    for other in (model, gptref.GPT(replace(SMALL, qkv_bias=False)), torch.sin):
        assert tuned(other) is other


@pytest.mark.heavy
def test_the_real_gpt2(gpt2):
    fast, _ = load_fast("gpt2")
    for known in KNOWN:
        ids = torch.tensor([known["ids"]])
        assert_close(fast(ids), gpt2(ids)[:, -1:], atol=1e-3, rtol=0)
        assert list(gptref.stream_ids(fast, ids, 20, 1024)) == known["greedy_ids"]
