"""The `finetune` command: LoRA on a published model, from a text or from conversations."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from torch import Tensor

from gptcourse.models.generating import check_device
from gptcourse.models.training import folder
from gptcourse.models.training.conversations import read_conversations
from gptcourse.models.training.examples import LONGEST_CHAT, WINDOW, from_chats, from_text
from gptcourse.models.training.loop import see_through
from gptcourse.models.training.tuning_run import TuningRun, TuningSettings
from gptref import CourseError
from gptref.fast.loading import open_weights
from gptref.io.chat_templates import ChatTemplate
from gptref.io.hub import HUB_IDS, local_folder
from gptref.io.tokenizer import model_tokenizer

PASSES, FEWEST_STEPS, MOST_STEPS = 4, 40, 200


def finetune(data: Path, out: Path, chosen: dict[str, Any], device: str, overwrite: bool) -> None:
    """Tune in `out`. `chosen` holds the settings that the user gave."""

    def read() -> folder.Checkpoint | None:
        return None if overwrite else folder.read_checkpoint(out, TuningSettings)

    check_device(device)
    chats, checkpoint = read_conversations(data), read()
    if "model" in chosen:
        chosen = chosen | {"model": _base_name(chosen["model"], out)}
    usual = TuningSettings("smollm2-instruct" if chats else "smollm2")
    settings = replace(checkpoint.settings if checkpoint else usual, **chosen)

    config, base = open_weights(settings.model, device)
    template = ChatTemplate(settings.model, model_tokenizer(settings.model))
    if (settings.context_length or 0) > config.context_length:
        raise CourseError(
            f"{settings.model} reads {config.context_length} tokens: lower --context-length."
        )
    length = settings.context_length or min(
        LONGEST_CHAT if chats else WINDOW, config.context_length
    )
    examples = (
        from_chats(data, chats, template, length) if chats else from_text(data, template, length)
    )
    if max(max(ids) for ids, _ in examples.training + examples.held_out) >= config.vocab_size:
        raise CourseError(f"{settings.model}'s tokenizer has ids that its weights lack.")
    steps = math.ceil(PASSES * len(examples.training) / settings.batch_size)
    settings = replace(settings, steps=settings.steps or min(max(steps, FEWEST_STEPS), MOST_STEPS))

    def start() -> TuningRun:
        return TuningRun(settings, config, base, template, examples)

    see_through(start, out, read, _digest(examples.digest, base), chosen, overwrite)
    then = "chat" if chats else 'generate "The "'
    click.echo(f'See {out / "loss.png"}, and try: {then} --model "{out}"')


def _base_name(model: str, out: Path) -> str:
    """A folder by its whole path, so that a run can be resumed from anywhere."""
    place = local_folder(model)
    if place and place.resolve() == out.resolve():
        raise CourseError(f"{out} is the model that is to be tuned: choose another --out.")
    return str(place.resolve()) if place and model not in HUB_IDS else model


def _digest(data: str, base: Mapping[str, Tensor]) -> str:
    """With one matrix, which any further training changes: the branches fit no other weights."""
    name = max(n for n in base if n.endswith(("mlp.c_proj.weight", "feed_forward.project.weight")))
    return hashlib.sha256(data.encode() + base[name].float().cpu().numpy().tobytes()).hexdigest()
