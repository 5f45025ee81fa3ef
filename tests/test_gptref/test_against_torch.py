"""The checks trust gptref, so gptref is held against independent implementations."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gptref
from gptcheck.topics.ch07_block import SMALL


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_layers():
    x, scale, shift = torch.randn(2, 3, 7), torch.randn(7), torch.randn(7)
    assert_close(gptref.layer_norm(x, scale, shift, 0.1), F.layer_norm(x, (7,), scale, shift, 0.1))
    assert_close(gptref.gelu(x), F.gelu(x, approximate="tanh"))
    assert_close(gptref.relu(x), F.relu(x))
    assert_close(gptref.softmax(300 * x, 1), F.softmax(300 * x, 1))
    assert_close(gptref.cosine_similarities(x[0], scale), F.cosine_similarity(x[0], scale[None]))


def test_attention():
    q, k, v = torch.randn(2, 5, 3), torch.randn(2, 5, 3), torch.randn(2, 5, 4)
    output, _ = gptref.attention(q, k, v, gptref.causal_mask(5))
    assert_close(output, F.scaled_dot_product_attention(q, k, v, is_causal=True))
    assert_close(gptref.attend_one(q[0, -1], k[0], v[0]), output[0, -1])


def test_sinusoids():
    row = [math.sin(1), math.cos(1), math.sin(0.01), math.cos(0.01)]
    assert gptref.sinusoidal_positions(2, 4)[1].tolist() == pytest.approx(row)


def test_filters_match_transformers():
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    logits = 2 * torch.randn(20, 30)
    assert_close(gptref.top_k_filter(logits, 4), TopKLogitsWarper(4)(None, logits))
    assert_close(gptref.top_p_filter(logits, 0.8), TopPLogitsWarper(0.8)(None, logits))


@pytest.mark.parametrize("qkv_bias", [True, False])
def test_the_count_is_the_models(qkv_bias):
    config = gptref.GPTConfig(17, 7, 12, 3, 2, qkv_bias=qkv_bias)
    assert gptref.count_parameters(config) == sum(
        p.numel() for p in gptref.GPT(config).parameters()
    )
    assert gptref.count_parameters(gptref.GPTConfig()) == 124_439_808


def test_streaming_past_the_context_agrees_with_the_plain_loop():
    model, ids = gptref.GPT(SMALL).eval(), torch.randint(17, (1, 9))
    plain = gptref.generate_greedy(model, ids, 12, 7)[0, 9:].tolist()
    assert list(gptref.stream_ids(model, ids, 12, 7)) == plain
    assert list(gptref.stream_ids(model, ids, 12, 7, temperature=1e-300)) == plain
    assert list(gptref.stream_ids(model, ids, 12, 7, eos_id=plain[0])) == []
