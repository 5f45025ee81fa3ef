"""Chapters 16, 17 and 20, against torch's own autograd, optimizers and attention."""

import copy

import pytest
import torch
import torch.nn.functional as F

import gptref
from gptref import GPT, GPTConfig
from gptref.challenges.ch17 import accumulate_gradients
from gptref.challenges.ch20 import join_attention

SMALL = GPTConfig(vocab_size=11, context_length=6, d_model=8, n_heads=2, n_layers=2, dropout=0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def by_hand_and_autograd(model, ids):
    inputs, targets = ids[:, :-1], ids[:, 1:]
    own = gptref.gradients_by_hand(model, inputs, targets, gptref.BackwardRules()).parameters
    names, weights = zip(*model.named_parameters(), strict=True)
    loss = F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
    return own, dict(zip(names, torch.autograd.grad(loss, weights), strict=True))


@pytest.mark.parametrize("qkv_bias", [True, False])
def test_every_gradient_by_hand_is_autograds(qkv_bias):
    model = GPT(GPTConfig(11, 6, 8, 2, 2, dropout=0, qkv_bias=qkv_bias, eps=0.1)).double()
    for parameter in model.parameters():
        parameter.data.normal_()
    torch.testing.assert_close(*by_hand_and_autograd(model, torch.randint(11, (3, 6))))


def test_so_is_every_gradient_of_the_real_gpt2(gpt2, tokenizer):
    ids = gptref.encode_prompt(tokenizer, "The cat sat on the warm mat.")
    own, wanted = by_hand_and_autograd(copy.deepcopy(gpt2).double(), ids)
    assert own.keys() == wanted.keys()
    for name, gradient in wanted.items():
        if name.endswith("key.bias"):
            assert own[name].norm() < 1e-14
        else:
            assert (own[name] - gradient).norm() < 1e-9 * gradient.norm(), name


def test_nudging_gives_autograds_gradient():
    x = torch.randn(2, 3, dtype=torch.float64)
    wanted = torch.func.grad(lambda x: x.logsumexp(1).prod())(x)
    torch.testing.assert_close(
        gptref.numerical_gradient(lambda x: x.logsumexp(1).prod(), x), wanted
    )


@pytest.mark.lengthy
@pytest.mark.parametrize("settings", [{}, {"betas": (0.8, 0.95), "eps": 1e-3}])
def test_adamw_and_momentum_take_torchs_steps(settings):
    start = torch.randn(3, 4, dtype=torch.float64)
    theirs = [start.clone().requires_grad_() for _ in range(2)]
    adamw = torch.optim.AdamW(theirs[:1], 0.05, weight_decay=0.2, **settings)
    sgd = torch.optim.SGD(theirs[1:], 0.05, momentum=0.9)
    weight, rolling, (mean, square, velocity) = start, start, 0 * start.expand(3, 3, 4)
    for step in range(1, 101):
        theirs[0].grad = theirs[1].grad = grad = torch.randn_like(start) * step
        adamw.step()
        sgd.step()
        state = grad, mean, square, step
        weight, mean, square = gptref.adamw_update(weight, *state, 0.05, 0.2, **settings)
        rolling, velocity = gptref.momentum_update(rolling, grad, velocity, 0.05)
    torch.testing.assert_close([weight, rolling], theirs)


@pytest.mark.parametrize("max_norm", [0.5, 100.0])
def test_clipping_is_torchs(max_norm):
    weights = [torch.zeros(shape, requires_grad=True) for shape in [(2, 3), (4,)]]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    own = gptref.clip_gradients([weight.grad for weight in weights], max_norm)
    torch.nn.utils.clip_grad_norm_(weights, max_norm)
    torch.testing.assert_close(own, [weight.grad for weight in weights])


def test_pieces_add_up_to_the_whole_batchs_gradient():
    model, (inputs, targets) = GPT(SMALL), torch.randint(11, (2, 5, 6))
    whole = copy.deepcopy(model)
    gptref.next_token_loss(whole(inputs), targets).backward()
    accumulate_gradients(model, list(zip(inputs.split(3), targets.split(3), strict=True)))
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (model, whole)))


@pytest.mark.parametrize("tile", [1, 3, 7, 9])
def test_attention_in_tiles_is_torchs(tile):
    q, k, v = 3 * torch.randn(3, 2, 4, 7, 5)
    wanted = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    torch.testing.assert_close(gptref.tiled_attention(q, k, v, tile), wanted)


def test_shares_of_the_keys_join_into_the_whole():
    q, (k, v) = torch.randn(4, 5), torch.randn(2, 3, 2, 5)
    outputs, _ = gptref.attention(q, k, v)
    joined = join_attention(outputs, gptref.attention_scores(q, k).logsumexp(dim=-1))
    torch.testing.assert_close(joined, gptref.attention(q, k.flatten(0, 1), v.flatten(0, 1))[0])


def test_a_draft_leaves_the_distribution_unchanged():
    """Summed over every drafted token, and a fine grid of chances, so with no sampling."""
    draft, target = (2 * torch.randn(2, 5)).softmax(dim=-1)
    result, grid = torch.zeros(5), (torch.arange(400) + 0.5) / 400
    for token, chance in ((t, c) for t in torch.arange(5) for c in grid):
        kept, after = gptref.verify_draft(
            token[None], draft[None], target.expand(2, 5), chance[None]
        )
        result += draft[token] / len(grid) * (F.one_hot(token, 5) if kept else after)
    assert (draft - target).abs().max() > 0.1 and (result - target).abs().max() < 2e-3
