"""What a showcase is, and what they all measure."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import gptref
from gptref import GPTConfig, encode_prompt, next_token_loss
from gptviz.real_models import Model

Parts = Mapping[str, Any]  # An answer to every exercise.
PROMPT, NEW_TOKENS = "Data visualization empowers users to", 10
PASSAGE = (
    "The library opens at nine in the morning and closes at six in the evening. On Sundays the "
    "library opens at noon, and most of the people who come in then are students."
)
LOSS_NOTE = "The loss is the model's surprise at two sentences of plain English. Lower is better."


@dataclass(frozen=True)
class Shown:
    text: str
    losses: tuple[float, ...]


Run = Callable[[Parts], Shown]


@dataclass(frozen=True)
class Showcase:
    roots: tuple[str, ...]  # The exercises that it calls itself.
    prepare: Callable[[], Run]  # Loads whatever every run needs.
    model: str = "GPT-2"
    text: str = f"{PROMPT} ..."
    losses: tuple[str, ...] = ("loss",)
    note: str = LOSS_NOTE


@contextmanager
def same_draws() -> Iterator[None]:
    """So that two runs differ by the mistake alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def passage_loss(model: Model, ids: Tensor) -> float:
    return next_token_loss(model(ids[:, :-1]), ids[:, 1:]).item()


@torch.no_grad()
def continuation(
    model: Any, tokenizer: gptref.Tokenizer, write: Callable = gptref.generate_greedy
) -> Shown:
    prompt, passage = (encode_prompt(tokenizer, text) for text in (PROMPT, PASSAGE))
    ids = write(model, prompt, NEW_TOKENS, GPTConfig.context_length)
    pieces = map(tokenizer.decode_single_token_bytes, ids[0, prompt.shape[1] :].tolist())
    return Shown(b"".join(pieces).decode(errors="replace"), (passage_loss(model, passage),))
