"""Cases for generation and sampling: chapter 09."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.exercise import Call, Case, Exercise
from gptcheck.judging.guards import TooSlow

VOCABULARY = 13
DRAWS = 6000


class ToyModel(nn.Module):
    """A language model whose choice depends on every token that it is fed, and on their order."""

    logits: Tensor

    def __init__(self, context_length: int) -> None:
        super().__init__()
        self.limit = context_length
        self.calls = 0
        # Close logits, so that sampling seldom picks what argmax does.
        self.register_buffer("logits", 0.1 * torch.rand(101, VOCABULARY).argsort(dim=-1))
        self.eval()

    def __repr__(self) -> str:
        return "model"

    def forward(self, ids: Tensor) -> Tensor:
        self.calls += 1
        if self.calls > 200:
            raise TooSlow
        if not isinstance(ids, Tensor) or ids.dim() != 2 or ids.is_floating_point():
            raise TypeError("the model takes a tensor of whole-number ids, of shape (1, T)")
        if ids.shape[1] > self.limit:
            raise IndexError(f"{ids.shape[1]} tokens do not fit a context of {self.limit}")
        places = torch.arange(1, ids.shape[1] + 1)
        return self.logits[((ids + 1) * places**2).cumsum(dim=1) % 101]


def _story(suits: Callable[[list[int], list[int]], bool]) -> tuple[ToyModel, Tensor, list[int]]:
    """A model, a prompt of 3 and its greedy continuation of 6, drawn until they suit."""
    while True:
        model, prompt = ToyModel(16), randint(VOCABULARY, (1, 3))
        new = gptref.generate_greedy(model, prompt, 6, 16)[0, 3:].tolist()
        model.calls = 0
        if suits(prompt[0].tolist(), new):
            return model, prompt, new


def generate_greedy() -> Iterator[Case]:
    model, prompt, new = _story(lambda old, new: len({*old, *new[:4]}) == 7 and 0 not in new[:3])
    yield Case(Call(model, prompt, 4, 16))
    yield Case(Call(model, prompt, 0, 16), "when max_new_tokens is 0")
    yield Case(Call(ToyModel(4), prompt, 8, 4), "once the text outgrows the context")
    long_prompt = randint(VOCABULARY, (1, 7))
    yield Case(Call(ToyModel(4), long_prompt, 5, 4), "when the prompt is longer than the context")
    yield Case(Call(model, prompt, 6, 16, eos_id=new[2]), "when eos_id is generated")
    yield Case(Call(model, prompt, 4, 16, eos_id=int(prompt[0, -1])), "when the prompt has eos_id")
    model, prompt, new = _story(lambda old, new: 0 in new[1:5] and 0 not in [*old, new[0]])
    yield Case(Call(model, prompt, 6, 16, eos_id=0), "when eos_id is 0")
    yield Case(Call(model, prompt, 6, 16), "when token 0 is generated and there is no eos_id")


def _distinct_logits(*shape: int) -> Tensor:
    return 0.45 * torch.rand(shape).argsort(dim=-1) + 0.3 * torch.rand(shape) - 2


def top_k_filter() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 4.0, -2.0, 3.0]), 2))
    yield Case(Call(_distinct_logits(2, 5) + tensor([[0.0], [-9.0]]), 3), "with several rows")
    yield Case(Call(_distinct_logits(2, 3, 7), 4), "with three axes")
    yield Case(Call(_distinct_logits(5), 1), "when k is 1")
    yield Case(Call(_distinct_logits(2, 5), 5), "when k is V")
    yield Case(Call(_distinct_logits(2, 5), 9), "when k exceeds V")


def _clear_of(p: float, *shape: int, before: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
    """Logits whose running totals come nowhere near p, so that rounding decides nothing."""
    while True:
        logits = _distinct_logits(*shape) * (0.6 + torch.rand(*shape[:-1], 1)) + randn(())
        totals = before(logits).softmax(dim=-1).sort(descending=True).values.cumsum(dim=-1)
        if (totals - p).abs().min() > 2e-3:
            return logits


def top_p_mask() -> Iterator[Case]:
    def probs(p: float, *shape: int) -> Tensor:
        return _clear_of(p, *shape).softmax(dim=-1).sort(descending=True).values

    yield Case(Call(tensor([0.5, 0.3, 0.15, 0.05]), 0.7))
    yield Case(Call(tensor([0.5, 0.3, 0.15, 0.05]), 0.2), "when the first token alone reaches p")
    yield Case(Call(tensor([0.5, 0.3, 0.2]), 0.9), "when every token is needed")
    yield Case(Call(probs(0.8, 3, 7), 0.8), "with several rows")
    yield Case(Call(probs(0.6, 2, 3, 7), 0.6), "with three axes")


def top_p_filter() -> Iterator[Case]:
    logits = tensor([1.0, 0.0, 2.5, 2.0])
    yield Case(Call(logits, 0.7))
    yield Case(Call(logits, 0.2), "when the likeliest token alone reaches p")
    yield Case(Call(logits, 0.99), "when every token is needed")
    yield Case(Call(_clear_of(0.8, 3, 7), 0.8), "with several rows")
    yield Case(Call(_clear_of(0.6, 2, 3, 7), 0.6), "with three axes")


# On these, each order of temperature, top-k and top-p keeps other tokens.
LOGITS = tensor([1.0, 0.2, 3.0, 0.6, 2.0, 0.8])


def next_token_probs() -> Iterator[Case]:
    yield Case(Call(LOGITS))
    yield Case(Call(LOGITS, temperature=2.0), "with a temperature")
    yield Case(Call(LOGITS, top_k=2), "with top_k")
    yield Case(Call(LOGITS, top_p=0.7), "with top_p")
    yield Case(Call(LOGITS, temperature=3.0, top_p=0.7), "with a temperature and top_p together")
    yield Case(Call(LOGITS, top_k=3, top_p=0.85), "with top_k and top_p together")
    yield Case(Call(LOGITS, top_k=2, top_p=0.9), "with top_k and top_p together")
    yield Case(Call(LOGITS, top_k=9), "when top_k exceeds V")
    batch = _clear_of(0.9, 2, 3, 7, before=lambda x: gptref.top_k_filter(x / 0.7, 5))
    yield Case(Call(batch, 0.7, 5, 0.9), "on a batch")


def sample_next_token() -> Iterator[Case]:
    logits = torch.stack([LOGITS, LOGITS[torch.randperm(6)]]).repeat(DRAWS, 1)
    settings: list[tuple[dict[str, float], str]] = [
        ({}, ""),
        ({"temperature": 3.0}, "with a temperature"),
        ({"top_k": 2}, "with top_k"),
        ({"top_p": 0.5}, "with top_p"),
        ({"temperature": 3.0, "top_k": 3, "top_p": 0.6}, "with all three controls"),
    ]
    for options, when in settings:
        # Over 6 standard errors of the difference between two shares, in every case.
        yield Case(Call(logits, **options), when, tolerance=0.18)


def frequencies(ids: Any, call: Call) -> Any:
    """The form of a draw, and how often each id came up in the even and in the odd rows."""
    if not isinstance(ids, Tensor) or ids.shape != (2 * DRAWS, 1) or ids.is_floating_point():
        return ids, None
    hits = ids.reshape(DRAWS, 2, 1) == torch.arange(call.args[0].shape[-1])
    return torch.zeros_like(ids), hits.float().mean(dim=0)


EXERCISES = [
    Exercise(gptref.generate_greedy, "09_generation", generate_greedy, gradients=False),
    Exercise(gptref.top_k_filter, "09_generation", top_k_filter, gradients=False),
    Exercise(gptref.top_p_mask, "09_generation", top_p_mask, gradients=False),
    Exercise(gptref.top_p_filter, "09_generation", top_p_filter, gradients=False),
    Exercise(gptref.next_token_probs, "09_generation", next_token_probs, gradients=False),
    Exercise(
        gptref.sample_next_token,
        "09_generation",
        sample_next_token,
        gradients=False,
        summarise=frequencies,
        results=("ids", "share of draws for each id"),
    ),
]
