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
from gptcourse.models.training.chat_file import read_conversations
from gptcourse.models.training.finetune_examples import (
    DEFAULT_CHAT_LENGTH,
    DEFAULT_WINDOW,
    Examples,
    examples_from_chats,
    examples_from_text,
)
from gptcourse.models.training.loop import RunRequest, run_training
from gptcourse.models.training.lora_trainer import FinetuneSettings, LoRATrainer
from gptcourse.models.training.output_files import LOSS_PLOT
from gptref import CourseError
from gptref.conversations import Chat
from gptref.fast.loading import open_weights
from gptref.io.chat_templates import ChatTemplate
from gptref.io.hub import HUB_IDS, local_folder
from gptref.io.model_folder import Config
from gptref.io.tokenizer import model_tokenizer

DEFAULT_EPOCHS = 4
MIN_DEFAULT_STEPS = 40
MAX_DEFAULT_STEPS = 200
# How the name of a feed-forward sublayer's last matrix ends, in each of the two architectures.
FEED_FORWARD_OUTPUTS = ("mlp.c_proj.weight", "feed_forward.project.weight")


def finetune(data: Path, out: Path, options: dict[str, Any], device: str, overwrite: bool) -> None:
    """Start or resume a run in `out`. `options` holds the FinetuneSettings that the user typed."""
    check_device(device)
    chats = read_conversations(data)
    if "model" in options:
        options = options | {"model": _resolve_model_name(options["model"], out)}
    request = RunRequest(out, overwrite, FinetuneSettings, options)
    if checkpoint := request.find_checkpoint():
        defaults = checkpoint.settings
    else:
        defaults = FinetuneSettings(model="smollm2-instruct" if chats else "smollm2")
    settings = replace(defaults, **options)

    config, base = open_weights(settings.model, device)
    template = ChatTemplate(settings.model, model_tokenizer(settings.model))
    examples = _make_examples(data, chats, settings, config, template)
    if not settings.steps:
        settings = replace(settings, steps=_default_steps(examples, settings.batch_size))

    def make_trainer() -> LoRATrainer:
        return LoRATrainer(settings, config, base, template, examples)

    run_training(request, make_trainer, _hash_data_and_base(examples, base))
    next_command = "chat" if chats else 'generate "The "'
    click.echo(f'See {out / LOSS_PLOT}, and try: {next_command} --model "{out}"')


def _resolve_model_name(model: str, out: Path) -> str:
    """Return the name to store. A folder gets its whole path, so that a run resumes anywhere."""
    folder = local_folder(model)
    if not folder:
        return model
    if folder.resolve() == out.resolve():
        raise CourseError(f"{out} is the model that is to be tuned: choose another --out.")
    if model in HUB_IDS:  # A local copy of one of the course's models keeps its short name.
        return model
    return str(folder.resolve())


def _make_examples(
    data: Path,
    chats: dict[int, Chat] | None,
    settings: FinetuneSettings,
    config: Config,
    template: ChatTemplate,
) -> Examples:
    """Encode the conversations, or the text if there are none, in a way that suits the model."""
    if settings.context_length and settings.context_length > config.context_length:
        raise CourseError(
            f"{settings.model} reads {config.context_length} tokens: lower --context-length."
        )
    default_length = DEFAULT_CHAT_LENGTH if chats else DEFAULT_WINDOW
    length = settings.context_length or min(default_length, config.context_length)
    if chats:
        examples = examples_from_chats(data, chats, template, length)
    else:
        examples = examples_from_text(data, template, length)
    highest_id = max(max(ids) for ids, _ in examples.training + examples.held_out)
    if highest_id >= config.vocab_size:
        raise CourseError(f"{settings.model}'s tokenizer has ids that its weights lack.")
    return examples


def _default_steps(examples: Examples, batch_size: int) -> int:
    steps = math.ceil(DEFAULT_EPOCHS * len(examples.training) / batch_size)
    return min(max(steps, MIN_DEFAULT_STEPS), MAX_DEFAULT_STEPS)


def _hash_data_and_base(examples: Examples, base: Mapping[str, Tensor]) -> str:
    """Return a hash of the examples and of the base model, since LoRA branches fit no other.

    One matrix stands for the model: any further training would have changed it.
    """
    name = max(name for name in base if name.endswith(FEED_FORWARD_OUTPUTS))
    matrix = base[name].float().cpu().numpy().tobytes()
    return hashlib.sha256(examples.digest.encode() + matrix).hexdigest()
