"""One run of `finetune`: its settings, its LoRA branches, and how it takes a step."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import torch
from torch import Tensor

from gptcourse.models.training.examples import MOST_HELD_OUT, Examples
from gptcourse.models.training.run import Measurement, schedule
from gptref import decode_stream, stream_ids
from gptref.fast.loading import nan_error
from gptref.fast.lora import Example, LoRAModel
from gptref.io.chat_templates import ChatTemplate
from gptref.io.model_folder import Config, metadata_files

SAMPLE_TOKENS, TOKENS_AT_ONCE = 24, 640


@dataclass(frozen=True)
class TuningSettings:
    COMMAND: ClassVar = "finetune"
    MADE_FROM: ClassVar = "file, or from other weights"

    model: str
    steps: int = 0  # Until the data is known.
    rank: int = 8
    learning_rate: float = 1e-3
    batch_size: int = 4
    context_length: int | None = None
    seed: int = 0


class TuningRun:
    unit = "token"

    def __init__(
        self,
        settings: TuningSettings,
        config: Config,
        base: Mapping[str, Tensor],
        template: ChatTemplate,
        examples: Examples,
    ) -> None:
        self.settings, self.config, self.template, self.examples = (
            settings,
            config,
            template,
            examples,
        )
        torch.manual_seed(settings.seed)
        self.model = LoRAModel(config, base, settings.rank)
        self.tensors = self.model.branches
        self.optimizer = torch.optim.AdamW(self.tensors.values(), weight_decay=0.0, fused=True)
        self.steps_done, self.measure_every = 0, min(50, max(10, settings.steps // 10))
        self.history: list[Measurement] = []
        trained = sum(tensor.numel() for tensor in self.tensors.values())
        self.description = (
            f"{trained:,} LoRA parameters on {settings.model}, {examples.description}"
        )

    def batch(self) -> list[Example]:
        """Each example once in each pass. It depends only on the seed and the step."""
        training, size = self.examples.training, self.settings.batch_size
        drawn = (divmod(self.steps_done * size + row, len(training)) for row in range(size))
        return [training[_order(self.settings.seed, lap, len(training))[at]] for lap, at in drawn]

    def step(self) -> float:
        """Make one update, and return the loss before it."""
        settings, batch = self.settings, self.batch()
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * schedule(
            self.steps_done, settings.steps
        )
        self.optimizer.zero_grad()
        count, total = sum(sum(learned[1:]) for _, learned in batch), 0.0
        for piece in _pieces(batch):  # So that memory does not grow with the batch.
            loss = self.model.summed_loss(piece)[0] / count
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(self.tensors.values(), 1.0, foreach=True)
        self.optimizer.step()
        self.steps_done += 1
        return total

    @torch.no_grad()
    def measure(self) -> Measurement:
        """The loss on fixed examples of each kind, and a sample. It joins `history`."""
        held_out = _spread(self.examples.held_out, MOST_HELD_OUT)
        seen = _spread(self.examples.training, max(4, len(held_out) // 3))
        losses = self._mean_loss(seen), self._mean_loss(held_out)
        if not (self.steps_done or math.isfinite(sum(losses))):
            raise nan_error(self.settings.model, f"The logits of {self.settings.model} overflow.")
        prompt = torch.tensor([self.examples.prompt], device=self.model.layers.table.device)
        context, stops = self.config.context_length, self.examples.stops
        ids = stream_ids(self.model.decoder(), prompt, SAMPLE_TOKENS, context, stops)
        sample = "".join(decode_stream(self.template.tokenizer, ids))
        self.history.append(Measurement(self.steps_done, *losses, sample))
        return self.history[-1]

    def _mean_loss(self, examples: list[Example]) -> float:
        sums, counts = zip(*map(self.model.summed_loss, _pieces(examples)), strict=True)
        return float(sum(sums)) / sum(counts)

    def weights(self) -> dict[str, Tensor]:
        return self.model.merged()

    def small_files(self) -> dict[str, bytes]:
        return metadata_files(self.config, self.template.tokenizer, self.template)


@lru_cache(maxsize=4)
def _order(seed: int, lap: int, count: int) -> list[int]:
    return random.Random(f"{seed} {lap}").sample(range(count), count)


def _spread(examples: list[Example], most: int) -> list[Example]:
    return examples[:: math.ceil(len(examples) / most)]


def _pieces(examples: list[Example]) -> list[list[Example]]:
    pieces: list[list[Example]] = []
    tokens = TOKENS_AT_ONCE
    for example in examples:
        tokens += len(example[0])
        if tokens > TOKENS_AT_ONCE:
            pieces.append([])
            tokens = len(example[0])
        pieces[-1].append(example)
    return pieces
