"""Cases for the KV cache: chapter 11."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn, randint, randn

import gptref
from gptcheck.exercises.attention import READY_MADE_ATTENTION, random_mask
from gptcheck.exercises.models import SMALL
from gptcheck.judging.calling import randomised
from gptcheck.judging.exercise import Call, Case, Exercise
from gptref import Cache, GPTConfig

ROOMY = replace(SMALL, context_length=64)
# The batch, the new tokens and the past ones.
STEPS = {
    "": (1, 1, 4),
    "with several new tokens": (1, 3, 2),
    "with an empty cache": (1, 4, 0),
    "with a batch above 1": (2, 3, 4),
}


def embed_after() -> Iterator[Case]:
    embedding = randomised(gptref.InputEmbedding(17, 7, 5))
    for when, (batch, new, past) in STEPS.items():
        yield Case(Call(embedding, randint(17, (batch, new)), past), when)


def cache_mask() -> Iterator[Case]:
    yield Case(Call(2, 3))
    yield Case(Call(1, 4), "with one new token")
    yield Case(Call(3, 0), "when past is 0")
    yield Case(Call(random.randint(4, 6), random.randint(1, 3)))


def attend_heads() -> Iterator[Case]:
    def qkv(batch: int) -> tuple[Tensor, Tensor, Tensor]:
        return randn(batch, 5, 12), randn(batch, 7, 12), randn(batch, 7, 12)

    yield Case(Call(*qkv(1), 3, None))
    yield Case(Call(*qkv(2), 3, random_mask(5, 7)), "with a mask")
    yield Case(Call(*qkv(2), 6, random_mask(2, 1, 1, 7)), "with a mask for each text of a batch")


def _cache(batch: int, past: int) -> Cache:
    return randn(batch, past, 12), randn(batch, past, 12)


def _steps(layer: nn.Module) -> Iterator[Case]:
    for when, (batch, new, past) in STEPS.items():
        yield Case(Call(layer, 3, 1.5 * randn(batch, new, 12) + 0.5, _cache(batch, past)), when)


def cached_attention() -> Iterator[Case]:
    return _steps(randomised(gptref.MultiHeadAttention(12, 3)))


def cached_block() -> Iterator[Case]:
    return _steps(randomised(gptref.TransformerBlock(SMALL)))


def cached_forward() -> Iterator[Case]:
    model = randomised(gptref.GPT(SMALL))
    for when, (batch, new, past) in STEPS.items():
        caches = [_cache(batch, past) for _ in model.blocks]
        yield Case(Call(model, 3, randint(17, (batch, new)), caches), when, tolerance=5e-5)


class CountingFeedForward(gptref.FeedForward):
    tokens = 0

    def forward(self, x: Tensor) -> Tensor:
        self.tokens += x.shape[-2]
        return super().forward(x)


@torch.no_grad()
def _telling_story(prompt_length: int, new: int) -> tuple[gptref.GPT, Tensor]:
    """A model and a prompt whose continuation is varied, and is decided by no rounding."""
    model = gptref.GPT(replace(ROOMY, n_layers=1))
    model.head = nn.Linear(12, 17, bias=False)  # A tied head with random weights repeats itself.
    counter = model.blocks[0].feed_forward = CountingFeedForward(12)
    while True:
        randomised(model).embedding.position.weight.mul_(4)
        model.embedding.token.weight.mul_(4)
        prompt = randint(17, (1, prompt_length))
        text = gptref.generate_greedy(model, prompt, new, 64)
        best = model(text).topk(2).values
        if text[0, prompt_length:].unique().numel() >= 4 and (best.diff() < -1e-3).all():
            counter.tokens = 0
            return model, prompt


def generate_cached() -> Iterator[Case]:
    model, prompt = _telling_story(3, 7)
    yield Case(Call(model, model.config, prompt, 7))
    yield Case(Call(model, model.config, prompt, 0), "when max_new_tokens is 0")
    model, prompt = _telling_story(1, 6)
    yield Case(Call(model, model.config, prompt, 6), "with a prompt of one token")


def repeated_work(ids: Any, call: Call) -> tuple:
    model, _, prompt, new = call.args
    return ids, max(0, model.blocks[0].feed_forward.tokens - prompt.shape[1] - new)


def cache_bytes() -> Iterator[Case]:
    yield Case(Call(GPTConfig(d_model=15, n_heads=5, n_layers=7), 11))
    yield Case(Call(GPTConfig(), 1024), "for GPT-2's own sizes")
    yield Case(Call(GPTConfig(n_layers=random.randint(13, 48)), random.randint(2, 999)))


def _exercise(cases: Any, gradients: bool = False, **options: Any) -> Exercise:
    reference = getattr(gptref, cases.__name__)
    return Exercise(reference, "11_kv_cache", cases, gradients=gradients, **options)


EXERCISES = [
    _exercise(embed_after),
    _exercise(cache_mask),
    _exercise(attend_heads, banned=READY_MADE_ATTENTION, gradients=True),
    _exercise(cached_attention, results=("the output", "the cache")),
    _exercise(cached_block, results=("the output", "the cache"), own_mistakes_only=True),
    _exercise(cached_forward, results=("the logits", "the caches"), own_mistakes_only=True),
    _exercise(
        generate_cached,
        observe=repeated_work,
        results=("the ids", "the number of tokens processed again"),
        own_mistakes_only=True,
    ),
    _exercise(cache_bytes),
]
