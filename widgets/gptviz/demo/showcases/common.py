"""What a showcase is, and the helpers that several of them share."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import gptref
from gptref import GPTConfig, encode_prompt, next_token_loss
from gptviz.real_models import Model

Parts = Mapping[str, Any]  # An answer to every exercise, by the exercise's name.
PROMPT = "Data visualization empowers users to"
NEW_TOKENS = 10
PASSAGE = (
    "The library opens at nine in the morning and closes at six in the evening. On Sundays the "
    "library opens at noon, and most of the people who come in then are students."
)
LOSS_NOTE = "The loss is the model's surprise at two sentences of plain English. Lower is better."


@dataclass(frozen=True)
class Outcome:
    """What one run gives for its row of the table."""

    text: str
    losses: tuple[float, ...]


Run = Callable[[Parts], Outcome]


@dataclass(frozen=True)
class Showcase:
    """A way to run a model on any set of answers, with the headings of the table of its runs."""

    roots: tuple[str, ...]  # The exercises that it calls itself. It also uses those that they call.
    prepare: Callable[[], Run]  # Loads whatever every run needs, and returns the run.
    model: str = "GPT-2"  # The heading of the first column.
    text: str = f"{PROMPT} ..."  # The heading of an Outcome's text.
    losses: tuple[str, ...] = ("loss",)  # The headings of its losses.
    note: str = LOSS_NOTE  # Shown below the table.


@contextmanager
def same_draws() -> Iterator[None]:
    """Fix the random numbers within this context, so that two runs differ by the mistake alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def passage_loss(model: Model, ids: Tensor) -> float:
    """Return a model's mean loss on a text (1, T)."""
    return next_token_loss(model(ids[:, :-1]), ids[:, 1:]).item()


@torch.no_grad()
def continue_prompt(
    model: Any, tokenizer: gptref.Tokenizer, generate: Callable = gptref.generate_greedy
) -> Outcome:
    """Return what a model writes after PROMPT, and its loss on PASSAGE."""
    prompt = encode_prompt(tokenizer, PROMPT)
    ids = generate(model, prompt, NEW_TOKENS, GPTConfig.context_length)
    new_ids = ids[0, prompt.shape[1] :].tolist()
    text = "".join(gptref.decode_stream(tokenizer, new_ids))
    return Outcome(text, (passage_loss(model, encode_prompt(tokenizer, PASSAGE)),))


def take_step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


class ByteTask:
    """The data on which a showcase trains a small GPT, a byte at a time, and how it is judged."""

    CONTEXT = 16
    VALIDATION_TOKENS = 10_000
    SAMPLE_TOKENS = 30
    # No window starts this near the end, so that even a wrong `make_batch` stays within the text.
    END_MARGIN = 40

    def __init__(self) -> None:
        self.tokenizer = gptref.byte_tokenizer()
        tokens = torch.tensor(self.tokenizer.encode(gptref.sample_text()))
        self.training = tokens[: -self.VALIDATION_TOKENS]
        self.validation_batch = gptref.make_batch(
            tokens[-self.VALIDATION_TOKENS :], torch.arange(0, 9_000, 90), self.CONTEXT
        )

    def config(self, n_layers: int) -> GPTConfig:
        vocab_size = self.tokenizer.n_vocab
        return GPTConfig(
            vocab_size, self.CONTEXT, d_model=64, n_heads=4, n_layers=n_layers, dropout=0
        )

    def random_batch(self, make_batch: Callable, batch_size: int) -> tuple[Tensor, Tensor]:
        starts = torch.randint(len(self.training) - self.END_MARGIN, (batch_size,))
        return make_batch(self.training, starts, self.CONTEXT)

    def sample(self, model: torch.nn.Module) -> str:
        """Return what a model writes after "The "."""
        prompt = encode_prompt(self.tokenizer, "The ")
        ids = gptref.generate_greedy(model.eval(), prompt, self.SAMPLE_TOKENS, self.CONTEXT)
        return self.tokenizer.decode(ids[0, -self.SAMPLE_TOKENS :].tolist())

    def validation_loss(self, model: torch.nn.Module) -> float:
        return gptref.held_out_loss(model, *self.validation_batch)
