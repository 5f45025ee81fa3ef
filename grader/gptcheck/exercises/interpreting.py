"""Cases for looking inside a model: chapter 12."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, randint, randn, tensor

import gptref
from gptcheck.exercises.models import SMALL
from gptcheck.judging.calling import randomised
from gptcheck.judging.describing import kind_of
from gptcheck.judging.exercise import Call, Case, Exercise, WrongForm

CHAPTER = "12_inside_gpt2"
ENOUGH = 0.9


class CountingGPT(gptref.GPT):
    runs = 0

    def forward(self, ids: Tensor) -> Tensor:
        self.runs += 1
        return super().forward(ids)


def record_outputs() -> Iterator[Case]:
    model, ids = randomised(CountingGPT(SMALL)), randint(17, (2, 5))
    first, second = model.blocks
    yield Case(Call(model, [first, second], ids))
    scattered = [first.get_submodule("attention"), second.get_submodule("norm2"), model.head]
    yield Case(Call(model, scattered, ids), "with layers that do not follow one another")
    yield Case(Call(model, [model.final_norm], ids), "with a single layer")


def hooks_left(result: Any, call: Call) -> tuple:
    return result, sum(len(layer._forward_hooks) for layer in call.args[0].modules())


def logit_lens() -> Iterator[Case]:
    model = randomised(gptref.GPT(replace(SMALL, n_layers=3)))
    yield Case(Call(model, randint(17, (1, 5))), tolerance=5e-5)
    yield Case(Call(model, randint(17, (2, 4))), "with a batch above 1", tolerance=5e-5)


def previous_token_head() -> Iterator[Case]:
    yield Case(Call(5))
    yield Case(Call(2), "with two tokens")
    yield Case(Call(64), "with 64 tokens")


def weights_on_previous(pair: Any, call: Call) -> Tensor:
    """Any queries and keys will do, so they are judged by the weights that they lead to."""
    (length,) = call.args
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not is_pair or not all(isinstance(each, Tensor) for each in pair):
        raise WrongForm(f"You return {kind_of(pair)}; expected a pair of tensors, (q, k).")
    q, k = pair
    if q.dim() != 2 or q.shape != k.shape or len(q) != length:
        raise WrongForm(f"q is {kind_of(q)} and k is {kind_of(k)}; expected ({length}, dk) twice.")
    if not (q.is_floating_point() and q.dtype == k.dtype):
        raise WrongForm(f"q holds {q.dtype} and k holds {k.dtype}. Attention needs floats.")
    _, weights = gptref.attention(q, k, k, gptref.causal_mask(length))
    return weights.diagonal(-1).float().clamp(max=ENOUGH)


def _weights(*shape: int) -> Tensor:
    scores = 1.5 * randn(*shape, shape[-1])
    return scores.masked_fill(~gptref.causal_mask(shape[-1]), -torch.inf).softmax(dim=-1)


def previous_token_score() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 0.0, 0.0], [0.8, 0.2, 0.0], [0.1, 0.6, 0.3]])))
    yield Case(Call(_weights(3, 6)), "with an axis of heads")
    yield Case(Call(_weights(2, 3, 5)), "with two leading axes")


def induction_score() -> Iterator[Case]:
    yield Case(Call(_weights(6), 3))
    yield Case(Call(_weights(3, 8), 4), "with an axis of heads")
    yield Case(Call(_weights(2, 3, 10), 5), "with two leading axes")


def silence_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(1.0, 7).view(1, 1, 6), 3, [1]))
    yield Case(Call(randn(2, 5, 12), 4, [3, 0]), "with several heads")
    yield Case(Call(randn(2, 5, 12), 3, []), "with no head listed")


EXERCISES = [
    Exercise(
        gptref.record_outputs,
        CHAPTER,
        record_outputs,
        gradients=False,
        observe=lambda outputs, call: (*hooks_left(outputs, call), call.args[0].runs),
        results=("the outputs", "the number of hooks left behind", "the number of runs"),
    ),
    Exercise(
        gptref.logit_lens,
        CHAPTER,
        logit_lens,
        gradients=False,
        observe=hooks_left,
        results=("the logits", "the number of hooks left behind"),
    ),
    Exercise(
        gptref.previous_token_head,
        CHAPTER,
        previous_token_head,
        gradients=False,
        observe=lambda pair, call: (weights_on_previous(pair, call),),
        results=(f"the weights on the previous token, counted up to {ENOUGH},",),
    ),
    Exercise(gptref.previous_token_score, CHAPTER, previous_token_score, gradients=False),
    Exercise(gptref.induction_score, CHAPTER, induction_score, gradients=False),
    Exercise(gptref.silence_heads, CHAPTER, silence_heads, gradients=False),
]
