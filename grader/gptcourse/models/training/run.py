"""One training run: its settings, its weights, and how it takes a step."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from gptref import (
    GPT,
    GPTConfig,
    byte_tokenizer,
    count_parameters,
    decode_stream,
    make_batch,
    stream_ids,
)
from gptref.fast import FastGPT, training_logits
from gptref.io.gpt2_layout import as_gpt2_tensors
from gptref.io.model_folder import metadata_files
from gptref.io.tokenizer import BYTE_VOCABULARY

HELD_OUT_WINDOWS = 256


@dataclass(frozen=True)
class Settings:
    COMMAND: ClassVar = "train"
    MADE_FROM: ClassVar = "text"

    steps: int = 1500
    d_model: int = 128
    n_heads: int = 4
    n_layers: int = 4
    context_length: int = 64
    batch_size: int = 32
    seed: int = 0
    learning_rate: float | None = None  # At its peak. By default, a wider model takes less.

    @property
    def config(self) -> GPTConfig:
        sizes = self.context_length, self.d_model, self.n_heads, self.n_layers
        return GPTConfig(len(BYTE_VOCABULARY), *sizes, dropout=0.0)

    def rate_at(self, step: int) -> float:
        peak = self.learning_rate or 3e-3 * min(1, 128 / self.d_model)
        return peak * schedule(step, self.steps)


def schedule(step: int, steps: int) -> float:
    """The share of the peak rate: a short warm-up, then half a cosine down to a tenth."""
    warm_up = min(1, (step + 1) / min(100, steps / 10))
    return warm_up * (0.55 + 0.45 * math.cos(math.pi * step / steps))


@dataclass(frozen=True)
class Measurement:
    step: int
    training_loss: float
    held_out_loss: float
    sample: str


class Run:
    """Trains on the first nine tenths of a text, a byte to a token, and holds out the rest."""

    unit, measure_every = "byte", 100

    def __init__(self, settings: Settings, text: bytes, device: str = "cpu") -> None:
        self.settings, self.config, self.device = settings, settings.config, device
        tokens = torch.frombuffer(bytearray(text), dtype=torch.uint8)
        self.training, self.held_out = tokens.tensor_split([len(tokens) * 9 // 10])
        torch.manual_seed(settings.seed)
        self.tensors = {
            name: tensor.to(device).contiguous().requires_grad_()
            for name, tensor in as_gpt2_tensors(GPT(self.config)).items()
        }
        self.optimizer = torch.optim.AdamW(self.tensors.values(), betas=(0.9, 0.99), fused=True)
        self.steps_done = 0
        self.history: list[Measurement] = []
        self.description = (
            f"{count_parameters(self.config):,} parameters, {len(text):,} bytes of text"
        )

    def weights(self) -> dict[str, Tensor]:
        return self.tensors

    def small_files(self) -> dict[str, bytes]:
        return metadata_files(self.config, byte_tokenizer())

    def batch(self) -> tuple[Tensor, Tensor]:
        """It depends only on the seed and the step, so a resumed run sees the same batches."""
        chance = torch.Generator().manual_seed(self.settings.seed * 1_000_003 + self.steps_done)
        length, rows = self.settings.context_length, self.settings.batch_size
        starts = torch.randint(len(self.training) - length, (rows,), generator=chance)
        return make_batch(self.training, starts, length)

    def step(self) -> float:
        """Make one update, and return the loss before it."""
        self.optimizer.param_groups[0]["lr"] = self.settings.rate_at(self.steps_done)
        self.optimizer.zero_grad()
        loss = self._loss(*self.batch())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.tensors.values(), 1.0)
        self.optimizer.step()
        self.steps_done += 1
        return loss.item()

    def _loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        logits = training_logits(self.config, self.tensors, inputs.to(self.device, torch.long))
        return F.cross_entropy(logits.flatten(0, 1), targets.to(self.device, torch.long).flatten())

    @torch.no_grad()
    def measure(self) -> Measurement:
        """The loss on fixed windows of each part of the text, and a sample. It joins `history`."""
        losses = self._mean_loss(self.training), self._mean_loss(self.held_out)
        sample = self._sample() if math.isfinite(sum(losses)) else ""
        self.history.append(Measurement(self.steps_done, *losses, sample))
        return self.history[-1]

    def _mean_loss(self, tokens: Tensor) -> float:
        length = self.settings.context_length
        windows = min(HELD_OUT_WINDOWS, len(tokens) // length)
        starts = torch.arange(windows) * (len(tokens) - length - 1) // max(1, windows - 1)
        batches = starts.split(self.settings.batch_size)
        return (
            sum(len(b) * self._loss(*make_batch(tokens, b, length)).item() for b in batches)
            / windows
        )

    def _sample(self) -> str:
        torch.manual_seed(self.settings.seed + self.steps_done)
        model, newline = (
            FastGPT(self.config, self.tensors),
            torch.tensor([[10]], device=self.device),
        )
        ids = stream_ids(model, newline, 60, self.config.context_length, temperature=0.8)
        return "".join(decode_stream(byte_tokenizer(), ids))
