"""Streaming a model's text to the terminal."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import click
import torch
from torch import Tensor

from gptref import CourseError, decode_stream, encode_prompt, stream_ids
from gptref.fast import load_fast
from gptref.fast.loading import nan_error
from gptref.fast.precision import why_unsupported
from gptref.io.chat_templates import stop_ids


def check_device(device: str) -> None:
    """Refuse a device that torch does not know, or that this machine lacks."""
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise CourseError(f"torch cannot use the device {device!r} here: try cpu.") from None


@dataclass
class Writer:
    """A model, with the options that `generate` and `chat` share."""

    model_name: str
    max_new_tokens: int
    seed: int | None
    device: str
    temperature: float
    top_k: int | None
    top_p: float | None
    precision: str = "float32"

    def __post_init__(self) -> None:
        check_device(self.device)
        if reason := why_unsupported(self.precision, self.device):
            click.echo(f"Using float32, since {reason}.", err=True)
            self.precision = "float32"
        self.model, self.tokenizer = load_fast(self.model_name, self.device, self.precision)
        self.context = self.model.config.context_length
        torch.manual_seed(torch.seed() if self.seed is None else self.seed)

    def new_ids(self, ids: list[int], stops: Collection[int], most: int) -> Iterator[int]:
        if max(ids) >= self.model.config.vocab_size:
            raise CourseError(f"{self.model_name}'s tokenizer has ids that its weights lack.")
        return stream_ids(
            self._logits,
            torch.tensor([ids], device=self.device),
            most,
            self.context,
            stops,
            temperature=self.temperature,
            top_k=self.top_k,
            top_p=self.top_p,
        )

    def _logits(self, ids: Tensor) -> Tensor:
        logits = self.model(ids)
        if not logits.sum().isfinite():
            cure = "its weights are too large" if self.precision == "float32" else "try float32"
            raise nan_error(self.model_name, f"The logits of {self.model_name} overflow: {cure}.")
        return logits


def generate(prompt: str, writer: Writer) -> None:
    """Write the prompt and its continuation to stdout, and anything else to stderr."""
    (ids,) = encode_prompt(writer.tokenizer, prompt).tolist()
    if len(ids) > writer.context:
        note = f"The prompt has {len(ids)} tokens: the model sees the last {writer.context}."
        click.echo(note, err=True)
    stops = stop_ids(writer.model_name, writer.tokenizer)
    new_ids = writer.new_ids(ids, stops, writer.max_new_tokens)
    click.echo(prompt, nl=False)
    for text in decode_stream(writer.tokenizer, new_ids):
        click.echo(text, nl=False)
    click.echo()
