"""What a model writes and how well it predicts, with GPT-2's weights if they can be had."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import gptref
from gptcheck.whole_model.model import GPT
from gptcheck.whole_model.parts import MakeModel
from gptcheck.whole_model.running import (
    SMALL,
    SMALL_IDS,
    Weights,
    build,
    guarded,
    logits_of,
    small_weights,
)

PROMPT = "Data visualization empowers users to"
SENTENCE = "She opened the door and walked into the room, where her friends were waiting for her."
NEW_TOKENS = 10


@dataclass(frozen=True)
class Writing:
    """How a model does on a bench."""

    text: str  # What it writes after the prompt.
    loss: float  # On the sentence.
    logits: Tensor  # For the sentence.


@dataclass(frozen=True)
class Bench:
    """The weights and the texts with which a model is tried."""

    config: gptref.GPTConfig
    weights: Weights
    prompt: list[int]
    sentence: list[int]
    decode: Callable[[list[int]], str]
    why_not_gpt2: str = ""

    def run(self, make_model: MakeModel = GPT) -> Writing:
        """Return how a model does. With no argument, that is the right model."""
        vocab_size = self.config.vocab_size
        with guarded(self.config), torch.no_grad():
            model = build(make_model, self.config, self.weights)
            ids = list(self.prompt)
            for _ in range(NEW_TOKENS):
                ids.append(int(logits_of(model, torch.tensor([ids]), vocab_size)[0, -1].argmax()))
            logits = logits_of(model, torch.tensor([self.sentence[:-1]]), vocab_size)[0].float()
            loss = F.cross_entropy(logits, torch.tensor(self.sentence[1:]))
        return Writing(self.decode(ids[len(self.prompt) :]), loss.item(), logits)


def load_bench() -> Bench:
    """Return a bench with GPT-2's weights, or with small random ones if the download fails."""
    try:
        tokenizer = gptref.gpt2_tokenizer()
        gpt2 = gptref.load_gpt2()
    except gptref.CourseError as error:
        ids = SMALL_IDS.flatten().tolist()
        return Bench(SMALL, small_weights(), ids[:4], ids, _spell_ids, why_not_gpt2=str(error))
    prompt, sentence = tokenizer.encode(PROMPT), tokenizer.encode(SENTENCE)
    return Bench(gpt2.config, gpt2.state_dict(), prompt, sentence, tokenizer.decode)


def _spell_ids(ids: list[int]) -> str:
    return "".join(f" {each}" for each in ids)
